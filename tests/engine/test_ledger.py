"""What the ledger keeps and shows: tables, with nothing run."""

from dataclasses import replace

import pytest

from support.made import ROOT, SOURCE, batch, entry, finding, members, result
from valgrind_lsp.engine.ledger import Ledger
from valgrind_lsp.engine.request import Key
from valgrind_lsp.model import notes
from valgrind_lsp.testing.batches import Batch

KEY, VOUCHED = Key(ROOT, "tests", "memcheck"), object()
CUT = notes.TimedOut("a", 30)
A, B = batch("a"), batch("b")


def ledger_of(*entries):
    ledger = Ledger()
    history = ledger.history(ROOT, "tests")
    history.tests_in_all, history.texts = 2, dict(result().texts)
    for each in entries:
        each.request = VOUCHED
        history.record(each)
    return ledger


def shown(ledger):
    results = ledger.shown(KEY)
    return [
        [(f.location.line, f.bytes) for f in each.findings] for each in results if each.findings
    ]


@pytest.mark.parametrize(
    ("entries", "expected"),
    [
        pytest.param([(A, [1]), (B, [1, 2])], [[(1, 8), (2, 4)]], id="cases add up"),
        pytest.param([(A, [1]), (A, [])], [], id="a run replaces the last"),
        pytest.param([(A, [1]), (B, [])], [[(1, 4)]], id="and no other case's"),
        pytest.param([(A, [1]), (A, [], CUT)], [[(1, 4)]], id="a cut run disproves nothing"),
        pytest.param([(A, [1]), (A, [2], CUT), (A, [3], CUT)], [[(1, 4)], [(3, 4)]], id="nor two"),
        pytest.param([(A, [1], CUT), (A, [2], CUT)], [[(2, 4)]], id="a program that never ends"),
        pytest.param([(A, [1]), (A, [2], CUT), (A, [])], [], id="a whole run replaces both"),
    ],
)
def test_what_is_shown(entries, expected):
    made = (
        entry(of, result(*map(finding, lines), problem=next(iter(problem), None)))
        for of, lines, *problem in entries
    )
    assert shown(ledger_of(*made)) == expected


def test_a_result_about_an_older_text_is_not_added_in():
    older = entry(B, result(finding(), text="int b;\n"))
    assert shown(ledger_of(entry(A, result(finding())), older)) == [[(1, 4)], [(1, 4)]]


def test_a_case_that_runs_again_by_itself_takes_over_just_its_own_findings():
    cases = members("unit", ["S.a", "S.b"])
    findings = [replace(finding(n + 1), cases=(case.title,)) for n, case in enumerate(cases)]
    together = entry(Batch.of(*cases), result(*findings))
    assert shown(ledger_of(together, entry(Batch.of(cases[0])))) == [[(2, 4)]]
    assert not together.is_current  # The tool may have kept quiet of a repeat in the other case.


def test_tests_come_back_from_the_cache_whole_but_are_not_shown_until_a_check():
    first = entry(A, result(finding(), problem=CUT).with_notes([notes.TwinBuilt(ROOT)]), seconds=3)
    ledger_of(first).store(ROOT, "tests")
    later = Ledger()
    (again,) = later.of_tests(ROOT, "tests").entries()
    assert (again.graded, again.ids, again.seconds) == (first.graded, first.ids, 3)
    assert again.result.texts == {SOURCE: "int a;\n"}
    assert later.shown(KEY) == []
