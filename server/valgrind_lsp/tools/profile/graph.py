"""Who calls whom, at what cost. Files and functions are numbered as in the profile."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import NamedTuple, TypeVar

import numpy as np

from valgrind_lsp.tools.profile.table import CALLEE, FUNCTION, LINE, Column, Cost, Mask, Table

T = TypeVar("T")

HOT_SHARE = 0.1  # A loop is hot from this share of `main`.
ALLOCATIONS = "Allocs"  # The name by which their count is chosen as an event.


@dataclass(frozen=True, slots=True)
class Level:
    """One depth of a recursion. The last stands for all that are deeper too."""

    depth: int
    calls: int
    self: Cost


@dataclass(frozen=True, slots=True)
class Cycle:
    members: tuple[int, ...]
    inclusive: Cost
    may_be_artefact: bool


@dataclass(frozen=True, slots=True)
class Allocation:
    file: int
    line: int
    calls: int
    estimate: bool


@dataclass(frozen=True, slots=True)
class Loop:
    file: int
    line: int
    last_line: int
    function: int
    depth: int  # How many loops of its function are around it.
    entries: int | None
    iterations: int | None
    estimate: bool  # The compiler may have reshaped it, so counts may not match the source.
    self: Cost
    inclusive: Cost
    hot: bool
    is_divisible: bool  # It counts through a range, and its body uses the counter.

    @property
    def average(self) -> float | None:
        return (
            self.iterations / self.entries if self.entries and self.iterations is not None else None
        )

    @property
    def has_estimated_counts(self) -> bool:
        return self.estimate and self.iterations is not None


@dataclass(frozen=True, eq=False)
class Graph:
    inclusive: Column  # A row for each function.
    calls: Table  # By file, line, caller, 0 and callee: the count, then the inclusive costs.
    # By the user's file, line and function: own cost, and that of its library calls.
    charged: Table
    levels: Mapping[int, tuple[Level, ...]] = field(default_factory=dict)  # Of recursive functions.
    cycles: tuple[Cycle, ...] = ()
    allocations: tuple[Allocation, ...] = ()
    loops: tuple[Loop, ...] = ()
    # The calls, told apart by level of recursion and chain of callers. Not in a sum or in JSON.
    chained: Table | None = None

    def renumbered(self, files: Column, functions: Column, count: int) -> "Graph":
        """For a profile of `count` functions. Those that get one number are added up."""
        file, function = files.tolist(), functions.tolist()
        loops = (replace(e, file=file[e.file], function=function[e.function]) for e in self.loops)
        return Graph(
            inclusive=Table(functions[:, None], self.inclusive).spread(0, count),
            calls=self.calls.with_callees(functions).renumbered(files, functions),
            charged=self.charged.renumbered(files, functions),
            levels={function[old]: levels for old, levels in self.levels.items()},
            cycles=tuple(
                replace(c, members=tuple(function[m] for m in c.members)) for c in self.cycles
            ),
            allocations=tuple(replace(each, file=file[each.file]) for each in self.allocations),
            loops=_summed_loops(loops),
        )

    def __add__(self, other: "Graph") -> "Graph":
        """The exact sum of two runs' graphs, which must number files and functions alike."""
        levels = dict(self.levels)
        for function, theirs in other.levels.items():
            levels[function] = _summed(
                (*levels.get(function, ()), *theirs),
                key=lambda level: level.depth,
                add=lambda a, b: Level(a.depth, a.calls + b.calls, _cost_sum(a.self, b.self)),
            )
        return Graph(
            inclusive=self.inclusive + other.inclusive,
            calls=Table.joined([self.calls, other.calls]).summed(),
            charged=Table.joined([self.charged, other.charged]).summed(),
            levels=levels,
            cycles=_summed(
                self.cycles + other.cycles,
                key=lambda cycle: frozenset(cycle.members),
                add=lambda a, b: replace(a, inclusive=_cost_sum(a.inclusive, b.inclusive)),
            ),
            allocations=_summed(
                self.allocations + other.allocations,
                key=lambda each: (each.file, each.line),
                add=lambda a, b: replace(
                    a, calls=a.calls + b.calls, estimate=a.estimate or b.estimate
                ),
            ),
            loops=_summed_loops(self.loops + other.loops),
        )

    @cached_property
    def call_counts(self) -> list[int]:
        counts: list[int] = self.calls.spread(CALLEE, len(self.inclusive))[:, 0].tolist()
        return counts

    @property
    def allocation_count(self) -> int:
        return sum(each.calls for each in self.allocations)

    @cached_property
    def cycle_of(self) -> dict[int, Cycle]:
        return {member: cycle for cycle in self.cycles for member in cycle.members}

    def loops_in(self, function: int) -> list[Loop]:
        return self._loops_by_function.get(function, [])

    @cached_property
    def _loops_by_function(self) -> dict[int, list[Loop]]:
        found: dict[int, list[Loop]] = {}
        for loop in self.loops:
            found.setdefault(loop.function, []).append(loop)
        return found

    def calls_from(self, function: int) -> Table:
        return self._where(FUNCTION, function)

    def calls_to(self, function: int) -> Table:
        return self._where(CALLEE, function)

    def calls_on(self, file: int, line: int) -> Table:
        calls = self.calls.of_file(file)
        return calls.where(calls.keys[:, LINE] == line)

    def _where(self, column: int, function: int) -> Table:
        order, keys = self._orders[column]
        return self.calls.where(order[slice(*np.searchsorted(keys, [function, function + 1]))])

    @cached_property
    def _orders(self) -> dict[int, tuple[Column, Column]]:
        orders = {c: np.argsort(self.calls.keys[:, c], kind="stable") for c in (FUNCTION, CALLEE)}
        return {c: (order, self.calls.keys[order, c]) for c, order in orders.items()}


