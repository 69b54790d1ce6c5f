"""A profile on the lines of one file."""

import re
from collections.abc import Callable, Iterator
from functools import cache, cached_property
from itertools import groupby
from pathlib import Path

import numpy as np

from valgrind_lsp.model import counters
from valgrind_lsp.model.stack import Location
from valgrind_lsp.model.words import counted, rough_percent
from valgrind_lsp.source.syntax import Definition, definitions_in
from valgrind_lsp.source.text import line_at
from valgrind_lsp.tools.profile import costs
from valgrind_lsp.tools.profile.call_tree import iterations_in_words, nests, trips_in_words
from valgrind_lsp.tools.profile.definitions import definition_cost, functions_of
from valgrind_lsp.tools.profile.events import events_of, showing, total_of
from valgrind_lsp.tools.profile.graph import ALLOCATIONS, Graph, Loop
from valgrind_lsp.tools.profile.hovers import CallHover, counts_table, trouble
from valgrind_lsp.tools.profile.matching import line_moves
from valgrind_lsp.tools.profile.model import Profile
from valgrind_lsp.tools.profile.table import CALLEE, FUNCTION, LINE, Cost, Table
from valgrind_lsp.views import markdown
from valgrind_lsp.views.file_view import TRY_PARALLEL, FileView, Label, arrow, clause
from valgrind_lsp.views.tree import ESTIMATE

MAX_HINT_LENGTH = 43  # Where VS Code cuts one.
SAME_COST = 0.9

# Such a line is charged with the first thread's part of its region, which the lines below show.
_PARALLEL = re.compile(r"\s*(#\s*pragma\s+|!\$)omp\s+parallel\b", re.IGNORECASE)


