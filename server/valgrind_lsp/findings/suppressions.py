"""The workspace's suppression files: given to a tool, accounted for, and added to.

The suppression file stays as it is. Valgrind gets a copy with the current numbers.
"""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from fnmatch import fnmatchcase
from pathlib import Path

from msgspec import structs

from valgrind_lsp.findings.silencing import suppressions_for
from valgrind_lsp.formats.suppressions import Anchor, Entry, read_entries, read_text, write_entry
from valgrind_lsp.model.finding import Finding
from valgrind_lsp.model.names import short_name
from valgrind_lsp.model.notes import UnusedSuppression
from valgrind_lsp.model.problem import Problem
from valgrind_lsp.model.report import Error, Report, Suppression
from valgrind_lsp.model.result import Result
from valgrind_lsp.model.stack import Frame, Location
from valgrind_lsp.model.status import Status
from valgrind_lsp.source.syntax import function_at
from valgrind_lsp.source.text import line_at
from valgrind_lsp.workspace.files import real_path
from valgrind_lsp.workspace.workspace import DEFAULT_SUPPRESSIONS, Workspace

MAX_CODE_LENGTH = 200

_NO_SUCH_LINE = 999_999_999  # To Valgrind, line 0 would mean every line.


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
    """Either access of a race may be reported first."""
    stacks = [error.stack, *(each.stack for each in error.details if error.kind == "Race")]
    return any(_starts_with(stack, entry.frames) for stack in stacks if stack)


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
