"""A result as SARIF 2.1.0, within the rules of GitHub's code scanning."""

import os
from collections import Counter, defaultdict
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path
from typing import Any
from urllib.parse import quote

import msgspec

from valgrind_lsp import __version__
from valgrind_lsp.findings.kinds import Explanation, explanation_of
from valgrind_lsp.model.finding import Finding, Severity
from valgrind_lsp.model.notes import FrontEnd
from valgrind_lsp.model.result import Result
from valgrind_lsp.model.stack import Frame, Location, Span, Stack
from valgrind_lsp.model.words import encodable
from valgrind_lsp.output.line_hashes import line_hashes
from valgrind_lsp.workspace.config import CONFIG_NAME
from valgrind_lsp.workspace.files import real_path
from valgrind_lsp.workspace.workspace import MAX_SOURCE_BYTES

Json = dict[str, Any]

MAX_RESULTS = 25_000  # GitHub rejects a file with more.

_MAX_RELATED = 99  # It shows 100 locations of a result.
_ROOT = "SRCROOT"
_LEVELS = {Severity.ERROR: "error", Severity.WARNING: "warning"}
# Where a finding goes if nothing is known of its source.
_LANDMARKS = (CONFIG_NAME, "CMakeLists.txt", "meson.build", "Cargo.toml", "Makefile", "README.md")


def write_sarif(result: Result) -> bytes:
    repository = _repository_of(result.root)
    findings, told = result.findings.items, result.remarks(FrontEnd.COMMAND_LINE)
    if len(findings) > MAX_RESULTS:
        told.append(f"Only the worst {MAX_RESULTS:,} of {len(findings):,} findings are listed.")
        findings = tuple(sorted(findings, key=lambda each: each.severity.rank)[:MAX_RESULTS])
    kinds = list(dict.fromkeys(finding.kind for finding in findings))
    fallback = _fallback(result, repository)
    homes = [_home_of(finding, repository, fallback) for finding in findings]
    hashes, seen, results = _line_hashes(homes, repository), Counter[str](), []
    for finding, home in zip(findings, homes, strict=True):
        seen[finding.id] += 1  # Two faults of one kind in one function share their id.
        fingerprints = {"valgrindLsp/v1": f"{finding.id}:{seen[finding.id]}"}
        if home in hashes:  # GitHub reads only this one.
            fingerprints["primaryLocationLineHash"] = hashes[home]
        item = _result(finding, repository, home, kinds.index(finding.kind))
        results.append(item | {"partialFingerprints": fingerprints})
    problem = told[0] if result.verdict.problem else None
    invocation = {
        "executionSuccessful": problem is None,
        "toolExecutionNotifications": [
            {"level": "error" if note == problem else "note", "message": _message(note)}
            for note in dict.fromkeys(told)
        ],
    }
    driver = {"name": "valgrind-lsp", "version": __version__, "rules": list(map(_rule, kinds))}
    # An upload replaces the last of its category, so each tool and each workspace has its own.
    category = "/".join(["valgrind-lsp", result.tool, *result.root.relative_to(repository).parts])
    run = {
        "tool": {"driver": driver},
        "automationDetails": {"id": encodable(f"{category}/")},
        "originalUriBaseIds": {_ROOT: {"uri": repository.as_uri().rstrip("/") + "/"}},
        "columnKind": "unicodeCodePoints",
        "invocations": [invocation],
        "results": results,
    }
    document = {
        "$schema": "https://json.schemastore.org/sarif-2.1.0.json",
        "version": "2.1.0",
        "runs": [run],
    }
    return msgspec.json.format(msgspec.json.encode(document), indent=2) + b"\n"


def _repository_of(root: Path) -> Path:
    """The top of the git checkout, which may lie above the workspace."""
    return next((f for f in (root, *root.parents) if os.path.lexists(f / ".git")), root)


def _fallback(result: Result, repository: Path) -> Location:
    """GitHub shows only a result that has a place in the repository."""
    if result.run.entry and result.run.entry.path.is_relative_to(repository):
        return result.run.entry
    landmarks = [result.root / name for name in _LANDMARKS]
    files = (*result.texts, *filter(os.path.isfile, landmarks), *result.run.binaries, landmarks[0])
    return Location(next(file for file in files if file.is_relative_to(repository)), 1)


