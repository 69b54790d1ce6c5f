"""The least that a suppression file needs to silence one finding, on any machine."""

import re
from collections.abc import Iterator
from fnmatch import fnmatchcase
from functools import partial

from msgspec.structs import replace

from valgrind_lsp.model.finding import Finding
from valgrind_lsp.model.report import Error, Suppression
from valgrind_lsp.model.result import Result
from valgrind_lsp.model.stack import Location, Stack

_CAUSE, _LOST_WITH_IT = "Leak_DefinitelyLost", "Leak_IndirectlyLost"


def can_silence(finding: Finding, result: Result) -> bool:
    return any(_is_behind(error, finding, result) for error in result.findings.errors)


def suppressions_for(finding: Finding, result: Result) -> list[Suppression]:
    behind = [error for error in result.findings.errors if _is_behind(error, finding, result)]
    others = [e for e in result.findings.errors if e not in behind and e.kind != _LOST_WITH_IT]
    wanted = []
    for error in behind:
        last = _blamed(error.stack, error.kind, result)
        entry = _shortened(error, last)
        location = error.stack[last].location if last is not None else None
        # A function's name survives edits; its line is used only if the name would silence more.
        if location and any(_may_match(entry, other) for other in others):
            line = f"src:{location.path.name}:{location.line}"
            entry = replace(entry, frames=(*entry.frames[:-1], line))
        wanted.append(entry)
    if any("indirect)" in error.text for error in behind if error.kind == _CAUSE):
        wanted += _for_indirect_losses(behind, result)  # Or those would take its place.
    return list(dict.fromkeys(wanted))


def _is_behind(error: Error, finding: Finding, result: Result) -> bool:
    if error.suppression is None or error.kind != finding.kind:
        return False
    # One error of helgrind's marks both of its accesses.
    stacks = [error.stack, *(each.stack for each in error.details if error.kind == "Race")]
    if finding.location is None:
        return finding.stack[:4] in (stack[:4] for stack in stacks)
    return (finding.reported_at or finding.location) in (
        _location(stack, error.kind, result) for stack in stacks
    )


def _blamed(stack: Stack, kind: str, result: Result) -> int | None:
    marked = {f.reported_at or f.location for f in result.findings if f.kind == kind} - {None}
    return next((index for index, frame in enumerate(stack) if frame.location in marked), None)


def _location(stack: Stack, kind: str, result: Result) -> Location | None:
    index = _blamed(stack, kind, result)
    return None if index is None else stack[index].location


def _for_indirect_losses(behind: list[Error], result: Result) -> Iterator[Suppression]:
    """Valgrind does not say which cause a loss belongs to; the nearest stack is the best guess."""
    causes = [e for e in result.findings.errors if e.kind == _CAUSE and "indirect)" in e.text]

    def nearness(cause: Error, loss: Error) -> int:
        theirs = {(frame.function, line) for frame in cause.stack for line in (frame.line, 0)}
        return len(
            theirs & {(frame.function, line) for frame in loss.stack for line in (frame.line, 0)}
        )

    for error in result.findings.errors:
        if error.kind != _LOST_WITH_IT or not error.suppression:
            continue
        if max(causes, key=partial(nearness, loss=error)) in behind:
            own = (i for i, frame in enumerate(error.stack) if frame.path in result.texts)
            yield _shortened(error, next(own, None))


def _shortened(error: Error, last: int | None) -> Suppression:
    """Replace a library's internal frames with `...`, since they differ between systems."""
    assert error.suppression
    frames = [
        _portable(frame) for frame in error.suppression.frames[: 4 if last is None else last + 1]
    ]
    if last is not None and len(frames) > 3:
        frames[1:-2] = ["..."]
    return replace(error.suppression, frames=tuple(frames))


def _portable(frame: str) -> str:
    if frame.startswith("obj:"):
        name = re.sub(r"(-\w+-linux)?\.so.*", "*", frame.rpartition("/")[2].removeprefix("obj:"))
        return "obj:*" if name == "*" else f"obj:*/{name}"
    return re.sub(r"(@|\.(part|isra|constprop|cold)\b|(?<=17h)[0-9a-f]{16}E).*", "*", frame)


def _may_match(entry: Suppression, error: Error) -> bool:
    other = error.suppression
    if other is None or (other.kind, other.extras) != (entry.kind, entry.extras):
        return False
    if "..." not in entry.frames:
        return all(map(fnmatchcase, other.frames, entry.frames))
    return all(any(fnmatchcase(frame, end) for frame in other.frames) for end in entry.frames[-2:])
