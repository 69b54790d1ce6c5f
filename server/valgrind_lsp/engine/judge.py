"""Decide what a finished run proves, and what the user should know about it. Nothing here reads.

Invariant: a run starts with no verdict, and gets one only if every link of its `Proof` holds.
"""

import re
import signal
from collections.abc import Iterator
from dataclasses import dataclass, replace
from enum import Enum, auto
from pathlib import Path

from valgrind_lsp.engine.evidence import SHOWN, Denials, Ending, Evidence, Link, Refusal
from valgrind_lsp.model import notes
from valgrind_lsp.model.case import Expectation, Grade, Test
from valgrind_lsp.model.finding import ENDINGS, RACES, Finding, worst_first
from valgrind_lsp.model.notes import Note, Obstacle
from valgrind_lsp.model.result import CaseOutcome, Result, Run, Verdict
from valgrind_lsp.model.status import CaseStatus, Status
from valgrind_lsp.system.process import KEPT_OUTPUT_BYTES, Stop
from valgrind_lsp.system.sandbox.confinement import mentions_refused_write
from valgrind_lsp.testing.batches import Batch
from valgrind_lsp.testing.frameworks import report_in
from valgrind_lsp.testing.frameworks.logs import CaseReport
from valgrind_lsp.testing.suites import Graded

_USAGE = re.compile(r"(?im)^\s*usage\b")


class Suspicion(Enum):
    SEEN = auto()
    POSSIBLE = auto()


@dataclass(frozen=True, slots=True)
class Terms:
    """What a run is held to."""

    batch: Batch
    expected_exit: int | None = None  # As the user configured it.
    finds_leaks: bool = False
    is_second_opinion: bool = False  # Another tool has said how the program ends.


def judge(evidence: Evidence | Refusal, terms: Terms) -> Graded:
    if isinstance(evidence, Refusal):
        return replace(Graded.of(terms.batch, evidence.result), is_checked=True)
    graded, ending = _graded(evidence, terms), evidence.ending
    if terms.batch.test is None:
        return graded
    return replace(
        graded,
        outcomes=dict(_outcomes(graded, ending, terms)),
        went_wrong=graded.grade is not None and went_wrong(ending, terms),
        unfinished=ending.cases.running if ending.cases else None,
        opened=ending.opened,
    )


def _outcomes(graded: Graded, ending: Ending, terms: Terms) -> Iterator[tuple[str, CaseOutcome]]:
    """A case that its framework never named did not run, unless the framework named none."""
    batch, report = terms.batch, ending.cases or CaseReport()
    has_crashed = (
        graded.result.status is Status.CRASHED or report.has_crashed or ending.exit_code < 0
    )
    by_grade: dict[Grade | None, CaseStatus] = {
        Grade.PASSED: CaseStatus.PASSED,
        Grade.SKIPPED: CaseStatus.SKIPPED,
        Grade.FAILED: CaseStatus.CRASHED if has_crashed else CaseStatus.FAILED,
    }
    whole = CaseStatus.TIMED_OUT if ending.stopped is Stop.TIMED_OUT else by_grade.get(graded.grade)
    is_silent = not (report.statuses or report.running)
    speaks_for_all = is_silent and (batch.is_as_listed or not ending.cases or ending.stopped)
    for case in batch.cases:
        is_as_whole = speaks_for_all or case.title == report.running
        status = whole if is_as_whole else report.statuses.get(case.title)
        if status and status.is_failure and graded.has_succeeded:
            status = CaseStatus.PASSED
        if status:
            yield case.id, CaseOutcome(case.name, case.title, status)


def _graded(evidence: Evidence, terms: Terms) -> Graded:
    batch, ending = terms.batch, evidence.ending
    result = _with_verdict(evidence, ending, terms)
    has_ended = not ending.stopped and result.status is not Status.FAILED
    run = replace(
        result.run, exit_code=ending.exit_code if has_ended else None, output=ending.output
    )
    result = replace(result, run=run)
    if obstacle := _not_its_fault(result, ending, terms):
        result = result.with_findings(f for f in result.findings if not _is_aftermath(f, result))
        result = replace(result, verdict=Verdict.prevented_by(obstacle))
        return replace(Graded.of(batch, result), is_checked=True)
    if terms.is_second_opinion:
        return _as_second_opinion(result, evidence, terms)
    if batch.test:
        return _as_test(result, evidence, ending, terms, _expectation(batch.test, ending, terms))
    result = _as_program(result, evidence, ending, terms)
    return replace(Graded.of(batch, result), is_checked=True)


