"""The call graph as trees: top-down with its loops, and bottom-up.

A context is a function at one level of recursion, reached through one chain of callers. The more
of them a profile has, the less a call tree has to estimate. A function's calls of itself stay
within one context.

Invariant: the top branches add up to the total, and those under a branch never cost more than it.
"""

import heapq
import re
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache, partial
from itertools import accumulate
from typing import Literal

import numpy as np

from valgrind_lsp.model.names import short_name
from valgrind_lsp.model.stack import Location
from valgrind_lsp.model.words import counted
from valgrind_lsp.tools.profile.graph import Graph, Loop, component_leaders
from valgrind_lsp.tools.profile.model import START_UP, Profile
from valgrind_lsp.tools.profile.places import costs_outside
from valgrind_lsp.tools.profile.table import (
    CALLEE,
    CALLEE_CHAIN,
    CALLER_CHAIN,
    FUNCTION,
    Column,
    Mask,
    Table,
    groups,
)

MAX_BRANCHES = 50

_STARTS_THREADS = re.compile(r"start_thread|gomp_thread_start")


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

        self._cycle = component_leaders(self._calls.keys[:, [FUNCTION, CALLEE]], count)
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
    # These neither call nor are called.
    apart = np.setdiff1d(np.arange(function_count), ends[:, 0])
    nodes, numbers = groups(list(np.vstack([ends, np.c_[apart, np.zeros_like(apart)]]).T))
    pairs = numbers[: len(ends)].reshape(2, -1).T
    of_itself = pairs[calls[:, FUNCTION] == calls[:, CALLEE]]
    merged = component_leaders(np.vstack([of_itself, of_itself[:, ::-1]]), len(nodes))
    kept, contexts = np.unique(merged, return_inverse=True)
    keys = calls[:, :CALLER_CHAIN].copy()
    keys[:, [FUNCTION, CALLEE]] = contexts[pairs]
    return nodes[kept, 0], keys


_contexts_of = lru_cache(maxsize=1)(Contexts)  # The trees of all events share them.


@dataclass(frozen=True, slots=True)
class _Position:
    """Where a top-down branch is in the graph of contexts."""

    context: int
    entry: int  # The context at which this path entered its cycle. Outside a cycle, itself.
    share: float  # Of the context's cost, that comes along this path.


@dataclass(frozen=True, slots=True)
class Branch:
    """A function or a loop, as reached along one path."""

    kind: Literal["function", "loop", "start-up", "outside", "rest"]
    function: int
    location: Location | None
    cost: int  # Inclusive, along this path. Bottom-up, the part that comes through this caller.
    own: int = 0  # Its self cost along this path.
    calls: int | None = None
    is_estimate: bool = False  # A share of the whole, by proportion.
    is_own: bool = True
    loop: Loop | None = None
    above: tuple[int, ...] = ()  # The functions on the way here.
    closes_a_cycle: bool = False  # Its cost is in the branches above it.
    position: _Position | None = None
    part: float = 1  # Of a loop's iterations, that come along this path.
    more: Callable[[], list["Branch"]] | None = None  # The branches that it stands for.
    count: int = 1  # How many those are, if it is the rest of a list.


