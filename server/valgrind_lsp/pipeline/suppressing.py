"""The workspace's suppression files: given to Valgrind, accounted for, and added to."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

from valgrind_lsp.analysis.silencing import suppressions_for
from valgrind_lsp.formats.suppressions import read_entries, read_text, write_entry
from valgrind_lsp.model.finding import Finding
from valgrind_lsp.model.names import short_name
from valgrind_lsp.model.notes import UnusedSuppression
from valgrind_lsp.model.problem import Problem
from valgrind_lsp.model.report import Report
from valgrind_lsp.model.result import Result, Status
from valgrind_lsp.pipeline.anchoring import anchor_for, at_current_line
from valgrind_lsp.workspace.workspace import DEFAULT_SUPPRESSIONS, Workspace, real_path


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