def went_wrong(ending: Ending, terms: Terms) -> bool:
    if ending.stopped:
        return False
    if terms.batch.test:
        return _grade(_expectation(terms.batch.test, ending, terms), ending) is Grade.FAILED
    return ending.exit_code != (terms.expected_exit or 0)


def suspicion_of_overlay(evidence: Evidence | Refusal, terms: Terms) -> Suspicion | None:
    """Whether the run failed, and might not have in a scratch copy."""
    if isinstance(evidence, Refusal):
        return None
    ending, test = evidence.ending, terms.batch.test
    if not (ending.sandbox and ending.sandbox.is_overlay and went_wrong(ending, terms)):
        return None
    if not evidence.was_watched or (test and test.is_bound):
        return None  # The copy would lack what its fixtures wrote.
    if ending.sandbox.hindered:
        return Suspicion.SEEN
    gave_up = (
        ending.exit_code >= 0 or ending.exit_code == -signal.SIGABRT
    ) and not ending.lacked_input
    is_unexplained = all(_is_aftermath(each, evidence.read) for each in evidence.read.findings)
    is_possible = ending.sandbox.may_differ_unseen and gave_up and is_unexplained
    return Suspicion.POSSIBLE if is_possible else None


def _is_aftermath(finding: Finding, result: Result) -> bool:
    """What may come of giving up: a bad end, blocks not freed, a use of `fopen`'s null pointer."""
    is_of_no_block = result.status is Status.CRASHED and not finding.related
    return finding.kind in ENDINGS or finding.kind.startswith("Leak_") or is_of_no_block


def _not_its_fault(result: Result, ending: Ending, terms: Terms) -> Obstacle | None:
    """Why the program gave up, if that is no finding."""
    name, has_failed = terms.batch.title, went_wrong(ending, terms)
    if ending.ports_taken and (has_failed or ending.unserved):
        return notes.PortTaken(name, ending.ports_taken)
    if has_failed and (obstacle := _sandbox_in_the_way(ending, name)):
        return obstacle
    gave_up = result.status is Status.FAILED and result.verdict.problem is ending.unserved
    return ending.unserved if gave_up else None


def _sandbox_in_the_way(ending: Ending, name: str) -> Obstacle | None:
    if (denials := ending.sandbox) is None:
        return None
    if paths := denials.refused or denials.hindered:
        return notes.SandboxInTheWay(name, paths)
    if denials.may_be_refused and mentions_refused_write(ending.output):
        return notes.SandboxInTheWay(name, ("a file",))
    return None


def _expectation(test: Test, ending: Ending, terms: Terms) -> Expectation:
    is_as_configured = ending.exit_code == terms.expected_exit and not test.expectation.should_fail
    return (
        replace(test.expectation, status=ending.exit_code) if is_as_configured else test.expectation
    )


def _with_verdict(evidence: Evidence, ending: Ending, terms: Terms) -> Result:
    result, proof = evidence.read, evidence.proof
    can_judge: Link = SHOWN
    if evidence.cannot_judge_races and any(each.kind in RACES for each in result.findings):
        # Synchronisation that a tool misses can only add races, so a run with none still counts.
        result = result.with_findings(
            f for f in result.findings if f.location and f.kind not in RACES
        )
        can_judge = evidence.cannot_judge_races
    has_crashed = result.status is Status.CRASHED
    chain = (  # An earlier gap explains the later ones.
        proof.tool_could_go_on,
        SHOWN if has_crashed else ending.unserved or SHOWN,
        _interruption(ending, terms) or SHOWN,
        proof.watched_to_the_end,
        proof.all_was_read,
        SHOWN if has_crashed else proof.children_were_checked,
        proof.built_from_the_text,
        proof.own_code_was_checked,
        can_judge,
    )
    problem, remarks = None, list(result.verdict.notes)
    if has_crashed and ending.unserved:
        remarks.insert(0, ending.unserved)
    for gap in (link for link in chain if link is not SHOWN):
        instead = gap.beside_findings()
        if problem is None and not (instead and (result.has_faults or result.measurement)):
            problem = gap
        elif instead and not (problem and isinstance(instead, notes.ReachUnknown)):
            remarks.append(instead)
    if problem:
        return replace(result, verdict=Verdict.prevented_by(problem, remarks))
    status = Status.CRASHED if has_crashed else Status.COMPLETED
    return replace(result, verdict=Verdict(status, None, tuple(remarks)))


