"""Put faults on lines of the user's code, and merge those that share a line."""

import re
from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING

from msgspec.structs import replace

from valgrind_lsp.findings.ownership import Ownership
from valgrind_lsp.model.finding import (
    MAX_RELATED,
    Cause,
    Fault,
    Finding,
    Focus,
    Related,
    Shape,
    Step,
    sentence,
    worst_first,
)
from valgrind_lsp.model.names import base_name, short_name
from valgrind_lsp.model.reach import Reach
from valgrind_lsp.model.stack import Frame, Location, Span, Stack
from valgrind_lsp.model.words import capitalised
from valgrind_lsp.source.line_keys import line_key
from valgrind_lsp.source.text import line_at
from valgrind_lsp.source.underline import underline
from valgrind_lsp.workspace.folders import digest

if TYPE_CHECKING:
    from valgrind_lsp.system.binary import Binary

MAX_CALLERS = 8

_NO_CAUSE = Cause()

_VARIABLE = re.compile(r"\b[A-Za-z_]\w*\b(?!\s*\()")


class Texts:
    """Source as a run saw it. A file that the build did not record is read when first needed."""

    def __init__(self, ownership: Ownership, recorded: Mapping[Path, str]) -> None:
        self._workspace = ownership.workspace
        self._texts: dict[Path, str | None] = dict(recorded)

    def get(self, path: Path) -> str | None:
        if path not in self._texts:
            self._texts[path] = self._workspace.read_source(path)
        return self._texts[path]

    def read(self, paths: Iterable[Path]) -> None:
        for path in paths:
            self.get(path)

    def known(self) -> dict[Path, str]:
        return {path: text for path, text in self._texts.items() if text is not None}


def place(faults: Iterable[Fault], ownership: Ownership, texts: Texts) -> list[Finding]:
    """Worst first, then by file and line."""
    groups: dict[object, list[Fault]] = {}
    for fault in faults:
        where = _marked_line(fault, ownership) or fault.stack[:4]
        groups.setdefault((fault.kind, where), []).append(fault)
    placer = _Placer(ownership, texts)
    return sorted(map(placer.finding, groups.values()), key=worst_first)


def _marked_line(fault: Fault, ownership: Ownership) -> Location | None:
    if fault.cause and fault.cause.mark:
        return ownership.location(fault.cause.mark.stack)
    return ownership.location(fault.stack, fault.skip)


def _shared_cause(repeats: list[Fault]) -> Cause:
    """A line may go wrong for several reasons, and then none of them explains the finding."""
    first = repeats[0].cause
    if first is None:
        return _NO_CAUSE
    causes = [fault.cause or _NO_CAUSE for fault in repeats]
    if any(cause.sentence != first.sentence for cause in causes):
        return Cause(mark=first.mark)
    if any(cause.repair != first.repair for cause in causes):
        return replace(first, repair=None)
    return first


def _wording(fault: Fault, cause: Cause) -> str:
    """An editor may show only the start, so the cause leads. Only a leak's size matters more."""
    if not cause.sentence:
        return fault.message
    if fault.bytes is not None:
        return f"{fault.message}: {cause.sentence}"
    return f"{capitalised(cause.sentence)}. {fault.message}"


def _steps(fault: Fault) -> list[Step]:
    told = fault.cause.steps if fault.cause else ()
    if not fault.related:
        return list(told)
    # A leak is marked where its story starts, and any other fault where it ends.
    is_leak = fault.bytes is not None
    details = [
        Step(detail.text, detail.stack, is_later=is_leak and detail.stack != fault.stack)
        for detail in fault.related
        if all(detail.stack != step.stack for step in told)
    ]
    return [*(d for d in details if not d.is_later), *told, *(d for d in details if d.is_later)]


