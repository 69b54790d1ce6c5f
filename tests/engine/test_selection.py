"""`run --tests --since`: only the tests that a change can affect, and never too few."""

import re
from random import Random

import pytest

from support.library import OVERRUN, SOUND, commit, edit, library, make_library
from support.programs import require

ALL = ["t0", "t1", "t2"]
STEPS = """
    #include <stdlib.h>
    int main(int count, char **words) {
        char *p = malloc(8);
        if (atoi(words[1]) == 6) {
            free(p);
            return 0;
        }
        free(p);
    }
"""


def since(project, revision="HEAD"):
    return project.run("--tests", "--since", revision)


def names(ran):
    return ran.json["tests"]["names"]


def reached(ran):
    return [file["reached"] for file in ran.json["reach"]["files"]]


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
    assert "tests-unaffected" in ran.json["note_codes"]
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


READER = """
    #include <stdio.h>
    #include <stdlib.h>
    #include <unistd.h>
    #include <sdk.h>
    int main(void) {
        char *name = malloc(ROOM + !access(ASKED, F_OK));
        FILE *file = fopen(DATA, "r");
        return fscanf(file, "%s", name), free(name), fclose(file);
    }
"""
WITH_READER = """
    add_executable(reader reader.c)
    target_compile_definitions(reader PRIVATE DATA="${CMAKE_SOURCE_DIR}/name.txt")
    target_compile_definitions(reader PRIVATE ASKED="${CMAKE_SOURCE_DIR}/only-asked-about")
    target_include_directories(reader PRIVATE ../sdk)
    target_sources(lib PRIVATE plug.c)
    add_test(reader reader)
    add_test(NAME script COMMAND sh -c ". ${CMAKE_SOURCE_DIR}/steps.inc")
"""
PLUG = """
    #include <stdlib.h>
    __attribute__((constructor)) static void start(void) { char *volatile p = malloc(1); p = 0; }
    int plug(void) { return 0; }
"""


def with_other_inputs(project):
    project.write("reader.c", READER)
    project.write("name.txt", "abc")
    project.write("../sdk/sdk.h", "#define ROOM 8\n")
    project.write("plug.c", PLUG)
    project.write("steps.inc", "./t0")
    make_library(project, 2, WITH_READER)


def test_selection_finds_what_a_full_run_finds(project, tmp_path):
    with_other_inputs(project)
    random, bodies, skipped = Random(0), [SOUND] * 4, 0
    edits = [
        ("name.txt", "much-too-long"),
        ("../sdk/sdk.h", "#define ROOM 2\n"),
        ("steps.inc", "./t0 && ./reader"),
        None,
        None,
    ]
    random.shuffle(edits)
    since(project)
    for other in edits:
        project.write(*other or ("lib.c", random_library(random, bodies)))
        commit(project)
        selected = since(project)
        full = project.run("--tests", env={"XDG_CACHE_HOME": str(tmp_path / "other")})
        assert (selected.code, faults(selected)) == (full.code, faults(full)), other
        assert reached(selected) == reached(full)
        skipped += len(names(full)) - len(names(selected))
    assert skipped


def test_a_change_to_data_runs_only_the_tests_that_read_it(project):
    with_other_inputs(project)
    since(project)
    project.write("README", "No test reads this.")
    assert names(since(project)) == []
    project.write("name.txt", "abcd")
    assert names(since(project)) == ["reader"]
    project.write("only-asked-about", "")
    assert names(since(project)) == ["reader"]


async def test_a_call_that_never_runs_can_still_link_a_constructor(editor, project):
    with_other_inputs(project)
    project.write("valgrind-lsp.toml", 'on_save = ["memcheck"]')
    await editor.start()
    await editor.check("lib.c", library(SOUND, SOUND, SOUND))
    await editor.check("lib.c", library(SOUND, SOUND, "int plug(void); plug();"))
    (leak,) = editor.messages("plug.c")
    assert leak.startswith("Leaks 2 bytes in 2 blocks")  # One in each test of the library.


def test_a_call_that_never_runs_can_still_make_a_templates_static_member(project):
    project.write("pool.h", "template <int> struct Pool { static inline int size = *new int(1); };")
    project.write("t.cpp", '#include "pool.h"\nint unused() {\nreturn 0;\n}\nint main() {}\n')
    rules = "project(p CXX)\nenable_testing()\nadd_executable(t t.cpp)\nadd_test(t t)\n"
    project.write("CMakeLists.txt", f"cmake_minimum_required(VERSION 3.16)\n{rules}")
    require("cmake")
    commit(project)
    assert since(project).code == 0
    edit(project, "t.cpp", "return 0", "return Pool<1>::size")
    assert faults(since(project)) == [("pool.h", 1, "Leak_DefinitelyLost")]


def test_the_test_that_ran_the_edited_line_goes_first(project):
    project.write("main.c", STEPS)
    tests = "".join(f"add_test(t{n} t {n})\n" for n in range(1, 7))
    rules = f"project(p C)\nenable_testing()\nadd_executable(t main.c)\n{tests}"
    project.write("CMakeLists.txt", f"cmake_minimum_required(VERSION 3.16)\n{rules}")
    require("cmake")
    commit(project)
    since(project)
    edit(project, "main.c", "        free(p);\n", "")
    ran = project.run("--tests", "--since", "HEAD", "--jobs", "1")
    assert re.findall(r"Checking memory of (\w+)", ran.err)[0] == "t6"
    assert [each["cases"] for each in ran.findings if each["severity"] == "error"] == [["t6"]]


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


def test_a_header_outside_the_workspace_under_make(project):
    header = project.root.parent / "sdk/size.h"
    header.parent.mkdir()
    header.write_text("#define SIZE 4\n")
    body = "char *p = malloc(SIZE); p[3] = 0; free(p);"
    project.write("t.c", f"#include <stdlib.h>\n#include <size.h>\nint main(void) {{ {body} }}\n")
    project.write("u.c", "int main(void) {}\n")
    project.write("Makefile", "CFLAGS = -I../sdk\ncheck: t u\n\t./u\n\t./t\n")
    commit(project)
    assert project.run("--tests").code == 0
    assert names(since(project)) == []
    header.write_text("#define SIZE 3\n")
    assert faults(since(project)) == [("t.c", 3, "InvalidWrite")]


def test_a_header_outside_the_workspace_that_only_a_new_macro_includes(project):
    header = project.write("../sdk/outer.h", "#define SIZE 4\n")
    make_library(project, 1, f"target_include_directories(lib PRIVATE {header.parent})")
    choice = "#define OUTER 0\n#if OUTER\n#include <outer.h>\n#else\n#define SIZE 4\n#endif\n"
    for text in (choice, choice.replace("OUTER 0", "OUTER 1")):
        project.write("size.h", text)
        commit(project)
        assert faults(since(project)) == []
    header.write_text("#define SIZE 0\n")
    assert faults(since(project)) == [("lib.c", 5, "InvalidWrite")]