def _interruption(ending: Ending, terms: Terms) -> Obstacle | None:
    name, leaks = (ending.cases and ending.cases.running) or terms.batch.title, terms.finds_leaks
    match ending.stopped:
        case Stop.TIMED_OUT:
            return notes.TimedOut(name, ending.time_limit or 0, missed_leaks=leaks)
        case Stop.CANCELLED:
            return notes.RunCancelled(missed_leaks=leaks)
        case Stop.WROTE_TOO_MUCH:
            most = (ending.sandbox or Denials()).most_bytes
            return notes.WroteTooMuch(name, most >> 20, missed_leaks=leaks)
    return None


def _as_program(result: Result, evidence: Evidence, ending: Ending, terms: Terms) -> Result:
    name, expected, status = terms.batch.name, terms.expected_exit or 0, ending.exit_code
    has_crashed = result.status is Status.CRASHED
    has_exited = evidence.was_watched and not ending.stopped and status >= 0
    gave_up = has_exited and not (has_crashed or ending.unserved) and status != expected
    doubts = list(ending.doubts)
    if ending.lacked_input:
        doubts.append(notes.LackedInput(name))
    elif gave_up and not (evidence.at_end and evidence.at_end.kind not in ENDINGS):
        doubts.append(notes.ExitedEarly(name, status))
    if gave_up and not any(finding.kind == "FatalSignal" for finding in result.findings):
        instead = f", not {expected}" if expected else ""
        words = (
            f"Exits with status {status}{instead}, so it may have given up before doing its work"
        )
        result = _with_exit_mark(result, evidence, words)
    doubts += _doubts(result, ending, name, has_failed=gave_up or has_crashed)
    return result.with_notes([*doubts, *evidence.remarks], first=True)


def _as_second_opinion(result: Result, evidence: Evidence, terms: Terms) -> Graded:
    """The first tool has said how the program ends, and whether the test passes."""
    batch = terms.batch
    grade, ending = None if result.run.exit_code is None else Grade.PASSED, evidence.ending
    if grade and batch.test and _grade(batch.test.expectation, ending) is Grade.SKIPPED:
        grade = Grade.SKIPPED
    if not evidence.ran_own_code:  # Other tests may wait for it, as their fixture.
        return replace(Graded.of(batch, Result(Run(result.tool, result.root))), grade=grade)
    result = result.with_findings(f for f in result.findings if f.kind not in ENDINGS)
    if batch.test and result.status is Status.CRASHED and not result.findings:
        result = replace(result, verdict=replace(result.verdict, status=Status.COMPLETED))
    return replace(Graded.of(batch, result), grade=grade, is_checked=True)


