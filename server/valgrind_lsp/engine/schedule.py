"""Run a pass's batches side by side, until each of their cases has a result that is its own.

A crash or a time limit costs only the case that was running. A result counts only if neither our
batching nor another test that ran meanwhile has caused it.
"""

import time
from collections.abc import Callable, Iterable, Sequence
from contextlib import nullcontext, suppress
from dataclasses import replace
from functools import partial
from itertools import filterfalse
from pathlib import Path

from valgrind_lsp.engine.doubts import Doubts, excused, failed_in, without_failures
from valgrind_lsp.engine.naming import deadline_for, with_cases_named
from valgrind_lsp.engine.running import ToolRun
from valgrind_lsp.model import notes
from valgrind_lsp.model.case import Case
from valgrind_lsp.model.events import Output, Step
from valgrind_lsp.model.finding import Finding
from valgrind_lsp.model.notes import Obstacle
from valgrind_lsp.model.problem import Cancelled, Problem
from valgrind_lsp.model.result import CaseOutcome, Result, Run, Verdict
from valgrind_lsp.model.status import CaseStatus, Status
from valgrind_lsp.testing.batches import Batch, run_side_by_side, within_limits
from valgrind_lsp.testing.suites import Graded

Done = dict[Batch, tuple[Graded, float]]  # With their seconds.


