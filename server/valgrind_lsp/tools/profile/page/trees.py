"""A profile's call trees as rows for the page, costliest paths first, cut to a size."""

import heapq
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field, replace
from enum import IntFlag
from itertools import count
from typing import NamedTuple

from valgrind_lsp.tools.profile.call_tree import Branch, CallTrees, name_of_group, trips_in_words
from valgrind_lsp.tools.profile.graph import ALLOCATIONS, Graph
from valgrind_lsp.tools.profile.matching import START_UP_ROW, Numbered

NO_LOOP = -1
OUTSIDE, REST = -2, -3  # In place of a function.
_DEEPEST = 200

_Key = tuple[int, int, bool]  # A function, which of its loops, and whether it closes a cycle.


class Size(NamedTuple):
    opened: int  # How many rows get rows below them.
    least_share: float
    named: int  # How many of the smaller rows are still listed, under the row of the rest.


FULL = Size(1000, 0.0001, 10)  # For the event that the page starts with.
BRIEF = Size(200, 0.001, 3)


class Mark(IntFlag):
    ESTIMATE = 1
    REPEAT = 2  # It closes a cycle.
    CUT = 4  # The rows below it are left out.


class Row(NamedTuple):
    parent: int  # An earlier row, or -1.
    function: int
    loop: int  # Which of the present profile's loops.
    cost: int
    before: int
    calls: int
    marks: int
    words: str = ""  # The name of a group of functions, or a loop's iterations along this path.


@dataclass(frozen=True, slots=True)
class _Walk:
    """One profile's tree in one direction."""

    side: Numbered
    graph: Graph
    roots: list[Branch]
    step: Callable[[Branch], list[Branch]]

    def key(self, branch: Branch) -> _Key:
        """A loop is known by its place among those of its function, which edits seldom change."""
        if branch.more:
            return OUTSIDE if branch.kind == "outside" else REST, NO_LOOP, False
        loops = self.graph.loops_in(branch.function)
        place = NO_LOOP
        if loop := branch.loop:
            place = sum((each.line, each.depth) < (loop.line, loop.depth) for each in loops)
        return int(self.side.functions[branch.function]), place, branch.closes_a_cycle


@dataclass(slots=True)
class _Node:
    now: list[Branch] = field(default_factory=list)
    before: list[Branch] = field(default_factory=list)

    @property
    def costs(self) -> tuple[int, int]:
        return sum(each.cost for each in self.now), sum(each.cost for each in self.before)


def trees_of(
    now: Numbered, before: Numbered | None, event: str, size: Size
) -> dict[str, list[Row]]:
    graph = now.profile.graph
    if graph is None:
        return {}
    trees = CallTrees(now.profile, graph, event)
    found = {
        "down": _rows(_Walk(now, graph, trees.tops(), trees.below), None, event, size),
        "up": _rows(_Walk(now, graph, trees.bottoms(), trees.callers), None, event, size),
    }
    if before and (earlier := before.profile.graph) and event in before.profile.events:
        # A JSON result has no chains of callers. Trees made in two ways would differ for that.
        if graph.chained is None or earlier.chained is None:
            graph, earlier = replace(graph, chained=None), replace(earlier, chained=None)
        walks = _top_down(now, graph, event), _top_down(before, earlier, event)
        found["changes"] = _rows(*walks, event, size)
    return found


def _top_down(side: Numbered, graph: Graph, event: str) -> _Walk:
    trees = CallTrees(side.profile, graph, event)
    return _Walk(side, graph, trees.tops(), trees.below)


def _rows(now: _Walk, before: _Walk | None, event: str, size: Size) -> list[Row]:
    least = size.least_share * now.side.profile.totals[event]
    loop_ids = {id(loop): index for index, loop in enumerate(now.graph.loops)}
    rows: list[Row] = []
    waiting: list[tuple[int, int, int, _Node]] = []

    def emit(parent: int, key: _Key, node: _Node, marks: Mark) -> None:
        (function, _, is_repeat), first = key, (node.now or node.before)[0]
        if event == ALLOCATIONS or any(each.is_estimate for each in node.now + node.before):
            marks |= Mark.ESTIMATE
        # A loop that is gone has no number among the present ones.
        loop = loop_ids.get(id(first.loop), len(loop_ids)) if first.loop else NO_LOOP
        calls = sum(each.calls or 0 for each in node.now)
        words = name_of_group(first, (now if node.now or not before else before).side.profile)
        if first.loop and (part := sum(each.part for each in node.now)) != 1:
            words = trips_in_words(first.loop, part) if node.now else ""
        marks |= Mark.REPEAT if is_repeat else 0
        rows.append(Row(parent, function, loop, *node.costs, calls, marks, words))

    def emit_rest(parent: int, nodes: Iterable[_Node]) -> int:
        parts = [(sum(b.count for b in each.now or each.before), *each.costs) for each in nodes]
        number, cost, earlier = map(sum, zip(*parts, strict=True))
        rows.append(Row(parent, REST, NO_LOOP, cost, earlier, 0, 0, f"{number:,} more"))
        return len(rows) - 1

    def add(parent: int, depth: int, present: Sequence[Branch], past: Sequence[Branch]) -> None:
        nodes: dict[_Key, _Node] = {}
        for branch in present:
            nodes.setdefault(now.key(branch), _Node()).now.append(branch)
        if before:
            for branch in past:
                nodes.setdefault(before.key(branch), _Node()).before.append(branch)
        small = {}
        for key, node in nodes.items():
            function, _, is_repeat = key
            is_small = max(map(abs, node.costs)) < least and not is_repeat and function != OUTSIDE
            if is_small or function == REST or depth > _DEEPEST:
                small[key] = node
                continue
            emit(parent, key, node, Mark(0))
            # In a program without symbols, the linker's entry is the root of everything.
            is_folded = (
                function == START_UP_ROW and parent >= 0 and rows[parent].function != function
            )
            if not is_repeat and not is_folded:
                heapq.heappush(waiting, (-max(node.costs), len(rows) - 1, depth, node))
        named = [key for key in small if key[0] != REST][: size.named]
        if named and len(small) > 1:
            parent = emit_rest(parent, small.values())
        for key in named:
            emit(parent, key, small.pop(key), Mark.CUT)
        if small:
            emit_rest(parent, small.values())

    add(-1, 0, now.roots, before.roots if before else ())
    opened = count(1)
    while waiting:
        _, index, depth, node = heapq.heappop(waiting)
        if next(opened) > size.opened:
            rows[index] = rows[index]._replace(marks=rows[index].marks | Mark.CUT)
            continue
        present = [child for branch in node.now for child in now.step(branch)]
        past = [child for branch in node.before for child in before.step(branch)] if before else []
        add(index, depth + 1, present, past)
    return rows
