"""A mark lasts until its own case has run again, whatever else runs or is built meanwhile."""

import asyncio

import pytest

from support.library import OVERRUN, RACE, SOUND, cmake, kinds, library, make_library
from support.project import CLEAN, LEAK

LOST = ["Leak_DefinitelyLost"]


@pytest.fixture(autouse=True)
def without_asan(project, request):
    everything = "race" in request.node.name
    project.write("valgrind-lsp.toml", "" if everything else 'on_save = ["memcheck"]\n')


async def test_lenses_of_one_name_in_two_programs(editor, project):
    text = (
        "#include <stdlib.h>\n#define TEST(a, b) void body()\n"
        "TEST(Suite, Basic) {\n%s\n}\nint main() { body(); }\n"
    )
    project.write("a.cpp", text % "void *volatile p = malloc(1); p = 0;")
    project.write("b.cpp", text % "")
    cmake(project, "".join(f"add_executable({n} {n}.cpp)\nadd_test({n} {n})\n" for n in "ab"))
    await editor.start()
    await editor.run("a.cpp", test="Suite.Basic", tool="memcheck")
    assert kinds(editor, "a.cpp") == LOST
    await editor.run("b.cpp", test="Suite.Basic", tool="memcheck")
    assert kinds(editor, "a.cpp") == LOST


async def test_a_disabled_test_that_the_user_ran(editor, project):
    make_library(project, 2, "set_tests_properties(t1 PROPERTIES DISABLED TRUE)\n")
    text = library(SOUND, OVERRUN, SOUND)
    await editor.start()
    editor.open("lib.c", text)
    await editor.run(target="t1", tool="memcheck")
    assert kinds(editor, "lib.c") == ["InvalidWrite"]
    await editor.check("lib.c", text + "// A comment.\n")
    assert kinds(editor, "lib.c")


async def test_a_race_after_the_follow_up_of_a_profile(editor, project):
    make_library(project, 2)
    text = RACE.replace("NAME", "f1") + "int f0(void) { return 0; }\n"
    project.write("lib.c", text)
    assert project.run("--tests").code == 0
    await editor.start()
    await editor.run(tests=True, tool="massif")
    await editor.check("t0.c")
    await editor.check("lib.c", text + "// A comment.\n")
    assert kinds(editor, "lib.c") == ["Race"]


async def test_a_terminal_run_with_other_arguments(editor, project):
    text = "#include <stdlib.h>\nint main(int n, char **v) {\nif (n == 1) malloc(1);\n}\n"
    await editor.start(plug_in=True)
    await editor.check("main.c", text)
    assert kinds(editor, "main.c") == LOST
    await editor.command(
        "run", uri=editor.uri("main.c"), terminal=True, args=["x"], tool="memcheck"
    )
    (terminal,) = await editor.until(lambda: editor.client.private["valgrind/terminal"])
    pipe = asyncio.subprocess.PIPE
    process = await asyncio.create_subprocess_exec(*terminal.command, stdin=pipe, stdout=pipe)
    await editor.outcome(1)
    await process.communicate(b"\n")
    assert kinds(editor, "main.c") == LOST


async def test_a_suppressed_mark_after_a_revision(editor, project):
    text = "#include <stdlib.h>\nint f(void) {\nmalloc(1);\nreturn 0;\n}\n"
    project.write("a.c", text + "int main(void) { return f(); }\n")
    project.write("b.c", CLEAN)
    rules = "add_executable(a a.c)\nadd_executable(b b.c)\nadd_test(a a)\nadd_test({} b)\n"
    cmake(project, rules.format("b"))
    await editor.start()
    editor.open("a.c")
    await editor.run(tests=True, tool="memcheck")
    (finding,) = project.run("a").findings
    await editor.command("suppress", uri=editor.uri("a.c"), line=2, id=finding["id"])
    await editor.until(lambda: not kinds(editor, "a.c"))
    cmake(project, rules.format("renamed"))
    await editor.run(target="b", tool="helgrind")
    assert kinds(editor, "a.c") == []


async def test_sources_of_a_configured_test_program(editor, project):
    make_library(project, 2)
    target = 'targets.t1 = { build_folder = "build", sources = ["t1.c"] }\n'
    project.write("valgrind-lsp.toml", project.read("valgrind-lsp.toml") + target)
    text = library(SOUND, OVERRUN, SOUND)
    await editor.start()
    editor.open("lib.c", text)
    await editor.run(target="t1", tool="memcheck")
    outcome = await editor.check("lib.c", text + "// A comment.\n")
    assert "on t1" not in outcome


async def test_a_relink_with_a_mended_outside_library(editor, project):
    def archive(body):
        project.write("../ext/e.c", f"#include <stdlib.h>\nvoid e(void) {{ {body}; }}\n")
        project.tool("cc", "-c", "e.c", cwd="../ext")
        project.tool("ar", "rcs", "libe.a", "e.o", cwd="../ext")

    archive("malloc(1)")
    text = "void e(void);\nint main(void) {\ne();\n}\n"
    project.write("t.c", text)
    linking = f"target_link_libraries(t {project.root.parent}/ext/libe.a)\n"
    cmake(project, f"add_executable(t t.c)\n{linking}add_test(t t)\n")
    await editor.start()
    await editor.check("t.c")
    assert kinds(editor, "t.c") == LOST
    archive("")
    await editor.check("t.c", text + "// A comment.\n")
    assert kinds(editor, "t.c") == []


async def test_a_macro_of_a_header_that_has_code_in_another_program(editor, project):
    project.write("h.h", "#define SIZE 4\nstatic inline int one(void) { return 0; }\n")
    project.write("a.c", '#include "h.h"\nint main(void) { return one(); }\n')
    project.write(
        "b.c",
        '#include "h.h"\n#include <stdlib.h>\nint main(void) {\nchar *p = malloc(SIZE);\np[4] = 1;\nfree(p);\n}\n',
    )
    cmake(project, "".join(f"add_executable({n} {n}.c)\nadd_test({n} {n})\n" for n in "ab"))
    await editor.start()
    await editor.run(tests=True, tool="memcheck")
    await editor.run(target="a", tool="memcheck")
    assert kinds(editor, "b.c") == ["InvalidWrite"]
    project.write("h.h", project.read("h.h").replace("4", "5"))
    await editor.until(lambda: kinds(editor, "b.c") == ["Stale InvalidWrite"])


async def test_two_test_programs_of_one_file_name(editor, project):
    project.write("a.c", LEAK)
    project.write("b.c", CLEAN)
    rule = "add_executable({0} {0}.c)\nset_target_properties({0} PROPERTIES OUTPUT_NAME unit RUNTIME_OUTPUT_DIRECTORY {0}dir)\nadd_test(NAME {0} COMMAND {0})\n"
    cmake(project, rule.format("a") + rule.format("b"))
    await editor.start()
    await editor.check("a.c")
    assert kinds(editor, "a.c") == LOST
    await editor.check("b.c")
    assert kinds(editor, "a.c") == LOST
