"""Run batches under one tool, side by side, and each once more if that adds to its findings."""

import asyncio
import math
import os
import time
from collections import Counter, defaultdict
from collections.abc import Callable, Sequence
from contextlib import aclosing, nullcontext, suppress
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import filterfalse
from pathlib import Path

from valgrind_lsp.build.target import Target
from valgrind_lsp.engine.evidence import Evidence, Refusal
from valgrind_lsp.engine.executors.launch import Executor, Launch, Show
from valgrind_lsp.engine.executors.sanitizer import SanitizerExecutor
from valgrind_lsp.engine.executors.tracer import TracingExecutor
from valgrind_lsp.engine.executors.valgrind import ValgrindExecutor
from valgrind_lsp.engine.judge import (
    Suspicion,
    Terms,
    judge,
    suspicion_of_overlay,
    went_wrong,
)
from valgrind_lsp.engine.request import Policy, Request
from valgrind_lsp.model import notes
from valgrind_lsp.model.case import Built, Test
from valgrind_lsp.model.events import Output, Step
from valgrind_lsp.model.notes import Obstacle
from valgrind_lsp.model.problem import Cancelled, Problem
from valgrind_lsp.model.result import Result, Run, Verdict
from valgrind_lsp.model.status import Status
from valgrind_lsp.source.includes import string_literals
from valgrind_lsp.system.binary import inspect_binary
from valgrind_lsp.system.process import Runner
from valgrind_lsp.system.sandbox.sandboxes import Sandboxes
from valgrind_lsp.system.sandbox.writable import Writable
from valgrind_lsp.system.stdin import open_input
from valgrind_lsp.system.valgrind import following_everything, is_srun
from valgrind_lsp.testing.batches import Batch, cores, parts_of, run_side_by_side
from valgrind_lsp.testing.suites import Graded
from valgrind_lsp.tools.tool import Program, Tool
from valgrind_lsp.workspace.config import words

SECOND_TRY_SECONDS = 10  # Or three times the first run, if that is longer.
# Under a tool, a test's own time limit is this many times as long, besides the time to start.
SLOWDOWN, START_SECONDS = 20, 5
MAX_THREADS = 5000  # Valgrind's own limit is 500.

# These would slow every run, so each is used only after a run that lacked it.
_REMEDIES: dict[type[Obstacle], tuple[Callable[[], str], str]] = {
    notes.TooManyThreads: (lambda: f"--max-threads={MAX_THREADS}", "with room for more threads"),
    notes.ChildNotFollowed: (following_everything, "following all that it starts"),
}


def executor_for(tool: Tool) -> Executor:
    if tool.sanitizers:
        return SanitizerExecutor()
    return TracingExecutor() if tool.runs_natively else ValgrindExecutor()


async def program_of(target: Target, built: Built) -> Program:
    binary = replace(
        await asyncio.to_thread(inspect_binary, built.program), is_wrapper=built.is_wrapper
    )
    return Program(binary, built.texts, target.is_loose, target.can_be_sanitized)


def time_limit(target: Target, request: Request, policy: Policy, test: Test | None) -> float | None:
    if chosen := request.timeout or (policy.time_limit and target.settings.timeout):
        return chosen
    own = test.timeout * SLOWDOWN + START_SECONDS if test and test.timeout else None
    return min(filter(None, [own, policy.time_limit]), default=None)


def limit_of_second_try(first_seconds: float, limit: float | None) -> float:
    return min(limit or math.inf, max(SECOND_TRY_SECONDS, 3 * first_seconds))


