"""The call graph as trees: top-down with its loops, and bottom-up."""

import re
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Literal

from valgrind_lsp.analysis.loops import main_of
from valgrind_lsp.model.graph import Graph, Loop
from valgrind_lsp.model.names import short_name
from valgrind_lsp.model.profile import Profile
from valgrind_lsp.model.stack import Location
from valgrind_lsp.model.table import CALLEE, FILE, FUNCTION, LINE, Column, Table
from valgrind_lsp.model.words import counted

MAX_BRANCHES = 50

_STARTS_THREADS = re.compile(r"start_thread|gomp_thread_start")


@dataclass(frozen=True, slots=True)
class Branch:
    """A function or a loop, as reached along one path."""

    kind: Literal["function", "loop"]
    label: str
    function: int
    location: Location | None
    cost: int  # Inclusive, along this path. Bottom-up, the part that comes through this caller.
    own: int  # Its self cost along this path.
    calls: int | None = None
    is_estimate: bool = False  # A share of the whole, by proportion.
    is_own: bool = True
    loop: Loop | None = None
    above: tuple[int, ...] = ()  # The functions on the way here.

    @property
    def closes_a_cycle(self) -> bool:
        return self.kind == "function" and self.function in self.above


class CallTrees:
    def __init__(self, profile: Profile, graph: Graph, event: str) -> None:
        self._profile, self._graph, self._event = profile, graph, event
        self._column = profile.events.index(event)

    def tops(self) -> list[Branch]:
        """`main` and what threads start with; failing those, whatever nothing calls."""
        profile, graph = self._profile, self._graph
        starts = [i for i, f in enumerate(profile.functions) if _STARTS_THREADS.fullmatch(f.name)]
        roots = [main] if (main := main_of(profile)) is not None and self._inclusive(main) else []
        roots += [root for root in starts[:1] if roots]
        uncalled = (
            i for i in range(len(profile.functions)) if not graph.calls_to(i).values[:, 1:].any()
        )
        if not roots:  # Collection was on for one function only, or the program has no `main`.
            own = [i for i in range(len(profile.functions)) if profile.is_own(i)]
            roots = [max(own, key=self._inclusive)] if own else list(uncalled)
        return _heaviest(self._function(root, self._inclusive(root), None, ()) for root in roots)

    def has_below(self, branch: Branch) -> bool:
        if branch.closes_a_cycle or branch.own < branch.cost:
            return not branch.closes_a_cycle
        may = branch.is_own or len(self._graph.calls_from(branch.function).keys)
        return bool(may and self.below(branch))

    def has_callers(self, branch: Branch) -> bool:
        calls = self._graph.calls_to(branch.function)
        costs = calls.values[calls.keys[:, FUNCTION] != branch.function, 1 + self._column]
        return not branch.closes_a_cycle and branch.cost * int(costs.max(initial=0)) >= max(
            int(costs.sum()), 1
        )

    def below(self, branch: Branch) -> list[Branch]:
        if branch.closes_a_cycle:
            return []
        whole = (
            branch.loop.inclusive[self._event] if branch.loop else self._inclusive(branch.function)
        )
        share = branch.cost / whole if whole else 0
        is_estimate = branch.is_estimate or branch.cost != whole
        loops = self._loops_directly_in(branch)
        calls = self._graph.calls_from(branch.function)
        if branch.loop:
            calls = calls.where(_within(calls, branch.loop))
        for loop in loops:
            calls = calls.where(~_within(calls, loop))
        above = branch.above if branch.loop else (*branch.above, branch.function)
        callees = (
            self._function(
                callee,
                round(share * row[1 + self._column]),
                round(share * row[0]),
                above,
                is_estimate,
            )
            for (callee,), row in calls.by(CALLEE)
        )
        return _heaviest(
            [*(self._loop(loop, share, above, is_estimate) for loop in loops), *callees]
        )

    def bottoms(self) -> list[Branch]:
        costs = self._profile.function_costs[:, self._column]
        heaviest = (-costs).argsort(kind="stable")[:MAX_BRANCHES].tolist()
        branches = (
            self._function(i, int(costs[i]), self._graph.call_counts[i], (), own=int(costs[i]))
            for i in heaviest
        )
        return _heaviest(branches)

    def callers(self, branch: Branch) -> list[Branch]:
        """Divide a function's cost among its callers, in proportion to the cost of their calls."""
        calls = self._graph.calls_to(branch.function)
        calls = calls.where(calls.keys[:, FUNCTION] != branch.function).by(FUNCTION)
        whole = int(calls.values[:, 1 + self._column].sum())
        if branch.closes_a_cycle or not whole:
            return []
        above, is_estimate = (
            (*branch.above, branch.function),
            branch.is_estimate or len(calls.keys) > 1,
        )
        return _heaviest(
            self._function(
                caller,
                branch.cost * int(row[1 + self._column]) // whole,
                int(row[0]),
                above,
                is_estimate,
                own=0,
            )
            for (caller,), row in calls
        )

    def _inclusive(self, function: int) -> int:
        return int(self._graph.inclusive[function, self._column])

    def _function(
        self,
        index: int,
        cost: int,
        calls: int | None,
        above: tuple[int, ...],
        is_estimate: bool = False,
        own: int | None = None,
    ) -> Branch:
        profile, function = self._profile, self._profile.functions[index]
        if own is None:
            own = (
                int(profile.function_costs[index, self._column])
                * cost
                // max(self._inclusive(index), 1)
            )
        location = (
            Location(function.path, function.line) if function.path and function.line else None
        )
        label = short_name(function.name) + (" (recursive)" if index in self._graph.levels else "")
        if index in above:  # Its cost is in the rows above already; its calls are counted whole.
            calls = (
                sum(
                    int(row[0])
                    for key, row in self._graph.calls_from(above[-1])
                    if key[CALLEE] == index
                )
                or calls
            )
        return Branch(
            "function",
            label,
            index,
            location,
            cost,
            own,
            calls,
            is_estimate,
            profile.is_own(index),
            None,
            above,
        )

    def _loop(self, loop: Loop, share: float, above: tuple[int, ...], is_estimate: bool) -> Branch:
        cost, own = (round(share * each[self._event]) for each in (loop.inclusive, loop.self))
        location = self._profile.location(loop.file, loop.line)
        label = loop_label(self._profile, loop)
        return Branch(
            "loop", label, loop.function, location, cost, own, None, is_estimate, True, loop, above
        )

    def _loops_directly_in(self, branch: Branch) -> list[Loop]:
        loops = [each for each in self._graph.loops if each.function == branch.function]
        if outer := branch.loop:
            loops = [each for each in loops if nests(each, outer)]
        return [each for each in loops if not any(nests(each, other) for other in loops)]


