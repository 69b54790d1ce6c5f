"""The call graph with a node for each context in which callgrind saw a function.

A context is a function at one level of recursion, reached through one chain of callers. The more
of them a profile has, the less a call tree has to estimate. A function's calls of itself stay
within one context.
"""

import heapq
from dataclasses import dataclass

import numpy as np

from valgrind_lsp.analysis.recursion import components
from valgrind_lsp.model.graph import Graph
from valgrind_lsp.model.profile import Profile
from valgrind_lsp.model.table import (
    CALLEE,
    CALLEE_CHAIN,
    CALLER_CHAIN,
    FUNCTION,
    Column,
    Table,
    groups,
)


@dataclass(frozen=True, slots=True)
class Unrolled:
    """A cycle as a tree, in which each member appears once, under its heaviest caller."""

    parents: dict[int, int]
    costs: dict[int, Column]  # Of each member, with all that lies beneath it.


class Contexts:
    def __init__(self, profile: Profile, graph: Graph) -> None:
        calls = graph.chained or Table(
            np.pad(graph.calls.keys, ((0, 0), (0, 2))), graph.calls.values
        )
        self.functions, keys = _numbered(calls.keys, len(profile.functions))
        count = len(self.functions)
        self._calls = Table(keys, calls.values).where(keys[:, FUNCTION] != keys[:, CALLEE])
        self._calls = self._calls.where(np.argsort(self._calls.keys[:, FUNCTION], kind="stable"))
        self._starts = np.searchsorted(self._calls.keys[:, FUNCTION], np.arange(count + 1))

        # Callgrind gives us self costs by function. A context's is what goes in and not out.
        ins, outs = (self._calls.spread(end, count)[:, 1:] for end in (CALLEE, FUNCTION))
        whole = profile.function_costs[self.functions]
        is_alone = np.bincount(self.functions)[self.functions, None] == 1
        self.own: Column = np.where(is_alone, whole, np.minimum(np.maximum(ins - outs, 0), whole))

        self._cycle = np.arange(count)
        for members in components(self._calls.keys[:, [FUNCTION, CALLEE]], count):
            self._cycle[members] = members[0]
        callers, callees = (self._cycle[self._calls.keys[:, end]] for end in (FUNCTION, CALLEE))
        leaving = self._calls.where(callers != callees).spread(FUNCTION, count)[:, 1:]
        self._kept = self.own + leaving  # Unlike calls within a cycle, these never overlap.
        self._totals = Table(self._cycle[:, None], self._kept).spread(0, count)
        self._unrolled: dict[int, Unrolled] = {}

    def total(self, context: int) -> Column:
        """Its inclusive cost; in a cycle, that of the whole cycle."""
        cost: Column = self._totals[self._cycle[context]]
        return cost

    def outermost(self, function: int) -> int:
        found = np.flatnonzero(self.functions == function).tolist()
        return int(max(found, key=lambda context: self.total(context)[0]))

    def calls_from(self, context: int) -> Table:
        return self._calls.where(slice(*self._starts[context : context + 2].tolist()))

    def share_a_cycle(self, one: int, other: int) -> bool:
        return bool(self._cycle[one] == self._cycle[other])

    def unrolled(self, entry: int) -> Unrolled:
        if entry not in self._unrolled:
            parents = self._spanning_tree(entry)
            costs = {member: self._kept[member].copy() for member in parents}
            for member in reversed(parents):
                if member != entry:
                    costs[parents[member]] += costs[member]
            self._unrolled[entry] = Unrolled(parents, costs)
        return self._unrolled[entry]

    def _spanning_tree(self, entry: int) -> dict[int, int]:
        """Each member's parent. A parent comes before its children."""
        parents: dict[int, int] = {}
        waiting = [(0, entry, -1)]
        while waiting:
            _, member, parent = heapq.heappop(waiting)
            if member not in parents:
                parents[member] = parent
                for key, row in self.calls_from(member):
                    if self.share_a_cycle(key[CALLEE], entry):
                        heapq.heappush(waiting, (-int(row[1]), key[CALLEE], member))
        return parents


def _numbered(calls: Column, function_count: int) -> tuple[Column, Column]:
    """Each context's function, and the calls' keys with contexts in place of functions."""
    ends = np.vstack([calls[:, [FUNCTION, CALLER_CHAIN]], calls[:, [CALLEE, CALLEE_CHAIN]]])
    apart = np.setdiff1d(
        np.arange(function_count), ends[:, 0]
    )  # These neither call nor are called.
    nodes, numbers = groups(list(np.vstack([ends, np.c_[apart, np.zeros_like(apart)]]).T))
    pairs = numbers[: len(ends)].reshape(2, -1).T
    of_itself = pairs[calls[:, FUNCTION] == calls[:, CALLEE]]
    merged = np.arange(len(nodes))
    for members in components(np.vstack([of_itself, of_itself[:, ::-1]]), len(nodes)):
        merged[members] = members[0]
    kept, contexts = np.unique(merged, return_inverse=True)
    keys = calls[:, :CALLER_CHAIN].copy()
    keys[:, [FUNCTION, CALLEE]] = contexts[pairs]
    return nodes[kept, 0], keys