class CallTrees:
    def __init__(self, profile: Profile, graph: Graph, event: str) -> None:
        self._profile, self._graph, self._event = profile, graph, event
        self._column = profile.events.index(event)

    @cached_property
    def _contexts(self) -> Contexts:
        return _contexts_of(self._profile, self._graph)

    def tops(self) -> list[Branch]:
        """`main` and what threads start with; failing those, whatever nothing calls."""
        profile, graph, total = self._profile, self._graph, self._profile.totals[self._event]
        starts = [i for i, f in enumerate(profile.functions) if _STARTS_THREADS.fullmatch(f.name)]
        roots = [main] if (main := profile.main) is not None and self._inclusive(main) else []
        roots += [root for root in starts[:1] if roots]
        uncalled = (
            i for i in range(len(profile.functions)) if not graph.calls_to(i).values[:, 1:].any()
        )
        if not roots:  # Collection was on for one function only, or the program has no `main`.
            own = [i for i in range(len(profile.functions)) if profile.is_own(i)]
            roots = [max(own, key=self._inclusive)] if own else list(uncalled)
        roots.sort(key=self._inclusive, reverse=True)
        # In a file whose calls do not add up, a small root may be part of a larger one.
        sums = accumulate(map(self._inclusive, roots))
        roots = [r for r, so_far in zip(roots, sums, strict=True) if so_far <= abs(total)]
        entered = (self._entered(self._contexts.outermost(r), self._inclusive(r)) for r in roots)
        tops = _heaviest(entered)
        if rest := total - sum(each.cost for each in tops):
            more = partial(self._outside, roots, rest)
            first = tops[0].function if tops else 0
            tops.append(Branch("outside", first, None, rest, is_own=False, more=more))
        return tops

    def _outside(self, tops: list[int], cost: int) -> list[Branch]:
        """Start-up, exit and the like, by the self cost of each function."""
        amounts = np.where(np.arange(len(self._profile.events)) == self._column, cost, 0)
        costs = costs_outside(self._profile, self._graph, tops, amounts)[:, self._column]
        return self._by_self_cost(costs)

    def unlisted(self, branch: Branch) -> int:
        """Its self cost, less that of the loops that are listed under it."""
        if (position := branch.position) is None:
            return branch.own
        calls = self._graph.calls.where(slice(0))
        loops = (
            self._loop(branch, position, each, calls) for each in self._loops_directly_in(branch)
        )
        return max(branch.own - sum(each.own for each in loops), 0)

    def has_below(self, branch: Branch) -> bool:
        return branch.own < branch.cost or bool(self.below(branch))

    def below(self, branch: Branch) -> list[Branch]:
        if (position := branch.position) is None:
            return branch.more() if branch.more else []
        calls = self._calls_from(position)
        recursion = self._graph.calls_from(branch.function)
        recursion = recursion.where(recursion.keys[:, CALLEE] == branch.function)
        loops = self._loops_directly_in(branch)
        branches = [self._loop(branch, position, loop, calls) for loop in loops]
        calls, recursion = (_outside(each, loops, branch.loop) for each in (calls, recursion))
        branches += self._callees(branch, position, calls)
        if len(recursion.keys):
            branches.append(self._repeat(branch.function, int(recursion.values[:, 0].sum())))
        return _heaviest(branches)

    def bottoms(self) -> list[Branch]:
        return self._by_self_cost(self._profile.function_costs[:, self._column])

    def _by_self_cost(self, costs: Column) -> list[Branch]:
        """The dynamic linker's functions are one branch."""
        linking = costs * self._profile.is_start_up
        costs = costs - linking
        start_up = int(linking.argmax()) if linking.any() else -1
        if start_up >= 0:
            costs[start_up] = linking.sum()
        wholes = self._profile.function_costs[:, self._column]

        def branch(index: int) -> Branch:
            cost = int(costs[index])
            if index == start_up:
                return Branch("start-up", index, None, cost, cost, is_own=False)
            is_whole = cost == wholes[index]
            calls = self._graph.call_counts[index] if is_whole else None
            return replace(
                self._function(index, cost), own=cost, calls=calls, is_estimate=not is_whole
            )

        def branches(order: Column) -> list[Branch]:
            found, rest = list(map(branch, order[:MAX_BRANCHES].tolist())), order[MAX_BRANCHES:]
            return found + _rest(len(rest), int(costs[rest].sum()), partial(branches, rest))

        return branches((-np.abs(costs)).argsort(kind="stable")[: np.count_nonzero(costs)])

    def has_callers(self, branch: Branch) -> bool:
        if branch.more:
            return True
        costs = self._calls_to(branch).values[:, 1 + self._column]
        return branch.cost * int(costs.max(initial=0)) >= max(int(costs.sum()), 1)

    def callers(self, branch: Branch) -> list[Branch]:
        """Divide a function's cost among its callers, in proportion to the cost of their calls."""
        if branch.more:
            return branch.more()
        calls = self._calls_to(branch).by(FUNCTION)
        if not (whole := int(calls.values[:, 1 + self._column].sum())):
            return []
        above = (*branch.above, branch.function)
        return _heaviest(
            replace(
                self._function(caller, branch.cost * int(row[1 + self._column]) // whole),
                calls=int(row[0]),
                is_estimate=branch.is_estimate or len(calls.keys) > 1,
                above=above,
                closes_a_cycle=caller in above,
            )
            for (caller,), row in calls
        )

    def _calls_to(self, branch: Branch) -> Table:
        calls = self._graph.calls_to(branch.function)
        if branch.closes_a_cycle or branch.kind == "start-up":
            return calls.where(slice(0))
        return calls.where(calls.keys[:, FUNCTION] != branch.function)

    def _calls_from(self, position: _Position) -> Table:
        """With the count and the event's cost. Within a cycle, that is the unrolled cost."""
        contexts = self._contexts
        calls = contexts.calls_from(position.context)
        values, unrolled = calls.values[:, [0, 1 + self._column]], contexts.unrolled(position.entry)
        placed = set()
        for row in (-calls.values[:, 1]).argsort(kind="stable").tolist():
            if (callee := int(calls.keys[row, CALLEE])) in unrolled.parents:
                is_child = unrolled.parents[callee] == position.context and callee not in placed
                values[row, 1] = unrolled.costs[callee][self._column] if is_child else 0
                placed.add(callee)
        return Table(calls.keys, values)

    def _callees(self, branch: Branch, position: _Position, calls: Table) -> Iterator[Branch]:
        contexts, above = self._contexts, (*branch.above, branch.function)
        repeats: Counter[int] = Counter()
        for (callee,), (count, whole) in calls.by(CALLEE):
            function, cost = int(contexts.functions[callee]), int(position.share * whole)
            if not contexts.share_a_cycle(callee, position.entry):
                child = self._entered(callee, cost)
                is_estimate = position.share != 1
            elif whole:
                child = self._at(replace(position, context=callee), cost)
                is_estimate = True
            else:
                repeats[function] += int(count)
                continue
            calls_here = round(position.share * int(count))
            yield replace(child, calls=calls_here, is_estimate=is_estimate, above=above)
        yield from (self._repeat(each, count) for each, count in repeats.items() if each in above)

    def _entered(self, context: int, cost: int) -> Branch:
        whole = int(self._contexts.total(context)[self._column])
        return self._at(_Position(context, context, cost / whole if whole else 0), cost)

    def _at(self, position: _Position, cost: int) -> Branch:
        own = int(position.share * self._contexts.own[position.context, self._column])
        function = int(self._contexts.functions[position.context])
        return replace(self._function(function, cost), own=own, position=position)

    def _repeat(self, function: int, calls: int) -> Branch:
        return replace(self._function(function, 0), calls=calls, closes_a_cycle=True)

    def _function(self, index: int, cost: int) -> Branch:
        place = self._profile.functions[index].location
        return Branch(
            "function", index, place, cost, is_own=bool(self._profile.are_programs[index])
        )

    def _loop(self, parent: Branch, position: _Position, loop: Loop, calls: Table) -> Branch:
        everywhere = int(self._profile.function_costs[loop.function, self._column])
        here = int(self._contexts.own[position.context, self._column])
        own = min(loop.self[self._event], everywhere) * here // max(everywhere, 1)
        called = int(calls.values[_within(calls, loop), 1].sum())
        return replace(
            parent,
            kind="loop",
            location=self._profile.location(loop.file, loop.line),
            cost=int(position.share * (own + called)),
            own=int(position.share * own),
            calls=None,
            is_estimate=parent.is_estimate or position.share != 1 or here != everywhere,
            is_own=True,
            loop=loop,
            part=position.share * (here / everywhere if everywhere else 1),
        )

    def _inclusive(self, function: int) -> int:
        return int(self._graph.inclusive[function, self._column])

    def _loops_directly_in(self, branch: Branch) -> list[Loop]:
        loops = self._graph.loops_in(branch.function)
        if outer := branch.loop:
            loops = [each for each in loops if nests(each, outer)]
        # Two loops on one line each hold all of its cost, so only the first gets a branch.
        apart: list[Loop] = []
        for loop in sorted(loops, key=lambda each: (each.depth, each.line)):
            if not any(_overlap(loop, other) for other in apart):
                apart.append(loop)
        return apart


def iterations_in_words(loop: Loop, part: float = 1) -> str:
    """Empty if they are unknown. Callers divide them by their shares of the cost."""
    if loop.iterations is None:
        return ""
    if _is_whole(part):
        return ("≈" if loop.estimate else "") + counted(loop.iterations, "iteration")
    return "≈" + counted(round(float(f"{part * loop.iterations:.3g}")), "iteration")


def trips_in_words(loop: Loop, part: float = 1) -> str:
    if loop.entries is None or loop.iterations is None:
        return "iterations unknown"
    if not _is_whole(part):
        return f"{iterations_in_words(loop, part)} of its {loop.iterations:,}"
    average = f"{loop.average:,.1f}".removesuffix(".0")
    return f"entered {loop.entries:,}×, {iterations_in_words(loop)}, {average} on average"


def _is_whole(part: float) -> bool:
    return part > 1 - 1e-9


def name_of_group(branch: Branch, profile: Profile) -> str:
    """Of a branch that stands for several functions. Empty for any other."""
    if branch.kind == "outside":
        return f"outside {short_name(profile.functions[branch.function].name)}"
    return {"start-up": START_UP, "rest": f"{branch.count:,} more"}.get(branch.kind, "")


def nests(inner: Loop, outer: Loop) -> bool:
    is_inside = outer.line <= inner.line and inner.last_line <= outer.last_line
    return inner.file == outer.file and inner.depth > outer.depth and is_inside


def _overlap(one: Loop, other: Loop) -> bool:
    return one.file == other.file and one.line <= other.last_line and other.line <= one.last_line


def _outside(calls: Table, loops: list[Loop], outer: Loop | None) -> Table:
    """The calls in `outer`, or in the whole function, that are in none of `loops`."""
    calls = calls.where(_within(calls, outer)) if outer else calls
    for loop in loops:
        calls = calls.where(~_within(calls, loop))
    return calls


def _within(calls: Table, loop: Loop) -> Mask:
    return calls.on_lines(loop.file, loop.line, loop.last_line)


def _heaviest(branches: Iterable[Branch]) -> list[Branch]:
    kept = (branch for branch in branches if branch.cost or branch.closes_a_cycle)
    ordered = sorted(kept, key=lambda branch: -abs(branch.cost))
    rest = ordered[MAX_BRANCHES:]
    cost = sum(each.cost for each in rest)
    return ordered[:MAX_BRANCHES] + _rest(len(rest), cost, partial(_heaviest, rest))


def _rest(count: int, cost: int, more: Callable[[], list[Branch]]) -> list[Branch]:
    return [Branch("rest", 0, None, cost, is_own=False, more=more, count=count)] if count else []
