"""One result from those of many tests."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

from valgrind_lsp.model import notes
from valgrind_lsp.model.case import Grade
from valgrind_lsp.model.notes import Note
from valgrind_lsp.model.result import Result, Run, Tests, Verdict
from valgrind_lsp.model.status import Status
from valgrind_lsp.testing.batches import Batch


@dataclass(frozen=True, slots=True)
class Graded:
    """How one batch ran, as the project's test runner would see it."""

    name: str
    cases: tuple[str, ...]  # By name.
    result: Result
    grade: Grade | None = None  # None if it did not run to its end, or is no test.
    is_checked: bool = False  # Whether it ran any of the project's code.
    failed: tuple[str, ...] = ()  # The cases that failed, as their framework names them.

    @classmethod
    def of(cls, batch: Batch, result: Result) -> "Graded":
        return cls(batch.name, tuple(case.name for case in batch.cases), result)

    @classmethod
    def merged(cls, parts: Sequence["Graded"]) -> "Graded":
        """Of a batch that ran in parts."""
        if len(parts) == 1:
            return parts[0]
        grades = {part.grade for part in parts}
        return replace(
            parts[0],
            result=Result.merged([part.result for part in parts]),
            grade=next(each for each in (None, Grade.FAILED, *Grade) if each in grades),
            is_checked=any(part.is_checked for part in parts),
            failed=tuple(dict.fromkeys(name for part in parts for name in part.failed)),
        )

    @property
    def has_succeeded(self) -> bool:
        return self.grade in (Grade.PASSED, Grade.SKIPPED)


def suite_result(
    run: Run, done: Sequence[Graded], kept: Sequence[Graded], total: int, *, skips_slow: bool
) -> Result:
    """Those `kept` did not run again, and their last results still hold."""
    everything = [*done, *kept]
    slow = tuple(each.name for each in everything if each.result.status is Status.TIMED_OUT)
    # A slow test must not take the verdict from the others.
    set_aside = slow if skips_slow and len(slow) < len(everything) else ()
    judged = [each for each in everything if each.name not in set_aside]
    result = _merged(judged) if judged else Result(run)
    if cut_short := [each.result for each in done if each.name in set_aside]:
        result = replace(Result.merged([result, *cut_short]), verdict=result.verdict)
    fresh = {each.name for each in done}
    checked = [each for each in judged if each.is_checked]
    names = tuple(case for each in checked if each.name in fresh for case in each.cases)
    unaffected = sum(len(each.cases) for each in checked) - len(names)
    failed = tuple(name for each in judged for name in each.failed)
    completed = (each for each in checked if each.result.status is Status.COMPLETED)
    costs = {each.name: each.result.totals for each in completed if each.result.totals}
    tests = Tests(len(names), total, failed, names, unaffected, costs)
    result = replace(result, run=replace(result.run, target=run.target, tests=tests))
    if set_aside:
        result = result.with_notes([notes.TestsSetAside(set_aside)])
    if unaffected:
        result = result.with_notes([notes.TestsUnaffected(unaffected)])
    return result.with_notes(_about_the_tests(judged, failed), first=True)


def _merged(outcomes: Sequence[Graded]) -> Result:
    checked = [_named(each) for each in outcomes if each.is_checked]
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


def _named(outcome: Graded) -> Result:
    name, run = outcome.name, outcome.result.run
    result = replace(outcome.result, run=replace(run, reach=run.reach and run.reach.of_test(name)))
    return result.with_findings(replace(finding, tests=(name,)) for finding in result.findings)


def _about_the_tests(done: Sequence[Graded], failed: tuple[str, ...]) -> Iterator[Note]:
    if failed:
        yield notes.TestsFailed(failed)
    if names := tuple(each.name for each in done if each.grade is Grade.SKIPPED):
        yield notes.TestsSkippedThemselves(names)
    if names := tuple(each.name for each in done if each.has_succeeded and not each.is_checked):
        yield notes.TestsRanNoOwnCode(names)
    if names := tuple(each.name for each in done if each.result.status is Status.FAILED):
        yield notes.TestsUnchecked(names)
