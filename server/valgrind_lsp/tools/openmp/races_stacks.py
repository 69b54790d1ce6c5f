"""Stacks as an OpenMP programmer thinks of them: directives, and no runtime in between."""

import re

from msgspec.structs import replace

from valgrind_lsp.analysis.placing import Texts
from valgrind_lsp.model.finding import Fault
from valgrind_lsp.model.names import outlined_from, region_name
from valgrind_lsp.model.report import Detail
from valgrind_lsp.model.stack import Frame, Stack
from valgrind_lsp.source.directives import Directive, directives_in

_OUTLINING = frozenset(("parallel", "task", "taskloop", "teams", "target"))
_RUNTIME = re.compile(r"/libvalgrind-lsp-annotations\.so|/libgomp[^/]*\.so|/libgomp/")


def is_runtime(frame: Frame) -> bool:
    """With debug information, a text log gives libgomp's source in place of its object."""
    return bool(_RUNTIME.search(frame.object or str(frame.path)))


def directives_around(frame: Frame, texts: Texts) -> list[Directive]:
    """Innermost first."""
    if not frame.location or (text := texts.get(frame.location.path)) is None:
        return []
    found = directives_in(frame.location.path, text)
    return [directive for directive in reversed(found) if directive.holds(frame.location.line)]


def region_of(stack: Stack, texts: Texts) -> tuple[Frame, Directive] | None:
    """The innermost region or task that the stack is in, with a frame on its directive."""
    for frame in stack:
        if outlined_from(frame.function or ""):
            directive = _outlining(frame, texts)
            return (replace(frame, line=directive.line), directive) if directive else None
    return None


def in_source_terms(fault: Fault, texts: Texts) -> Fault:
    related = tuple(Detail(each.text, _readable(each.stack, texts)) for each in fault.related)
    return replace(fault, stack=_readable(fault.stack, texts), related=related)


def _outlining(frame: Frame, texts: Texts) -> Directive | None:
    around = directives_around(frame, texts)
    return next((each for each in around if _OUTLINING.intersection(each.words)), None)


def _readable(stack: Stack, texts: Texts) -> Stack:
    frames: list[Frame] = []
    entered: tuple[Frame, Directive] | None = None  # The region that the next frame starts.
    for frame in (frame for frame in stack if not is_runtime(frame)):
        if entered and frame.is_valgrind:
            break  # The start of a worker thread.
        parent = outlined_from(frame.function or "")
        directive = _outlining(frame, texts) if parent else None
        if entered and entered[0].path == frame.path:
            # GCC gives the call that starts a region the line of some earlier statement.
            frame = replace(frame, line=entered[1].line)
            outer = (d for d in directives_around(frame, texts) if d != entered[1])
            directive = next((d for d in outer if _OUTLINING.intersection(d.words)), None)
        entered = None
        if parent and directive and "parallel" in directive.words:
            entered = frame, directive
        if parent:
            frame = replace(
                frame, function=region_name(parent, directive.name if directive else None)
            )
        frames.append(frame)
        if parent and directive and not entered:
            break  # Below a task is whatever its thread happened to be waiting in.
    return tuple(frames) or stack
