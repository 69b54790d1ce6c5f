"""Run a project's tests, or those of them that a change can affect."""

import asyncio
import time
from collections import defaultdict
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import replace
from pathlib import Path

from valgrind_lsp.model import notes
from valgrind_lsp.model.events import Event, Interim, Output
from valgrind_lsp.model.notes import Note
from valgrind_lsp.model.problem import Cancelled, Problem
from valgrind_lsp.model.result import Result, Run, Verdict
from valgrind_lsp.pipeline.grading import Graded, graded, not_run
from valgrind_lsp.pipeline.options import RunOptions
from valgrind_lsp.pipeline.scheduling import cores, run_side_by_side
from valgrind_lsp.pipeline.selection import Selection
from valgrind_lsp.pipeline.splitting import parts_of
from valgrind_lsp.pipeline.suite_result import suite_result
from valgrind_lsp.run.folders import run_folder
from valgrind_lsp.run.launching import is_srun
from valgrind_lsp.run.loader_log import LoaderLog
from valgrind_lsp.run.process import Runner
from valgrind_lsp.targets.projects.program import ProjectProgram
from valgrind_lsp.targets.target import Built, Target, TestRun
from valgrind_lsp.tools.common.tool import Tool
from valgrind_lsp.workspace.config import words

RunOne = Callable[[Target, Built, RunOptions], Awaitable[Result]]


def runs_as_tests(target: Target, built: Built, options: RunOptions) -> bool:
    """Arguments, input and a debugger are meant for a program, and not for a script around it."""
    if not built.tests or (isinstance(target, ProjectProgram) and target.is_suite):
        return bool(built.tests)
    settings = target.settings
    has_args = options.args is not None or bool(settings.args)
    has_input = isinstance(options.stdin, Path) or options.typed or bool(settings.stdin)
    has_only_scripts = all(test.built.is_wrapper for test in built.tests if test.is_chosen)
    return not (has_only_scripts and (has_args or has_input or bool(options.debugger_flags)))


