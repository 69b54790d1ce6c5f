"""Who calls whom, at what cost. Files and functions are numbered as in the profile."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from valgrind_lsp.model.table import CALLEE, FUNCTION, Column, Cost, Table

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
    estimate: bool  # The compiler may have reshaped it, so its counts are the machine's.
    self: Cost
    inclusive: Cost
    hot: bool
    is_divisible: bool  # It counts through a range, and its body uses the counter.

    @property
    def average(self) -> float | None:
        return (
            self.iterations / self.entries if self.entries and self.iterations is not None else None
        )


@dataclass(frozen=True, eq=False)
class Graph:
    inclusive: Column  # A row for each function.
    calls: Table  # By file, line, caller, 0 and callee: the count, then the inclusive costs.
    charged: (
        Table  # By the user's file, line and function: own cost, and that of its library calls.
    )
    levels: Mapping[int, tuple[Level, ...]] = field(default_factory=dict)  # Of recursive functions.
    cycles: tuple[Cycle, ...] = ()
    allocations: tuple[Allocation, ...] = ()
    loops: tuple[Loop, ...] = ()

    @cached_property
    def call_counts(self) -> list[int]:
        counts: list[int] = self.calls.spread(CALLEE, len(self.inclusive))[:, 0].tolist()
        return counts

    @cached_property
    def cycle_of(self) -> dict[int, Cycle]:
        return {member: cycle for cycle in self.cycles for member in cycle.members}

    def calls_from(self, function: int) -> Table:
        return self._where(FUNCTION, function)

    def calls_to(self, function: int) -> Table:
        return self._where(CALLEE, function)

    def _where(self, column: int, function: int) -> Table:
        order, keys = self._orders[column]
        return self.calls.where(order[slice(*np.searchsorted(keys, [function, function + 1]))])

    @cached_property
    def _orders(self) -> dict[int, tuple[Column, Column]]:
        orders = {c: np.argsort(self.calls.keys[:, c], kind="stable") for c in (FUNCTION, CALLEE)}
        return {c: (order, self.calls.keys[order, c]) for c, order in orders.items()}
