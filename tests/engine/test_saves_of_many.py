"""Saves that concern several programs or tests leave none unchecked, and no mark that is untrue."""

import asyncio

import pytest

from support.library import OVERRUN, RACE, SOUND, cmake, kinds, library, make_library
from support.project import CLEAN, source
from valgrind_lsp.session.watcher import SETTLE_SECONDS

WRITES = "#include <stdlib.h>\nint {}(void) {{\nchar *p = malloc(4);\np[{}] = 1;\nfree(p);\nreturn 0;\n}}\n"
WITH_ARGUMENTS = "#include <stdlib.h>\nint main(int n, char **v) {\nif (n > 2) malloc(1);\n}\n"


@pytest.fixture(autouse=True)
def without_asan(project, request):
    project.write(
        "valgrind-lsp.toml", "" if "race" in request.node.name else 'on_save = ["memcheck"]'
    )


def state(editor):
    return editor.client.private["valgrind/status"][-1].state


async def after_the_watcher(editor):
    await asyncio.sleep(3 * SETTLE_SECONDS)
    await editor.settle()


async def test_two_files_of_two_programs_saved_together(editor, project):
    for name in "ab":
        project.write(f"main_{name}.c", f"int {name}(void);\nint main(void) {{ return {name}(); }}")
        project.write(f"{name}.c", WRITES.format(name, 3))
    await editor.start()
    for name in "ab":
        editor.save(f"{name}.c", WRITES.format(name, 4))
    await editor.until(lambda: kinds(editor, "a.c") == kinds(editor, "b.c") == ["InvalidWrite"])


async def test_an_interrupted_save_of_a_header_reaches_its_other_programs(editor, project):
    project.write("size.h", "#define SIZE 4\n")
    hangs = '#include "size.h"\nint pause(void);\nint main(void) { pause(); }\n'
    project.write("a.c", hangs)
    project.write("b.c", '#include "size.h"\n' + WRITES.format("main", "SIZE"))
    await editor.start()
    editor.save("size.h")
    await editor.until(lambda: "--tool=memcheck" in editor.log)
    editor.save("a.c", hangs.replace("pause();", ""))
    await editor.until(lambda: kinds(editor, "b.c") == ["InvalidWrite"])


@pytest.mark.parametrize(
    "rule",
    [
        "add_test(NAME both COMMAND tool $<TARGET_FILE:t>)",
        "add_test(up tool)\nadd_test(t t)\nset_tests_properties(up PROPERTIES FIXTURES_SETUP f)\n"
        "set_tests_properties(t PROPERTIES FIXTURES_REQUIRED f)",
    ],
    ids=["driver", "fixture"],
)
async def test_a_program_that_only_helps_keeps_its_other_tests(editor, project, rule):
    project.write("tool.c", WITH_ARGUMENTS)
    project.write("t.c", CLEAN)
    programs = "add_executable(tool tool.c)\nadd_executable(t t.c)\n"
    cmake(project, f"{programs}add_test(leaks tool x y)\n{rule}")
    await editor.start()
    await editor.check("tool.c")
    await editor.check("t.c")
    assert kinds(editor, "tool.c") == ["Leak_DefinitelyLost"]


async def test_the_race_of_a_renamed_test_goes(editor, project):
    rules = "add_executable(t t.c)\nadd_test({} t)\n"
    project.write("t.c", RACE.replace("NAME", "main"))
    cmake(project, rules.format("threads"))
    await editor.start()
    await editor.check("t.c")
    assert kinds(editor, "t.c") == ["Race"]
    cmake(project, rules.format("serial"))
    await editor.check("t.c", CLEAN)
    assert kinds(editor, "t.c") == []


async def test_a_race_is_found_though_memcheck_has_seen_the_code(editor, project):
    make_library(project, 2)
    text = RACE.replace("NAME", "f1") + "int f0(void) { return 0; }\n"
    project.write("lib.c", text)
    assert project.run("--tests").code == 0
    await editor.start()
    await editor.check("lib.c", text + "// A comment.\n")
    assert kinds(editor, "lib.c") == ["Race"]


def test_shards_keep_the_race_that_only_the_second_tool_saw(project):
    project.write("a.c", RACE.replace("NAME", "main").replace("count++;", ""))
    atomic = RACE.replace("NAME", "main").replace("return x;", "done = 1; return x;")
    project.write("b.c", "#include <stdatomic.h>\nstatic atomic_int done;\n" + atomic)
    cmake(project, "".join(f"add_executable({n} {n}.c)\nadd_test({n} {n})\n" for n in "ab"))
    for part in "12":
        ran = project.run("--tests", "--tool", "threads", "--shard", f"{part}/2")
        project.write(f"{part}.json", ran.out)
    whole = project.show("1.json", "2.json")
    assert (whole.code, whole.marks, whole.test_counts["ran"]) == (1, [("b.c", 5, "Race")], 2)


async def test_what_makes_a_suites_marks_stale_and_what_does_not(editor, project):
    make_library(project, 2)
    text = library(SOUND, OVERRUN, SOUND)
    await editor.start(plug_in=True)
    await editor.check("lib.c", text)
    await editor.check("lib.c", f"// This links each program again.\n{text}")
    await editor.run(tests=True, tool="helgrind")
    await after_the_watcher(editor)
    assert (kinds(editor, "lib.c"), state(editor)) == (["InvalidWrite"], "findings")

    project.write("size.h", "#define SIZE 5\n")  # No binary names it.
    await editor.until(lambda: state(editor) == "stale")
    (project.root / "t0.c").unlink()
    await editor.until(lambda: "t0.c was deleted" in editor.log)
    await editor.settle()
    assert kinds(editor, "lib.c") == ["Stale InvalidWrite"]


async def test_the_mark_of_a_test_that_is_now_disabled_goes(editor, project):
    make_library(project, 2)
    await editor.start(plug_in=True)
    await editor.check("lib.c", library(SOUND, OVERRUN, SOUND))
    disabling = "set_tests_properties(t1 PROPERTIES DISABLED TRUE)\n"
    project.write("CMakeLists.txt", project.read("CMakeLists.txt") + disabling)
    await editor.check("lib.c", library(SOUND, SOUND, SOUND))
    assert (kinds(editor, "lib.c"), state(editor)) == ([], "clean")


async def test_a_command_that_writes_a_file_is_repeated_under_the_overlay(editor, project):
    text = source("""
        #include <stdio.h>
        #include <stdlib.h>
        int main(int n, char **v) {
            FILE *out = n > 1 ? fopen(v[1], "w") : 0;
            if (out) fclose(out), malloc(1);
        }
    """)
    await editor.start()
    editor.open("main.c", text)
    await editor.run("main.c", args=[str(project.root / "out")])
    assert "fixed" not in await editor.check("main.c", f"// A comment.\n{text}")
    assert kinds(editor, "main.c") == ["Leak_DefinitelyLost"]


async def test_a_suppressed_finding_stays_away_when_another_case_runs(editor, project):
    await editor.start()
    editor.open("main.c", WITH_ARGUMENTS)
    await editor.run("main.c", args=["x", "y"])
    (finding,) = project.run("main.c", "--", "x", "y").findings
    await editor.command("suppress", uri=editor.uri("main.c"), line=2, id=finding["id"])
    await editor.until(lambda: not editor.diagnostics("main.c"))
    await editor.run("main.c")
    assert kinds(editor, "main.c") == []
