"""A result from reports that something else made."""

import glob
from collections import defaultdict
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import cache
from pathlib import Path

from valgrind_lsp.engine.interpretation import interpret
from valgrind_lsp.findings.demangling import with_names_decoded
from valgrind_lsp.findings.ownership import Ownership
from valgrind_lsp.findings.placing import Texts
from valgrind_lsp.formats.reading import Parsed
from valgrind_lsp.model.notes import EditedSince, NewerThanProfile
from valgrind_lsp.model.problem import Problem
from valgrind_lsp.model.result import Result
from valgrind_lsp.model.words import listed
from valgrind_lsp.registry import DEFAULT_TOOL, TOOL_NAMES
from valgrind_lsp.source.line_keys import as_it_was, is_edited
from valgrind_lsp.tools.tool import load_tool
from valgrind_lsp.workspace.files import real_path
from valgrind_lsp.workspace.workspace import Workspace, label

_SLACK = 2  # Seconds, within which a checkout or a copy may have written both.
_PACKING = 30  # How many times smaller gzip makes a report.


def show(workspace: Workspace, paths: Sequence[Path], *, in_full: bool = True) -> Result:
    files = dict.fromkeys(part for path in paths for part in _parts_of(path))
    ownership = Ownership(workspace, from_elsewhere=True)
    parsed = Parsed(is_own=ownership.may_start_own_function, in_full=in_full).with_files(files)
    if parsed.results:
        if len(files) > len(parsed.results):
            raise Problem("A JSON result cannot be merged with Valgrind's reports. Show it alone.")
        results = [_in_this_workspace(result, ownership) for result in parsed.results]
        if len(results) == 1 and not results[0].run.shard:
            return results[0]
        from valgrind_lsp.testing.shards import merged_shards  # Slow to load.

        return merged_shards(results)
    tools = parsed.tools
    if len(tools) > 1 and not any(t in TOOL_NAMES and load_tool(t).profiles for t in tools):
        results = _by_tool(ownership, [parsed])
        results.sort(key=lambda each: each.tool.endswith("san"))  # As in a run.
        return Result.of_several_tools(results)
    if len(tools) > 1:
        raise Problem(f"These reports come from {listed(sorted(tools))}. Show one tool at a time.")
    result = _interpreted(ownership, min(tools, default=DEFAULT_TOOL), parsed)
    if not result.has_content and result.tool in TOOL_NAMES and load_tool(result.tool).profiles:
        raise Problem(f"This is only {result.tool}'s log. Show the profile that it wrote.")
    return _with_note_on_newer_sources(result, files)


def show_finished(workspace: Workspace, paths: Sequence[Path]) -> list[Result]:
    """A result for each tool, from those of the reports that are whole."""
    ownership, read = Ownership(workspace, from_elsewhere=True), []
    for path in paths:
        with suppress(Problem):  # It may be only just begun.
            read.append(_read(ownership, path))
    stored = [_in_this_workspace(result, ownership) for each in read for result in each.results]
    return stored + _by_tool(ownership, (each for each in read if each.is_whole))


def size_of(paths: Sequence[Path]) -> int:
    """Roughly how much there is to read."""
    size = 0
    for path in paths:
        with suppress(OSError):  # Reading it gives the reason.
            for part in _parts_of(path):
                size += part.stat().st_size * (_PACKING if part.suffix == ".gz" else 1)
    return size


def _read(ownership: Ownership, file: Path) -> Parsed:
    return Parsed(is_own=ownership.may_start_own_function).with_files([file])


def _by_tool(ownership: Ownership, files: Iterable[Parsed]) -> list[Result]:
    by_tool: dict[str, Parsed] = defaultdict(Parsed)
    for parsed in files:
        usual = min(parsed.tools, key=lambda tool: tool.endswith("san"), default=DEFAULT_TOOL)
        for report in parsed.reports:  # One log may hold the words of several tools.
            by_tool[report.tool or usual].reports.append(report)
        for profile in parsed.profiles:
            by_tool[profile.tool].profiles.append(profile)
    return [_interpreted(ownership, tool, each) for tool, each in by_tool.items()]


def _interpreted(ownership: Ownership, tool: str, parsed: Parsed) -> Result:
    errors = [error for report in parsed.reports for error in report.errors]
    stacks = [stack for e in errors for stack in (e.stack, *(each.stack for each in e.details))]
    stacks += (stack for file in parsed.profiles for stack in file.measurement.stacks())
    ownership.rule_out_namesakes(stacks)
    return _with_sources_of_frames(
        with_names_decoded(interpret(ownership, tool, parsed)), ownership
    )


def _with_sources_of_frames(result: Result, ownership: Ownership) -> Result:
    """The HTML report shows the line of every frame of the user's."""
    texts = Texts(ownership, result.texts)
    frames = {frame for stack in set(result.findings.stacks()) for frame in stack}
    texts.read(frame.path for frame in frames if frame.path and ownership.owns(frame))
    return result.with_texts(texts.known())


def _parts_of(path: Path) -> list[Path]:
    """With `--separate-threads`, callgrind leaves OUT empty, and writes OUT-01 and so on."""
    is_empty = path.is_file() and not path.stat().st_size
    parts = sorted(path.parent.glob(f"{glob.escape(path.name)}-[0-9][0-9]*")) if is_empty else []
    return parts or [path]


def _in_this_workspace(result: Result, ownership: Ownership) -> Result:
    """A stored result, moved from the checkout in which it was made, and with its source."""
    workspace = ownership.workspace

    @cache
    def here(path: Path) -> Path:
        if path.is_relative_to(result.root):
            same = workspace.root / path.relative_to(result.root)
            path = same if workspace.can_read(real_path(same)) else path
        return ownership.resolve_path(path)

    moved, texts = result.moved(here), Texts(ownership, {})
    texts.read(moved.paths())
    if profile := moved.profile:
        own = frozenset(filter(ownership.owns_path, profile.paths()))
        moved = replace(moved, measurement=profile.owning(own))
    run = replace(moved.run, root=workspace.root, texts=texts.known())
    return _with_sources_of_frames(_with_sources_of_then(replace(moved, run=run)), ownership)


def _with_sources_of_then(result: Result) -> Result:
    """As far as the digests of its lines tell, so that no cost is beside another line's text."""
    keys: dict[Path, dict[int, str]] = defaultdict(dict)
    measured = result.profile or result.heap
    for at, key in measured.line_keys.items() if measured else ():
        keys[at.path][at.line] = key
    edited = {
        path: as_it_was(text, keys[path])
        for path, text in result.texts.items()
        if is_edited(text, keys[path])
    }
    if not edited:
        return result
    note = EditedSince(tuple(sorted(label(path, result.root) for path in edited)))
    return result.with_texts({**result.texts, **edited}).with_notes([note])


def _with_note_on_newer_sources(result: Result, reports: Iterable[Path]) -> Result:
    """Valgrind's own files have no digests, so only the times can tell."""
    with suppress(OSError):
        written = max(each.stat().st_mtime for each in reports)
        newer = sorted(path for path in result.texts if path.stat().st_mtime > written + _SLACK)
        if newer and result.measurement:
            names = tuple(label(path, result.root) for path in newer)
            return result.with_notes([NewerThanProfile(names)])
    return result