def _as_test(
    result: Result, evidence: Evidence, ending: Ending, terms: Terms, expectation: Expectation
) -> Graded:
    name, status, output = terms.batch.title, ending.exit_code, ending.output
    has_ended = not isinstance(result.verdict.problem, notes.UnknownInstruction)
    grade = _grade(expectation, ending) if has_ended and result.run.exit_code is not None else None
    failure = expectation.complaint(status, output) if grade is Grade.FAILED else None
    failed = (tuple((ending.cases or report_in(output)).failed) or (name,)) if failure else ()
    graded = replace(Graded.of(terms.batch, result), grade=grade, failed=failed)
    if not evidence.ran_own_code:
        return replace(graded, result=_unchecked(result, name, grade, failure))
    findings = list(result.findings)
    if terms.batch.built.is_wrapper:
        folders = [result.root, *filter(None, [terms.batch.built.build_folder])]
        findings = [finding for finding in findings if _is_in(folders, finding)]
    if grade is Grade.PASSED and result.status is Status.CRASHED:  # It is meant to crash.
        findings = [finding for finding in findings if finding.kind != "FatalSignal"]
        result = replace(result, verdict=replace(result.verdict, status=Status.COMPLETED))
    result = result.with_findings(findings)
    has_crashed, report = result.status is Status.CRASHED, ending.cases or CaseReport()
    # What a crash prints, such as a failed `assert`, is told by the crash's own mark.
    marks = evidence.failures if failure and (report.failures or not has_crashed) else ()
    if report.has_crashed:  # The framework caught it, but memcheck has mostly said more.
        taken = {each.location for each in result.findings}
        marks = tuple(each for each in marks if each.location not in taken)
        has_crashed |= any(report.running in each.cases for each in result.findings)
    if marks:
        result = result.with_findings(sorted([*result.findings, *marks], key=worst_first))
    elif failure and not has_crashed:
        culprit = report.running or (None if terms.batch.framework else name)
        words = f"The test {culprit or terms.batch.name} {failure}"
        result = _with_exit_mark(result, evidence, words, tuple(filter(None, [culprit])))
    doubts = list(_doubts(result, ending, name, has_failed=bool(failure)))
    is_bare = not (marks or has_crashed or terms.batch.built.args or terms.batch.built.is_wrapper)
    if failure and is_bare and _USAGE.search(output):  # Its name made it look like a test.
        doubts.insert(0, notes.WantsArguments(name))
    result = result.with_notes([*doubts, *evidence.remarks], first=True)
    if expectation.reads_output and _is_cut(output):
        result = result.with_notes([notes.OutputPartlyMatched(name)])
    return replace(graded, result=result, is_checked=True)


def _grade(expectation: Expectation, ending: Ending) -> Grade:
    grade = expectation.grade(ending.exit_code, ending.output)
    if grade is Grade.FAILED and _is_cut(ending.output):
        # The text may have been in the part that was not kept.
        lenient = replace(expectation, pass_patterns=(), has_plan=False)
        return lenient.grade(ending.exit_code, ending.output)
    return grade


def _is_cut(output: str) -> bool:
    return len(output.encode()) >= 2 * KEPT_OUTPUT_BYTES


def _with_exit_mark(
    result: Result, evidence: Evidence, words: str, cases: tuple[str, ...] = ()
) -> Result:
    if (mark := evidence.at_end) is None:
        return result
    mark = replace(mark, message=words, wording=words) if mark.kind in ENDINGS else mark
    return result.with_findings(
        sorted([*result.findings, replace(mark, cases=cases)], key=worst_first)
    )


def _is_in(folders: list[Path], finding: Finding) -> bool:
    """Valgrind checks a wrapper too, and Helgrind, for one, finds fault with CMake itself."""
    if finding.kind == "FatalSignal":  # A crash can ruin the stack that would tell.
        return True
    frames = [*finding.stack, *(frame for each in finding.related for frame in each.stack)]
    places = (Path(place) for frame in frames for place in (frame.path, frame.object) if place)
    return any(place.is_relative_to(folder) for place in places for folder in folders)


def _unchecked(result: Result, name: str, grade: Grade | None, failure: str | None) -> Result:
    """What Valgrind says of a shell, or of someone else's tool, is nothing for the user."""
    run = Run(result.tool, result.root, exit_code=result.run.exit_code)
    if failure:
        return Result(run, Verdict.prevented_by(notes.ScriptTestFailed(name, failure)))
    if grade is None:
        return Result(run, replace(result.verdict, notes=()))
    return Result(replace(run, exit_code=0))


def _doubts(result: Result, ending: Ending, name: str, *, has_failed: bool) -> Iterator[Note]:
    denials = ending.sandbox or Denials()
    if missing := denials.files_missed or (denials.files_left_out if has_failed else ()):
        yield notes.FilesNotCopied(missing)
    if denials.refused:
        yield notes.WriteRefused(name, denials.refused)
    if denials.may_be_refused and (has_failed or mentions_refused_write(ending.output)):
        yield notes.WriteMayBeRefused(name, "failed" if has_failed else "printed an error")
