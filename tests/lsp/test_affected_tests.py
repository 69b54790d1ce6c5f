"""A save runs the tests that its edit reaches, and the marks of the others stay."""

import os
import re
import tempfile

import pytest

from support.editor import another_editor
from support.library import OVERRUN, SOUND, cmake, library, make_library

LOADS_THE_PLUG_IN = """#include <dlfcn.h>
int f1(void);
int main(void) {
    int (*f0)(void) = (int (*)(void))dlsym(dlopen("./libplug.so", RTLD_NOW), "f0");
    return f0() + f1();
}
"""
STARTS_T0_ONCE_F1_SAYS_SO = """#include <unistd.h>
int f1(void);
int main(void) {
    char path[] = {'.', '/', 't', '0', 0};
    return f1() ? execl(path, path, "again", (char *)0) : 0;
}
"""


async def saved(editor, *bodies, above="", automatic=False):
    """The tests that ran, in order."""
    before = len(editor.log)
    await editor.check("lib.c", above + library(*bodies), automatic)
    return re.findall(r"--tool=memcheck .*/(t\d)$", editor.log[before:], re.MULTILINE)


def marked(editor):
    return [each.line for each in editor.squiggles("lib.c") if each.code == "InvalidWrite"]


async def test_a_day_of_saves(editor, project):
    make_library(project)
    await editor.start()
    assert sorted(await saved(editor, SOUND, SOUND, OVERRUN, SOUND)) == ["t0", "t1", "t2"]
    assert editor.pop_ups[0] == "Each save runs the tests that your edit reaches."
    assert marked(editor) == [17]

    published, log = len(editor.client.history), len(editor.log)
    assert await saved(editor, OVERRUN, SOUND, OVERRUN, SOUND, above="// Note.\n") == ["t0"]
    assert "--target t0\n" in editor.log[log:]
    assert marked(editor) == [6, 18]
    assert not any("Stale" in message for message in editor.messages("lib.c"))
    lines = [
        [d.range.start.line + 1 for d in p.diagnostics] for p in editor.client.history[published:]
    ]
    assert all(18 in each for each in lines)

    with tempfile.NamedTemporaryFile(dir="/var/tmp"):  # Only our sandbox has looked there.
        assert await saved(editor, OVERRUN, SOUND, OVERRUN, SOUND) == []
    assert marked(editor) == [5, 17]
    assert await saved(editor, OVERRUN, SOUND, OVERRUN, SOUND, automatic=True) == []
    assert (await saved(editor, OVERRUN, SOUND, OVERRUN, SOUND))[2:] == ["t1"]  # No edit: all.

    async with another_editor(project) as later:
        assert await saved(later, SOUND, SOUND, OVERRUN, SOUND) == ["t0"]
        assert marked(later) == [17]
        assert all("asan can" in each for each in later.pop_ups)  # That was left unanswered.


async def test_a_mark_stays_put_while_other_tests_run(editor, project):
    make_library(project, 4)
    await editor.start()
    await saved(editor, OVERRUN, *[f"{SOUND} system(0);"] * 4)
    mine = [p for p in editor.client.history if p.uri == editor.uri("lib.c")]
    shown = "".join(
        "x" if any(d.code == "InvalidWrite" for d in p.diagnostics) else "-" for p in mine
    )
    assert re.fullmatch("-*x+", shown)


async def test_a_slow_test_is_set_aside_and_the_others_go_on(editor, project):
    make_library(project, 2)
    project.write("valgrind-lsp.toml", "[defaults]\ntimeout = 6\n")
    await editor.start()
    await saved(editor, "for (;;);", OVERRUN, SOUND)
    assert "too slow for a save: t0." in editor.pop_ups[0]
    assert marked(editor) == [11]
    assert await saved(editor, "for (;;);", f"{SOUND} ;", SOUND) == ["t1"]
    assert await saved(editor, "for (;;);", SOUND, SOUND, above="int global;\n") == ["t1"]
    assert marked(editor) == []
    assert await saved(editor, OVERRUN, SOUND, SOUND, above="int global;\n") == ["t0"]
    assert marked(editor) == [6]


async def test_a_test_that_an_edit_made_hang_runs_again_once_mended(editor, project):
    make_library(project, 2)
    project.write("valgrind-lsp.toml", "[defaults]\ntimeout = 6\n")
    await editor.start()
    await saved(editor, SOUND, SOUND, SOUND)
    assert await saved(editor, "for (;;);", SOUND, SOUND) == ["t0"]
    assert await saved(editor, OVERRUN, SOUND, SOUND) == ["t0"]
    assert marked(editor) == [5]


