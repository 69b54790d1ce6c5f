"""Run a batch under one tool, and once more if that adds to its findings."""

import asyncio
import math
import os
import time
from collections.abc import AsyncIterator, Callable, Sequence, Set
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass, replace
from functools import cached_property, partial
from pathlib import Path

from valgrind_lsp.build.preloads import compiled, preloading
from valgrind_lsp.build.target import Target
from valgrind_lsp.engine.evidence import Ending, Evidence, Refusal
from valgrind_lsp.engine.executors.forking import Forked, can_fork, run_forked
from valgrind_lsp.engine.executors.launch import Executor, Launch
from valgrind_lsp.engine.executors.observing import code_maps_for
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
from valgrind_lsp.model.case import Built, Case, Test
from valgrind_lsp.model.events import Step
from valgrind_lsp.model.notes import Obstacle
from valgrind_lsp.model.problem import Cancelled, Problem
from valgrind_lsp.model.result import Result
from valgrind_lsp.model.status import Status
from valgrind_lsp.reach.recording import CodeMaps
from valgrind_lsp.source.includes import string_literals
from valgrind_lsp.system.binary import inspect_binary
from valgrind_lsp.system.debug_files import without_dwarf
from valgrind_lsp.system.process import Runner
from valgrind_lsp.system.sandbox.sandboxes import Sandboxes
from valgrind_lsp.system.sandbox.writable import Writable
from valgrind_lsp.system.stdin import open_input, silent_input
from valgrind_lsp.system.valgrind import following_everything, is_srun
from valgrind_lsp.testing.batches import Batch, cores
from valgrind_lsp.testing.suites import Graded
from valgrind_lsp.tools.tool import Preparation, Program, Tool
from valgrind_lsp.workspace.config import words

SECOND_TRY_SECONDS = 10  # Or three times the first run, if that is longer.
# Under a tool, a test's own time limit is this many times as long, besides the time to start.
SLOWDOWN, START_SECONDS = 20, 5
MAX_THREADS = 5000  # Valgrind's own limit is 500.

