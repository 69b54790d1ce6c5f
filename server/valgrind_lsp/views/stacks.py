"""The part of a stack that is worth reading, and its frames in words."""

from pathlib import Path

from valgrind_lsp.model.names import short_name
from valgrind_lsp.model.stack import Frame, Stack
from valgrind_lsp.workspace.workspace import label

_PRELOADED = "/libvalgrind-lsp-"  # Our own libraries, which the user never called.
_OUTERMOST = ("main", "MAIN__", "mythread_wrapper", "vgDrd_thread_wrapper", "(below main)")


def without_start_up(stack: Stack) -> Stack:
    """Drop the C library's start-up frames, in which every stack ends."""
    stack = tuple(f for f in stack if _PRELOADED not in (f.object or "")) or stack
    for index, frame in enumerate(stack):
        if frame.function == "start_thread" and index and stack[index - 1].is_valgrind:
            return stack[: index - 1] or stack  # Valgrind's wrapper, which may have no name.
        if frame.function in _OUTERMOST:
            end = index + 1 if frame.function.startswith(("main", "MAIN")) else index
            return stack[:end] or stack
    return stack


def function_of(frame: Frame) -> str:
    return short_name(frame.function) if frame.function else "unknown function"


def place_of(frame: Frame, root: Path, line: str = "") -> str:
    if frame.is_valgrind:
        return ""
    if frame.path and frame.line:
        name = label(frame.path, root) if frame.path.is_relative_to(root) else frame.path.name
        return f"{name}:{line or frame.line}"
    return Path(frame.object).name if frame.object else ""
