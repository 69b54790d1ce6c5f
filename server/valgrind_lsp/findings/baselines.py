"""Findings that a project has accepted, so that only a new one stands out."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from valgrind_lsp.findings.comparing import compared
from valgrind_lsp.formats.reading import Parsed
from valgrind_lsp.model.finding import Finding, Findings, Severity, distinct, worst_first
from valgrind_lsp.model.problem import Problem
from valgrind_lsp.model.reach import NOT_REACHED
from valgrind_lsp.model.result import Result, Run
from valgrind_lsp.model.status import Status
from valgrind_lsp.workspace.files import path_in, real_path
from valgrind_lsp.workspace.memo import until_changed
from valgrind_lsp.workspace.workspace import Workspace


def read_baseline(path: Path) -> Result:
    results = Parsed.of([path]).results
    if not results or results[0].status is Status.FAILED:
        raise Problem(f"{path} is no baseline. Make one with `--format json --output FILE`.")
    return results[0]


_read_once = until_changed(most=20)(read_baseline)


def baseline_file(workspace: Workspace) -> Path | None:
    if not (name := workspace.config.baseline):
        return None
    if not workspace.holds(real_path(path := path_in(workspace.root, name))):
        raise Problem(f"`baseline` is {name}, which is outside {workspace.root}. Keep it inside.")
    return path


def baseline_of(workspace: Workspace) -> Result | None:
    """None before any finding has been accepted."""
    file = baseline_file(workspace)
    return _read_once(file) if file and file.exists() else None


def covers(baseline: Result, tools: Sequence[str]) -> bool:
    return not set(baseline.tools).isdisjoint(tools)


def with_hints(result: Result, baseline: Result | None) -> Result:
    """Those of its findings that the baseline knows become hints, and the others do not stay so."""
    findings = list(map(_unaccepted, result.findings))
    if baseline and covers(baseline, result.tools):
        for at, each in enumerate(compared(result.with_findings(findings), baseline).findings):
            if each.is_new is False:
                known = replace(each, is_new=None, accepted_as=each.severity)
                findings[at] = replace(known, severity=Severity.HINT)
    is_same = [f.severity for f in findings] == [f.severity for f in result.findings]
    return result if is_same else result.with_findings(findings)


def accepting(results: Sequence[Result], earlier: Result | None, root: Path) -> Result:
    """Their findings, and those of the earlier baseline about which they do not tell."""
    if earlier:
        there = earlier.root
        earlier = earlier.moved(
            lambda p: root / p.relative_to(there) if p.is_relative_to(there) else p
        )
    today = [
        replace(_unaccepted(finding), tool=finding.tool or result.tool, is_new=None)
        for result in results
        for finding in result.findings
        if finding.kind != NOT_REACHED
    ]
    kept = [
        replace(finding, tool=tool, is_new=None)
        for finding in (earlier.findings if earlier else ())
        if (tool := finding.tool or (earlier and earlier.tool))
        if not any(each.tool == tool and _tells_of(each, finding) for each in results)
    ]
    tools = dict.fromkeys([*(earlier.tools if earlier else ()), *(each.tool for each in results)])
    first, *others = tools
    findings = distinct([*_added_up(today), *kept], lambda each: (each, (each.location, each.id)))
    # A gate's figures stay as they were.
    run = replace(earlier.run if earlier else Run(first, root), other_tools=tuple(others))
    items = tuple(sorted(findings, key=worst_first))
    measurement = earlier.measurement if earlier else None
    return Result(run, findings=Findings(items), measurement=measurement)


def _added_up(findings: Sequence[Finding]) -> list[Finding]:
    """Two programs may leak on one line, each by its own calls."""
    return list(Findings.merged([Findings(tuple(findings))]))


def _tells_of(result: Result, finding: Finding) -> bool:
    """Whether it is from the same program and tests, so that it would have had the finding."""
    stack = finding.stack
    files = {f.path for f in stack if f.path and f.path.is_relative_to(result.root)}
    tests = result.run.tests.names if result.run.tests else ()
    is_same = files and files <= result.texts.keys() and set(finding.tests) <= set(tests)
    return bool(is_same) and result.status is Status.COMPLETED


def _unaccepted(finding: Finding) -> Finding:
    severity = finding.accepted_as
    return replace(finding, severity=severity, accepted_as=None) if severity else finding