_ALARMS = Path(__file__).parent / "executors/alarms.c"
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
    show: Callable[[Batch, Result], None] | None = None  # Takes a batch's findings so far.
    is_second_opinion: bool = False
    unchecked: Set[str] = frozenset()  # But not on these cases, which were too slow for the first.
    is_quiet: bool = False
    has_spent_input: bool = False
    shared: Sandboxes | None = None  # The tests'.
    step: Callable[[str], str] = lambda words: words  # It may add how far the whole has got.
    count_cases: Callable[[Batch, int], None] = lambda _batch, _ended: None

    async def run_one(self, batch: Batch, *, may_be_watched: bool = True) -> Graded:
        async with self._launch(batch) as launch:
            graded = await self._run_and_repeat(replace(launch, may_be_watched=may_be_watched))
        return replace(graded, result=graded.result.with_notes(launch.extras.notes))

    async def run_again(self, batch: Batch) -> Graded:
        """Quietly, and only to learn which findings it has."""
        async with self._launch(batch) as launch:
            return await self._judged(replace(launch, is_repeat=True, count_cases=None))

    async def run_natively(
        self, batch: Batch, sanitizer: Preparation | None = None, limit: float | None = None
    ) -> tuple[bool, Ending]:
        """Also gives whether it went wrong. `sanitizer` preloads one."""
        async with self._launch(batch) as launch:
            bare = replace(
                launch,
                extras=sanitizer or Preparation(),
                timeout=limit or launch.timeout,
                may_be_watched=sanitizer is not None,
                count_cases=None,
                is_repeat=True,
            )
            ending = (await bare.run(self.runner, [])).ending
        return went_wrong(ending, self._terms(launch)), ending

    def is_second_opinion_on(self, batch: Batch) -> bool:
        return self.is_second_opinion and self.unchecked.isdisjoint(batch.ids)

    def may_fork(self, case: Case) -> bool:
        request, settings, test = self.request, self.target.settings, case.test
        if not (test and self.tool.records_reach and case.is_chosen and not case.member):
            return False
        has_own_way = settings.launcher or settings.valgrind_args or settings.args or settings.stdin
        is_special = request.gives_input or request.debugger_flags or request.keep_reports
        if has_own_way or is_special or test.stdin or test.is_bound or test.sets_up:
            return False
        with suppress(Problem):  # The run will say what is wrong.
            return (
                not test.required_files
                and can_fork(inspect_binary(case.built.program))
                and not case.built.is_wrapper
            )
        return False

    async def run_forked(self, batch: Batch) -> dict[Case, tuple[Graded | None, float]]:
        """A case without a grade has to run by itself. One that is left out was not started."""
        async with self._launch(batch) as launch:
            if launch.cannot_be_repeated:
                return {}
            self.runner.tell(Step(self.step(f"{self.tool.activity} {batch.title}")))
            with suppress(Problem):  # As without a C compiler.
                forked = await run_forked(launch, self.runner)
                return {case: (self._grade(each), each.seconds) for case, each in forked.items()}
        return {}

    def _grade(self, forked: Forked) -> Graded | None:
        if forked.evidence is None:
            return None
        graded = judge(forked.evidence, self._terms(forked.launch))
        is_in_doubt = graded.went_wrong or graded.result.verdict.problem
        return None if is_in_doubt or self.tool.needs_detail(graded.result) else graded

    @asynccontextmanager
    async def _launch(self, batch: Batch) -> AsyncIterator[Launch]:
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
        has_client = target.settings.client and not batch.test
        is_silent = has_client and not (isinstance(source, Path) or request.is_typed)
        with silent_input() if is_silent else open_input(source) as stdin:
            yield Launch(
                target,
                batch,
                program,
                tool,
                await self._preparation(batch, program),
                request,
                stdin,
                args=(*batch.built.args, *(usual_args if request.args is None else request.args)),
                timeout=time_limit(target, request, self.policy, batch.test),
                sandboxes=self.shared if batch.test else self.sandboxes(batch.cases),
                substitutes=self._debug_files,
                code_maps=self._code_maps,
                count_cases=partial(self.count_cases, batch),
                can_suppress=self.policy.streams,
                is_second_opinion=self.is_second_opinion_on(batch),
                is_unasked=self.policy.is_unasked,
                is_quiet=self.is_quiet,
            )

    async def _preparation(self, batch: Batch, program: Program) -> Preparation:
        path = self.request.valgrind_path or "valgrind"
        extras = await self.tool.prepare(program, path, self.runner)
        member = batch.first.member
        if not (member and member.has_alarm) or self.tool.runs_natively or extras.searches:
            return extras
        library = await compiled(_ALARMS, self.runner, [f"-DSLOWDOWN={5 * SLOWDOWN}", "-ldl"])
        return replace(extras, searches=preloading(library))

    @cached_property
    def _code_maps(self) -> CodeMaps:
        return code_maps_for(self.target.workspace)

    @cached_property
    def _debug_files(self) -> dict[Path, Path]:
        """A suppression, and a thread checker's rules, may name what only the DWARF tells."""
        target, request = self.target, self.request
        may_need_them = target.workspace.suppression_files() or target.settings.valgrind_args
        is_for_the_user = request.debugger_flags or request.keep_reports
        is_plain = self.tool.role == "memory" and not (may_need_them or is_for_the_user)
        return without_dwarf() if is_plain else {}

    async def _run_and_repeat(self, launch: Launch) -> Graded:
        tool, name = self.tool, launch.batch.title
        self.runner.tell(Step(self.step(f"{tool.activity} {name}"), may_prompt=launch.may_prompt))
        if launch.cannot_be_repeated:
            self.has_spent_input = True
            return await self._judged(_with_flags(launch, *tool.detail_flags))
        start = time.monotonic()
        launch, graded = await self._in_the_better_sandbox(launch)
        for obstacle, (flag, how) in _REMEDIES.items():
            # A second run might not have the faults of the first, which have to be mended anyway.
            has_shown_all = obstacle is notes.ChildNotFollowed and graded.result.has_faults
            if isinstance(graded.result.verdict.problem, obstacle) and not has_shown_all:
                launch = _with_flags(launch, flag())
                graded = await self._judged(launch, f"{tool.activity} {name} again, {how}")
        result, again = graded.result, replace(launch, is_repeat=True)
        with suppress(Cancelled):
            if self.policy.tries_harder and _deserves_second_try(launch, result):
                result = await self._with_second_try(again, result, time.monotonic() - start)
            elif not result.verdict.problem and tool.needs_detail(result):
                if self.show:
                    self.show(launch.batch, result)
                step = f"{tool.detail_activity} {name}"
                detailed = await self._judged(_with_flags(again, *tool.detail_flags), step)
                result = tool.with_detail(result, detailed.result)
        return replace(graded, result=result)

    async def _in_the_better_sandbox(self, launch: Launch) -> tuple[Launch, Graded]:
        """An overlay changes owners, mounts and pipes, so a failure may need a second look."""
        (launch, evidence), terms = await self._with_free_ports(launch), self._terms(launch)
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
            step = f"{self.tool.activity} {launch.batch.title} again, in a copy of its folder"
            second = await self._evidence(in_copy, step)
            graded = judge(second, terms)
            if suspicion is Suspicion.SEEN:
                return in_copy, graded
            if isinstance(second, Evidence) and not went_wrong(second.ending, terms):
                result = graded.result.with_notes([notes.PassedInCopy(launch.batch.name)])
                return in_copy, replace(graded, result=result)
        return launch, first

    async def _with_free_ports(self, launch: Launch) -> tuple[Launch, Evidence | Refusal]:
        """The user's own copy of a server may be running, and has to be left alone."""
        first = await self._evidence(launch)
        if isinstance(first, Refusal) or not (
            launch.sandboxes and (taken := first.ending.ports_taken)
        ):
            return launch, first
        has_suffered = first.ending.unserved or went_wrong(first.ending, self._terms(launch))
        if not (has_suffered and first.ending.sandbox and first.ending.sandbox.is_overlay):
            return launch, first
        apart = replace(launch, sandboxes=launch.sandboxes.with_own_network())
        step = f"{self.tool.activity} {launch.batch.title} again, in a network of its own"
        second = await self._evidence(apart, step)
        if isinstance(second, Refusal) or second.ending.ports_taken:
            return launch, first
        return apart, replace(second, remarks=(*second.remarks, notes.RanInOwnNetwork(taken)))

    async def _with_second_try(self, launch: Launch, first: Result, seconds: float) -> Result:
        """Only its races count, since the program may not be meant for so many threads."""
        limit = limit_of_second_try(seconds, launch.timeout)
        variables = launch.extras.second_try
        extras = replace(launch.extras, defaults={**launch.extras.defaults, **variables})
        step = f"{self.tool.activity} {launch.batch.title} again, with many threads"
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
        show = partial(self.show, launch.batch) if self.show and not launch.is_repeat else None
        evidence = await executor_for(self.tool).run(launch, self.runner, show)
        if isinstance(evidence, Evidence) and evidence.ending.lost_privileges:
            step = f"{self.tool.activity} {launch.batch.title} again, for its setuid program"
            if went_wrong(evidence.ending, self._terms(launch)) and not evidence.read.has_faults:
                return await self._evidence(replace(launch, may_be_watched=False), step)
        return evidence

    def _terms(self, launch: Launch) -> Terms:
        expected = self.target.settings.expect_exit
        return Terms(launch.batch, expected, self.tool.finds_leaks, launch.is_second_opinion)

    def sandboxes(self, cases: Sequence[Case]) -> Sandboxes | None:
        workspace, settings = self.target.workspace, self.target.settings
        if self.runner.confinement is None or not cases:
            return None

        def strings() -> set[str]:
            builts = {id(case.built): case.built for case in cases}.values()
            texts = {text for built in builts for text in built.texts.values()}
            args = (word for built in builts for word in built.args)
            given = self.request.args or words(settings.args)
            return {*args, *given, *(each for text in texts for each in string_literals(text))}

        return Sandboxes(
            self.runner.confinement,
            workspace,
            Writable.of(workspace.root, settings.writable),
            {case.cwd for case in cases},
            set(filter(None, (case.built.build_folder for case in cases))),
            strings,
            is_shared=cases[0].test is not None,
            # In a user namespace, `ssh` distrusts its own configuration.
            may_overlay=not settings.launcher,
        )

    @property
    def jobs(self) -> int:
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
