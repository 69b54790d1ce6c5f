"""One result from those of many tests."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from valgrind_lsp.model import notes
from valgrind_lsp.model.notes import Note
from valgrind_lsp.model.result import Result, Run, Status, Tests, Verdict
from valgrind_lsp.pipeline.grading import Graded
from valgrind_lsp.targets.expectation import Grade


def suite_result(
    run: Run, done: Sequence[Graded], left_alone: Sequence[Graded], total: int, *, on_save: bool
) -> Result:
    """Those `left_alone` did not run again, and their last results still hold."""
    everything = [*done, *left_alone]
    slow = [each for each in everything if each.result.status is Status.TIMED_OUT]
    # On save, a slow test must not take the verdict from the others.
    set_aside = slow if on_save and len(slow) < len(everything) else []
    names_aside = tuple(each.test.name for each in set_aside)
    judged = [each for each in everything if each.test.name not in names_aside]
    result = _merged(judged) if judged else Result(run)
    if cut_short := [each.result for each in done if each.test.name in names_aside]:
        result = replace(Result.merged([result, *cut_short]), verdict=result.verdict)
    fresh = {each.test.name for each in done}
    checked = [each.test for each in judged if each.is_checked]
    names = tuple(case for test in checked if test.name in fresh for case in test.cases)
    unaffected = sum(len(test.cases) for test in checked) - len(names)
    failed = tuple(name for each in judged for name in each.failed_cases)
    completed = (e for e in judged if e.is_checked and e.result.status is Status.COMPLETED)
    costs = {each.test.name: each.result.totals for each in completed if each.result.totals}
    tests = Tests(len(names), total, failed, names, unaffected, costs)
    result = result.with_run(target=run.target, tests=tests)
    if names_aside:
        result = result.with_notes([notes.TestsSetAside(names_aside)])
    if unaffected:
        result = result.with_notes([notes.TestsUnaffected(unaffected)])
    return result.with_notes(_about_the_tests(judged, failed), first=True)


def _merged(outcomes: Sequence[Graded]) -> Result:
    checked = [each for each in outcomes if each.is_checked]
    # What cannot be merged, such as the command, comes from the test that went worst.
    results = sorted(map(_named, checked or outcomes), key=lambda each: -each.status.badness)
    result = Result.merged(results)
    others = [each.result.verdict for each in outcomes if not each.is_checked]
    verdict = Verdict.merged([result.verdict, *others])
    if verdict.status is Status.FAILED and checked and len(outcomes) > 1:
        verdict = replace(verdict, status=Status.INCOMPLETE)
    elif verdict.status is Status.COMPLETED and not checked:
        verdict = Verdict.prevented_by(notes.NoTestRanOwnCode(), verdict.notes)
    if result.run.reach:  # A test that runs none of the code has seen no line.
        verdict = verdict.without(notes.NoLineSeen)
    return replace(result, verdict=verdict)


def _named(outcome: Graded) -> Result:
    reach = outcome.result.run.reach
    name = outcome.test.name
    result = outcome.result.with_findings(
        replace(f, tests=(name,)) for f in outcome.result.findings
    )
    return result.with_run(reach=reach.of_test(name) if reach else None)


def _about_the_tests(done: Sequence[Graded], failed: tuple[str, ...]) -> Iterator[Note]:
    if failed:
        yield notes.TestsFailed(failed)
    if names := tuple(each.test.name for each in done if each.grade is Grade.SKIPPED):
        yield notes.TestsSkippedThemselves(names)
    if names := tuple(e.test.name for e in done if e.has_succeeded and not e.is_checked):
        yield notes.TestsRanNoOwnCode(names)
    if names := tuple(each.test.name for each in done if each.result.status is Status.FAILED):
        yield notes.TestsUnchecked(names)
