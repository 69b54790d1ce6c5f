"""The top-down tree, cut to a size that a page can hold, and its flame graph."""

import heapq
from collections.abc import Iterable, Sequence
from itertools import count
from typing import TypedDict

from valgrind_lsp.model.profile import Profile
from valgrind_lsp.model.result import Result
from valgrind_lsp.model.words import counted, percent
from valgrind_lsp.present.call_tree import MAX_BRANCHES, Branch, CallTrees, trips_in_words
from valgrind_lsp.present.report.parts import TreeRow, place_at

MAX_NODES = 1500
LEAST_SHARE = 0.0005

_DEEPEST = 60


class Bar(TypedDict):
    number: int
    parent: int  # 0 is the bar that the others stand on.
    name: str
    figures: str
    width: float  # What its children do not cover.
    kind: str  # `own`, `library`, `loop` or `hot`.
    function: int | None


def pruned_tree(
    result: Result, profile: Profile, trees: CallTrees, total: int
) -> tuple[list[TreeRow], bool]:
    """The costliest call paths, and whether any was left out."""
    tops: list[TreeRow] = []
    waiting: list[tuple[int, int, int, Branch, list[TreeRow]]] = []
    order, is_pruned = count(), False

    def offer(branches: Sequence[Branch], depth: int, siblings: list[TreeRow]) -> None:
        nonlocal is_pruned
        is_pruned |= len(branches) == MAX_BRANCHES
        for branch in branches:
            is_small = branch.cost < LEAST_SHARE * total and not branch.closes_a_cycle
            if is_small or depth > _DEEPEST:
                is_pruned = True
            else:
                heapq.heappush(waiting, (-branch.cost, next(order), depth, branch, siblings))

    offer(trees.tops(), 0, tops)
    for number in range(1, MAX_NODES + 1):
        if not waiting:
            break
        _, _, depth, branch, siblings = heapq.heappop(waiting)
        row = _row(result, profile, branch, total)
        row.number = number
        siblings.append(row)
        offer(trees.below(branch), depth + 1, row.children)
    return tops, is_pruned or bool(waiting)


def flame_bars(rows: Sequence[TreeRow], total: int, event: str) -> list[Bar]:
    bars: list[Bar] = []

    def add(children: Sequence[TreeRow], parent: int, room: float) -> float:
        drawn = [row for row in children if not row.is_repeat]
        # In a recursion, shares by proportion can add up to more than the caller has.
        scale = min(1, room / max(_sum(drawn), 1))
        for row in drawn:
            width, about = row.amount * scale, "≈" if row.is_estimate else ""
            bar = Bar(
                number=row.number,
                parent=parent,
                name=row.name,
                figures=f"{about}{percent(row.amount, total)} · {about}{row.amount:,} {event}",
                width=width,
                kind=_kind(row),
                function=row.function,
            )
            bars.append(bar)
            bar["width"] = max(width - add(row.children, row.number, width), 0)
        return scale * _sum(drawn)

    add(rows, 0, _sum(rows))
    return bars


def _sum(rows: Iterable[TreeRow]) -> int:
    return sum(row.amount for row in rows)


def _kind(row: TreeRow) -> str:
    if row.is_loop:
        return "hot" if row.is_hot else "loop"
    return "own" if row.is_own else "library"


def _row(result: Result, profile: Profile, branch: Branch, total: int) -> TreeRow:
    notes = []
    if 0 < branch.own != branch.cost and not branch.closes_a_cycle:
        notes.append(f"self {percent(branch.own, total)}")
    if branch.calls:
        is_shared = branch.is_estimate and not branch.closes_a_cycle
        notes.append(("≈" if is_shared else "") + counted(branch.calls, "call"))
    if branch.loop:
        notes.append(trips_in_words(branch.loop))
    place = place_at(branch.location, result)
    return TreeRow(
        f"loop at line {branch.loop.line}" if branch.loop else branch.label,
        place,
        branch.cost,
        branch.label if branch.loop else profile.functions[branch.function].name,
        " · ".join(notes),
        is_own=branch.is_own,
        is_estimate=branch.is_estimate,
        is_loop=bool(branch.loop),
        is_hot=bool(branch.loop and branch.loop.hot),
        is_repeat=branch.closes_a_cycle,
        function=branch.function,
    )