class _Placer:
    def __init__(self, ownership: Ownership, texts: Texts) -> None:
        self._ownership, self._texts = ownership, texts
        self._spans: dict[tuple[Location, Focus], Span | None] = {}
        self._own_name, self._digest = cache(self._name_if_own), cache(digest)

    def finding(self, repeats: list[Fault]) -> Finding:
        first = max(repeats, key=lambda fault: fault.bytes or 0)
        repeats = sorted(repeats, key=lambda fault: fault is not first)
        count = sum(fault.count for fault in repeats)
        size = None if first.bytes is None else sum(fault.bytes or 0 for fault in repeats)
        ranks = tuple(sorted({fault.rank for fault in repeats if fault.rank is not None}))
        location, cause = _marked_line(first, self._ownership), _shared_cause(repeats)
        others = {f.nature: f.message for f in reversed(repeats) if f.nature != first.nature}
        wording = ". Also: ".join([_wording(first, cause), *others.values()])
        span = cause.mark.span if cause.mark else self._span(first.stack, first.focus, first.skip)
        ids = list(map(self._id, repeats))
        return Finding(
            id=min(ids),
            kind=first.kind,
            severity=min({fault.severity for fault in repeats}, key=lambda level: level.rank),
            message=sentence(wording, count, size, ranks),
            location=location,
            span=span,
            stack=first.stack,
            related=self._related(repeats[:MAX_RELATED], location),
            count=count,
            bytes=size,
            ranks=ranks,
            paths=self._natures(repeats) if size is None else self._paths(repeats, ids),
            shape=self._shape(location, span),
            cases=tuple(sorted({name for fault in repeats for name in fault.cases})),
            suspects=tuple({name for fault in repeats for name in fault.suspects}),
            wording=wording,
            advice=cause.advice,
            repair=cause.repair,
            reported_at=self._ownership.location(first.stack) if cause.mark else None,
            variable=first.variable,
            is_fatal=any(fault.fatal_signal for fault in repeats),
            lacks_origin=all(fault.lacks_origin for fault in repeats),
        )

    def _related(self, repeats: list[Fault], marked: Location | None) -> tuple[Related, ...]:
        story = [
            Related(
                step.text,
                self._ownership.location(step.stack),
                step.stack,
                step.span or self._span(step.stack, Focus()),
                step.is_later,
            )
            for fault in repeats
            for step in _steps(fault)
        ]
        callers = [c for fault in repeats for c in self._callers(fault) if c.location != marked]
        distinct: dict[tuple[str, Location | None], Related] = {}
        for each in story + callers:
            distinct.setdefault((each.message, each.location), each)
        return tuple(distinct.values())[:MAX_RELATED]

    def _callers(self, fault: Fault) -> list[Related]:
        def name_of(frame: Frame) -> str:
            is_case = frame == fault.case_frame and fault.cases
            return f"the case {fault.cases[0]}" if is_case else short_name(frame.function or "here")

        stack = fault.stack
        own = [index for index, frame in enumerate(stack) if self._ownership.owns(frame)]
        return [
            Related(
                f"called from {name_of(stack[index])}",
                stack[index].location,
                span=self._span_at(stack, index, Focus()),
            )
            for index in own[1 : MAX_CALLERS + 1]
        ]

    def _span(self, stack: Stack, focus: Focus, skip: int = 0) -> Span | None:
        index = self._ownership.blamed_index(stack, skip)
        return None if index is None else self._span_at(stack, index, focus)

    def _span_at(self, stack: Stack, index: int, focus: Focus) -> Span | None:
        location = stack[index].location
        if location is None or (text := self._texts.get(location.path)) is None:
            return None
        if index > 0:  # It surfaced in a function that this line calls.
            focus = Focus(Shape.CALL, base_name(stack[index - 1].function or "") or None)
        if (location, focus) not in self._spans:
            self._spans[location, focus] = underline(location.path, text, location.line, focus)
        return self._spans[location, focus]

    def _paths(self, repeats: list[Fault], ids: list[str]) -> tuple[str, ...]:
        ways = (frozenset(filter(self._ownership.owns, fault.stack)) for fault in repeats)
        return tuple(sorted(dict(zip(map(hash, ways), ids, strict=True)).values()))

    def _natures(self, repeats: list[Fault]) -> tuple[str, ...]:
        """Valgrind tells errors apart by four frames. Those beyond depend on which came first."""
        ways = {
            (fault.nature, fault.stack[:4]): dict.fromkeys(map(self._own_name, fault.stack[:4]))
            for fault in repeats
            if fault.nature
        }
        return tuple(sorted(self._digest(nature, *names) for (nature, _), names in ways.items()))

    def _shape(self, at: Location | None, span: Span | None) -> str | None:
        if not (at and span and (text := self._texts.get(at.path))):
            return None
        marked = line_at(text, at.line)[span.start : span.end]
        return line_key(_VARIABLE.sub("x", marked).replace(" ", ""))

    def _id(self, fault: Fault) -> str:
        # How deep a recursion went depends on the input, so each name counts once.
        names = [*filter(None, map(self._own_name, fault.stack))]
        names = names or [str((frame.function, "")) for frame in fault.stack[:4]]
        return self._digest(fault.kind, *dict.fromkeys(names))

    def _name_if_own(self, frame: Frame) -> str | None:
        if frame.path and self._ownership.owns(frame):
            return str((frame.function, self._ownership.workspace.label(frame.path)))
        return None


@dataclass(frozen=True, slots=True)
class Scope:
    ownership: Ownership
    texts: Texts
    foreign: bool  # The report has no frame in the workspace, so no finding is hidden as noise.
    interrupted: bool  # The program did not get to its end.
    is_own_run: bool = False  # We started it, so its programs are at hand and may be read.
    binary: "Binary | None" = None  # The one that we started.
    reach: Reach | None = None
    noise: Counter[str] = field(default_factory=Counter)  # The reports left out, by their kind.
