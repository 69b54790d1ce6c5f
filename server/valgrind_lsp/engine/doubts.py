"""Whether a result is our doing: that of the tool, or of batches that the project does not have."""

import math
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property

from valgrind_lsp.engine.history import History
from valgrind_lsp.engine.naming import key_of
from valgrind_lsp.engine.native import Sanitized, run_sanitized
from valgrind_lsp.engine.running import SLOWDOWN, ToolRun
from valgrind_lsp.model import notes
from valgrind_lsp.model.case import Case, Grade
from valgrind_lsp.model.finding import Finding, Severity, worst_first
from valgrind_lsp.model.result import Result
from valgrind_lsp.model.status import CaseStatus, Status
from valgrind_lsp.testing.batches import MAX_NEIGHBOURS, Batch, are_of_one_test, within_limits
from valgrind_lsp.testing.suites import Graded

# To confirm a finding, its case runs after those before it, as many as take this long.
NEIGHBOURS_SECONDS = 10
NATIVE_SECONDS = 5  # A test gets at least this long to run as it is listed, without the tool.


@dataclass
class Doubts:
    run: ToolRun
    chosen: Sequence[Case]  # Also those whose last results hold.
    history: History
    slow: set[Case] = field(default_factory=set)  # As this pass has shown.
    _said: dict[str, tuple[str, str]] = field(default_factory=dict)  # For `Scouting.harmless`.
    _confirmed: set[object] = field(default_factory=set)

    def as_listed(self, cases: Collection[Case], *, only_up_to_them: bool = False) -> list[Batch]:
        """Their tests, less the cases that have proved too slow."""
        names, tests = {case.name for case in cases}, dict[str, list[Case]]()
        for case in self.chosen:
            if case.name in names and not self._is_slow(case):
                tests.setdefault(case.name, []).append(case)
        ways: list[Batch] = []
        for own in tests.values():
            last = max((at for at, case in enumerate(own) if case in cases), default=len(own))
            parts = within_limits(own[: last + 1] if only_up_to_them else own)
            ways += (Batch.of(*part) for part in parts)
        return ways

    async def failing_natively(self, batch: Batch, failed: Sequence[Case]) -> list[Case]:
        """A case that the native run did not get to is held to fail."""
        went_wrong, ending = await self.run.run_natively(batch)
        statuses = ending.cases.statuses if ending.cases and ending.cases.failed else {}
        passed = {name for name, status in statuses.items() if not status.is_failure}
        return [c for c in failed if c.title not in passed] if went_wrong or ending.stopped else []

    async def differing_as_listed(
        self, done: Mapping[Batch, Graded], seconds: float
    ) -> list[Batch]:
        """The tests that passed in our batches, but may fail or have a fault in their own."""
        run, failed = self.run, {n for g in done.values() if g.went_wrong for n in g.tests}
        ours = (b for b, g in done.items() if not (b.is_as_listed or g.result.verdict.problem))
        passed = {case for batch in ours for case in batch.cases if case.name not in failed}
        tried = {tuple(batch.ids) for batch in done}
        ways = [way for way in self.as_listed(passed) if tuple(way.ids) not in tried]
        whole = [] if run.policy.splits else [w for w in ways if w.first.members_in_all > 1]
        ways = [way for way in ways if way not in whole]
        would_write_twice = run.policy.sandbox and run.target.settings.writable
        if not ways or run.tool.role != "memory" or would_write_twice:
            return whole
        return whole + await self._differing_natively(ways, done, max(NATIVE_SECONDS, seconds))

    async def _differing_natively(
        self, ways: Sequence[Batch], done: Mapping[Batch, Graded], limit: float
    ) -> list[Batch]:
        tool, ran = self.run.tool.name, {case for batch in done for case in batch.ids}
        kept = (e.graded for e in self.history.entries(tool) if not ran.issuperset(e.ids))
        known: dict[str, list[Finding]] = {}
        for graded in (*done.values(), *kept):
            for name in graded.tests if graded.result.has_faults else ():
                known.setdefault(name, []).extend(_faults_in(graded.result))

        def differs(way: Batch, seen: Sanitized | None) -> bool:
            if seen is None:
                return True
            if seen.timed.was_stopped:  # It hangs, unless the cases that were spared are long.
                return sum(self._seconds(c) for c in way.cases if c.id not in ran) <= limit
            if way.test and way.test.expectation.grade(seen.timed.exit_code, "") is Grade.FAILED:
                return True
            key = f"{tool} {way.first.id}"
            if seen.is_within(known.get(way.name, ())):
                return False
            if self.run.policy.skips_slow and seen.said == self.history.scouting.harmless.get(key):
                return False
            self._said[way.name] = key, seen.said
            return True

        sanitized = await run_sanitized(ways, self.run, limit)
        return [way for way in ways if differs(way, sanitized.get(way))]

    def clear(self, test: str) -> None:
        """The tool has found no fault in it as listed, as when a leak is suppressed."""
        if test in self._said:
            self.history.scouting.harmless.update([self._said[test]])

    @cached_property
    def _known(self) -> set[str]:
        """The ids of the findings that an earlier save has confirmed."""
        entries = self.history.entries(self.run.tool.name) if self.run.policy.is_unasked else ()
        vouched = (entry for entry in entries if entry.request and entry.is_confirmed)
        return {each.id for entry in vouched for each in entry.result.findings if each.cases}

    async def unconfirmed(self, batch: Batch, graded: Graded) -> list[Case]:
        """The cases of each finding that goes when one of them runs in the project's order."""
        doubtful: dict[Case, None] = {}
        repeated: Result | None = None
        for finding in () if batch.is_as_listed else _faults_in(graded.result):
            own = [case for case in batch.cases if case.title in finding.cases]
            is_confirmed = key_of(finding) in self._confirmed or finding.id in self._known
            if not own or is_confirmed or own[0] in doubtful:
                continue
            way = self._after_its_neighbours(own[0])
            if batch.cases[: len(way)] == way and (len(way) > 1 or are_of_one_test(batch.cases)):
                continue
            again = (await self.run.run_again(Batch.of(*way))).result
            self._confirmed.update(map(key_of, again.findings))
            if again.status is Status.TIMED_OUT or key_of(finding) in self._confirmed:
                continue
            # One that comes and goes in the same batch is a matter of luck, and no less true.
            repeated = repeated or (await self.run.run_again(batch)).result
            if key_of(finding) in map(key_of, repeated.findings):
                doubtful |= dict.fromkeys(own)
        return list(doubtful)

    def _after_its_neighbours(self, case: Case) -> tuple[Case, ...]:
        ways = self.as_listed([case], only_up_to_them=True)
        way, spent = [case], 0.0
        for other in ways[-1].cases[-2 : -2 - MAX_NEIGHBOURS : -1] if ways else ():
            if spent + (seconds := self._seconds(other)) <= NEIGHBOURS_SECONDS:
                way, spent = [other, *way], spent + seconds
        return tuple(way)

    def _is_slow(self, case: Case) -> bool:
        entry = self.history.last.get((self.run.tool.name, case.id))
        return case in self.slow or bool(entry and entry.is_slow and self.run.policy.skips_slow)

    def _seconds(self, case: Case) -> float:
        """Under the tool, as far as that is known."""
        if scouted := self.history.scouting.cases.get(case.id):
            return math.inf if scouted.limit else scouted.seconds * SLOWDOWN
        entry = self.history.last.get((self.run.tool.name, case.id))
        return entry.seconds_per_case if entry else 0


