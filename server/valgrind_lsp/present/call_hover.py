"""A function's callers, callees, recursion and cycle, in Markdown."""

from collections.abc import Callable, Iterator

import numpy as np

from valgrind_lsp.model.graph import Cycle, Graph, Level
from valgrind_lsp.model.names import short_name
from valgrind_lsp.model.profile import Profile
from valgrind_lsp.model.stack import Location
from valgrind_lsp.model.table import CALLEE, FILE, FUNCTION, LINE, Table
from valgrind_lsp.model.words import counted, listed, percent
from valgrind_lsp.present import markdown

MAX_ROWS = 6

ARTEFACT = (
    "This cycle may be an artefact: unrelated call chains that share a function look like one. "
    "Profiling with callers separated tells."
)

Follow = Callable[[Location], Location]


class CallHover:
    def __init__(self, profile: Profile, graph: Graph, event: str, follow: Follow) -> None:
        self._profile, self._graph, self._event, self._follow = profile, graph, event, follow
        self._column = profile.events.index(event)

    def of_function(self, index: int) -> Iterator[str]:
        profile, graph, event = self._profile, self._graph, markdown.escaped(self._event)
        inclusive, own = (
            int(c[index, self._column]) for c in (graph.inclusive, profile.function_costs)
        )
        yield (
            f"{markdown.code(profile.functions[index].name)}\n\n"
            f"{inclusive:,} {event} with all that it calls ({self._share(inclusive)}), "
            f"{own:,} by itself, in {counted(graph.call_counts[index], 'call')}."
        )
        yield from self.calls("Called by", graph.calls_to(index), FUNCTION)
        yield from self.calls("Calls", graph.calls_from(index), CALLEE)
        if levels := graph.levels.get(index):
            yield from self._recursion(short_name(profile.functions[index].name), levels)
        if cycle := graph.cycle_of.get(index):
            yield from self._cycle(cycle)

    def calls(self, heading: str, calls: Table, party: int) -> Iterator[str]:
        heaviest = sorted(calls.by(party), key=lambda row: -row[1][1 + self._column])[:MAX_ROWS]
        rows = []
        for (other,), row in heaviest:
            site = calls.keys[calls.keys[:, party] == other][0]
            cost = int(row[1 + self._column])
            name = self._link(
                other,
                self._profile.location(site[FILE], int(site[LINE])) if party == FUNCTION else None,
            )
            rows.append([name, f"{row[0]:,}", f"{cost:,}", self._share(cost)])
        if rows:
            yield markdown.table(
                [heading, "Calls", markdown.escaped(self._event), "Of total"], "lrrr", rows
            )

    def _recursion(self, name: str, levels: tuple[Level, ...]) -> Iterator[str]:
        deeper = markdown.code(f"{name}'2")
        yield (
            f"**Recursive.** Its levels are added up here. Callgrind and KCachegrind write "
            f"{deeper} for its calls from within itself; that number is a depth, never a thread."
        )
        rows = [
            [
                f"{each.depth} and deeper" if each is levels[-1] else str(each.depth),
                f"{each.calls:,}",
                f"{each.self[self._event]:,}",
            ]
            for each in levels
        ]
        yield markdown.table(
            ["Depth", "Calls", f"Self {markdown.escaped(self._event)}"], "lrr", rows
        )
        if levels[0].depth > 1 or not any(levels[0].self.values()):
            yield (
                "Its first level has no cost: counting began while it was already running, or it "
                "was entered by a jump rather than a call."
            )

    def _cycle(self, cycle: Cycle) -> Iterator[str]:
        calls = self._graph.calls
        callers, callees = (np.isin(calls.keys[:, c], cycle.members) for c in (FUNCTION, CALLEE))
        inside = calls.where(callers & callees)
        cost = cycle.inclusive[self._event]
        yield f"**{markdown.prose(cycle_name(self._profile, cycle))}**: {self._share(cost)} in all."
        closing = [
            f"- {self._link(caller, self._profile.location(file, line))} calls "
            f"{self._link(callee, None)} {counted(int(row[0]), 'time')}"
            for (file, line, caller, _, callee), row in inside
            if caller != callee
        ]
        yield "\n".join(closing[: 2 * MAX_ROWS])
        if cycle.may_be_artefact:
            yield ARTEFACT

    def _link(self, index: int, site: Location | None) -> str:
        function = self._profile.functions[index]
        name = markdown.code(short_name(function.name))
        if site is None and function.path and function.line:
            site = Location(function.path, function.line)
        if site and site.path in self._profile.own_files:
            return markdown.link(name, self._follow(site))
        return name

    def _share(self, cost: int) -> str:
        return percent(cost, self._profile.totals[self._event])


def cycle_name(profile: Profile, cycle: Cycle) -> str:
    names = (f"`{short_name(profile.functions[member].name)}`" for member in cycle.members)
    return f"The cycle of {listed(names, most=5)}"
