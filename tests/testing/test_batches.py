"""Which cases share a process, and which may start beside which: tables, with nothing run."""

import pytest

from support.made import batch, case
from valgrind_lsp.model.case import Expectation
from valgrind_lsp.testing.batches import MAX_SEPARATE_CASES, batched, next_to_start

ONE, DB = frozenset("a"), frozenset(["db"])


@pytest.mark.parametrize(
    ("a", "b", "jobs", "starts"),
    [
        ({}, {}, 2, True),
        ({}, {}, 1, False),
        ({"locks": DB}, {"locks": DB}, 2, False),
        ({"locks": DB}, {}, 2, True),
        ({"is_serial": True}, {}, 2, False),
        ({}, {"is_serial": True}, 2, False),
        ({"processors": 2}, {}, 2, False),
        ({}, {"processors": 2}, 3, True),
        ({}, {"after": ONE}, 2, False),
        ({"sets_up": DB}, {"fixtures": DB}, 2, False),
        ({"fixtures": DB}, {"cleans_up": DB}, 2, False),
        ({"fixtures": DB}, {"fixtures": DB}, 2, True),
    ],
)
def test_whether_b_starts_while_a_runs(a, b, jobs, starts):
    assert bool(next_to_start([batch("b", **b)], [batch("a", **a)], jobs)) == starts


def test_tests_that_wait_for_each_other_still_start():
    waiting = [batch("a", after=frozenset("b")), batch("b", after=ONE)]
    assert next_to_start(waiting, [], 2) is waiting[0]


@pytest.mark.parametrize(
    ("count", "properties", "batches"),
    [
        (MAX_SEPARATE_CASES, {}, MAX_SEPARATE_CASES),
        (9, {}, 1),
        (9, {"expectation": Expectation(should_fail=True)}, 9),
        (9, {"sets_up": DB}, 9),
        (9, {"after": frozenset(["S.c0"])}, 9),
    ],
)
def test_many_cases_of_one_program_share_a_process(count, properties, batches):
    names = [f"S.c{n}" for n in range(count)]
    cases = [case(name, f"--gtest_filter={name}", program="unit", **properties) for name in names]
    assert len(list(batched(cases))) == batches