def _faults_in(result: Result) -> list[Finding]:
    return [each for each in without_failures(result).findings if each.severity.fails_the_run]


def without_failures(result: Result) -> Result:
    return result.with_findings(each for each in result.findings if each.kind != "NonZeroExit")


def failed_in(batch: Batch, graded: Graded) -> list[Case]:
    """All of its cases, if it failed outside them."""

    def has_failed(case: Case) -> bool:
        outcome = graded.outcomes.get(case.id)
        return case.title == graded.unfinished or bool(outcome and outcome.status.is_failure)

    return list(filter(has_failed, batch.cases)) or list(batch.cases)


def excused(graded: Graded, passing_natively: Sequence[Case], failed: Sequence[Case]) -> Graded:
    """Valgrind is slow, takes descriptors and has a shorter `long double`. That is no fault."""
    result, faults = graded.result, _faults_in(graded.result)
    names = {case.title for case in passing_natively}
    names -= {name for each in faults for name in each.cases or names}
    if not names or result.status is not Status.COMPLETED:
        return graded
    is_whole = names >= {case.title for case in failed}

    def milder(finding: Finding) -> Finding:
        is_theirs = is_whole or (finding.cases and names.issuperset(finding.cases))
        if finding.kind != "NonZeroExit" or not is_theirs:
            return finding
        message, wording = (
            f"Only under {result.tool}: {s}" for s in (finding.message, finding.wording)
        )
        return replace(finding, severity=Severity.INFORMATION, message=message, wording=wording)

    still = () if is_whole else tuple(name for name in graded.failed if name not in names)
    note = notes.FailsOnlyUnderTheTool(tuple(n for n in graded.failed if n not in still))
    result = result.with_findings(sorted(map(milder, result.findings), key=worst_first))
    outcomes = {
        case: each._replace(status=CaseStatus.PASSED)
        if each.status.is_failure and each.name in names
        else each
        for case, each in graded.outcomes.items()
    }
    return replace(
        graded,
        result=result.with_notes([note]),
        grade=Grade.PASSED if is_whole else graded.grade,
        failed=still,
        outcomes=outcomes,
    )