class SuiteRun:
    def __init__(
        self,
        target: Target,
        built: Built,
        tool: Tool,
        options: RunOptions,
        runner: Runner,
        selection: Selection | None,
    ) -> None:
        self._target, self._built, self._tool, self._runner = target, built, tool, runner
        self._options, self._selection = options, selection
        self._jobs = _jobs(target, tool, options)
        self._parts: dict[str, list[tuple[Graded, float]]] = defaultdict(
            list
        )  # With their seconds.
        self._done: dict[str, Graded] = {}
        self._so_far: dict[str | None, Result] = {}  # Of the tests that are running.
        self._tell = runner.tell

    async def run(self, run_one: RunOne) -> Result:
        tests, left_alone = await asyncio.to_thread(self._choose)
        parts = await asyncio.to_thread(self._split, tests)
        if self._jobs > 1 and len(parts) > 1:  # Their output would be mixed.
            self._options = replace(self._options, quiet=True)

        async def run_part(part: TestRun) -> None:
            start = time.monotonic()
            outcome = await self._attempt(part, run_one)
            self._parts[part.name].append((outcome, time.monotonic() - start))
            if len(self._parts[part.name]) == sum(each.name == part.name for each in parts):
                self._finish(next(test for test in tests if test.name == part.name))

        try:
            with self._runner.telling(self._relay):
                await run_side_by_side(
                    parts, self._jobs, run_part, lambda: self._runner.is_stopping
                )
        finally:
            if self._selection:
                await asyncio.to_thread(self._selection.finish, self._tool.name, self._built.tests)
        done = [self._done[test.name] for test in self._built.tests if test.name in self._done]
        if len(done) < len(tests):
            if not done:
                raise Cancelled
            done.append(self._cancelled(next(t for t in tests if t.name not in self._done)))
        return await asyncio.to_thread(self._result, done, left_alone)

    def _choose(self) -> tuple[list[TestRun], list[Graded]]:
        """The tests to run, the most urgent first, and the last outcomes of the others."""
        listed, selection, tool = self._built.tests, self._selection, self._tool.name
        wanted = mine = _of_shard([test for test in listed if test.is_chosen], self._options.shard)
        if selection:
            if selection.runs_all:  # Any other has caught up already.
                selection.catch_up()
            due = {test.name for test in listed if selection.has_to_run(tool, test)}
            # What a fixture makes may have changed with it.
            wanted = [t for t in mine if t.name in due or not due.isdisjoint(t.set_up_by)]
        names = {name for test in wanted for name in (test.name, *test.rules.fixtures)}
        tests = [test for test in listed if test.name in names]
        if selection is None:
            return tests, []
        tests.sort(key=lambda test: selection.urgency(tool, test))
        skipped = (test for test in mine if test.name not in names)
        return tests, list(selection.left_alone(tool, skipped, listed))

    def _split(self, tests: Sequence[TestRun]) -> list[TestRun]:
        """With many tests, the cores are busy without that."""
        if self._tool.profiles or len(tests) >= 4 * self._jobs or self._options.args is not None:
            return list(tests)
        selection, tool = self._selection, self._tool.name
        seconds = (selection.urgency(tool, test)[1] if selection else 0 for test in tests)
        pairs = zip(tests, seconds, strict=True)
        return [part for test, last in pairs for part in parts_of(test, self._jobs, last)]

    def _finish(self, test: TestRun) -> None:
        outcomes, seconds = zip(*self._parts[test.name], strict=True)
        self._done[test.name] = whole = Graded.merged(test, outcomes)
        if self._selection:
            self._selection.remember(self._tool.name, whole, sum(seconds))
        self._so_far.pop(test.name, None)
        if whole.result.findings:
            self._stream()

    def _relay(self, event: Event) -> None:
        if not isinstance(event, Interim):
            self._tell(event)
        elif event.result.findings:
            self._so_far[event.result.run.target] = event.result
            self._stream()

    def _stream(self) -> None:
        """Always the findings of all the tests, so that no mark goes and comes back."""
        if self._options.streams:
            parts = (outcome.result for each in self._parts.values() for outcome, _ in each)
            results = [each for each in (*parts, *self._so_far.values()) if each.findings]
            self._tell(Interim(Result.merged(results).with_run(target=self._target.name)))

    def _result(self, done: Sequence[Graded], left_alone: Sequence[Graded]) -> Result:
        run = Run(self._tool.name, self._target.workspace.root, self._target.name)
        result = suite_result(
            run, done, left_alone, self._built.test_total, on_save=self._options.on_save
        )
        known = self._selection.history.texts if self._selection and left_alone else {}
        return result.with_run(texts={**known, **result.texts})

    async def _attempt(self, test: TestRun, run_one: RunOne) -> Graded:
        if why := self._obstacle(test):
            return not_run(self._target, test, self._tool.name, why)
        try:
            return await self._run_test(test, run_one)
        except Cancelled:
            if not self._done:
                raise
            return self._cancelled(test)
        except Problem as problem:
            # One script that cannot be started is no reason to give up the other tests.
            if problem.location or not test.built.is_wrapper:
                raise
            return not_run(self._target, test, self._tool.name, notes.Quoted(problem.message))

    def _cancelled(self, test: TestRun) -> Graded:
        run = Run(self._tool.name, self._target.workspace.root)
        return Graded(test, Result(run, Verdict.prevented_by(notes.RunCancelled())))

    def _obstacle(self, test: TestRun) -> Note | None:
        for name in test.set_up_by:
            if name in self._done and not self._done[name].has_succeeded:
                return notes.FixtureFailed(name)
        for file in test.required_files:
            if not file.exists():
                return notes.RequiredFileMissing(file)
        return None

    async def _run_test(self, test: TestRun, run_one: RunOne) -> Graded:
        target = replace(self._target, name=test.name).with_settings(cwd=str(test.cwd), args=[])
        options = replace(self._options, is_background=True)
        if not test.is_chosen:
            options = replace(options, args=None, stdin=None, debugger_flags=())
        if test.built.is_wrapper:
            # Valgrind names the programs that a wrapper starts, but not the libraries it loads.
            with run_folder() as folder:
                log = LoaderLog(folder)
                built = replace(test.built, env={**test.built.env, **log.environment})
                result, loaded = await run_one(target, built, options), log.libraries()
        else:
            result, loaded = await run_one(target, test.built, options), []
        if options.quiet and result.run.output:
            self._tell(Output(result.run.output.encode()))
        return graded(target, test, result, loaded)


def _jobs(target: Target, tool: Tool, options: RunOptions) -> int:
    if options.typed or options.debugger_flags or (tool.runs_natively and tool.profiles):
        return 1
    launcher = words(target.settings.launcher)
    # Slurm finds room for each test. Another launcher may take every core for one.
    is_crowded = launcher and not is_srun(launcher)
    return options.jobs or (1 if is_crowded else cores())


def _of_shard(tests: Sequence[TestRun], shard: tuple[int, int] | None) -> list[TestRun]:
    """By name, so that every machine makes the same split, whatever it remembers."""
    index, count = shard or (1, 1)
    names = set(sorted(test.name for test in tests)[index - 1 :: count])
    return [test for test in tests if test.name in names]
