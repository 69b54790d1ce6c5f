"""Run a project's tests one by one, and merge what they find."""

import time
from collections.abc import Awaitable, Callable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path

from valgrind_lsp.analysis.ownership import Ownership
from valgrind_lsp.analysis.placing import merged
from valgrind_lsp.formats.reading import Evidence
from valgrind_lsp.model.events import Interim
from valgrind_lsp.model.problem import Cancelled, Problem
from valgrind_lsp.model.result import Result, Status, Tests
from valgrind_lsp.model.words import listed
from valgrind_lsp.pipeline.grading import Graded, graded, not_run
from valgrind_lsp.pipeline.interpreting import OwnRun, interpret
from valgrind_lsp.pipeline.options import RunOptions
from valgrind_lsp.run.folders import run_folder
from valgrind_lsp.run.loader_log import LoaderLog
from valgrind_lsp.run.process import Runner
from valgrind_lsp.run.worker import offload
from valgrind_lsp.targets.expectation import Grade
from valgrind_lsp.targets.projects.program import ProjectProgram
from valgrind_lsp.targets.target import Built, Target, TestRun
from valgrind_lsp.workspace.files import modified
from valgrind_lsp.workspace.workspace import Workspace

RunOne = Callable[[Target, Built, RunOptions], Awaitable[Result]]

_WORST_FIRST = (
    Status.CANCELLED,
    Status.TIMED_OUT,
    Status.FAILED,
    Status.BLIND,
    Status.INCOMPLETE,
    Status.CRASHED,
    Status.COMPLETED,
)


async def run_tests(
    target: Target, built: Built, tool: str, options: RunOptions, runner: Runner, run_one: RunOne
) -> Result:
    if _goes_around_scripts(target, built, options):
        return await run_one(target, replace(built, tests=()), options)
    with run_folder() as folder:
        kept = options.keep_reports or folder
        suite = _Suite(target, built, tool, replace(options, keep_reports=kept), run_one)
        result = await suite.run(runner, kept)
        if len(built.tests) == 1 or result.profile is None:
            return result
        # Recursion and cycles are judged on the whole, so the tests' profiles are read as one.
        files = suite.profiles
        work = partial(_summed, target.workspace, result.tool, files, OwnRun(result.texts))
        whole = await offload(work, sum(file.stat().st_size for file in files), runner)
    notes = (note for note in result.notes if "lies outside your lines" not in note)
    return replace(
        result, profile=whole.profile, notes=tuple(dict.fromkeys((*whole.notes, *notes)))
    )


def _goes_around_scripts(target: Target, built: Built, options: RunOptions) -> bool:
    """Arguments, input and a debugger are meant for a program, and not for a script around it."""
    if isinstance(target, ProjectProgram) and target.is_suite:
        return False
    settings = target.settings
    has_args = options.args is not None or bool(settings.args)
    has_input = isinstance(options.stdin, Path) or options.typed or bool(settings.stdin)
    has_only_scripts = all(test.built.is_wrapper for test in built.tests if test.is_chosen)
    return has_only_scripts and (has_args or has_input or bool(options.debugger_flags))


def _summed(workspace: Workspace, tool: str, files: list[Path], run: OwnRun) -> Result:
    return interpret(Ownership(workspace), tool, Evidence.of(files), run)


