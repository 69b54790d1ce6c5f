"""A snapshot's allocation tree, with the rows and bytes that `ms_print` gives it.

A run of wrappers that has one caller is folded into one row. The rows under a row add up to it.
"""

from collections.abc import Iterable
from dataclasses import dataclass, field

from valgrind_lsp.model.result import Result
from valgrind_lsp.model.stack import Frame
from valgrind_lsp.model.words import counted
from valgrind_lsp.tools.heap.model import Holder
from valgrind_lsp.tools.heap.nodes import UNTRACED, names_of
from valgrind_lsp.views.html import Place, TreeRow, frame_row
from valgrind_lsp.views.stacks import without_start_up

_DEEPEST = 16  # Callers of the line that is charged.
_MOST_WRAPPERS = 40


@dataclass(slots=True)
class _Branch:
    bytes: int = 0
    pruned: int = 0  # Of those, in callers that there is no room for.
    is_wrapper: bool = True
    callers: dict[Frame, "_Branch"] = field(default_factory=dict)


def allocation_tree(result: Result, holders: Iterable[Holder], room: int) -> list[TreeRow]:
    """`room` is about how many frames it may have. The largest paths get them."""
    root = _Branch()
    for holder in sorted(holders, key=lambda holder: -holder.bytes):
        stack, at = without_start_up(holder.stack), holder.location
        if not stack and at:  # A stored result may have only the line.
            stack = (Frame(path=at.path, line=at.line),)
        charged = stack.index(holder.frame) if holder.frame in stack else 0
        first = max(charged - _MOST_WRAPPERS, 0)
        branch, has_room = root, room > 0
        root.bytes += holder.bytes
        for depth, frame in enumerate(stack[first : charged + _DEEPEST], first):
            if frame not in branch.callers:
                if not has_room:
                    branch.pruned += holder.bytes
                    break
                branch.callers[frame], room = _Branch(), room - 1
            branch = branch.callers[frame]
            branch.bytes += holder.bytes
            branch.is_wrapper &= depth < charged
    return _rows(result, root, is_top=True)


def _rows(result: Result, branch: _Branch, *, is_top: bool = False) -> list[TreeRow]:
    rows, name_of = [], names_of(branch.callers)
    for frame, caller in sorted(branch.callers.items(), key=lambda each: -each[1].bytes):
        row, folded = frame_row(frame, result, caller.bytes), list[Frame]()
        row.name = name_of(frame) if frame.function or frame.object else ""
        while caller.is_wrapper and len(caller.callers) == 1:
            ((outer, above),) = caller.callers.items()
            if not above.is_wrapper or above.bytes != caller.bytes:
                break
            folded.append(outer)
            caller = above
        if folded:
            row.name += f" and {counted(len(folded), 'more wrapper')}"
            row.full_name = "\n".join(each.function or "?" for each in (frame, *folded))
        row.is_wrapper, row.children = caller.is_wrapper, _rows(result, caller)
        rows.append(row)
    if rows or is_top:
        untraced = branch.bytes - branch.pruned - sum(row.amount for row in rows)
        rest = (("smaller call paths", branch.pruned), (UNTRACED, untraced))
        rows += (TreeRow(name, Place(), size, is_own=False) for name, size in rest if size)
    return rows
