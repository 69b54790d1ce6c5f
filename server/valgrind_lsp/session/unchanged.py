"""Let an automatic save reuse the last result, if its build made the very same program.

A comment added at the end of a line is the usual case. Identical programs have the same line
table, so a finding keeps its line, and only its columns can have moved.
"""

import hashlib
import os
from dataclasses import replace
from pathlib import Path
from typing import TypeVar

from valgrind_lsp.model.finding import Finding, Related, Span
from valgrind_lsp.model.problem import Problem
from valgrind_lsp.model.result import Result
from valgrind_lsp.pipeline.options import RunOptions
from valgrind_lsp.run.binary import inspect_binary, own_libraries
from valgrind_lsp.session.results import StoredResult
from valgrind_lsp.source.text import line_at
from valgrind_lsp.targets.target import Built, Target
from valgrind_lsp.workspace.files import modified
from valgrind_lsp.workspace.folders import digest

Placed = TypeVar("Placed", Finding, Related)


def fingerprint_of(target: Target, built: Built, options: RunOptions) -> str | None:
    """A digest of the program and of how it is run. The data that it opens is no part of it."""
    workspace, settings = target.workspace, target.settings
    if settings.launcher:  # The program may be on another machine.
        return None
    runs = [(test.built, test.cwd) for test in built.tests] or [(built, target.folder)]
    try:
        files = set(workspace.suppression_files())
        if settings.stdin:
            files.add(workspace.root / settings.stdin)
        for each, cwd in runs:
            if each.program not in files:  # Many tests share one program.
                if inspect_binary(each.program).is_host:  # A script says little of what runs.
                    return None
                env = {**os.environ, **each.env, **settings.env}
                folders = [cwd / name for name in (env.get("LD_LIBRARY_PATH") or "").split(":")]
                files |= {each.program, *each.libraries, *own_libraries(each.program, folders)}
        if not all(map(Path.is_file, files)):  # A pipe gives something else each time.
            return None
        contents = [(path, _content_hash(path)) for path in sorted(files)]
    except (OSError, Problem):  # The run will say what is wrong.
        return None
    return digest(
        contents,
        workspace.config,
        settings,
        options,
        [(each.args, each.env, cwd) for each, cwd in runs],
        [(test.name, test.expectation) for test in built.tests],
        # If nothing builds the program, an edit leaves it the same, but out of date.
        None if built.is_fresh else sorted(built.texts.items()),
    )


def _content_hash(path: Path) -> str:
    with path.open("rb") as stream:
        return hashlib.file_digest(stream, "sha1").hexdigest()


def reused(
    last: StoredResult, fingerprint: str | None, target: Target, built: Built
) -> Result | None:
    """The last result, moved to the new build's text. None if the program has to run."""
    result = last.result
    if fingerprint is None or fingerprint != last.fingerprint:
        return None
    # Sources that this build does not cover, such as a prebuilt library's, must be unchanged.
    others = result.texts.keys() - built.texts.keys()
    if any(target.workspace.read_source(path) != result.texts[path] for path in others):
        return None
    edited = {path for path, text in built.texts.items() if result.texts.get(path, text) != text}

    def moved(item: Placed) -> Placed:
        if not (item.span and (at := item.location) and at.path in edited):
            return item
        old, new = (line_at(texts[at.path], at.line) for texts in (result.texts, built.texts))
        return item if old == new else replace(item, span=_found_again(item.span, old, new))

    findings = (replace(moved(f), related=tuple(map(moved, f.related))) for f in result.findings)
    return result.with_findings(findings if edited else result.findings).with_run(
        texts={**result.texts, **built.texts},
        binaries={path: modified(path) for path in result.run.binaries},
        outdated=False,
    )


def _found_again(span: Span, old: str, new: str) -> Span | None:
    if old[: span.end] == new[: span.end]:
        return span
    expression = old[span.start : span.end]
    if new.count(expression) != 1:
        return None
    return Span(start := new.index(expression), start + len(expression))
