"""From evidence to a verdict: tables, with nothing run."""

from dataclasses import fields, replace

import pytest

from support.made import batch, finding, result
from valgrind_lsp.engine.evidence import SHOWN, Denials, Ending, Evidence, Proof
from valgrind_lsp.engine.judge import Terms, judge
from valgrind_lsp.model import notes
from valgrind_lsp.model.case import Expectation, Grade
from valgrind_lsp.model.result import Verdict
from valgrind_lsp.model.status import Status
from valgrind_lsp.system.process import KEPT_OUTPUT_BYTES, Stop

LINKS = [each.name for each in fields(Proof)]
UNSEEN = notes.SynchronisationUnseen("helgrind", "atomics", "")
AT_MAIN = finding(9, "NonZeroExit", None)
CRASHED = replace(result(finding(2, "FatalSignal", None)), verdict=Verdict(Status.CRASHED))


def judged(ending, expectation=None, read=None, expected_exit=None, is_second=False, **seen):
    of = batch("t", expectation=expectation) if expectation else batch("t", is_test=False)
    proof = Proof(**{link: seen.pop(link, SHOWN) for link in LINKS})
    evidence = Evidence(read or result(), ending, proof, AT_MAIN, **seen)
    return judge(evidence, Terms(of, expected_exit, True, is_second))


def confined(status, output="", **denials):
    return Ending(status, output, sandbox=Denials(**denials))


def outline(graded):
    outcome = graded.result
    return outcome.status, [n.code for n in outcome.all_notes], [f.kind for f in outcome.findings]


@pytest.mark.parametrize(
    ("ending", "seen", "expected"),
    [
        (Ending(0), {}, ("completed", [], [])),
        (Ending(3), {}, ("completed", ["exited-early"], ["NonZeroExit"])),
        (Ending(3), {"expected_exit": 3}, ("completed", [], [])),
        (Ending(0), {"expected_exit": 3}, ("completed", ["exited-early"], ["NonZeroExit"])),
        (Ending(3), {"is_second": True}, ("completed", [], [])),
        (Ending(1, lacked_input=True), {}, ("completed", ["lacked-input"], ["NonZeroExit"])),
        (Ending(-11), {"read": CRASHED}, ("crashed", [], ["FatalSignal"])),
        (Ending(-15, stopped=Stop.TIMED_OUT), {}, ("timed-out", ["timed-out"], [])),
        (Ending(0, stopped=Stop.CANCELLED), {}, ("cancelled", ["run-cancelled"], [])),
        (Ending(-25, stopped=Stop.WROTE_TOO_MUCH), {}, ("incomplete", ["wrote-too-much"], [])),
        (
            Ending(-9),
            {"watched_to_the_end": notes.ValgrindKilled()},
            ("incomplete", ["valgrind-killed"], []),
        ),
        (
            Ending(-9, stopped=Stop.TIMED_OUT),
            {"watched_to_the_end": notes.ValgrindKilled()},
            ("timed-out", ["timed-out"], []),
        ),
        (
            Ending(-4, stopped=Stop.TIMED_OUT),
            {"tool_could_go_on": notes.TooManyThreads()},
            ("blind", ["too-many-threads"], []),
        ),
        (
            Ending(0),
            {"children_were_checked": notes.ChildKilled("t")},
            ("incomplete", ["child-killed"], []),
        ),
        (Ending(0), {"built_from_the_text": notes.NotRebuilt("t")}, ("blind", ["not-rebuilt"], [])),
        (
            Ending(0),
            {"built_from_the_text": notes.NotRebuilt("t"), "read": result(finding())},
            ("completed", ["older-than-source"], ["Leak_DefinitelyLost"]),
        ),
        (Ending(0), {"cannot_judge_races": UNSEEN}, ("completed", [], [])),
        (
            Ending(0),
            {"cannot_judge_races": UNSEEN, "read": result(finding(2, "Race", None))},
            ("blind", ["synchronisation-unseen"], []),
        ),
        (
            Ending(0),
            {"own_code_was_checked": notes.NoDebugInfo(("t",))},
            ("blind", ["no-debug-info"], []),
        ),
        (
            Ending(0),
            {"own_code_was_checked": notes.NoDebugInfo(("t",)), "read": result(finding())},
            ("completed", ["findings-lack-lines"], ["Leak_DefinitelyLost"]),
        ),
        (confined(0, files_missed=("a",)), {}, ("completed", ["files-not-copied"], [])),
        (confined(0, files_left_out=("a",)), {}, ("completed", [], [])),
        (confined(0, refused=("a",)), {}, ("completed", ["write-refused"], [])),
        (confined(0, hindered=("a",)), {}, ("completed", [], [])),
        (confined(1, refused=("a",)), {}, ("incomplete", ["sandbox-in-the-way"], [])),
        (confined(1, hindered=("a",)), {}, ("incomplete", ["sandbox-in-the-way"], [])),
        (
            confined(-11, refused=("a",)),
            {"read": CRASHED},
            ("incomplete", ["sandbox-in-the-way"], []),
        ),
        (confined(1, "Permission denied"), {}, ("completed", ["exited-early"], ["NonZeroExit"])),
        (
            confined(0, "Permission denied", may_be_refused=True),
            {},
            ("completed", ["write-may-be-refused"], []),
        ),
        (
            confined(1, "Permission denied", may_be_refused=True),
            {},
            ("incomplete", ["sandbox-in-the-way"], []),
        ),
    ],
)
def test_a_program(ending, seen, expected):
    assert outline(judged(ending, **seen)) == expected


