"""A mark stays while its fault does, and goes when that is mended, whichever way it came."""

import subprocess

import pytest

from support.editor import Squiggle, another_editor
from support.library import OVERRUN, SOUND, library, make_library
from support.programs import require_header
from support.project import COMMAND, LEAK, Ran, command_after

LOCAL_OVERRUN = "int main(void) {\n    int a[4];\n    a[4] = 1;\n}\n"
HAND_OVER = """
    #include <pthread.h>
    #include <sched.h>
    #include <stdatomic.h>
    static int payload;
    static atomic_bool is_ready;
    static void *produce(void *nothing) {
        payload = 42;
        is_ready = 1;
        return nothing;
    }
    int main(void) {
        pthread_t producer;
        pthread_create(&producer, 0, produce, 0);
        while (!is_ready) sched_yield();
        int got = payload;
        pthread_join(producer, 0);
        return got != 42;
    }
"""
RACE = """
    #include <pthread.h>
    static int counts[2];
    static void *add(void *index) {
        counts[0]++;
        return index;
    }
    int main(void) {
        pthread_t one, two;
        pthread_create(&one, 0, add, (void *)0);
        pthread_create(&two, 0, add, (void *)1);
        pthread_join(one, 0);
        pthread_join(two, 0);
    }
"""


def faults(editor, name):
    kept = (each for each in editor.diagnostics(name) if each.code != "NotReached")
    return sorted((each.range.start.line + 1, each.code, "Stale" in each.message) for each in kept)


async def test_check_memory_uses_the_tools_of_a_save(editor, project):
    await editor.start()
    editor.open("main.c", LOCAL_OVERRUN)
    by_lens = await editor.run(**(await editor.lenses("main.c"))[0][1].arguments[0])
    assert editor.squiggles("main.c") == [Squiggle(3, "InvalidWrite", "a[4]")]
    assert editor.pop_ups == []  # Memcheck alone found nothing, which is no good news.
    assert await editor.check("main.c") == by_lens
    ran = project.run("--tool", "memory", "main.c")
    assert (ran.code, ran.json["tool"], ran.json["tools"]) == (1, "memcheck", ["memcheck", "asan"])
    assert [(f["line"], f["tool"]) for f in ran.findings] == [(3, "asan")]
    stored = project.write("known.json", ran.out)
    assert project.show(stored).json["tools"] == ["memcheck", "asan"]
    assert project.run("--tool", "memory", "--baseline", stored, "main.c").code == 0
    assert project.run("--baseline", stored, "main.c").json["fixed"] == []


async def test_check_threads_marks_no_race_that_a_save_would_not(editor):
    await editor.start()
    editor.open("main.c", HAND_OVER)
    assert await editor.run("main.c", tool="threads") == "tsan on main.c: no findings"
    assert "could not be checked" in await editor.run("main.c", tool="helgrind")
    assert "The tool `tsan` can" in editor.pop_ups[-1].replace("'", "`")
    assert faults(editor, "main.c") == []


async def test_a_tool_that_saves_do_not_use_runs_until_its_mark_is_mended(editor, project):
    project.write("valgrind-lsp.toml", 'on_save = ["memcheck"]')
    await editor.start()
    editor.open("main.c", RACE)
    await editor.run("main.c", tool="drd")
    await editor.check("main.c", "// Note.\n" + editor.buffers["main.c"])
    assert faults(editor, "main.c") == [(5, "ConflictingAccess", False)]
    editor.replace("main.c", "counts[0]", "counts[(long)index]")
    assert "drd on main.c: no findings, 1 fixed" in await editor.check("main.c")
    assert faults(editor, "main.c") == []
    assert await editor.check("main.c") == "memcheck on main.c: no findings"