class _Suite:
    def __init__(
        self, target: Target, built: Built, tool: str, options: RunOptions, run_one: RunOne
    ) -> None:
        self._target, self._built, self._tool = target, built, tool
        self._options, self._run_one = options, run_one
        self._started = time.monotonic()
        self._done: list[Graded] = []
        self.profiles: list[Path] = []  # Of the tests that ran the project's code.

    async def run(self, runner: Runner, reports: Path) -> Result:
        for test in self._built.tests:
            earlier = self._profiles_in(reports)
            last = await self._attempt(test)
            self._done.append(last)
            if last.is_checked:
                self.profiles += sorted(file for file, _ in self._profiles_in(reports) - earlier)
            status = last.result.status
            if status is Status.CANCELLED or (self._options.on_save and status is Status.TIMED_OUT):
                break
            if self._options.streams and last.result.findings:
                runner.tell(Interim(_together(self._target, self._built, self._done)))
        return _together(self._target, self._built, self._done)

    def _profiles_in(self, folder: Path) -> set[tuple[Path, int]]:
        files = folder.glob(f"{self._tool}.*.out*")
        return {(file, modified(file)) for file in files if file.stat().st_size}

    async def _attempt(self, test: TestRun) -> Graded:
        if why := self._obstacle(test):
            return not_run(self._target, test, self._tool, why)
        try:
            return await self._run_test(test)
        except Cancelled:
            if not self._done:
                raise
            root = self._target.workspace.root
            return Graded(
                test, Result(self._tool, root, Status.CANCELLED, "The run was cancelled.")
            )
        except Problem as problem:
            # One script that cannot be started is no reason to give up the other tests.
            if problem.location or not test.built.is_wrapper:
                raise
            return not_run(self._target, test, self._tool, problem.message)

    def _obstacle(self, test: TestRun) -> str | None:
        for each in self._done:
            if each.test.name in test.set_up_by and not each.has_succeeded:
                return f"its fixture {each.test.name} failed. Mend that first."
        for file in test.required_files:
            if not file.exists():
                return f"it requires {file}, which does not exist."
        return None

    async def _run_test(self, test: TestRun) -> Graded:
        target = replace(self._target, name=test.name).with_settings(cwd=str(test.cwd), args=[])
        options = replace(self._options, timeout=self._seconds_left())
        if not test.is_chosen:
            options = replace(options, args=None, stdin=None, debugger_flags=())
        if not test.built.is_wrapper:
            return graded(target, test, await self._run_one(target, test.built, options), [])
        # Valgrind names the programs that a wrapper starts, but not the libraries that it loads.
        with run_folder() as folder:
            log = LoaderLog(folder)
            built = replace(test.built, env={**test.built.env, **log.environment})
            result = await self._run_one(target, built, options)
            return graded(target, test, result, log.libraries())

    def _seconds_left(self) -> float | None:
        """On save, the limit is for all the tests together."""
        limit = self._options.timeout
        if limit and self._options.on_save:
            return max(round(limit - (time.monotonic() - self._started)), 1)
        return limit


def _together(target: Target, built: Built, done: Sequence[Graded]) -> Result:
    results = [each.result for each in done]
    checked = [each for each in done if each.is_checked]
    failed = [name for each in done for name in each.failed_cases]
    findings = merged(finding for result in results for finding in result.findings)
    notes = [
        note
        for result in results
        for note in result.notes
        if not (findings and "sees only" in note)
    ]
    status, problem = _ending(done)
    # Whatever is not merged comes from the test that went worst.
    worst = min((each.result for each in checked or done), key=_badness)
    return replace(
        worst,
        target=target.name,
        status=status,
        problem=problem,
        findings=tuple(findings),
        notes=tuple(dict.fromkeys((*_remarks(done, failed), *notes, *built.notes))),
        doubt=None,
        suppressed=sum(result.suppressed for result in results),
        unused=tuple(u for u in worst.unused if all(u in each.result.unused for each in checked)),
        errors=tuple(error for result in results for error in result.errors),
        lacked_input=False,
        exit_code=next(
            (result.exit_code for result in results if result.exit_code), worst.exit_code
        ),
        build=built.build,
        tests=Tests(sum(each.test.count for each in checked), built.test_total, tuple(failed)),
        texts={path: text for result in results for path, text in result.texts.items()},
        binaries={path: made for result in results for path, made in result.binaries.items()},
    )


def _badness(result: Result) -> int:
    return _WORST_FIRST.index(result.status)


def _ending(done: Sequence[Graded]) -> tuple[Status, str | None]:
    worst = min((each.result for each in done), key=_badness)
    any_checked = any(each.is_checked for each in done)
    if worst.status is Status.FAILED and any_checked and len(done) > 1:
        return Status.INCOMPLETE, worst.problem
    if worst.status is Status.COMPLETED and not any_checked:
        return Status.FAILED, (
            "No test ran any of the project's code, so nothing was checked. Add a test that "
            "starts one of its programs, or name a program to run."
        )
    return worst.status, worst.problem


def _remarks(done: Sequence[Graded], failed: Sequence[str]) -> Iterator[str]:
    if failed:
        yield f"Failed under Valgrind: {listed(failed, most=50)}."
    if names := [each.test.name for each in done if each.grade is Grade.SKIPPED]:
        yield f"These tests skipped themselves: {listed(names)}."
    if names := [each.test.name for each in done if each.has_succeeded and not each.is_checked]:
        yield f"Not counted, as they ran none of the project's code: {listed(names)}."
    if names := [each.test.name for each in done if each.result.status is Status.FAILED]:
        yield f"Could not be checked: {listed(names)}."
