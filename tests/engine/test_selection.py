"""`run --tests --since`: only the tests that a change can affect, and never too few."""

from random import Random

import pytest

from support.library import OVERRUN, SOUND, commit, edit, library, make_library

ALL = ["t0", "t1", "t2"]


def since(project, revision="HEAD"):
    return project.run("--tests", "--since", revision)


def names(ran):
    return ran.json["tests"]["names"]


def faults(ran):
    return [mark for mark in ran.marks if mark[2] != "NotReached"]


@pytest.fixture
def known(project):
    make_library(project)
    assert names(since(project)) == ALL  # Nothing is remembered yet.
    return project


def test_an_edit_runs_the_tests_that_reach_its_function(known):
    known.write("lib.c", "// New.\n\n" + library(SOUND, OVERRUN, SOUND, SOUND))
    ran = since(known)
    assert (ran.code, names(ran)) == (1, ["t1"])
    assert ran.marks == [("lib.c", known.line("lib.c", OVERRUN), "InvalidWrite")]
    assert "data files" in ran.notes
    commit(known)
    assert names(since(known)) == ["t1"]  # Its finding is not taken on trust.
    known.write("lib.c", library(SOUND, "bytes[0] = 1;", SOUND, SOUND))
    commit(known)
    assert names(since(known)) == ["t1"]
    assert names(since(known)) == []
    assert names(since(known, "HEAD~1")) == ["t1"]


def test_comments_and_code_that_no_test_reaches_run_nothing(known):
    edit(known, "size.h", "4\n", "4 // Bytes.\n")
    known.write("lib.c", library(SOUND + " /* Fine. */", SOUND, SOUND, OVERRUN))
    ran = since(known)
    assert (ran.code, names(ran)) == (0, [])
    assert ran.marks == [("lib.c", known.line("lib.c", OVERRUN), "NotReached")]


@pytest.mark.parametrize(
    ("name", "old", "new", "expected"),
    [
        ("size.h", "4", "5", ALL),
        ("lib.c", "int f0", "int global;\nint f0", ALL),
        ("CMakeLists.txt", "add_library", "add_definitions(-DX)\nadd_library", ALL),
        ("t2.c", "int main", "int global;\nint main", ["t2"]),
    ],
    ids=["macro", "global", "flag", "a test's own global"],
)
def test_a_change_outside_functions(known, name, old, new, expected):
    edit(known, name, old, new)
    assert names(since(known)) == expected


def test_a_damaged_history_runs_everything(known, tmp_path):
    (file,) = (tmp_path / "cache/valgrind-lsp/tests").iterdir()
    file.write_bytes(file.read_bytes()[:200])
    assert names(since(known)) == ALL


def random_library(random, bodies):
    calls = [f"int f{n}(void); if (SIZE > 4) f{n}();" for n in (2, 3)]
    index = random.randrange(4)
    choices = [
        SOUND,
        OVERRUN,
        "bytes[4] = 0;",
        "bytes = 0;",
        f"// {random.random()}\n\n    {SOUND}",
    ]
    bodies[index] = random.choice(choices + calls * 2 if index < 2 else choices)
    return library(*bodies)


def test_selection_finds_what_a_full_run_finds(known, tmp_path):
    random, bodies, skipped = Random(0), [SOUND] * 4, 0
    for _ in range(5):
        if random.random() < 0.25:
            known.write("size.h", f"#define SIZE {random.choice([4, 5])}\n")
        known.write("lib.c", random_library(random, bodies))
        commit(known)
        selected = since(known)
        full = known.run("--tests", env={"XDG_CACHE_HOME": str(tmp_path / "other")})
        assert (selected.code, faults(selected)) == (full.code, faults(full))
        assert (
            selected.json["reach"]["files"][0]["reached"]
            == full.json["reach"]["files"][0]["reached"]
        )
        skipped += 3 - len(names(selected))
    assert skipped


def test_shards_split_the_suite(project):
    make_library(project, 2)
    shards = [project.run("--tests", "--shard", f"{k}/3") for k in (1, 2, 3)]
    assert [(ran.code, names(ran)) for ran in shards] == [(0, ["t0"]), (0, ["t1"]), (0, [])]
    assert "from 1 to N" in project.run("--tests", "--shard", "4/3").err


def test_an_included_file_of_any_name(project):
    make_library(project, 1)
    project.write("size.h", '#include "size.table"\n')
    project.write("size.table", "#define SIZE 4\n")
    commit(project)
    since(project)
    edit(project, "size.table", "4", "0")
    assert faults(since(project)) == [("lib.c", 5, "InvalidWrite")]


def test_an_edit_to_a_program_that_generates_code(project):
    project.write("gen.c", '#include <stdio.h>\nint main(void) { puts("#define MADE 4"); }\n')
    generate = """
        add_executable(gen gen.c)
        add_custom_command(OUTPUT made.h COMMAND gen > made.h DEPENDS gen)
        target_sources(lib PRIVATE made.h)
        target_include_directories(lib PRIVATE ${CMAKE_BINARY_DIR})
    """
    make_library(project, 1, generate)
    project.write("size.h", '#include "made.h"\n#define SIZE MADE\n')
    commit(project)
    project.tool("rm", "-r", "build")  # The twin is outside the workspace.
    since(project)
    edit(project, "gen.c", "4", "0")
    assert faults(since(project)) == [("lib.c", 5, "InvalidWrite")]