async def test_a_program_that_was_run_by_hand_is_followed_up_by_saves_of_tests(editor, project):
    project.write("app.c", "int f2(void);\nint main(void) { return f2(); }\n")
    make_library(project, 2, "add_executable(app app.c)\ntarget_link_libraries(app lib)\n")
    await editor.start()
    editor.open("lib.c", library(SOUND, SOUND, OVERRUN))
    await editor.run(target="app")
    await editor.check("lib.c", "// Note.\n" + library(SOUND, SOUND, OVERRUN))
    assert faults(editor, "lib.c") == [(18, "InvalidWrite", False)]
    await editor.check("lib.c", library(SOUND, SOUND, SOUND))
    assert faults(editor, "lib.c") == []


@pytest.mark.parametrize("remedy", ["mended", "deleted"])
async def test_a_test_that_only_its_lens_runs(editor, project, remedy):
    require_header("gtest/gtest.h")
    leaks = "TEST(S, DISABLED_Leaks) { int *volatile p = new int; p = nullptr; }\n"
    text = "#include <gtest/gtest.h>\nTEST(S, Passes) {}\n" + leaks
    lists = "cmake_minimum_required(VERSION 3.20)\nproject(p CXX)\nenable_testing()\n"
    lists += "add_executable(unit unit.cpp)\ntarget_link_libraries(unit gtest_main gtest)\n"
    project.write("CMakeLists.txt", lists + "add_test(NAME unit COMMAND unit)\n")
    project.write("unit.cpp", text)
    project.write("valgrind-lsp.toml", 'on_save = ["memcheck"]')
    project.tool("cmake", "-B", "build", "-DCMAKE_BUILD_TYPE=Debug")
    await editor.start()
    editor.open("unit.cpp")
    await editor.run("unit.cpp", test="S.DISABLED_Leaks")
    await editor.check("unit.cpp")
    assert faults(editor, "unit.cpp") == [(3, "Leak_DefinitelyLost", False)]
    mended = text.replace("p = nullptr", "delete p")
    await editor.check("unit.cpp", mended if remedy == "mended" else text.replace(leaks, ""))
    assert faults(editor, "unit.cpp") == []


async def test_under_make_a_test_keeps_its_id_once_its_program_is_known(editor, project):
    makefile = "libl.a: a.o b.o\n\t$(AR) rcs $@ $^\ntest_%: test_%.o libl.a\n\t$(CC) -o $@ $^\n"
    project.write("Makefile", f"{makefile}check: test_a test_b\n\t./test_a && ./test_b\n".encode())
    body = "#include <stdlib.h>\nint f{}(void) {{\n    char *p = malloc(8);\n    p[{}] = 1;\n    free(p);\n    return 0;\n}}\n"
    for name in "ab":
        project.write(f"{name}.c", body.format(name, 7))
        project.write(
            f"test_{name}.c", f"int f{name}(void);\nint main(void) {{ return f{name}(); }}"
        )
    await editor.start(plug_in=True)
    await editor.check("b.c", body.format("b", 8))
    assert faults(editor, "b.c") == [(4, "InvalidWrite", False)]
    editor.replace("b.c", "malloc(8)", "malloc(9)")
    await editor.check("b.c")
    assert faults(editor, "b.c") == []
    await editor.until(lambda: editor.client.private["valgrind/status"][-1].state == "clean")


async def test_a_cancelled_save_takes_no_mark_away(editor, project):
    make_library(project, 2)
    await editor.start()
    await editor.check("lib.c", library(OVERRUN, SOUND, SOUND))
    count = len(editor.outcomes)
    editor.save("lib.c", library(OVERRUN + " ;", "for (;;);", SOUND).replace("(SIZE)", "(99)", 1))
    await editor.until(lambda: editor.log.count("--tool=memcheck") == 4)
    await editor.command("cancel")
    assert await editor.outcome(count) == "Cancelled"
    assert faults(editor, "lib.c") == [(5, "InvalidWrite", True)]


