"""The workspace's suppression files: given to a tool, accounted for, and added to.

The suppression file stays as it is. Valgrind gets a copy with the current numbers.
"""

import re
from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path

from msgspec import structs

from valgrind_lsp.findings.silencing import names_of, stacks_of
from valgrind_lsp.formats.suppressions import Anchor, Entry, read_entries, read_text, write_entry
from valgrind_lsp.model.finding import Finding
from valgrind_lsp.model.names import short_name
from valgrind_lsp.model.notes import UnusedSuppression
from valgrind_lsp.model.problem import Problem
from valgrind_lsp.model.report import Error, Report, Suppression
from valgrind_lsp.model.result import Result
from valgrind_lsp.model.stack import Location, Stack
from valgrind_lsp.model.status import Status
from valgrind_lsp.source.syntax import function_at
from valgrind_lsp.source.text import line_at
from valgrind_lsp.workspace.files import real_path
from valgrind_lsp.workspace.workspace import DEFAULT_SUPPRESSIONS, Workspace

MAX_CODE_LENGTH = 200

_NO_SUCH_LINE = 999_999_999  # To Valgrind, line 0 would mean every line.
MAX_SUPPRESSIBLE = 5000

_NEVER_FREED = "Leak_StillReachable"
_CAUSE, _LOST_WITH_IT = "Leak_DefinitelyLost", "Leak_IndirectlyLost"


def _anchor_for(at: Location | None, result: Result) -> Anchor | None:
    if at is None or at.path not in result.texts or not at.path.is_relative_to(result.root):
        return None
    text = result.texts[at.path]
    code = " ".join(line_at(text, at.line).split())
    if not code or len(code) > MAX_CODE_LENGTH or not code.isprintable():
        return None
    function = _function_at(at.line, at.path, text)
    lines, file = _lines_with(code, function, at.path, text), at.path.relative_to(result.root)
    return Anchor(str(file), code, lines.index(at.line) + 1, len(lines), function)


def at_current_line(entry: Entry, workspace: Workspace) -> Entry:
    """If we cannot tell which line it is, the entry matches none, so that it hides nothing new."""
    *others, last = entry.suppression.frames
    if (anchor := entry.anchor) is None or not last.startswith("src:"):
        return entry
    path = workspace.root / anchor.file
    lines = _lines_with(anchor.code, anchor.function, path, workspace.read_source(path) or "")
    is_certain = len(lines) == anchor.matches and 1 <= anchor.match <= len(lines)
    line = lines[anchor.match - 1] if is_certain else _NO_SUCH_LINE
    frames = (*others, f"src:{path.name}:{line}")
    return replace(entry, suppression=structs.replace(entry.suppression, frames=frames))


def _lines_with(code: str, function: str | None, path: Path, text: str) -> list[int]:
    """Spacing does not count, since a formatter may change it."""
    wanted = "".join(code.split())
    lines = enumerate(text.split("\n"), start=1)
    alike = (number for number, line in lines if "".join(line.split()) == wanted)
    return [n for n in alike if function is None or function == _function_at(n, path, text)]


def _function_at(line: int, path: Path, text: str) -> str | None:
    function = function_at(path, text, line)
    return " ".join(function.name.split()) if function else None


def entries_of(workspace: Workspace) -> list[Entry]:
    written = (entry for file in workspace.suppression_files() for entry in read_entries(file))
    return [at_current_line(entry, workspace) for entry in written]


def beyond_valgrind(workspace: Workspace, sources: Collection[Path]) -> list[Entry]:
    """The entries that we have to apply. Valgrind knows a file only by its base name."""

    def has_namesake(anchor: Anchor) -> bool:
        path = workspace.root / anchor.file
        return any(each.name == path.name and each != path for each in sources)

    return [each for each in entries_of(workspace) if each.anchor and has_namesake(each.anchor)]


def suppressible(report: Report) -> Report:
    """A sanitizer's, in which each error has the entry that would silence it."""

    def with_entry(error: Error) -> Error:
        kind = f"{(report.tool or '').capitalize()}:{error.kind}"
        frames = tuple(names_of(frame)[0] for frame in error.stack)
        return structs.replace(error, suppression=Suppression(kind, (), frames))

    return replace(report, errors=tuple(map(with_entry, report.errors)))


def files_for_valgrind(workspace: Workspace, folder: Path, ours: Sequence[Entry]) -> Iterator[Path]:
    """A file is given as a copy in `folder` if its lines have moved, or it has a BOM or CRLF."""
    for index, file in enumerate(workspace.suppression_files()):
        lines = read_text(file).removesuffix("\n").split("\n")
        for entry in read_entries(file):
            if (moved := at_current_line(entry, workspace)) in ours:
                lines[entry.last_frame - 1] = f"src:-:{_NO_SUCH_LINE}"
            elif moved != entry:
                lines[entry.last_frame - 1] = moved.suppression.frames[-1]
        plain = ("\n".join(lines) + "\n").encode(errors="surrogateescape")
        if plain == file.read_bytes():
            yield file
        else:
            (copy := folder / f"{index}.supp").write_bytes(plain)
            yield copy