def _home_of(finding: Finding, repository: Path, fallback: Location) -> Location:
    related = (each.location for each in finding.related)
    for place in (finding.location, *(frame.location for frame in finding.stack), *related):
        if place and place.path.is_relative_to(repository):
            return place
    if finding.location and not finding.location.path.is_absolute():
        return finding.location  # A text log gives bare names, which may be the repository's.
    return fallback


def _line_hashes(places: Iterable[Location], repository: Path) -> dict[Location, str]:
    """Of the files as they lie on disk, where the upload action will read them."""
    lines, hashes = defaultdict[Path, set[int]](set), dict[Location, str]()
    for place in places:
        lines[place.path].add(place.line)
    for path, numbers in lines.items():
        real = real_path(repository / path)
        with suppress(OSError):
            is_source = real.is_file() and real.stat().st_size <= MAX_SOURCE_BYTES
            if is_source and real.is_relative_to(real_path(repository)):
                text = real.read_bytes().decode(errors="replace")  # A BOM counts.
                hashes |= {Location(path, n): h for n, h in line_hashes(text, numbers).items()}
    return hashes


def _rule(kind: str) -> Json:
    about = explanation_of(kind) or Explanation(
        kind,
        (kind,),
        f"A finding of the kind {kind}, which its message describes.",
        "Follow the finding's stack to the first frame in your own code.",
    )
    return {
        "id": kind,
        "shortDescription": {"text": about.title},
        "fullDescription": {"text": about.meaning},
        "help": {"text": about.fix},
    }


def _result(finding: Finding, root: Path, home: Location, rule: int) -> Json:
    span, message = finding.span, finding.message
    if home != finding.location:
        span = None
        if finding.location:
            message += f" (at {finding.location.path}:{finding.location.line})"
        else:
            message += " (its source line is not known)"
    stacks = [("Where it happens", finding.stack), *((r.message, r.stack) for r in finding.related)]
    item = {
        "ruleId": finding.kind,
        "ruleIndex": rule,
        "level": _LEVELS.get(finding.severity, "note"),
        "message": _message(message),
        "locations": [_place(home, span, root)],
        "relatedLocations": [
            {
                "id": index,
                "message": _message(each.message),
                **_place(each.location, each.span, root),
            }
            for index, each in enumerate(finding.related[:_MAX_RELATED])
            if each.location
        ],
        "stacks": [_stack(title, stack, root) for title, stack in dict.fromkeys(stacks) if stack],
        "occurrenceCount": max(finding.count, 1),
    }
    if finding.is_new is not None:
        item["baselineState"] = "new" if finding.is_new else "unchanged"
    return item


def _stack(title: str, stack: Stack, root: Path) -> Json:
    return {"message": _message(title), "frames": [_frame(frame, root) for frame in stack]}


def _frame(frame: Frame, root: Path) -> Json:
    location = {"logicalLocations": [{"fullyQualifiedName": frame.function or "???"}]}
    if frame.location and frame.location.path.is_absolute():
        location |= _place(frame.location, None, root)
    return {"location": location, **({"module": Path(frame.object).name} if frame.object else {})}


def _place(location: Location, span: Span | None, root: Path) -> Json:
    path = root / location.path
    if path.is_relative_to(root):
        artifact = {"uri": quote(os.fsencode(path.relative_to(root))), "uriBaseId": _ROOT}
    else:
        artifact = {"uri": path.as_uri()}
    columns = {"startColumn": span.start + 1, "endColumn": span.end + 1} if span else {}
    region = {"startLine": max(location.line, 1), "endLine": max(location.line, 1), **columns}
    return {"physicalLocation": {"artifactLocation": artifact, "region": region}}


def _message(text: str) -> Json:
    # SARIF reads square brackets as a link, and braces as a placeholder.
    literal = {"[": "\\[", "]": "\\]", "{": "{{", "}": "}}"}
    return {"text": encodable(text).translate(str.maketrans(literal))}
