"""One result from those of many tests."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

from valgrind_lsp.model import notes
from valgrind_lsp.model.case import Case, Grade
from valgrind_lsp.model.finding import Finding
from valgrind_lsp.model.notes import Note
from valgrind_lsp.model.result import CaseOutcome, Result, Run, Tests, Verdict
from valgrind_lsp.model.status import CaseStatus, Status
from valgrind_lsp.testing.batches import Batch


@dataclass(frozen=True, slots=True)
class Graded:
    """How one batch ran, as the project's test runner would see it."""

    name: str
    tests: tuple[str, ...]  # By name.
    result: Result
    grade: Grade | None = None  # None if it did not run to its end, or is no test.
    is_checked: bool = False  # Whether it ran any of the project's code.
    failed: tuple[str, ...] = ()  # The cases that failed, as their framework names them.
    outcomes: Mapping[str, CaseOutcome] = field(default_factory=dict)  # By id, of those that ran.
    went_wrong: bool = False  # Also under a second tool, which gives no grade of its own.
    unfinished: str | None = None  # The case that was running when the process ended, by name.
    opened: frozenset[Path] | None = None  # The files that it asked for. None if that is not known.

    @classmethod
    def of(cls, batch: Batch, result: Result) -> "Graded":
        return cls(batch.name, tuple(dict.fromkeys(case.name for case in batch.cases)), result)

    @property
    def has_succeeded(self) -> bool:
        return self.grade in (Grade.PASSED, Grade.SKIPPED)

    def only(self, ids: Iterable[str]) -> "Graded":
        """Without its other cases, nor the findings that are theirs alone."""
        outcomes = {each: self.outcomes[each] for each in ids if each in self.outcomes}
        gone = {each.name for each in self.outcomes.values()} - {o.name for o in outcomes.values()}

        def left(finding: Finding) -> Iterator[Finding]:
            cases = tuple(each for each in finding.cases if each not in gone)
            if cases or not finding.cases:
                yield replace(finding, cases=cases)

        return replace(
            self,
            tests=tuple(dict.fromkeys(each.test for each in outcomes.values())) or self.tests,
            result=self.result.with_findings(
                f for each in self.result.findings for f in left(each)
            ),
            failed=tuple(name for name in self.failed if name not in gone),
            outcomes=outcomes,
        )


def suite_result(
    run: Run,
    done: Sequence[Graded],
    kept: Sequence[Graded],
    total: int,
    *,
    skips_slow: bool,
    skipped: Sequence[Case] = (),
) -> Result:
    """Those `kept` did not run again, and their last results still hold."""
    everything = [*done, *kept]
    slow = [each for each in everything if each.result.status is Status.TIMED_OUT]
    # A slow case must not take the verdict from the others.
    set_aside = {id(each) for each in slow} if skips_slow and len(slow) < len(everything) else ()
    judged = [each for each in everything if id(each) not in set_aside]
    result = _merged(judged) if judged else Result(run)
    if cut_short := [_named(each) for each in done if id(each) in set_aside]:
        result = replace(Result.merged([result, *cut_short]), verdict=result.verdict)
    fresh = set(map(id, done))
    checked = [each for each in judged if each.is_checked]
    names = dict.fromkeys(name for each in checked if id(each) in fresh for name in each.tests)
    unaffected = len({name for each in checked for name in each.tests}.difference(names))
    failed = tuple(dict.fromkeys(name for each in judged for name in each.failed))
    completed = (each for each in checked if each.result.status is Status.COMPLETED)
    costs = {each.name: each.result.totals for each in completed if each.result.totals}
    told = (each for each in everything if id(each) in fresh or id(each) in set_aside)
    cases = [outcome for each in told for outcome in each.outcomes.values()]
    cases += (CaseOutcome(each.name, each.title, CaseStatus.SKIPPED) for each in skipped)
    tests = Tests(len(names), total, failed, tuple(names), unaffected, costs, tuple(cases))
    result = replace(result, run=replace(result.run, target=run.target, tests=tests))
    if set_aside:
        titles = (title for each in slow for title in _titles(each))
        result = result.with_notes([notes.TestsSetAside(tuple(titles))])
    if skipped:
        result = result.with_notes([notes.TestsSkipped(tuple(each.title for each in skipped))])
    if unaffected:
        result = result.with_notes([notes.TestsUnaffected(unaffected)])
    return result.with_notes(_about_the_tests(judged, failed), first=True)


def _titles(graded: Graded) -> Sequence[str]:
    return [each.name for each in graded.outcomes.values()] or graded.tests


def _merged(outcomes: Sequence[Graded]) -> Result:
    checked = list(_each_once([each for each in outcomes if each.is_checked]))
    result = merged_with_unchecked(
        checked, [each.result for each in outcomes if not each.is_checked]
    )
    if result.status is Status.COMPLETED and not checked:
        result = result.prevented_by(notes.NoTestRanOwnCode())
    if result.run.reach:  # A test that runs none of the code has seen no line.
        result = replace(result, verdict=result.verdict.without(notes.NoLineSeen))
    elif result.verdict.has(notes.NoLineSeen) and not (result.has_faults or result.verdict.problem):
        result = replace(result, verdict=result.verdict.without(notes.NoLineSeen))
        result = result.prevented_by(notes.NoOwnLineRan())
    return result


def merged_with_unchecked(checked: Sequence[Result], others: Sequence[Result]) -> Result:
    """The `others` ran none of the user's code, so they add only their verdicts."""
    # What cannot be merged, such as the command, comes from the one that went worst.
    result = Result.merged(sorted(checked or others, key=lambda each: -each.status.badness))
    verdict = Verdict.merged([result.verdict, *(each.verdict for each in others if checked)])
    if verdict.status is Status.FAILED and checked and len(checked) + len(others) > 1:
        verdict = replace(verdict, status=Status.INCOMPLETE)
    return replace(result, verdict=verdict)


def _each_once(outcomes: Sequence[Graded]) -> Iterator[Result]:
    """What a program does outside its cases, it does again in each of a test's batches."""
    seen: set[object] = set()
    for graded in outcomes:
        result = _named(graded)
        keys = {id(f): (graded.name, f.id, f.location, f.message) for f in result.findings}
        yield result.with_findings(f for f in result.findings if f.cases or keys[id(f)] not in seen)
        seen.update(keys.values())


def _named(graded: Graded) -> Result:
    name, run = graded.name, graded.result.run
    result = replace(graded.result, run=replace(run, reach=run.reach and run.reach.of_test(name)))
    tests = {each.name: each.test for each in graded.outcomes.values()}

    def named(finding: Finding) -> Finding:
        own = sorted({tests[each] for each in finding.cases if each in tests})
        return replace(finding, tests=tuple(own) or (name,), suspects=())

    return result.with_findings(map(named, result.findings))


def _about_the_tests(done: Sequence[Graded], failed: tuple[str, ...]) -> Iterator[Note]:
    if failed:
        yield notes.TestsFailed(failed)
    reasons = {
        notes.TestsSkippedThemselves: (each for each in done if each.grade is Grade.SKIPPED),
        notes.TestsRanNoOwnCode: (e for e in done if e.grade is Grade.PASSED and not e.is_checked),
        notes.TestsUnchecked: (each for each in done if each.result.status is Status.FAILED),
    }
    for kind, tests in reasons.items():
        if names := tuple(dict.fromkeys(each.name for each in tests)):
            yield kind(names)
