"""The workspace's suppression files: given to a tool, accounted for, and added to.

The suppression file stays as it is. Valgrind gets a copy with the current numbers.
"""

import re
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from fnmatch import fnmatchcase
from functools import partial
from pathlib import Path

from msgspec import structs

from valgrind_lsp.formats.suppressions import Anchor, Entry, read_entries, read_text, write_entry
from valgrind_lsp.model.finding import Finding
from valgrind_lsp.model.names import short_name
from valgrind_lsp.model.notes import UnusedSuppression
from valgrind_lsp.model.problem import Problem
from valgrind_lsp.model.report import Error, Report, Suppression
from valgrind_lsp.model.result import Result
from valgrind_lsp.model.stack import Frame, Location, Stack
from valgrind_lsp.model.status import Status
from valgrind_lsp.source.syntax import function_at
from valgrind_lsp.source.text import line_at
from valgrind_lsp.workspace.files import real_path
from valgrind_lsp.workspace.workspace import DEFAULT_SUPPRESSIONS, Workspace

MAX_CODE_LENGTH = 200

_NO_SUCH_LINE = 999_999_999  # To Valgrind, line 0 would mean every line.
_CAUSE, _LOST_WITH_IT = "Leak_DefinitelyLost", "Leak_IndirectlyLost"


def anchor_for(suppression: Suppression, at: Location | None, result: Result) -> Anchor | None:
    if at is None or suppression.frames[-1] != f"src:{at.path.name}:{at.line}":
        return None
    if at.path not in result.texts or not at.path.is_relative_to(result.root):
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


def with_suppressions(report: Report, tool: str, entries: Mapping[Suppression, str]) -> Report:
    """`entries` has their names. Each error that is kept gets the entry that would silence it."""
    kept, used, silenced = [], Counter[str](), set()
    for error in report.errors:
        kind = f"{tool.capitalize()}:{error.kind}"
        matching = (name for e, name in entries.items() if e.kind == kind and _silences(e, error))
        if name := next(matching, None):
            used[name] += 1
            silenced.add(_place(error))
        else:
            frames = tuple(_names(frame)[0] for frame in error.stack)
            kept.append(structs.replace(error, suppression=Suppression(kind, (), frames)))
    # Undefined behaviour at a silenced access is the same fault, and would take its place.
    kept = [e for e in kept if e.kind != "UndefinedBehavior" or _place(e) not in silenced]
    return replace(report, errors=tuple(kept), suppressed=dict(used))


def _place(error: Error) -> Location | None:
    return next((frame.location for frame in error.stack if frame.location), None)


def _silences(entry: Suppression, error: Error) -> bool:
    return any(_starts_with(stack, entry.frames) for stack in _stacks_of(error) if stack)


def _stacks_of(error: Error) -> list[Stack]:
    """Either access of a race may be reported first, and one error marks both."""
    return [error.stack, *(each.stack for each in error.details if error.kind == "Race")]


def _starts_with(stack: Sequence[Frame], patterns: Sequence[str]) -> bool:
    positions = {0}  # How many frames the patterns so far may have covered.
    for pattern in patterns:
        if pattern == "...":
            positions = set(range(min(positions, default=len(stack) + 1), len(stack) + 1))
        else:
            pattern = pattern.replace("[", "[[]")
            fitting = (at for at in positions if at < len(stack))
            positions = {
                at + 1 for at in fitting if any(fnmatchcase(n, pattern) for n in _names(stack[at]))
            }
    return bool(positions)


def _names(frame: Frame) -> list[str]:
    """The ways to name it, the best first."""
    names = [f"fun:{short_name(frame.function)}"] if frame.function else []
    names.append(f"obj:{frame.object or '*'}")
    if frame.path:
        names += [f"src:{frame.path.name}", f"src:{frame.path.name}:{frame.line}"]
    return names


def files_for_valgrind(workspace: Workspace, folder: Path) -> Iterator[Path]:
    """A file is given as a copy in `folder` if its lines have moved, or it has a BOM or CRLF."""
    for index, file in enumerate(workspace.suppression_files()):
        lines = read_text(file).removesuffix("\n").split("\n")
        for entry in read_entries(file):
            if (moved := at_current_line(entry, workspace)) != entry:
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
    wanted = suppressions_for(finding, result)
    text = ""
    for suppression in (each for each in wanted if each not in [e.suppression for e in known]):
        numbered = [_name(finding), *(f"{_name(finding)} ({n + 2})" for n in range(len(taken)))]
        taken.add(name := next(each for each in numbered if each not in taken))
        text += write_entry(name, suppression, anchor_for(suppression, finding.location, result))
    before = file.read_bytes() if file.exists() else b""
    with file.open("a", encoding="utf-8", newline="\r\n" if b"\r\n" in before else "\n") as stream:
        stream.write(text if before[-1:] in (b"", b"\n") else f"\n{text}")
    return file


def _name(finding: Finding) -> str:
    frames = (frame for frame in finding.stack if frame.location == finding.location)
    function = next((short_name(frame.function) for frame in frames if frame.function), "a library")
    return f"{finding.kind} in {function}" + (f", {finding.path.name}" if finding.path else "")


def can_silence(finding: Finding, result: Result) -> bool:
    return any(_is_behind(error, finding, result) for error in result.findings.errors)


def suppressions_for(finding: Finding, result: Result) -> list[Suppression]:
    """The least that a suppression file needs to silence it, on any machine."""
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
            entry = structs.replace(entry, frames=(*entry.frames[:-1], line))
        wanted.append(entry)
    if any("indirect)" in error.text for error in behind if error.kind == _CAUSE):
        wanted += _for_indirect_losses(behind, result)  # Or those would take its place.
    return list(dict.fromkeys(wanted))


def _is_behind(error: Error, finding: Finding, result: Result) -> bool:
    if error.suppression is None or error.kind != finding.kind:
        return False
    stacks = _stacks_of(error)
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
    return structs.replace(error.suppression, frames=tuple(frames))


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
