"""A result as SARIF 2.1.0, for code-scanning services."""

import os
from collections import Counter
from pathlib import Path
from typing import Any
from urllib.parse import quote

import msgspec

from valgrind_lsp import __version__
from valgrind_lsp.model.finding import Finding, Severity, Span
from valgrind_lsp.model.result import Result
from valgrind_lsp.model.stack import Frame, Location, Stack
from valgrind_lsp.model.words import encodable
from valgrind_lsp.present.kinds import explanation_of

Json = dict[str, Any]

_ROOT = "SRCROOT"
_LEVELS = {Severity.ERROR: "error", Severity.WARNING: "warning"}


def write_sarif(result: Result) -> bytes:
    kinds = list(dict.fromkeys(finding.kind for finding in result.findings))
    seen: Counter[str] = Counter()
    results = []
    for finding in result.findings:
        seen[finding.id] += 1  # Two faults of one kind in one function share their id.
        results.append(_result(finding, result, kinds.index(finding.kind), seen[finding.id]))
    invocation = {
        "executionSuccessful": result.problem is None,
        "toolExecutionNotifications": [
            {"level": "error" if note == result.problem else "note", "message": _message(note)}
            for note in dict.fromkeys(result.remarks)
        ],
    }
    driver = {"name": "valgrind-lsp", "version": __version__, "rules": list(map(_rule, kinds))}
    run = {
        "tool": {"driver": driver},
        "automationDetails": {"id": f"valgrind-lsp/{result.tool}/"},
        "originalUriBaseIds": {_ROOT: {"uri": result.root.as_uri().rstrip("/") + "/"}},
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


def _rule(kind: str) -> Json:
    if (about := explanation_of(kind)) is None:
        return {"id": kind}
    return {
        "id": kind,
        "shortDescription": {"text": about.title},
        "fullDescription": {"text": about.meaning},
        "help": {"text": about.fix},
    }


def _result(finding: Finding, result: Result, rule: int, occurrence: int) -> Json:
    root = result.root
    stacks = [("Where it happens", finding.stack), *((r.message, r.stack) for r in finding.related)]
    item = {
        "ruleId": finding.kind,
        "ruleIndex": rule,
        "level": _LEVELS.get(finding.severity, "note"),
        "message": _message(finding.message),
        "locations": [_place(finding.location, finding.span, root)] if finding.location else [],
        "relatedLocations": [
            {
                "id": index,
                "message": _message(each.message),
                **_place(each.location, each.span, root),
            }
            for index, each in enumerate(finding.related)
            if each.location
        ],
        "stacks": [_stack(title, stack, root) for title, stack in dict.fromkeys(stacks) if stack],
        "partialFingerprints": {"valgrindLsp/v1": f"{finding.id}:{occurrence}"},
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
    artifact = {"uri": location.path.as_uri()}
    if location.path.is_relative_to(root):
        artifact = {"uri": quote(os.fsencode(location.path.relative_to(root))), "uriBaseId": _ROOT}
    columns = {"startColumn": span.start + 1, "endColumn": span.end + 1} if span else {}
    region = {"startLine": location.line, **columns}
    return {"physicalLocation": {"artifactLocation": artifact, "region": region}}


def _message(text: str) -> Json:
    # SARIF reads square brackets as a link, and braces as a placeholder.
    literal = {"[": "\\[", "]": "\\]", "{": "{{", "}": "}}"}
    return {"text": encodable(text).translate(str.maketrans(literal))}
