"""A profile on the lines of one file."""

from collections.abc import Iterator
from functools import cached_property

import numpy as np

from valgrind_lsp.analysis import costs
from valgrind_lsp.model.graph import ALLOCATIONS, Graph
from valgrind_lsp.model.profile import Profile
from valgrind_lsp.model.table import CALLEE, LINE, Cost, Table
from valgrind_lsp.model.words import counted, percent
from valgrind_lsp.present import counters, markdown
from valgrind_lsp.present.call_hover import CallHover
from valgrind_lsp.present.call_tree import trips_in_words
from valgrind_lsp.present.file_view import TRY_PARALLEL, FileView, Label
from valgrind_lsp.present.tree import ESTIMATE
from valgrind_lsp.source.syntax import Definition

MAX_HINT_LENGTH = 43  # Where VS Code cuts one.
MAX_INSTANTIATIONS = 3


class FileCosts(FileView):
    @cached_property
    def _profile(self) -> Profile:
        assert self.result.profile
        return self.result.profile

    @cached_property
    def _event(self) -> str:
        return counters.chosen_event(self.wanted_event, self._profile.events)

    @cached_property
    def _allocations(self) -> dict[int, int]:
        return costs.counts_by_line(self._profile, self.path, ALLOCATIONS)

    def _hints(self, threshold_percent: float) -> Iterator[Label]:
        profile, earlier = self._profile, self.previous.profile if self.previous else None
        event = counters.chosen_event(self.wanted_event, costs.events_of(profile))
        total, heat = (
            costs.total_of(profile, event),
            costs.counts_by_line(profile, self.path, event),
        )
        comparable = earlier is not None and event in costs.events_of(earlier)
        before = self._with_calls(earlier, event) if earlier and comparable else None
        for line, count in self._with_calls(profile, event).items():
            if count <= 0 or 100 * count < threshold_percent * total:
                continue
            was = self._line_before(line)
            trend = counters.change(
                count, None if before is None or was is None else before.get(was, 0)
            )
            calls = (
                0 if event == ALLOCATIONS else int(self._calls_on(profile, line).values[:, 0].sum())
            )
            about = "≈" if event == ALLOCATIONS and self._is_estimate(line) else ""
            parts = [f"{about}{count:,} {event}", percent(count, total)]
            if calls:
                parts.append(counted(calls, "call"))
            if remark := "stale" if self.stale else trend:
                parts.append(remark)
            if len(" · ".join(parts)) > MAX_HINT_LENGTH:
                del parts[1]
            yield Label(line, " · ".join(parts), heat.get(line, 0) / max(total, 1))

    def _lenses(self) -> Iterator[Label]:
        profile, graph = self._profile, self._profile.graph
        first, *misses = counters.measures(profile.events[0], profile.events)
        name = "instructions" if first.name == "Ir" else first.name
        for definition in self._definitions:
            own = costs.definition_cost(profile, self.path, definition)
            functions = costs.functions_of(profile, self.path, definition) if graph else []
            cost = own
            if graph and functions:
                total = profile.function_costs.sum(axis=0)
                workers = costs.in_worker_threads(profile, graph, self.path, definition)
                inclusive = graph.inclusive[functions].sum(axis=0) + workers
                cost = profile.cost(np.minimum(inclusive, total))
                own = profile.cost(profile.function_costs[functions].sum(axis=0))
            if not any(cost.values()):
                continue
            share = percent(first.of(cost), first.of(profile.totals))
            parts = [f"{share} of {name} ({first.of(cost):,})"]
            if graph and functions:
                parts += [
                    f"self {percent(first.of(own), first.of(profile.totals))} ({first.of(own):,})"
                ]
                parts += self._calls_in_words(graph, functions)
            parts += [f"{percent(m.of(cost), m.of(profile.totals))} of {m.name}" for m in misses]
            yield Label(definition.first_line, " · ".join(parts))
            if graph and functions and self.result.run.target:
                yield from self._reruns(graph, definition, functions)
        for loop in graph.loops if graph else ():
            if loop.hot and loop.file == profile.file_id(self.path):
                share = percent(first.of(loop.inclusive), first.of(profile.totals))
                yield Label(loop.line, f"Hot loop: {share} of {name} · {trips_in_words(loop)}")
                if loop.is_divisible and "._omp_fn." not in profile.functions[loop.function].name:
                    here = {"line": loop.line - 1}
                    yield Label(
                        loop.line, "Try this loop in parallel", run=here, command=TRY_PARALLEL
                    )

    def _hover(self, line: int) -> Iterator[str]:
        profile, graph = self._profile, self._profile.graph
        if graph:
            hover = CallHover(profile, graph, self._event, self.follow)
            for definition in self._definitions:
                if definition.first_line <= line <= definition.name_line:
                    for function in costs.functions_of(profile, self.path, definition)[
                        :MAX_INSTANTIATIONS
                    ]:
                        yield from hover.of_function(function)
            yield from hover.calls("This line calls", self._calls_on(profile, line), CALLEE)
            if count := self._allocations.get(line):
                text = f"{counted(count, 'allocation')}. "
                yield f"≈{text}{ESTIMATE}" if self._is_estimate(line) else text
        if cost := profile.line_cost(self.path, line):
            yield from self._counters(line, cost)

    def _counters(self, line: int, cost: Cost) -> Iterator[str]:
        profile, was = self._profile, self._line_before(line)
        earlier = self.previous.profile if self.previous else None
        before = earlier.line_cost(self.path, was) if earlier and was is not None else None
        charged = profile.line_cost(self.path, line, profile.charged) or cost
        columns = {
            "Counter": [markdown.escaped(event) for event in cost],
            "Count": [f"{count:,}" for count in cost.values()],
            "Change": []
            if before is None
            else [_difference(n, before.get(e, 0)) for e, n in cost.items()],
            "With libraries": [f"{count:,}" for count in charged.values()]
            if charged != cost
            else [],
            "Of total": [percent(count, profile.totals[event]) for event, count in charged.items()],
            "Miss rate": [counters.miss_rate(event, charged) for event in cost],
            "Meaning": [counters.MEANINGS.get(event, "") for event in cost],
        }
        shown = {head: cells for head, cells in columns.items() if cells}
        yield f"**Cost of this line** ({markdown.escaped(self.result.tool)})"
        yield markdown.table(
            list(shown), f"l{'r' * (len(shown) - 2)}l", zip(*shown.values(), strict=True)
        )
        if profile.by_rank:
            event = self._event
            parts = {rank: p.line_cost(self.path, line) for rank, p in profile.by_rank.items()}
            shares = (
                f"{r}: {percent(c[event] if c else 0, cost[event])}" for r, c in parts.items()
            )
            yield markdown.escaped(f"{event} by rank: {', '.join(shares)}.")
        if caches := counters.caches_in_words(profile.caches):
            yield markdown.escaped(f"Simulated caches: {caches}.")

    def _with_calls(self, profile: Profile, event: str) -> dict[int, int]:
        """What a line costs with all that it calls, the user's own functions too."""
        counts = costs.counts_by_line(profile, self.path, event)
        if profile.graph and event != ALLOCATIONS:
            calls = profile.graph.calls.of_file(profile.file_id(self.path))
            column = profile.events.index(event)
            for (_, line, caller, _, callee), row in calls:
                if profile.is_own(callee) and line:
                    most = max(int(profile.graph.inclusive[caller, column]), counts.get(line, 0))
                    counts[line] = min(counts.get(line, 0) + int(row[1 + column]), most)
        return counts

    def _calls_on(self, profile: Profile, line: int) -> Table:
        if profile.graph is None:
            return Table(np.zeros((0, 5), np.int64), np.zeros((0, 1), np.int64))
        calls = profile.graph.calls.of_file(profile.file_id(self.path))
        return calls.where(calls.keys[:, LINE] == line)

    def _is_estimate(self, line: int) -> bool:
        place, graph = (self._profile.file_id(self.path), line), self._profile.graph
        return any(
            a.estimate for a in (graph.allocations if graph else ()) if (a.file, a.line) == place
        )

    def _calls_in_words(self, graph: Graph, functions: list[int]) -> list[str]:
        words = [counted(sum(graph.call_counts[each] for each in functions), "call")]
        if any(each in graph.cycle_of for each in functions):
            return [*words, "in a cycle"]
        return [*words, "recursive"] if any(each in graph.levels for each in functions) else words

    def _reruns(
        self, graph: Graph, definition: Definition, functions: list[int]
    ) -> Iterator[Label]:
        if not definition.is_entry:
            name = self._profile.functions[max(functions, key=lambda f: graph.inclusive[f, 0])].name
            yield Label(definition.first_line, "Profile only this", run={"function": name})
        if any(f in graph.cycle_of and graph.cycle_of[f].may_be_artefact for f in functions):
            title = "The cycle may be an artefact: separate callers"
            yield Label(definition.first_line, title, run={"separateCallers": True})


def _difference(now: int, before: int) -> str:
    return f"{now - before:+,}" if now != before else "none"
