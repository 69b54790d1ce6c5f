"""`--max-increase` on a suite, and what a CI log shows."""

import json

import pytest

from support.library import SOUND, edit, library, make_library
from support.project import LEAK

PROFILE = ("--tests", "--tool", "cachegrind")


def loop(turns):
    return f"for (volatile int i = 0; i < {turns}; i++) {{}}"


@pytest.fixture
def suite(project):
    """A small test, t0, beside one that is a hundred times as large."""
    make_library(project, 2)
    project.write("lib.c", library(loop(100_000), loop(10_000_000), SOUND))
    project.cli("run", *PROFILE, "--format", "json", "--output", "full.json")
    return project


def test_tripling_a_small_test_fails_unless_the_baseline_has_only_the_sum(suite):
    full = json.loads(suite.read("full.json"))
    costs, total = full["tests"]["costs"], full["profile"]["totals"]["Ir"]
    assert costs["t0"]["Ir"] + costs["t1"]["Ir"] == total
    suite.cli("show", "full.json", "--format", "baseline", "--output", "small.json")
    assert len(suite.read("small.json")) < 1000
    assert suite.show("small.json").json["totals"] == {"Ir": total}

    edit(suite, "lib.c", loop(100_000), loop(300_000))
    ran = suite.run(*PROFILE, "--baseline", "small.json", "--max-increase", "5")
    grown = ran.json["tests"]["costs"]["t0"]["Ir"]
    assert ran.code == 1
    assert "test t0 grew by" in ran.err and "test t1" not in ran.err
    assert f"from {costs['t0']['Ir']:,} to {grown:,}" in ran.notes

    suite.write("now.json", ran.out.encode())
    del full["tests"]["costs"]
    suite.write("old.json", json.dumps(full))
    summed = suite.show("now.json", "--baseline", "old.json", "--max-increase", "5")
    assert (summed.code, "only their sum" in summed.notes) == (0, True)
    assert suite.show("now.json", "--baseline", "old.json", "--max-increase", "1").code == 1
    shard = suite.run(*PROFILE, "--shard=1/2", "--baseline=old.json", "--max-increase=5")
    assert (shard.code, "cannot judge a shard" in shard.err) == (2, True)


def test_new_and_removed_tests_are_mentioned_and_do_not_fail(suite):
    edit(suite, "CMakeLists.txt", "add_test(t0 t0)", "add_test(again t1)")
    ran = suite.run(*PROFILE, "--baseline", "full.json", "--max-increase", "5")
    assert ran.code == 0
    assert "not judged: again." in ran.notes and "in this run: t0." in ran.notes


@pytest.mark.parametrize("form", ["text", "json", "sarif", "html", "lcov", "baseline"])
def test_with_output_the_log_explains_the_exit_status(project, form):
    project.write("leak.c", LEAK)
    ran = project.cli("run", "leak.c", "--format", form, "--output", "result.out")
    assert (ran.code, ran.out) == (1, "")
    assert "leak.c:3:" in ran.err and "[Leak_DefinitelyLost]" in ran.err
    assert "1 error" in ran.err.splitlines()[-1]
