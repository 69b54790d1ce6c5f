"""Which tools run on which cases, and which last results hold: tables, with nothing run."""

from dataclasses import replace
from pathlib import Path

import pytest

from support.made import ROOT, batch, case, entry, finding, result
from valgrind_lsp.engine.history import History
from valgrind_lsp.engine.plan import batches_for, passes, plan, programs_to_spare
from valgrind_lsp.engine.request import COMMAND, Policy, Reuse, on_save
from valgrind_lsp.model import notes
from valgrind_lsp.model.result import Shard
from valgrind_lsp.system.binary import Binary, OpenMpRuntime
from valgrind_lsp.tools.catalogue import TOOLS
from valgrind_lsp.tools.tool import Program
from valgrind_lsp.workspace.config import Config

SAVE, AUTOMATIC = (on_save([], each) for each in (Reuse.TESTS, Reuse.TESTS_AND_PROGRAMS))
SINCE = Policy(reuse=Reuse.TESTS)
BOTH = ("memory", "threads")


def program(text="", is_loose=False, **facts):
    return Program(Binary(Path("app"), **facts), {Path("a.c"): text}, is_loose, True)


PLAIN, LOOSE, THREADED = program(), program(is_loose=True), program(starts_threads=True)
ATOMIC = program("atomic_int n;", starts_threads=True)


def chosen(wanted, programs, on_save=None, marked=(), policy=SAVE):
    found = passes(wanted, programs, Config(on_save=on_save), set(marked), policy)
    return [
        each.tool.name
        + ("?" if each.is_second_opinion else "")
        + (f" on {' '.join(sorted(each.cases))}" if each.cases else "")
        for each in found
    ]


@pytest.mark.parametrize(
    ("wanted", "each", "policy", "expected"),
    [
        (BOTH, PLAIN, SAVE, ["memcheck", "asan?"]),
        (BOTH, replace(PLAIN, can_be_sanitized=False), SAVE, ["memcheck"]),
        (["threads"], program(starts_threads=True, futex_locks="Qt"), SAVE, []),
        (BOTH, LOOSE, SAVE, ["memcheck", "asan?"]),
        (BOTH, THREADED, SAVE, ["memcheck", "helgrind", "asan?"]),
        (BOTH, ATOMIC, SAVE, ["memcheck", "asan?", "tsan"]),
        (BOTH, program(sanitizer="address"), SAVE, ["asan"]),
        (BOTH, program(openmp_runtime=OpenMpRuntime.GNU), SAVE, ["memcheck", "helgrind", "asan?"]),
        (BOTH, program(openmp_runtime=OpenMpRuntime.LLVM), SAVE, ["memcheck", "asan?", "tsan"]),
        (["memory"], LOOSE, COMMAND, ["memcheck", "asan?"]),
        (["threads"], ATOMIC, COMMAND, ["tsan"]),
        (["threads"], PLAIN, COMMAND, ["helgrind"]),
        (["memcheck"], LOOSE, COMMAND, ["memcheck"]),
        (["helgrind"], ATOMIC, COMMAND, ["helgrind"]),
    ],
)
def test_the_tools_for_one_program(wanted, each, policy, expected):
    assert chosen(wanted, {"a": each}, policy=policy) == expected


def test_each_case_gets_the_tools_that_can_judge_its_own_program():
    programs = {"a": PLAIN, "b": THREADED, "c": ATOMIC}
    assert chosen(BOTH, programs) == ["memcheck", "helgrind on b", "asan?", "tsan on c"]


def test_a_role_follows_the_configuration():
    assert chosen(["memory"], {"a": LOOSE}, ["memcheck"], policy=COMMAND) == ["memcheck"]
    assert chosen(["threads"], {"a": THREADED}, ["drd"], policy=COMMAND) == ["drd"]
    assert chosen(["threads"], {"a": ATOMIC}, ["memcheck"], policy=COMMAND) == ["tsan"]


def test_a_tool_with_marks_runs_again_if_it_can_judge():
    marked = [("drd", "a"), ("drd", "b")]
    assert "drd on a" in chosen(BOTH, {"a": THREADED, "b": ATOMIC}, marked=marked)


LEAKY, TIMED_OUT = result(finding()), result(problem=notes.TimedOut("t", 30))


@pytest.mark.parametrize(
    ("last", "policy", "runs"),
    [
        (None, SAVE, True),
        ({}, SAVE, False),
        ({}, COMMAND, True),
        ({"recipe": "other"}, SAVE, True),
        ({"is_current": False}, SAVE, True),
        ({"outcome": LEAKY, "can_suppress": True}, SAVE, False),
        ({"outcome": LEAKY}, SAVE, True),
        ({"outcome": LEAKY, "can_suppress": True}, SINCE, True),
        ({"outcome": result(problem=notes.ReportCut())}, SAVE, True),
        ({"outcome": TIMED_OUT}, SAVE, False),
        ({"outcome": TIMED_OUT}, SINCE, True),
        ({"outcome": TIMED_OUT, "is_current": False}, SAVE, True),
        ({"outcome": TIMED_OUT, "is_current": False, "is_slow": True}, SAVE, False),
        ({"outcome": TIMED_OUT, "is_slow": True}, COMMAND, True),
    ],
)
def test_when_a_test_runs_again(last, policy, runs):
    history, test = History(), batch("t")
    if last is not None:
        history.record(entry(test, **last))
    planned = plan(TOOLS["memcheck"], {test: "same"}, [test], history, set(), policy)
    assert (bool(planned.to_run), bool(planned.kept)) == (runs, not runs)


@pytest.mark.parametrize(("policy", "runs"), [(SAVE, True), (AUTOMATIC, False)])
def test_only_an_automatic_save_spares_an_identical_program(policy, runs):
    history, app = History(), batch("app", is_test=False)
    history.record(entry(app))
    assert (
        bool(plan(TOOLS["memcheck"], {app: "same"}, [app], history, set(), policy).to_run) == runs
    )


def planned(batches, entries, tool="memcheck", required=()):
    history = History()
    for each in entries:
        history.record(each)
    wanted = [each for each in batches if each.first.is_chosen]
    recipes = dict.fromkeys(batches, "same")
    return [b.name for b in plan(TOOLS[tool], recipes, wanted, history, set(required), SAVE).to_run]


def test_a_fixture_and_its_tests_run_together():
    up = batch("up", sets_up=frozenset("f"), is_chosen=False)
    user, other = batch("user", fixtures=frozenset("f"), helpers={"up"}), batch("other")
    for stale in (up, user):
        entries = [entry(each, is_current=each is not stale) for each in (up, user, other)]
        assert planned([up, user, other], entries) == ["up", "user"]


def test_shards_divide_the_batches_by_name():
    cases = [case(name) for name in "cab"]
    shards = [batches_for(cases, None, Shard(part, 2), TOOLS["memcheck"])[1] for part in (1, 2)]
    assert [[each.name for each in shard] for shard in shards] == [["c", "a"], ["b"]]


@pytest.mark.parametrize(
    ("due", "known", "spared"),
    [("a", "abc", "bc"), ("", "abc", "bc"), ("", "ab", "ab"), ("ab", "ab", "")],
)
def test_which_programs_need_no_build(due, known, spared):
    history = History(programs={ROOT / name for name in known})
    for name in known:
        history.record(
            replace(entry(batch(name)), programs=frozenset(name), is_current=name not in due)
        )
    programs = [ROOT / name for name in "abc"]
    assert programs_to_spare(programs, history, set(), SAVE) == frozenset(spared)