def with_accounts(result: Result, reports: Sequence[Report], workspace: Workspace) -> Result:
    """Valgrind's own default entries are not counted."""
    used = sum((Counter(report.suppressed) for report in reports), Counter[str]())
    entries = [
        entry
        for file in workspace.suppression_files()
        for entry in read_entries(file)
        if result.tool in entry.suppression.kind.lower().partition(":")[0].split(",")
    ]
    saw_everything = result.status is Status.COMPLETED
    unused = (
        UnusedSuppression(e.name, e.location)
        for e in entries
        if saw_everything and not used[e.name]
    )
    suppressed = sum(used[name] for name in {entry.name for entry in entries})
    return replace(
        result, findings=replace(result.findings, suppressed=suppressed, unused=tuple(unused))
    )


def suppress(finding: Finding, result: Result, workspace: Workspace) -> Path:
    """Add the finding to the workspace's first suppression file, and give that file."""
    names = [*workspace.config.suppressions, DEFAULT_SUPPRESSIONS]
    inside = (
        f
        for name in names
        if (f := real_path(workspace.root / name)).is_relative_to(workspace.root)
    )
    if (file := next(inside, None)) is None:
        raise Problem(f"{DEFAULT_SUPPRESSIONS} leads out of the workspace, so is not written to.")
    known = [at_current_line(e, workspace) for e in read_entries(file)] if file.exists() else []
    taken = {entry.name for entry in known}
    text = ""
    for suppression, at in suppressions_for(finding, result).items():
        anchor = _anchor_for(at, result)
        if any((each.suppression, each.anchor) == (suppression, anchor) for each in known):
            continue
        numbered = [_name(finding), *(f"{_name(finding)} ({n + 2})" for n in range(len(taken)))]
        taken.add(name := next(each for each in numbered if each not in taken))
        text += write_entry(name, suppression, anchor)
    before = file.read_bytes() if file.exists() else b""
    with file.open("a", encoding="utf-8", newline="\r\n" if b"\r\n" in before else "\n") as stream:
        stream.write(text if before[-1:] in (b"", b"\n") else f"\n{text}")
    return file


def _name(finding: Finding) -> str:
    frames = (
        frame
        for frame in finding.stack
        if frame.location == (finding.reported_at or finding.location)
    )
    function = next((short_name(frame.function) for frame in frames if frame.function), "a library")
    return f"{finding.kind} in {function}" + (f", {finding.path.name}" if finding.path else "")


def needed_to_silence(findings: Iterable[Finding], errors: Iterable[Error]) -> tuple[Error, ...]:
    """A line that never frees has a record for each of its callers, and one of them will do."""
    marked = {f.reported_at or f.location for f in findings if f.kind == _NEVER_FREED} - {None}
    kept: dict[object, Error] = {}
    for error in errors:
        if error.suppression and error.kind == _NEVER_FREED:
            ends = (at + 1 for at, frame in enumerate(error.stack) if frame.location in marked)
            kept.setdefault(error.stack[: next(ends, 4)], error)
        elif error.suppression:
            kept[len(kept)] = error
    return tuple(kept.values())[:MAX_SUPPRESSIBLE]


def can_silence(finding: Finding, result: Result) -> bool:
    return any(_is_behind(error, finding, result) for error in result.findings.errors)


def suppressions_for(finding: Finding, result: Result) -> dict[Suppression, Location | None]:
    """What silences it and no other, on any machine. Each comes with the line that it names."""
    behind = [error for error in result.findings.errors if _is_behind(error, finding, result)]
    wanted = [_on_its_line(error, _blamed(error.stack, error.kind, result)) for error in behind]
    if any("indirect)" in error.text for error in behind if error.kind == _CAUSE):
        wanted += _for_indirect_losses(behind, result)  # Or those would take its place.
    return dict(wanted)


def _on_its_line(error: Error, last: int | None) -> tuple[Suppression, Location | None]:
    """A function's name would also silence a fault that another of its lines gets later."""
    entry = _shortened(error, last)
    if last is None or (at := error.stack[last].location) is None:
        return entry, None
    return structs.replace(entry, frames=(*entry.frames[:-1], f"src:{at.path.name}:{at.line}")), at


def _is_behind(error: Error, finding: Finding, result: Result) -> bool:
    if error.suppression is None or error.kind != finding.kind:
        return False
    stacks = stacks_of(error)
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


def _for_indirect_losses(
    behind: list[Error], result: Result
) -> Iterator[tuple[Suppression, Location | None]]:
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
            yield _on_its_line(error, next(own, None))


def _shortened(error: Error, last: int | None) -> Suppression:
    """Replace a library's internal frames with `...`, since they differ between systems."""
    assert error.suppression
    frames = [
        _portable(frame) for frame in error.suppression.frames[: 4 if last is None else last + 1]
    ]
    # Valgrind may have read only the C library's symbols, and so have missed what is inlined there.
    is_bare = [not each.path and "/libc" in (each.object or "") for each in error.stack[:2]]
    if last is not None and len(frames) > (2 if any(is_bare) else 3):
        frames[1:-2] = ["..."]
    if any(is_bare[:1]):
        frames.insert(0, "...")
    return structs.replace(error.suppression, frames=tuple(frames))


def _portable(frame: str) -> str:
    if frame.startswith("obj:"):
        name = re.sub(r"(-\w+-linux)?\.so.*", "*", frame.rpartition("/")[2].removeprefix("obj:"))
        return "obj:*" if name == "*" else f"obj:*/{name}"
    return re.sub(r"(@|\.(part|isra|constprop|cold)\b|(?<=17h)[0-9a-f]{16}E).*", "*", frame)