class FileCosts(FileView):
    @cached_property
    def _profile(self) -> Profile:
        assert self.result.profile
        return showing(self.result.profile, self.wanted_event)[0]

    @cached_property
    def _earlier(self) -> Profile | None:
        earlier = self.previous.profile if self.previous else None
        return earlier and showing(earlier, self.wanted_event)[0]

    @cached_property
    def _former_lines(self) -> dict[int, Location]:
        assert self.previous and self._earlier
        now, then = self.result, self.previous
        moves = line_moves(self._profile, now.root, self._earlier, then.root, now.texts)
        return {new.line: old for old, new in moves.items() if new.path == self.path}

    @cached_property
    def _event(self) -> str:
        """The counter that functions and loops are measured by."""
        return counters.chosen_event(self.wanted_event, self._profile.events)

    @cached_property
    def _line_event(self) -> str:
        """A line can also be measured by its allocations."""
        return counters.chosen_event(self.wanted_event, events_of(self._profile))

    @cached_property
    def _counts(self) -> dict[int, int]:
        return _with_calls(self._profile, self.path, self._line_event)

    @cached_property
    def _earlier_counts(self) -> Callable[[Path], dict[int, int]] | None:
        earlier, event = self._earlier, self._line_event
        if earlier is None or event not in events_of(earlier):
            return None
        return cache(lambda path: _with_calls(earlier, path, event))

    @cached_property
    def _allocations(self) -> dict[int, int]:
        return costs.counts_by_line(self._profile, self.path, ALLOCATIONS)

    @cached_property
    def _loops(self) -> list[Loop]:
        graph, file = self._profile.graph, self._profile.file_id(self.path)
        return [loop for loop in graph.loops if loop.file == file] if graph else []

    def _hints(self, threshold_percent: float) -> Iterator[Label]:
        event = self._line_event
        total = total_of(self._profile, event)
        heat = costs.counts_by_line(self._profile, self.path, event)
        for line, count in self._counts.items():
            if count <= 0 or 100 * count < threshold_percent * total:
                continue
            if _PARALLEL.match(line_at(self.built_text, line)):
                continue
            about = "≈" if event == ALLOCATIONS and self._is_estimate(line) else ""
            parts = [rough_percent(count, total), about + counters.rough_amount(count, event)]
            if remark := "stale" if self.stale else arrow(count, self._count_before(line)):
                parts.append(remark)
            if len(" · ".join(parts)) > MAX_HINT_LENGTH:
                del parts[1]
            yield Label(line, " · ".join(parts), heat.get(line, 0) / max(total, 1))

    def _lenses(self) -> Iterator[Label]:
        profile, graph = self._profile, self._profile.graph
        for definition in self._definitions:
            functions = functions_of(profile, self.path, definition)
            cost = self._definition_cost(profile, definition)
            if not any(cost.values()):
                continue
            calls = self._calls_in_words(graph, functions) if graph and functions else ""
            yield Label(definition.first_line, self._phrase(cost, calls))
            if graph and functions and self.result.run.target:
                yield from self._reruns(graph, definition, functions)
        for loop in (loop for loop in self._loops if loop.hot):
            is_lens = not self._repeats_its_outer_loop(loop)
            if is_lens:
                phrase = self._phrase(loop.inclusive, iterations_in_words(loop))
                yield Label(loop.line, f"Hot loop: {phrase}")
            if loop.is_divisible and "._omp_fn." not in profile.functions[loop.function].name:
                here = {"line": loop.line - 1}
                yield Label(
                    loop.line,
                    "Try this loop in parallel",
                    run=here,
                    command=TRY_PARALLEL,
                    is_lens=is_lens,
                )

    def _repeats_its_outer_loop(self, loop: Loop) -> bool:
        """One lens is enough for a nest whose cost is nearly all in its innermost loop."""
        cost = loop.inclusive[self._event]
        return any(
            nests(loop, outer) and cost >= SAME_COST * outer.inclusive[self._event]
            for outer in self._loops
            if outer.hot and outer.function == loop.function
        )

    def _phrase(self, cost: Cost, detail: str) -> str:
        """A share needs no name while it is of the usual cost, which the hints show too."""
        share = rough_percent(cost[self._event], self._profile.totals[self._event])
        if detail and self._line_event == self._profile.events[0]:
            return f"{share} · {detail}"
        return f"{share} of {counters.name_of(self._event)}"

    def _hover(self, line: int) -> Iterator[str]:
        for definition in self._definitions:
            if definition.first_line <= line <= definition.name_line:
                cost = self._definition_cost(self._profile, definition)
                if any(cost.values()):
                    return self._function_hover(definition, cost)
        return self._line_hover(line)

    def _function_hover(self, definition: Definition, cost: Cost) -> Iterator[str]:
        profile, graph, event = self._profile, self._profile.graph, self._event
        functions = functions_of(profile, self.path, definition)
        lead = self._lead(cost[event], event)
        if graph and functions:
            own = int(profile.function_costs[functions, profile.events.index(event)].sum())
            calls = self._calls_in_words(graph, functions)
            lead += f", {calls}" if calls == "inlined" else f" in {calls}"
            if own != cost[event]:
                lead += f", {rough_percent(own, profile.totals[event])} by itself ({own:,})"
        trend = clause(cost[event], self._definition_before(definition), self.previous)
        yield f"{lead}{trend}.{trouble(cost, profile.totals, event)}"
        yield counts_table("With its calls" if graph and functions else "Its own lines", cost)
        if graph and functions:
            heaviest = max(functions, key=lambda each: graph.inclusive[each, 0])
            if len(functions) > 1:
                yield f"That is the sum of {len(functions):,} versions. Of the costliest:"
            yield from CallHover(profile, graph, event, self.follow).of_function(heaviest)

    def _line_hover(self, line: int) -> Iterator[str]:
        profile, graph, event = self._profile, self._profile.graph, self._line_event
        own = profile.line_cost(self.path, line)
        charged = profile.line_cost(self.path, line, profile.charged) or own
        calls = graph.calls_on(profile.file_id(self.path), line) if graph else None
        if not charged and calls and len(calls.keys):  # All its code is an inlined function's.
            charged = profile.cost(calls.values[:, 1:].sum(axis=0))
        if not charged:
            return
        count = self._counts.get(line, 0)
        has_calls = event != ALLOCATIONS and count != own.get(event, 0)
        yield (
            f"{self._lead(count, event)}{', with what it calls' if has_calls else ''}"
            f"{clause(count, self._count_before(line), self.previous)}."
            f"{trouble(charged, profile.totals, event)}"
        )
        yield counts_table("This line itself" if own else "Inlined here", own or charged)
        if loops := [loop for loop in self._loops if loop.line == line]:
            loop = max(loops, key=lambda each: each.inclusive[self._event])
            share = rough_percent(loop.inclusive[self._event], profile.totals[self._event])
            yield f"The whole loop takes {share}: {trips_in_words(loop)}."
        if graph and calls:
            hover = CallHover(profile, graph, self._event, self.follow)
            yield from hover.calls("Calls", calls, CALLEE)
            if allocations := self._allocations.get(line):
                text = f"{counted(allocations, 'allocation')}."
                yield f"≈{text} {ESTIMATE}" if self._is_estimate(line) else text
        if profile.by_rank and own:
            yield self._by_rank(line, own[self._event])

    def _lead(self, count: int, event: str) -> str:
        share = rough_percent(count, total_of(self._profile, event))
        return f"**{share} of all {markdown.escaped(counters.name_of(event))}** ({count:,})"

    def _by_rank(self, line: int, whole: int) -> str:
        shares = (
            f"{rank}: {rough_percent(part.line_cost(self.path, line).get(self._event, 0), whole)}"
            for rank, part in self._profile.by_rank.items()
        )
        return f"By rank: {', '.join(shares)}."

    def _count_before(self, line: int) -> int | None:
        if self._earlier_counts is None:
            return None
        was = self._former_lines.get(line)
        return self._earlier_counts(was.path).get(was.line, 0) if was else 0

    def _definition_before(self, definition: Definition) -> int | None:
        """None unless the earlier run had just one function of this name in the file."""
        if self.previous is None or (earlier := self._earlier) is None:
            return None
        before = definitions_in(self.path, self.previous.texts.get(self.path, ""))
        alike = [each for each in before if each.name == definition.name]
        if len(alike) != 1:
            return None
        return self._definition_cost(earlier, alike[0]).get(self._event)

    def _definition_cost(self, profile: Profile, definition: Definition) -> Cost:
        """With all that it calls, where the profile has calls."""
        graph = profile.graph
        if graph is None or not (functions := functions_of(profile, self.path, definition)):
            return definition_cost(profile, self.path, definition)
        # A template's instances may call one another, and a function the part that was split off.
        calls = Table.joined([graph.calls_from(each) for each in functions])
        callers, callees = calls.keys[:, FUNCTION], calls.keys[:, CALLEE]
        nested = calls.values[np.isin(callees, functions) & (callers != callees), 1:].sum(axis=0)
        wholes = graph.inclusive[functions]
        inclusive = np.maximum(wholes.sum(axis=0) - nested, wholes.max(axis=0))
        return profile.cost(np.minimum(inclusive, profile.function_costs.sum(axis=0)))

    def _is_estimate(self, line: int) -> bool:
        place, graph = (self._profile.file_id(self.path), line), self._profile.graph
        return any(
            a.estimate for a in (graph.allocations if graph else ()) if (a.file, a.line) == place
        )

    def _calls_in_words(self, graph: Graph, functions: list[int]) -> str:
        count = sum(graph.call_counts[each] for each in functions)
        if self._profile.inlined.isdisjoint(functions):
            return counted(count, "call")
        return f"{counted(count, 'call')}, and inlined" if count else "inlined"

    def _reruns(
        self, graph: Graph, definition: Definition, functions: list[int]
    ) -> Iterator[Label]:
        line = definition.first_line
        # Callgrind can only start counting at a call.
        if not definition.is_entry and self._profile.inlined.isdisjoint(functions):
            name = self._profile.functions[max(functions, key=lambda f: graph.inclusive[f, 0])].name
            yield Label(line, "Profile only this function", run={"function": name}, is_lens=False)
        if any(f in graph.cycle_of and graph.cycle_of[f].may_be_artefact for f in functions):
            yield Label(line, "Check this cycle", run={"separateCallers": True})


def _with_calls(profile: Profile, path: Path, event: str) -> dict[int, int]:
    """What each line costs with all that it calls, the user's own functions too."""
    counts = costs.counts_by_line(profile, path, event)
    if profile.graph is None or event == ALLOCATIONS:
        return counts
    column, own = profile.events.index(event), profile.line_costs(path)
    for line, rows in groupby(
        profile.graph.calls.of_file(profile.file_id(path)), lambda r: r[0][LINE]
    ):
        calls = [(key[FUNCTION], key[CALLEE], int(row[1 + column])) for key, row in rows]
        # Its count has the library code inlined there, but not what the libraries call back.
        with_own = counts.get(line, 0) + sum(c for _, to, c in calls if profile.is_own(to))
        with_all = own.get(line, {}).get(event, 0) + sum(cost for _, _, cost in calls)
        # Recursive calls overlap.
        most = int(profile.graph.inclusive[list({each[0] for each in calls}), column].sum())
        counts[line] = max(counts.get(line, 0), min(max(with_own, with_all), most))
    counts.pop(0, None)
    return counts