async def test_a_bug_of_ours_leaves_the_marks_and_the_next_save_alone(project):
    broken = command_after(
        """
import pathlib, valgrind_lsp.engine.running as m
judge = m.judge
m.judge = lambda *given: 1 / 0 if pathlib.Path("ROOT/break").exists() else judge(*given)
""".replace("ROOT", str(project.root))
    )
    async with another_editor(project, command=broken) as editor:
        await editor.check("main.c", LEAK)
        switch = project.write("break", "")
        await editor.check("main.c")
        (line,) = editor.pop_ups
        assert line.startswith("valgrind-lsp has a bug") and "log" in line and "\n" not in line
        assert "ZeroDivisionError: division by zero" in editor.log
        assert faults(editor, "main.c") == [(3, "Leak_DefinitelyLost", False)]
        switch.unlink()
        await editor.check("main.c", LEAK.replace("lost = NULL", "free(lost)"))
        assert faults(editor, "main.c") == []


def test_a_second_tool_gets_the_same_input_or_does_not_run(project):
    reads = "#include <stdio.h>\nint main(void) {\n    int a[4];\n    a[getchar() - '0'] = 1;\n}\n"
    project.write("main.c", reads)
    words = [*COMMAND, "run", "--format", "json", "--tool", "memory", "main.c"]
    with project.write("input", "4").open() as file:
        done = subprocess.run(words, stdin=file, cwd=project.root, capture_output=True, text=True)
    assert Ran(done.returncode, done.stdout, "").marks == [("main.c", 4, "InvalidWrite")]
    piped = project.run("--tool", "memory", "main.c", stdin="1")
    assert (piped.code, piped.marks) == (0, [])
    assert {"tool-skipped", "stack-and-globals-unchecked"} <= set(piped.json["note_codes"])


@pytest.mark.parametrize("is_test", [False, True])
async def test_a_mark_from_other_arguments_outlasts_a_save_that_has_none(editor, project, is_test):
    text = "#include <stdlib.h>\nint main(int n, char **v) {\nif (n > 1) malloc(1);\n}\n"
    project.write("main.c", text)
    if is_test:
        rules = "project(p C)\nenable_testing()\nadd_executable(a main.c)\nadd_test(a a)\n"
        project.write("CMakeLists.txt", rules)
        project.tool("cmake", "-B", "build", "-DCMAKE_BUILD_TYPE=Debug")
    await editor.start(plug_in=True)
    editor.open("main.c")
    await editor.run("main.c", tool="memcheck", args=["x"])
    assert "fixed" not in await editor.check("main.c", f"int global;\n{text}")
    assert faults(editor, "main.c") == [(4, "Leak_DefinitelyLost", False)]
    for edit in ("free(malloc(1))", "free(malloc(2))"):
        await editor.check("main.c", text.replace("malloc(1)", edit))
        assert faults(editor, "main.c") == []
        assert editor.client.private["valgrind/status"][-1].state == "clean"


async def test_no_save_follows_up_a_target_whose_sources_leave_the_file_out(editor, project):
    project.write("main.c", LEAK)
    project.write("build.sh", "echo built >>log; cc -g main.c -o app")
    target = 'targets.t = { build = "sh build.sh", program = "app", sources = ["other.c"] }'
    project.write("valgrind-lsp.toml", target)
    await editor.start()
    await editor.run(target="t", tool="memcheck")
    await editor.check("main.c", LEAK.replace("40", "41"))
    assert project.read("log") == "built\n"


def test_the_baseline_and_the_reports_of_two_tools(project):
    text = LEAK.replace("lost = NULL;", "int a[1];\n        lost = NULL, a[1] = 1;")
    project.write("main.c", text)
    both = project.run("--tool", "memory", "--keep-reports", "kept", "main.c")
    assert {finding["tool"] for finding in both.findings} == {"memcheck", "asan"}
    assert project.show(*(project.root / "kept").iterdir()).marks == both.marks

    project.write("main.c", LEAK.replace("lost = NULL;", "lost[40] = 1, free(lost);"))
    project.write("known.json", project.run("--tool", "memory", "main.c").out)
    alone = project.run("--tool", "asan", "--baseline", "known.json", "main.c")
    assert (alone.code, len(alone.findings)) == (0, 1)