def components(edges: Column, count: int) -> list[list[int]]:
    """The sets of two or more nodes that can all reach one another."""
    import rustworkx

    graph: rustworkx.PyDiGraph[None, None] = rustworkx.PyDiGraph()
    graph.add_nodes_from([None] * count)
    graph.add_edges_from_no_data(list(zip(*edges.T.tolist(), strict=True)))
    return [sorted(c) for c in rustworkx.strongly_connected_components(graph) if len(c) > 1]


def component_leaders(edges: Column, count: int) -> Column:
    """For each node, the first of its component. Outside any, the node itself."""
    leaders = np.arange(count)
    for members in components(edges, count):
        leaders[members] = members[0]
    return leaders


class Bounds(NamedTuple):
    """What a function's inclusive cost lies between, however the calls within its cycle overlap."""

    leaders: Column  # Of each function's cycle.
    least: Column  # Its self cost, and its calls that leave the cycle.
    most: Column  # The same for the whole cycle.

    @classmethod
    def of(cls, own: Column, calls: Table) -> "Bounds":
        count = len(own)
        leaders = component_leaders(calls.keys[:, [FUNCTION, CALLEE]], count)
        leaving = calls.where(leaders[calls.keys[:, FUNCTION]] != leaders[calls.keys[:, CALLEE]])
        least = own + leaving.spread(FUNCTION, count)[:, 1:]
        return cls(leaders, least, Table(leaders[:, None], least).spread(0, count)[leaders])


def reached(starts: Mask, sources: Column, targets: Column) -> Mask:
    """Those nodes, and all to which edges lead from them."""
    found = starts.copy()
    while (new := found[sources] & ~found[targets]).any():
        found[targets[new]] = True
    return found


def _summed(
    items: Iterable[T], key: Callable[[T], object], add: Callable[[T, T], T]
) -> tuple[T, ...]:
    sums: dict[object, T] = {}
    for item in items:
        sums[key(item)] = add(sums[key(item)], item) if key(item) in sums else item
    return tuple(sums.values())


def _cost_sum(one: Cost, other: Cost) -> Cost:
    return {event: count + other[event] for event, count in one.items()}


def _summed_loops(loops: Iterable[Loop]) -> tuple[Loop, ...]:
    return _summed(loops, lambda loop: (loop.file, loop.line, loop.function, loop.depth), _loop_sum)


def _loop_sum(one: Loop, other: Loop) -> Loop:
    def added(these: int | None, those: int | None) -> int | None:
        return None if these is None or those is None else these + those

    return replace(
        one,
        entries=added(one.entries, other.entries),
        iterations=added(one.iterations, other.iterations),
        estimate=one.estimate or other.estimate,
        self=_cost_sum(one.self, other.self),
        inclusive=_cost_sum(one.inclusive, other.inclusive),
    )