async def test_the_user_can_have_a_program_run_instead(editor, project):
    make_library(project, 2)
    editor.client.answers = ["Run a program", "t1"]
    await editor.start()
    editor.save("lib.c")
    await editor.until(lambda: any("memcheck on t1" in each for each in editor.outcomes))
    assert await saved(editor, OVERRUN, OVERRUN, SOUND) == ["t1"]


async def test_a_program_that_a_test_starts_is_built_again(editor, project):
    project.write("tool.c", "int f2(void);\nint main(int n, char **v) { return n > 1 && f2(); }\n")
    tool = "add_executable(tool tool.c)\ntarget_link_libraries(tool lib)\nadd_test(tool tool)\n"
    make_library(project, 2, tool)
    project.write("t0.c", '#include <stdlib.h>\nint main(void) { return system("./tool work"); }\n')
    project.tool("cmake", "--build", "build")
    await editor.start()
    await saved(editor, SOUND, SOUND, SOUND)
    await saved(editor, SOUND, SOUND, OVERRUN)
    assert marked(editor) == [17]


@pytest.fixture
def many_programs(project):
    """More than the cores build at once. Each calls `f0`, and `test_lib` alone calls `f1`."""
    project.write("valgrind-lsp.toml", 'on_save = ["memcheck"]')
    names = ["test_lib", *(f"t{n}" for n in range(len(os.sched_getaffinity(0)) + 1))]
    project.write("size.h", "#define SIZE 4\n")
    project.write("lib.c", library(SOUND, SOUND))
    project.write("test_lib.c", "int f0(void), f1(void);\nint main(void) { return f0() + f1(); }\n")
    for name in names[1:]:
        project.write(f"{name}.c", "int f0(void);\nint main(void) { return f0(); }\n")
    rules = "add_executable({0} {0}.c)\ntarget_link_libraries({0} lib)\nadd_test({0} {0})\n"
    cmake(project, "add_library(lib lib.c)\n" + "".join(map(rules.format, names)))
    return names


def steps(log):
    """Each link and each run, in order."""
    found = re.findall(r"Linking C executable (\w+)|--tool=memcheck .*/(\w+)$", log, re.MULTILINE)
    return [f"link {linked}" if linked else f"run {ran}" for linked, ran in found]


async def test_one_test_runs_before_the_other_programs_are_built(editor, many_programs):
    every = sorted(f"{step} {name}" for step in ("link", "run") for name in many_programs)
    await editor.start()
    await saved(editor, SOUND, SOUND)
    assert steps(editor.log)[:2] == ["link test_lib", "run test_lib"]  # For its name.
    assert sorted(steps(editor.log)) == every

    for body, lines in [(OVERRUN, [5]), (SOUND, [])]:
        log, published = len(editor.log), len(editor.client.history)
        await saved(editor, body, SOUND)
        link, run, *_ = done = steps(editor.log[log:])
        assert (link.replace("link", "run"), sorted(done)) == (run, every)
        assert marked(editor) == lines
        assert f"({len(many_programs)} of {len(many_programs)} tests)" in editor.outcomes[-1]
        mine = [p for p in editor.client.history[published:] if p.uri == editor.uri("lib.c")]
        shown = "".join("-x"[any(d.code == "InvalidWrite" for d in p.diagnostics)] for p in mine)
        assert re.fullmatch("-*x+" if lines else "x*-+", shown)


async def test_a_test_that_ran_ahead_with_an_old_helper_runs_again(editor, project, many_programs):
    """Nothing tells that it starts `t0` but its run."""
    project.write("test_lib.c", STARTS_T0_ONCE_F1_SAYS_SO)
    project.write("t0.c", "int f0(void);\nint main(int n, char **v) { return n > 1 && f0(); }\n")
    for name in many_programs[2:]:
        project.write(f"{name}.c", "int f1(void);\nint main(void) { return 0; }\n")
    await editor.start()
    await saved(editor, SOUND, SOUND)
    await saved(editor, OVERRUN, "free(bytes); return 1;", above="int more;\n")
    assert marked(editor) == [6]


async def test_a_test_that_ran_ahead_with_an_old_plug_in_runs_again(editor, project, many_programs):
    project.write("test_lib.c", LOADS_THE_PLUG_IN)
    for name in many_programs[1:]:
        project.write(f"{name}.c", "int f1(void);\nint main(void) { return f1(); }\n")
    rules = "add_library(plug MODULE lib.c)\nadd_dependencies(t0 plug)\n"
    project.write("CMakeLists.txt", project.read("CMakeLists.txt") + rules)
    project.tool("cmake", "-B", "build", "-DCMAKE_BUILD_TYPE=Debug")
    project.tool("cmake", "--build", "build")
    await editor.start()
    await saved(editor, OVERRUN, SOUND)
    assert steps(editor.log)[:2] == ["link test_lib", "run test_lib"]
    assert marked(editor) == [5]
