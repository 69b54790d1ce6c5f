"""A result from reports that something else made."""

import glob
from collections import defaultdict
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from valgrind_lsp.analysis.ownership import Ownership
from valgrind_lsp.analysis.placing import Texts
from valgrind_lsp.formats.reading import Evidence
from valgrind_lsp.model.problem import Problem
from valgrind_lsp.model.result import Result
from valgrind_lsp.model.stack import Location
from valgrind_lsp.model.tool_names import DEFAULT_TOOL, PROFILER_NAMES
from valgrind_lsp.model.words import listed
from valgrind_lsp.pipeline.interpreting import interpret
from valgrind_lsp.workspace.workspace import Workspace, real_path

_PACKING = 30  # How many times smaller gzip makes a report.


def show(workspace: Workspace, paths: Sequence[Path], *, every_tree: bool = True) -> Result:
    files = dict.fromkeys(part for path in paths for part in _parts_of(path))
    ownership = Ownership(workspace, from_elsewhere=True)
    evidence = Evidence(is_own=ownership.owns_reported, every_tree=every_tree).with_files(files)
    if evidence.results:
        if len(files) > 1:
            raise Problem("A JSON result is already whole, so cannot be merged. Show it alone.")
        return _with_sources(evidence.results[0], ownership)
    tools = evidence.tools
    if len(tools) > 1:
        raise Problem(f"These reports come from {listed(sorted(tools))}. Show one tool at a time.")
    result = interpret(ownership, min(tools, default=DEFAULT_TOOL), evidence)
    if result.tool in PROFILER_NAMES and not (evidence.profiles or result.findings):
        raise Problem(f"This is only {result.tool}'s log. Show the profile that it wrote.")
    return result


def show_finished(workspace: Workspace, paths: Sequence[Path]) -> list[Result]:
    """A result for each tool, from those of the reports that are whole."""
    results: list[Result] = []
    ownership = Ownership(workspace, from_elsewhere=True)
    by_tool: dict[str, Evidence] = defaultdict(Evidence)
    for path in paths:
        with suppress(Problem):  # It may be only just begun.
            evidence = Evidence(is_own=ownership.owns_reported).with_files([path])
            results += [_with_sources(result, ownership) for result in evidence.results]
            if evidence.is_whole:
                by_tool[min(evidence.tools, default=DEFAULT_TOOL)].add(evidence)
    return results + [interpret(ownership, tool, each) for tool, each in by_tool.items()]


def size_of(paths: Sequence[Path]) -> int:
    """Roughly how much there is to read."""
    size = 0
    for path in paths:
        with suppress(OSError):  # Reading it gives the reason.
            for part in _parts_of(path):
                size += part.stat().st_size * (_PACKING if part.suffix == ".gz" else 1)
    return size


def _parts_of(path: Path) -> list[Path]:
    """With `--separate-threads`, callgrind leaves OUT empty, and writes OUT-01 and so on."""
    is_empty = path.is_file() and not path.stat().st_size
    return (is_empty and sorted(path.parent.glob(f"{glob.escape(path.name)}-[0-9][0-9]*"))) or [
        path
    ]


def _moved_here(result: Result, ownership: Ownership) -> Result:
    """From the checkout in which it was made to this one."""
    root = ownership.workspace.root

    def path_here(path: Path) -> Path:
        same = root / path.relative_to(result.root) if path.is_relative_to(result.root) else path
        return ownership.resolve_path(
            same if ownership.workspace.can_read(real_path(same)) else path
        )

    findings = (f.moved(lambda at: Location(path_here(at.path), at.line)) for f in result.findings)
    profile = result.profile and result.profile.with_paths(path_here)
    return replace(result, root=root, findings=tuple(findings), profile=profile)


def _with_sources(result: Result, ownership: Ownership) -> Result:
    result = _moved_here(result, ownership) if result.root != ownership.workspace.root else result
    texts = Texts(ownership, {})
    for finding in result.findings:
        for location in (finding.location, *(each.location for each in finding.related)):
            if location:
                texts.get(location.path)
    for site in result.heap.sites if result.heap else ():
        if site.location:
            texts.get(site.location.path)
    if result.profile:
        from valgrind_lsp.analysis.costs import localised  # Imports NumPy.

        profile = localised(result.profile, ownership)
        result = replace(result, profile=profile)
        for path in profile.own_files:
            texts.get(path)
    return replace(result, texts=texts.known())
