"""A line's or a function's exact counts, and a function's callers and callees, in Markdown."""

from collections.abc import Callable, Iterator

import numpy as np

from valgrind_lsp.model import counters
from valgrind_lsp.model.names import short_name
from valgrind_lsp.model.stack import Location
from valgrind_lsp.model.words import capitalised, counted, listed, rough_percent
from valgrind_lsp.tools.profile.graph import Cycle, Graph, Level
from valgrind_lsp.tools.profile.model import Profile
from valgrind_lsp.tools.profile.table import CALLEE, FILE, FUNCTION, LINE, Cost, Table
from valgrind_lsp.views import markdown

MAX_ROWS = 5
NOTABLE_SHARE = 0.1

# Each kind of access, with its misses at the first level and at the last.
_ACCESSES = {"Ir": ("I1mr", "ILmr"), "Dr": ("D1mr", "DLmr"), "Dw": ("D1mw", "DLmw")}
_TROUBLES = {
    "last-level cache misses": counters.LAST_LEVEL_PARTS,
    "L1 cache misses": ("D1mr", "D1mw"),
    "mispredicted branches": ("Bcm", "Bim"),
}

MAX_NAMES = 4

ARTEFACT = (
    "This cycle may be an artefact: unrelated call chains that share a function look like one. "
    "Profiling with callers separated tells."
)

Follow = Callable[[Location], Location]


def counts_table(heading: str, cost: Cost) -> str:
    rows = [
        [capitalised(counters.name_of(event)), *(_count(cost, each) for each in (event, *misses))]
        for event, misses in _ACCESSES.items()
        if event in cost
    ]
    if branches := _sum(cost, ("Bc", "Bi")):
        wrong = _sum(cost, ("Bcm", "Bim"))
        name = f"Branches ({wrong:,} mispredicted)" if wrong else "Branches"
        rows.append([name, f"{branches:,}", "", ""])
    rows += [
        [markdown.escaped(event), f"{count:,}", "", ""]
        for event, count in cost.items()
        if count and event not in counters.NAMES
    ]
    heads = [heading, "Count", "L1 misses", "Last-level misses"]
    if not any(row[2] or row[3] for row in rows):
        heads = heads[:2]
    return markdown.table(
        heads, "lrrr"[: len(heads)], (row[: len(heads)] for row in rows[:MAX_ROWS])
    )


def trouble(cost: Cost, totals: Cost, event: str) -> str:
    """A sentence about misses that are well above this code's share of `event`, if it has any."""
    expected = cost.get(event, 0) / max(totals.get(event, 0), 1)
    for name, events in _TROUBLES.items():
        part, whole = _sum(cost, events), _sum(totals, events)
        is_shown = event in events or (event == counters.LAST_LEVEL and "DLmr" in events)
        if not is_shown and part > max(NOTABLE_SHARE, 1.5 * expected) * whole:
            return f" It has {rough_percent(part, whole)} of all {name}."
    return ""


def _count(cost: Cost, event: str) -> str:
    return f"{cost[event]:,}" if event in cost else ""


def _sum(cost: Cost, events: tuple[str, ...]) -> int:
    return sum(cost.get(event, 0) for event in events)


class CallHover:
    def __init__(self, profile: Profile, graph: Graph, event: str, follow: Follow) -> None:
        self._profile, self._graph, self._event, self._follow = profile, graph, event, follow
        self._column = profile.events.index(event)

    def of_function(self, index: int) -> Iterator[str]:
        graph, name = self._graph, self._profile.functions[index].name
        callers, callees = graph.calls_to(index), graph.calls_from(index)
        yield from self.calls(
            "Called by", callers.where(callers.keys[:, FUNCTION] != index), FUNCTION
        )
        yield from self.calls("Calls", callees.where(callees.keys[:, CALLEE] != index), CALLEE)
        if levels := graph.levels.get(index):
            yield from self._recursion(short_name(name), levels)
        if cycle := graph.cycle_of.get(index):
            yield from self._cycle(cycle)
        if name != short_name(name):
            yield markdown.code(name)

    def calls(self, opening: str, calls: Table, party: int) -> Iterator[str]:
        """One sentence, with the heaviest first."""
        heaviest = sorted(calls.by(party), key=lambda row: -row[1][1 + self._column])
        names = []
        for (other,), row in heaviest[:MAX_NAMES]:
            site = calls.keys[calls.keys[:, party] == other][0]
            at = self._profile.location(site[FILE], int(site[LINE])) if party == FUNCTION else None
            is_inlined = not row[0] and site[CALLEE] in self._profile.inlined
            times = "inlined" if is_inlined else counted(int(row[0]), "call")
            share = self._share(int(row[1 + self._column]))
            names.append(f"{self._link(other, at)} ({share}, {times})")
        if rest := len(heaviest) - len(names):
            names.append(f"{rest:,} more")
        if names:
            yield f"{opening} {listed(names)}."

    def _recursion(self, name: str, levels: tuple[Level, ...]) -> Iterator[str]:
        depths = [
            f"{counted(each.calls, 'call')} at depth {each.depth}"
            f"{' or more' if each is levels[-1] else ''} ({self._share(each.self[self._event])})"
            for each in levels
        ]
        deeper = markdown.code(f"{name}'2")
        yield f"Recursive: {listed(depths)}. Callgrind writes {deeper} for depth 2."
        if levels[0].depth > 1 or not any(levels[0].self.values()):
            yield (
                "Its first level has no cost: counting began while it was already running, or it "
                "was entered by a jump rather than a call."
            )

    def _cycle(self, cycle: Cycle) -> Iterator[str]:
        calls = self._graph.calls
        callers, callees = (np.isin(calls.keys[:, c], cycle.members) for c in (FUNCTION, CALLEE))
        closing = [
            f"{self._link(caller, self._profile.location(file, line))} calls "
            f"{self._link(callee, None)} {counted(int(row[0]), 'time')}"
            for (file, line, caller, _, callee), row in calls.where(callers & callees)
            if caller != callee
        ]
        names = (f"`{self._profile.labels[each]}`" for each in cycle.members)
        name = f"The cycle of {listed(names, most=5)}"
        share = self._share(cycle.inclusive[self._event])
        yield f"{markdown.prose(name)} takes {share} in all: {listed(closing, most=MAX_NAMES)}."
        if cycle.may_be_artefact:
            yield ARTEFACT

    def _link(self, index: int, site: Location | None) -> str:
        function = self._profile.functions[index]
        name = markdown.code(self._profile.labels[index])
        site = site or function.location
        if site and site.path in self._profile.own_files:
            return markdown.link(name, self._follow(site))
        return name

    def _share(self, cost: int) -> str:
        return rough_percent(cost, self._profile.totals[self._event])