def loop_label(profile: Profile, loop: Loop) -> str:
    path, function = profile.files[loop.file], short_name(profile.functions[loop.function].name)
    return f"loop at {path.name if path else '?'}:{loop.line} in {function}"


def iterations_in_words(loop: Loop) -> str:
    """Empty if they are unknown."""
    if loop.iterations is None:
        return ""
    return ("≈" if loop.estimate else "") + counted(loop.iterations, "iteration")


def trips_in_words(loop: Loop) -> str:
    if loop.entries is None or loop.iterations is None:
        return "iterations unknown"
    average = f"{loop.average:,.1f}".removesuffix(".0")
    return f"entered {loop.entries:,}×, {iterations_in_words(loop)}, {average} on average"


def nests(inner: Loop, outer: Loop) -> bool:
    is_inside = outer.line <= inner.line and inner.last_line <= outer.last_line
    return inner.file == outer.file and inner.depth > outer.depth and is_inside


def _within(calls: Table, loop: Loop) -> Column:
    lines = calls.keys[:, LINE]
    mask: Column = (
        (calls.keys[:, FILE] == loop.file) & (loop.line <= lines) & (lines <= loop.last_line)
    )
    return mask


def _heaviest(branches: Iterable[Branch]) -> list[Branch]:
    kept = (branch for branch in branches if branch.cost > 0 or branch.closes_a_cycle)
    return sorted(kept, key=lambda branch: -branch.cost)[:MAX_BRANCHES]