@dataclass
class ToolRun:
    target: Target
    tool: Tool
    request: Request
    policy: Policy
    runner: Runner
    show: Show | None = None
    is_second_opinion: bool = False
    is_quiet: bool = False
    has_spent_input: bool = False
    done: dict[Batch, tuple[Graded, float]] = field(default_factory=dict)  # With their seconds.
    _shared: Sandboxes | None = None  # The tests'.
    _so_far: dict[Batch, Result] = field(default_factory=dict)  # Of each part that has findings.

    async def run_all(self, last_seconds: dict[Batch, float]) -> None:
        """The batches are its keys, the most urgent first. Those that end are put in `done`."""
        jobs = self._jobs()
        parts = await asyncio.to_thread(self._split, last_seconds, jobs)
        self.is_quiet |= jobs > 1 and len(parts) > 1  # Their output would be mixed.
        ended: dict[Batch, list[tuple[Graded, float]]] = defaultdict(list)
        expected = Counter(parts.values())

        async def run(part: Batch) -> None:
            start, whole = time.monotonic(), parts[part]
            graded = await self._attempt(part)
            if self.is_quiet and graded.result.run.output:
                self.runner.tell(Output(graded.result.run.output.encode()))
            ended[whole].append((graded, time.monotonic() - start))
            if len(ended[whole]) == expected[whole]:
                outcomes, seconds = zip(*ended[whole], strict=True)
                self.done[whole] = Graded.merged(outcomes), sum(seconds)
            if len(parts) > 1:
                self._show(part, graded.result)

        self._shared = self._sandboxes([each for each in last_seconds if each.test])
        async with aclosing(self._shared) if self._shared else nullcontext():
            with suppress(Cancelled):
                await run_side_by_side(list(parts), jobs, run, lambda: self.runner.is_stopping)
        if parts and not self.done:
            raise Cancelled

    async def run_one(self, batch: Batch) -> Graded:
        target, tool, request = self.target, self.tool, self.request
        if not batch.first.is_chosen:
            request = replace(request, args=None, stdin=None, debugger_flags=())
        is_usual = batch.first.is_chosen and (batch.test or not batch.first.part)
        usual_args = words(target.settings.args) if is_usual else ()
        source = request.stdin
        if target.settings.stdin and not isinstance(source, Path) and not request.is_typed:
            source = target.workspace.root / target.settings.stdin
        if batch.test and batch.test.stdin and not request.gives_input:
            source = batch.test.stdin
        program = await program_of(target, batch.built)
        with open_input(source) as stdin:
            extras = await tool.prepare(program, request.valgrind_path or "valgrind", self.runner)
            launch = Launch(
                target,
                batch,
                program,
                tool,
                extras,
                request,
                stdin,
                args=(*batch.built.args, *(usual_args if request.args is None else request.args)),
                timeout=time_limit(target, request, self.policy, batch.test),
                sandboxes=self._shared if batch.test else self._sandboxes([batch]),
                can_suppress=self.policy.streams,
                is_second_opinion=self.is_second_opinion,
                is_quiet=self.is_quiet,
            )
            graded = await self._run_and_repeat(launch)
        return replace(graded, result=graded.result.with_notes(extras.notes))

    async def _run_and_repeat(self, launch: Launch) -> Graded:
        tool, name = self.tool, launch.batch.name
        self.runner.tell(Step(f"{tool.activity} {name}", may_prompt=launch.may_prompt))
        if launch.cannot_be_repeated:
            self.has_spent_input = True
            return await self._judged(_with_flags(launch, *tool.detail_flags))
        start = time.monotonic()
        launch, graded = await self._in_the_better_sandbox(launch)
        for obstacle, (flag, how) in _REMEDIES.items():
            if any(isinstance(note, obstacle) for note in graded.result.all_notes):
                launch = _with_flags(launch, flag())
                graded = await self._judged(launch, f"{tool.activity} {name} again, {how}")
        result, again = graded.result, replace(launch, is_repeat=True)
        with suppress(Cancelled):
            if self.policy.tries_harder and _deserves_second_try(launch, result):
                result = await self._with_second_try(again, result, time.monotonic() - start)
            elif not result.verdict.problem and tool.needs_detail(result):
                self._show(launch.batch, result)
                step = f"{tool.detail_activity} {name}"
                detailed = await self._judged(_with_flags(again, *tool.detail_flags), step)
                result = tool.with_detail(result, detailed.result)
        return replace(graded, result=result)

    async def _in_the_better_sandbox(self, launch: Launch) -> tuple[Launch, Graded]:
        """An overlay changes owners, mounts and pipes, so a failure may need a second look."""
        evidence, terms = await self._evidence(launch), self._terms(launch)
        first, in_copy = judge(evidence, terms), replace(launch, may_overlay=False)
        suspicion = suspicion_of_overlay(evidence, terms)
        # Without evidence, a second run must not find what the first has left.
        if not suspicion or (suspicion is Suspicion.POSSIBLE and self.target.settings.writable):
            return launch, first
        with suppress(Cancelled):
            if suspicion is Suspicion.POSSIBLE:
                launch.stdin.rewind()
                # Most failures are the program's own, which a native run shows in a moment.
                native = await replace(in_copy, is_repeat=True).run(self.runner, [])
                if went_wrong(native.ending, terms):
                    return launch, first
            step = f"{self.tool.activity} {launch.batch.name} again, in a copy of its folder"
            second = await self._evidence(in_copy, step)
            graded = judge(second, terms)
            if suspicion is Suspicion.SEEN:
                return in_copy, graded
            if isinstance(second, Evidence) and not went_wrong(second.ending, terms):
                result = graded.result.with_notes([notes.PassedInCopy(launch.batch.name)])
                return in_copy, replace(graded, result=result)
        return launch, first

    async def _with_second_try(self, launch: Launch, first: Result, seconds: float) -> Result:
        """Only its races count, since the program may not be meant for so many threads."""
        limit = limit_of_second_try(seconds, launch.timeout)
        variables = launch.extras.second_try
        extras = replace(launch.extras, defaults={**launch.extras.defaults, **variables})
        step = f"{self.tool.activity} {launch.batch.name} again, with many threads"
        second = (await self._judged(replace(launch, extras=extras, timeout=limit), step)).result
        races = tuple(finding for finding in second.findings if finding.kind == "Race")
        if not races or second.status is Status.CRASHED:
            return first
        note = notes.FoundOnSecondTry(tuple(f"{name}={value}" for name, value in variables.items()))
        found = replace(first, findings=replace(second.findings, items=races))
        return found.with_texts(second.texts).with_notes([note])

    async def _judged(self, launch: Launch, step_again: str | None = None) -> Graded:
        return judge(await self._evidence(launch, step_again), self._terms(launch))

    async def _evidence(self, launch: Launch, step_again: str | None = None) -> Evidence | Refusal:
        if step_again:
            self.runner.tell(Step(step_again))
            launch.stdin.rewind()
        show = partial(self._show, launch.batch) if self.show and not launch.is_repeat else None
        evidence = await executor_for(self.tool).run(launch, self.runner, show)
        if isinstance(evidence, Evidence) and evidence.ending.lost_privileges:
            step = f"{self.tool.activity} {launch.batch.name} again, for its setuid program"
            if went_wrong(evidence.ending, self._terms(launch)):
                return await self._evidence(replace(launch, may_note_use=False), step)
        return evidence

    def _terms(self, launch: Launch) -> Terms:
        expected = self.target.settings.expect_exit
        return Terms(launch.batch, expected, self.tool.finds_leaks, self.is_second_opinion)

    def _sandboxes(self, batches: Sequence[Batch]) -> Sandboxes | None:
        workspace, settings = self.target.workspace, self.target.settings
        if self.runner.confinement is None or not batches:
            return None

        def strings() -> set[str]:
            texts = {text for batch in batches for text in batch.built.texts.values()}
            args = (word for batch in batches for word in batch.built.args)
            given = self.request.args or words(settings.args)
            return {*args, *given, *(each for text in texts for each in string_literals(text))}

        return Sandboxes(
            self.runner.confinement,
            workspace,
            Writable.of(workspace.root, settings.writable),
            {batch.first.cwd for batch in batches},
            set(filter(None, (batch.built.build_folder for batch in batches))),
            strings,
            is_shared=batches[0].test is not None,
            # In a user namespace, `ssh` distrusts its own configuration.
            may_overlay=not settings.launcher,
        )

    async def _attempt(self, batch: Batch) -> Graded:
        try:
            if not (obstacle := await self._obstacle(batch)):
                return await self.run_one(batch)
        except Problem as problem:
            # One script that cannot be started is no reason to give up the other tests.
            if problem.location or not batch.built.is_wrapper:
                raise
            obstacle = notes.TestNotStarted(batch.name, problem.message)
        run = Run(self.tool.name, self.target.workspace.root)
        return Graded.of(batch, Result(run, Verdict.prevented_by(obstacle)))

    async def _obstacle(self, batch: Batch) -> Obstacle | None:
        if (test := batch.test) is None:
            return None
        for other, (graded, _) in self.done.items() if test.fixtures else ():
            if other.test and other.test.sets_up & test.fixtures and not graded.has_succeeded:
                return notes.FixtureFailed(batch.name, other.name)
        async with self._shared.one() if self._shared else nullcontext() as sandbox:
            missing = filterfalse(sandbox.has if sandbox else Path.exists, test.required_files)
            return next((notes.RequiredFileMissing(batch.name, file) for file in missing), None)

    def _show(self, part: Batch, result: Result) -> None:
        """Always the findings of all the batches, so that no mark goes and comes back."""
        if self.show and (self._so_far.pop(part, None) or result.findings):
            self._so_far[part] = result
            self.show(Result.merged(list(self._so_far.values())))

    def _split(self, last_seconds: dict[Batch, float], jobs: int) -> dict[Batch, Batch]:
        """Each part, with the batch that it is of. With many, the cores are busy as it is."""
        if self.tool.profiles or len(last_seconds) >= 4 * jobs or self.request.args is not None:
            jobs = 1
        return {p: each for each, last in last_seconds.items() for p in parts_of(each, jobs, last)}

    def _jobs(self) -> int:
        request, tool = self.request, self.tool
        if request.is_typed or request.debugger_flags or (tool.runs_natively and tool.profiles):
            return 1
        launcher = words(self.target.settings.launcher)
        # Slurm finds room for each test. Another launcher may take every core for one.
        return request.jobs or (1 if launcher and not is_srun(launcher) else cores())


def _with_flags(launch: Launch, *flags: str) -> Launch:
    return replace(launch, extras=replace(launch.extras, flags=(*launch.extras.flags, *flags)))


def _deserves_second_try(launch: Launch, result: Result) -> bool:
    theirs = {*os.environ, *launch.built.env, *launch.target.settings.env}
    is_clean = result.status is Status.COMPLETED and not result.findings
    return (
        is_clean and bool(launch.extras.second_try) and theirs.isdisjoint(launch.extras.second_try)
    )
