"""Run a project's tests one by one, and merge what they find."""

import re
import time
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path

from valgrind_lsp.analysis.ownership import Ownership
from valgrind_lsp.analysis.placing import merged
from valgrind_lsp.formats.reading import Evidence
from valgrind_lsp.model.events import Interim
from valgrind_lsp.model.problem import Cancelled
from valgrind_lsp.model.result import Result, Status, Tests
from valgrind_lsp.model.words import listed
from valgrind_lsp.pipeline.interpreting import OwnRun, interpret
from valgrind_lsp.pipeline.request import Request
from valgrind_lsp.run.folders import run_folder
from valgrind_lsp.run.process import Runner
from valgrind_lsp.run.worker import offload
from valgrind_lsp.targets.target import Built, Target, TestRun
from valgrind_lsp.workspace.workspace import Workspace

RunOne = Callable[[Target, Built, Request], Awaitable[Result]]

# How GoogleTest and Rust name a case that failed.
_FAILED_CASE = re.compile(
    r"\[  FAILED  \] (?:\x1b\[m)?([\w/]+\.[\w/]+)|^test (\S+) \.\.\. FAILED", re.M
)
_WORST_FIRST = (Status.CANCELLED, Status.TIMED_OUT, Status.FAILED, Status.BLIND, Status.INCOMPLETE)


async def run_tests(
    target: Target, built: Built, request: Request, runner: Runner, run_one: RunOne
) -> Result:
    with run_folder() as folder:
        kept = request.keep_reports or folder
        result = await _run_each(
            target, built, replace(request, keep_reports=kept), runner, run_one
        )
        if len(built.tests) == 1 or result.profile is None:
            return result
        # Recursion and cycles are judged on the whole, so the tests' profiles are read as one.
        files = [file for file in kept.glob(f"{result.tool}.*.out*") if file.stat().st_size]
        work = partial(_summed, target.workspace, result.tool, files, OwnRun(result.texts))
        whole = await offload(work, sum(file.stat().st_size for file in files), runner)
    notes = (note for note in result.notes if "lies outside your lines" not in note)
    return replace(
        result, profile=whole.profile, notes=tuple(dict.fromkeys((*whole.notes, *notes)))
    )


def _summed(workspace: Workspace, tool: str, files: list[Path], run: OwnRun) -> Result:
    return interpret(Ownership(workspace), tool, Evidence.of(files), run)


async def _run_each(
    target: Target, built: Built, request: Request, runner: Runner, run_one: RunOne
) -> Result:
    deadline = request.timeout and time.monotonic() + request.timeout
    done: list[tuple[TestRun, Result]] = []
    for test in built.tests:
        one = replace(target, name=test.name).with_settings(cwd=str(test.cwd), args=[])
        # On save, the limit is for all the tests together.
        left = deadline and request.on_save and max(round(deadline - time.monotonic()), 1)
        try:
            result = await run_one(
                one, test.built, replace(request, timeout=left or request.timeout)
            )
        except Cancelled:
            if not done:
                raise
            result = replace(
                done[-1][1], status=Status.CANCELLED, problem="The run was cancelled.", findings=()
            )
        done.append((test, _as_test(test, result)))
        if result.status is Status.CANCELLED or (left and result.status is Status.TIMED_OUT):
            break
        if request.streams and result.findings:
            runner.tell(Interim(_together(target, built, done)))
    return _together(target, built, done)


def _as_test(test: TestRun, result: Result) -> Result:
    """An exit status is the test's verdict, and no sign that it lacked arguments."""
    findings = [finding for finding in result.findings if finding.kind != "NonZeroExit"]
    if _has_failed(test, result):
        message = f"The test {test.name} fails, with status {result.exit_code}"
        findings += [
            replace(f, message=message, wording=message)
            for f in result.findings
            if f.kind == "NonZeroExit"
        ]
    notes = tuple(note for note in result.notes if "probably not exercised" not in note)
    return replace(result, findings=tuple(findings), notes=notes)


def _has_failed(test: TestRun, result: Result) -> bool:
    if result.exit_code is None or result.exit_code == test.skip_status:
        return False
    return bool(result.exit_code) != test.should_fail


def _together(target: Target, built: Built, done: Sequence[tuple[TestRun, Result]]) -> Result:
    results = [result for _, result in done]
    failed = [
        name
        for test, result in done
        if _has_failed(test, result)
        for name in _failed_cases(test, result)
    ]
    order = (*_WORST_FIRST, Status.CRASHED, Status.COMPLETED)
    worst = min(results, key=lambda result: order.index(result.status))
    findings = merged(finding for result in results for finding in result.findings)
    notes = [
        note
        for result in results
        for note in result.notes
        if not (findings and "sees only" in note)
    ]
    if failed:
        notes.insert(0, f"Failed under Valgrind: {listed(failed, most=50)}.")
    is_partly_run = worst.status is Status.FAILED and len(results) > 1
    return replace(
        worst,
        target=target.name,
        status=Status.INCOMPLETE if is_partly_run else worst.status,
        findings=tuple(findings),
        notes=tuple(dict.fromkeys((*notes, *built.notes))),
        doubt=None,
        suppressed=sum(result.suppressed for result in results),
        unused=tuple(u for u in worst.unused if all(u in result.unused for result in results)),
        errors=tuple(error for result in results for error in result.errors),
        lacked_input=False,
        exit_code=next(
            (result.exit_code for result in results if result.exit_code), worst.exit_code
        ),
        tests=Tests(sum(test.count for test, _ in done), built.test_total, tuple(failed)),
        texts={path: text for result in results for path, text in result.texts.items()},
        binaries={path: made for result in results for path, made in result.binaries.items()},
    )


def _failed_cases(test: TestRun, result: Result) -> list[str]:
    cases = dict.fromkeys("".join(names) for names in _FAILED_CASE.findall(result.output))
    return list(cases) or [test.name]
