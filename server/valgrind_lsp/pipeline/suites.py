"""Run a project's tests one by one, and merge what they find."""

import time
from collections.abc import Awaitable, Callable, Iterator, Sequence
from dataclasses import replace
from pathlib import Path

from valgrind_lsp.model import notes
from valgrind_lsp.model.events import Interim
from valgrind_lsp.model.notes import Note
from valgrind_lsp.model.problem import Cancelled, Problem
from valgrind_lsp.model.result import Result, Run, Status, Tests, Verdict
from valgrind_lsp.pipeline.grading import Graded, graded, not_run
from valgrind_lsp.pipeline.options import RunOptions
from valgrind_lsp.run.folders import run_folder
from valgrind_lsp.run.loader_log import LoaderLog
from valgrind_lsp.run.process import Runner
from valgrind_lsp.targets.expectation import Grade
from valgrind_lsp.targets.projects.program import ProjectProgram
from valgrind_lsp.targets.target import Built, Target, TestRun

RunOne = Callable[[Target, Built, RunOptions], Awaitable[Result]]


async def run_tests(
    target: Target, built: Built, tool: str, options: RunOptions, runner: Runner, run_one: RunOne
) -> Result:
    if _goes_around_scripts(target, built, options):
        return await run_one(target, built, options)
    return await _Suite(target, built, tool, options, run_one).run(runner)


def _goes_around_scripts(target: Target, built: Built, options: RunOptions) -> bool:
    """Arguments, input and a debugger are meant for a program, and not for a script around it."""
    if isinstance(target, ProjectProgram) and target.is_suite:
        return False
    settings = target.settings
    has_args = options.args is not None or bool(settings.args)
    has_input = isinstance(options.stdin, Path) or options.typed or bool(settings.stdin)
    has_only_scripts = all(test.built.is_wrapper for test in built.tests if test.is_chosen)
    return has_only_scripts and (has_args or has_input or bool(options.debugger_flags))


class _Suite:
    def __init__(
        self, target: Target, built: Built, tool: str, options: RunOptions, run_one: RunOne
    ) -> None:
        self._target, self._built, self._tool = target, built, tool
        self._options, self._run_one = options, run_one
        self._started = time.monotonic()
        self._done: list[Graded] = []

    async def run(self, runner: Runner) -> Result:
        for test in self._built.tests:
            self._done.append(last := await self._attempt(test))
            status = last.result.status
            if status is Status.CANCELLED or (self._options.on_save and status is Status.TIMED_OUT):
                break
            if self._options.streams and last.result.findings:
                runner.tell(Interim(_together(self._target, self._built, self._done)))
        return _together(self._target, self._built, self._done)

    async def _attempt(self, test: TestRun) -> Graded:
        if why := self._obstacle(test):
            return not_run(self._target, test, self._tool, why)
        try:
            return await self._run_test(test)
        except Cancelled:
            if not self._done:
                raise
            run = Run(self._tool, self._target.workspace.root)
            return Graded(test, Result(run, Verdict.prevented_by(notes.RunCancelled())))
        except Problem as problem:
            # One script that cannot be started is no reason to give up the other tests.
            if problem.location or not test.built.is_wrapper:
                raise
            return not_run(self._target, test, self._tool, notes.Quoted(problem.message))

    def _obstacle(self, test: TestRun) -> Note | None:
        for each in self._done:
            if each.test.name in test.set_up_by and not each.has_succeeded:
                return notes.FixtureFailed(each.test.name)
        for file in test.required_files:
            if not file.exists():
                return notes.RequiredFileMissing(file)
        return None

    async def _run_test(self, test: TestRun) -> Graded:
        target = replace(self._target, name=test.name).with_settings(cwd=str(test.cwd), args=[])
        options = replace(self._options, timeout=self._seconds_left())
        if not test.is_chosen:
            options = replace(options, args=None, stdin=None, debugger_flags=())
        if not test.built.is_wrapper:
            return graded(target, test, await self._run_as(target, test.built, options), [])
        # Valgrind names the programs that a wrapper starts, but not the libraries that it loads.
        with run_folder() as folder:
            log = LoaderLog(folder)
            built = replace(test.built, env={**test.built.env, **log.environment})
            result = await self._run_as(target, built, options)
            return graded(target, test, result, log.libraries())

    async def _run_as(self, test: Target, built: Built, options: RunOptions) -> Result:
        result = await self._run_one(test, built, options)
        reach = result.run.reach
        return result.with_run(reach=reach.of_test(test.name)) if reach else result

    def _seconds_left(self) -> float | None:
        """On save, the limit is for all the tests together."""
        limit = self._options.timeout
        if limit and self._options.on_save:
            return max(round(limit - (time.monotonic() - self._started)), 1)
        return limit


def _together(target: Target, built: Built, done: Sequence[Graded]) -> Result:
    checked = [each for each in done if each.is_checked]
    # What cannot be merged, such as the command, comes from the test that went worst.
    results = sorted((each.result for each in checked or done), key=lambda r: -r.status.badness)
    result = Result.merged(results)
    others = [each.result.verdict for each in done if not each.is_checked]
    verdict = Verdict.merged([result.verdict, *others])
    if verdict.status is Status.FAILED and checked and len(done) > 1:
        verdict = replace(verdict, status=Status.INCOMPLETE)
    elif verdict.status is Status.COMPLETED and not checked:
        verdict = Verdict.prevented_by(notes.NoTestRanOwnCode(), verdict.notes)
    if result.run.reach:  # A test that runs none of the code has seen no line.
        verdict = verdict.without(notes.NoLineSeen)
    failed = tuple(name for each in done for name in each.failed_cases)
    tests = Tests(sum(each.test.count for each in checked), built.test_total, failed)
    result = replace(result, verdict=verdict).with_run(target=target.name, tests=tests)
    return result.with_notes(_about_the_tests(done, failed), first=True)


def _about_the_tests(done: Sequence[Graded], failed: tuple[str, ...]) -> Iterator[Note]:
    if failed:
        yield notes.TestsFailed(failed)
    if names := tuple(each.test.name for each in done if each.grade is Grade.SKIPPED):
        yield notes.TestsSkippedThemselves(names)
    if names := tuple(e.test.name for e in done if e.has_succeeded and not e.is_checked):
        yield notes.TestsRanNoOwnCode(names)
    if names := tuple(each.test.name for each in done if each.result.status is Status.FAILED):
        yield notes.TestsUnchecked(names)