class Schedule:
    def __init__(
        self,
        run: ToolRun,
        due: Sequence[Case],
        doubts: Doubts,
        show: Callable[[Result], None] | None,
        on_done: Callable[[Batch, Graded, float], None],
    ) -> None:
        self._run, self._doubts, self._show, self._on_done = run, doubts, show, on_done
        run.show = self._show_so_far if show else None
        run.step, run.count_cases = self._with_count, self._count
        self.done: Done = {}
        # Those done whose faults need more runs, by the batch that was started.
        self.unconfirmed: dict[Batch, Batch] = {}
        self._total, self._waiting = len(due), list[Batch]()
        self._has_company: dict[Batch, bool] = {}  # Of those that are running.
        self._ended_in: dict[Batch, int] = {}  # How many cases of each of those.
        self._most_ended = 0
        self._held: dict[Batch, tuple[Batch, Graded, float]] = {}  # By the batch that is to decide.
        self._again: set[str] = set()  # The ids of the cases that run again after a failure.
        self._last_tries: set[Batch] = set()
        self._whole_tests: set[str] = set()  # These run as they are listed.
        self._early: Batch | None = None  # Its findings so far are a native run's.
        self._so_far: dict[Batch, Result] = {}  # Of each batch that has findings.

    @property
    def cases_left(self) -> int:
        return self._total - sum(len(batch.cases) for batch in self.done)

    async def run_all(self, batches: Sequence[Batch]) -> None:
        """The most urgent come first. Those that end are put in `done`."""
        run = self._run
        self._waiting += batches
        run.is_quiet |= run.jobs > 1 and len(batches) > 1  # Their output would be mixed.
        with suppress(Cancelled):
            await run_side_by_side(
                self._waiting, run.jobs, self._take_turn, lambda: run.runner.is_stopping
            )

    async def confirm_findings(self) -> None:
        """Find their cases, and see that our batches did not cause them.

        This takes many runs, so it waits until every case has had its first.
        """
        run = self._run
        deadline = deadline_for(sum(seconds for _, seconds in self.done.values()), run)
        while self.unconfirmed and not run.runner.is_stopping:
            await run_side_by_side(
                list(self.unconfirmed),
                run.jobs,
                partial(self._confirm, deadline),
                lambda: run.runner.is_stopping,
            )
            await self.run_all([])

    async def _confirm(self, deadline: float, started: Batch) -> None:
        batch = self.unconfirmed[started]
        with suppress(Cancelled):
            if batch in self.done:
                graded, seconds = self.done[batch]
                graded = await with_cases_named(batch, graded, deadline, self._run)
                self.done[batch] = graded, seconds
                is_whole = all(case.name in self._whole_tests for case in batch.cases)
                if not (
                    is_whole or started in self._last_tries or self._run.tool.role == "threads"
                ):
                    doubtful = await self._doubts.unconfirmed(started, graded)
                    if doubtful and self._run_as_listed(batch, doubtful):
                        del self.done[batch]
                        self._show_so_far(batch, None)
            del self.unconfirmed[started]

    async def check_what_passed(self) -> None:
        """A test may go wrong only as the project runs it."""
        run = self._run
        if run.tool.profiles or run.runner.is_stopping:
            return
        done = {batch: graded for batch, (graded, _) in self.done.items()}
        seconds = sum(seconds for _, seconds in self.done.values())
        with suppress(Problem):
            ways = await self._doubts.differing_as_listed(done, seconds)
            self._waiting += (way.alone() for way in ways if way.name not in self._whole_tests)
            self._whole_tests.update(way.name for way in ways)
        await self.run_all([])
        for batch, (graded, _) in self.done.items():
            if not (batch in done or graded.result.has_faults or graded.result.verdict.problem):
                self._doubts.clear(batch.name)

    def show_meanwhile(self, batch: Batch, leaks: Result) -> None:
        """Until the tool has told of that batch's leaks itself."""
        if not any(self._has_told_of(batch, each) for each in (*self.done, *self._so_far)):
            self._show_so_far(batch, leaks)
            self._early = batch

    def _has_told_of(self, early: Batch, own: Batch) -> bool:
        so_far = self._so_far.get(own)
        has_leaks = so_far is not None and any(each.bytes for each in so_far.findings)
        return (has_leaks or own in self.done) and not set(early.ids).isdisjoint(own.ids)

    def pass_over(self, case: Case, obstacle: Obstacle) -> None:
        """For one that is too slow to start at all."""
        batch = Batch.of(case)
        outcomes = {case.id: CaseOutcome(case.name, case.title, CaseStatus.TIMED_OUT)}
        graded = replace(self._prevented(batch, obstacle), outcomes=outcomes, is_checked=True)
        self._settle(batch, graded, 0)

    async def _take_turn(self, batch: Batch) -> None:
        self._has_company = dict.fromkeys([*self._has_company, batch], bool(self._has_company))
        try:
            with suppress(Cancelled):  # The others still have their reports to read.
                if batch in self._held:
                    await self._decide_alone(*self._held.pop(batch))
                else:
                    await (self._fork(batch) if batch.is_forked else self._attempt(batch))
        finally:
            del self._has_company[batch]
            self._ended_in.pop(batch, None)

    async def _fork(self, batch: Batch) -> None:
        forked = await self._run.run_forked(batch)
        for case, (graded, seconds) in forked.items():
            if graded:
                self._print(graded)
                self._settle(Batch.of(case), graded, seconds)
        plain = [case for case, (graded, _) in forked.items() if graded is None]
        rest = [case for case in batch.cases if case not in forked]
        halves = [rest[::2], rest[1::2]] if forked else []
        self._queue_first([*([case] for case in (plain if forked else rest)), *halves])

    async def _attempt(self, started: Batch) -> None:
        start = time.monotonic()
        graded = await self._graded(started)
        seconds = time.monotonic() - start
        if self._run.is_quiet:
            self._print(graded)
        if (own := self._without_the_unreported(started, graded)) is None:
            self._show_so_far(started, None)
            return
        batch, graded = own
        if self._total > 1:
            self._show_so_far(started, without_failures(graded.result))
        with suppress(Cancelled):
            if self._is_doubtful(batch, graded, had_company=self._has_company[started]):
                checked = await self._with_failure_checked(started, batch, graded, seconds)
                if checked is None:
                    return
                graded = checked
        self._so_far.pop(started, None)
        self._settle(batch, graded, seconds, started)

    async def _graded(self, batch: Batch) -> Graded:
        try:
            if not (obstacle := await self._obstacle(batch)):
                # While our guard looks at an `open`, a signal can interrupt it.
                return await self._run.run_one(batch, may_be_watched=batch not in self._last_tries)
        except Problem as problem:
            # One script that cannot be started is no reason to give up the other tests.
            if problem.location or not batch.built.is_wrapper:
                raise
            obstacle = notes.TestNotStarted(batch.name, problem.message)
        return self._prevented(batch, obstacle)

    def _prevented(self, batch: Batch, obstacle: Obstacle) -> Graded:
        run = Run(self._run.tool.name, self._run.target.workspace.root)
        return Graded.of(batch, Result(run, Verdict.prevented_by(obstacle)))

    async def _obstacle(self, batch: Batch) -> Obstacle | None:
        if (test := batch.test) is None or not (test.fixtures or test.required_files):
            return None
        for other, (graded, _) in self.done.items():
            if other.test and other.test.sets_up & test.fixtures and not graded.has_succeeded:
                return notes.FixtureFailed(batch.name, other.name)
        async with self._run.shared.one() if self._run.shared else nullcontext() as sandbox:
            missing = filterfalse(sandbox.has if sandbox else Path.exists, test.required_files)
            return next((notes.RequiredFileMissing(batch.name, file) for file in missing), None)

    def _without_the_unreported(self, batch: Batch, graded: Graded) -> tuple[Batch, Graded] | None:
        """The cases for which the run speaks. The others wait for another one."""
        is_timed = graded.result.status is Status.TIMED_OUT
        if batch.framework is None or not (graded.grade or is_timed):
            return batch, graded
        ran = [case for case in batch.cases if case.id in graded.outcomes]
        rest = [case for case in batch.cases if case.id not in graded.outcomes]
        culprit = [case for case in ran if case.title == graded.unfinished]
        if culprit and len(batch.cases) > 1:
            # Those before it have lost their search for leaks.
            self._queue_first([[case for case in ran if case not in culprit], rest])
            return Batch.of(*culprit), _of_the_unfinished(graded, culprit)
        if ran:
            self._queue_first([rest])
            return (Batch.of(*ran), graded.only(graded.outcomes)) if rest else (batch, graded)
        if self._run_as_listed(batch, batch.cases):
            return None
        if graded.went_wrong:
            return batch, graded
        unheard = notes.CasesNotRun(tuple(case.title for case in rest))
        return batch, replace(graded, result=graded.result.prevented_by(unheard))

    def _is_doubtful(self, batch: Batch, graded: Graded, *, had_company: bool) -> bool:
        run, test = self._run, batch.test
        if test is None or test.sets_up or test.cleans_up:  # It would find what it has done.
            return False
        if run.tool.profiles and not had_company:  # It does not judge a test, but must not fail it.
            return False
        can_repeat = not (run.has_spent_input or run.target.settings.launcher)
        return graded.went_wrong and bool(graded.result.findings) and can_repeat

    async def _with_failure_checked(
        self, started: Batch, batch: Batch, graded: Graded, seconds: float
    ) -> Graded | None:
        """None if it has to run again. Native runs are quick, and mostly tell whose fault it is."""
        failed, doubts = failed_in(batch, graded), self._doubts
        real = await doubts.failing_natively(started, failed)
        if real and not started.is_as_listed:
            for way in doubts.as_listed(real, only_up_to_them=True):
                own = [case for case in real if case in way.cases]
                if way.ids != started.ids and await doubts.failing_natively(way, own) != own:
                    if self._run_as_listed(batch, real):
                        self._show_so_far(started, None)
                        return None
                    break
        if real == failed and not self._has_company[started]:
            return graded
        if started in self._last_tries:
            return excused(graded, [case for case in failed if case not in real], failed)
        self._show_so_far(started, None)
        if real == failed:
            self._show_so_far(batch, graded.result)
            self._held[alone := started.alone()] = batch, graded, seconds
            self._waiting.append(alone)
        else:
            self._run_alone(batch, failed)
        return None

    async def _decide_alone(self, batch: Batch, graded: Graded, seconds: float) -> None:
        failed = failed_in(batch, graded)
        if await self._doubts.failing_natively(batch, failed) == failed:
            self._last_tries.add(batch)
            self._settle(batch, graded, seconds, batch)
        else:
            self._show_so_far(batch, None)
            self._run_alone(batch, failed)

    def _run_alone(self, batch: Batch, failed: Sequence[Case]) -> None:
        self._again.update(case.id for case in failed)
        self._last_tries.add(alone := batch.alone())
        self._waiting.append(alone)

    def _run_as_listed(self, batch: Batch, cases: Sequence[Case]) -> bool:
        """Have their tests run in place of our batches of them. False if that has been tried."""
        names = {case.name for case in cases}
        if batch.is_as_listed or not names.isdisjoint(self._whole_tests):
            return any(set(batch.cases) <= set(each.cases) for each in self._waiting)
        self._whole_tests |= names
        self._again.update(case.id for case in cases)
        replaced = [b for b in self._waiting if any(case.name in names for case in b.cases)]
        self._waiting[:] = filterfalse(replaced.__contains__, self._waiting)
        self._queue_first([c for c in b.cases if c.name not in names] for b in (batch, *replaced))
        self._waiting += (way.alone() for way in self._doubts.as_listed(cases))
        return True

    def _queue_first(self, groups: Iterable[Sequence[Case]]) -> None:
        parts = (part for cases in groups if cases for part in within_limits(cases))
        self._waiting[:0] = (Batch.of(*part) for part in parts)

    def _settle(
        self, batch: Batch, graded: Graded, seconds: float, started: Batch | None = None
    ) -> None:
        """With the batch that was `started` for it, its faults are yet to be confirmed."""
        ids = set(batch.ids)
        if started and batch.framework and graded.result.has_faults:
            self.unconfirmed[started] = batch
        again = [case.title for case in batch.cases if case.id in self._again]
        if again and not graded.went_wrong:
            note = notes.TestsRanAgain(tuple(again))
            graded = replace(graded, result=graded.result.with_notes([note]))
        # A test that runs as it is listed replaces our batches of it.
        for old in self.done.copy() if batch.name in self._whole_tests else ():
            if not ids.isdisjoint(old.ids):
                earlier, spent = self.done.pop(old)
                self._so_far.pop(old, None)
                if others := [case for case in old.cases if case.name != batch.name]:
                    rest = Batch.of(*others)
                    self._settle(rest, earlier.only(rest.ids), spent)
        if graded.result.status is Status.TIMED_OUT:
            self._doubts.slow.update(batch.cases)
        self.done[batch] = graded, seconds
        if self._total > 1:
            self._show_so_far(batch, graded.result)
            self._on_done(batch, graded, seconds)

    def _print(self, graded: Graded) -> None:
        if graded.result.run.output:
            self._run.runner.tell(Output(graded.result.run.output.encode()))

    def _show_so_far(self, batch: Batch, result: Result | None) -> None:
        """Always the findings of all the batches, so that no mark goes and comes back."""
        before = self._so_far.pop(batch, None)
        if result and result.findings:
            self._so_far[batch] = replace(result, run=replace(result.run, reach=None))
        if self._early and self._has_told_of(self._early, batch):
            before, self._early = self._so_far.pop(self._early), None
        if self._show and (latest := self._so_far.get(batch) or before):
            self._show(Result.merged([*self._so_far.values()] or [latest.with_findings(())]))

    def _with_count(self, words: str) -> str:
        ended = min(self._total - self.cases_left + sum(self._ended_in.values()), self._total)
        self._most_ended = max(self._most_ended, ended)  # Some cases have to run again.
        return f"{words}: {self._most_ended:,} of {self._total:,}" if self._total > 1 else words

    def _count(self, batch: Batch, ended: int) -> None:
        if self._total > 1:
            self._ended_in[batch] = ended
            words = self._with_count(f"{self._run.tool.activity} {batch.name}")
            self._run.runner.tell(Step(words, only_counts=True))


def _of_the_unfinished(graded: Graded, cases: Sequence[Case]) -> Graded:
    """A leak that may be another's is left to that case's own run."""
    name, graded = cases[0].title, graded.only(case.id for case in cases)

    def is_its_own(finding: Finding) -> bool:
        return bool(finding.cases) or finding.bytes is None

    own = filter(is_its_own, graded.result.findings)
    findings = (replace(each, cases=(name,), suspects=()) for each in own)
    return replace(graded, result=graded.result.with_findings(findings))