@pytest.mark.parametrize("expectation", [None, Expectation()])
@pytest.mark.parametrize("is_second", [False, True])
@pytest.mark.parametrize("link", LINKS)
def test_no_run_is_clean_with_a_link_broken(link, expectation, is_second):
    graded = judged(Ending(0), expectation, is_second=is_second, **{link: notes.ReportCut()})
    assert outline(graded) == ("incomplete", ["report-cut"], [])


LONG = "x" * 2 * KEPT_OUTPUT_BYTES


@pytest.mark.parametrize(
    ("expectation", "ending", "grade"),
    [
        ({}, Ending(0), Grade.PASSED),
        ({}, Ending(0, lacked_input=True), Grade.PASSED),
        ({}, Ending(1), Grade.FAILED),
        ({"should_fail": True}, Ending(1), Grade.PASSED),
        ({"should_fail": True}, Ending(0), Grade.FAILED),
        ({"should_fail": True, "error_status": 99}, Ending(99), Grade.FAILED),
        ({"skip_status": 77}, Ending(77), Grade.SKIPPED),
        ({"skip_patterns": ("SKIP",)}, Ending(1, "SKIP"), Grade.SKIPPED),
        ({"pass_patterns": ("ok",)}, Ending(1, "ok"), Grade.PASSED),
        ({"pass_patterns": ("ok",)}, Ending(0, "no"), Grade.FAILED),
        ({"pass_patterns": ("ok",)}, Ending(0, LONG), Grade.PASSED),
        ({"fail_patterns": ("bad",)}, Ending(0, "bad"), Grade.FAILED),
        ({}, Ending(0, stopped=Stop.TIMED_OUT), None),
    ],
)
def test_a_test_is_marked_only_if_its_runner_would_fail_it(expectation, ending, grade):
    graded = judged(ending, Expectation(**expectation))
    fails = grade is Grade.FAILED
    assert (graded.grade, graded.failed) == (grade, ("t",) if fails else ())
    assert outline(graded)[2] == (["NonZeroExit"] if fails else [])
    assert not graded.result.verdict.doubts


def test_a_crash_is_no_finding_in_a_test_that_is_meant_to_crash():
    meant = Expectation(should_fail=True, may_crash=True)
    assert outline(judged(Ending(-6), meant, CRASHED)) == ("completed", [], [])
    assert outline(judged(Ending(-6), Expectation(), CRASHED)) == ("crashed", [], ["FatalSignal"])


@pytest.mark.parametrize(
    ("output", "failed"),
    [
        ("[ RUN      ] S.a\n[  FAILED  ] S.a (1 ms)\n[  FAILED  ] S.a\n", ("S.a",)),
        ("test m::b ... FAILED\n", ("m::b",)),
    ],
)
def test_a_framework_names_the_cases_that_failed(output, failed):
    assert judged(Ending(1, output), Expectation()).failed == failed


@pytest.mark.parametrize(
    ("status", "expected"),
    [(0, ("completed", [], [])), (1, ("failed", ["script-test-failed"], []))],
)
def test_a_script_that_runs_none_of_the_users_code_proves_nothing(status, expected):
    graded = judged(Ending(status), Expectation(), result(finding()), ran_own_code=False)
    assert (outline(graded), graded.is_checked) == (expected, False)
