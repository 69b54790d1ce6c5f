"""Which cases share a process, and which may start beside which: tables, with nothing run."""

import pytest

from support.made import batch, members
from valgrind_lsp.testing.batches import Batch, evenly, for_a_profile, growing, next_to_start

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


def listed_one_by_one(count, **properties):
    names = [f"S.c{n}" for n in range(count)]
    return [members(n, [n], f"--gtest_filter={n}", **properties)[0] for n in names]


@pytest.mark.parametrize(
    ("count", "properties", "names"),
    [
        (2, {}, ["S.c0", "S.c1"]),
        (9, {}, ["unit"]),
        (10, {"after": frozenset(["S.c0"])}, ["S.c0", "unit"]),
    ],
)
def test_a_profiles_batches_have_the_names_that_baselines_know(count, properties, names):
    assert [each.name for each in for_a_profile(listed_one_by_one(count, **properties))] == names


def test_only_a_part_of_a_test_gets_a_filter_of_ours():
    cases = members("unit", ["A.a", "A.b", "A.c"], "--gtest_filter=A.*", "--data=x")
    assert Batch.of(*cases).built.args == ("--gtest_filter=A.*", "--data=x")
    assert Batch.of(*cases[1:]).built.args == ("--data=x", "--gtest_filter=A.b:A.c")


@pytest.mark.parametrize(
    ("count", "each", "sizes"), [(15, 0, [15]), (16, 0, [8, 8]), (3, 2, [2, 1])]
)
def test_a_test_is_split_only_if_that_is_worth_another_start(count, each, sizes):
    cases = members("unit", [f"S.c{n}" for n in range(count)])
    assert [len(b.cases) for b in evenly(cases, dict.fromkeys(cases, each), 2)] == sizes


def test_a_saves_batches_start_small():
    cases = members("unit", [f"S.c{n}" for n in range(100)])
    batches = growing(cases, dict.fromkeys(cases, 0.125), 2)
    assert [len(each.cases) for each in batches] == [1, 3, 15, 39, 42]


def test_no_filter_is_longer_than_the_kernel_allows():
    cases = members("unit", [f"Suite/{'x' * 50}.Case/{n}" for n in range(6000)])
    batches = evenly(cases, dict.fromkeys(cases, 0), 2)
    assert max(len(each.built.args[0]) for each in batches) < 128 * 1024
    assert sorted(case.id for each in batches for case in each.cases) == sorted(c.id for c in cases)
