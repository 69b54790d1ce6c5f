from lsprotocol import types

from support.editor import Squiggle
from support.programs import require
from support.reach import BEFORE, CALLED, EDITED, MISSED, commit

QUOTED = MISSED.replace("`", "'")
HINT = Squiggle(4, "NotReached", "char *copy = malloc(8);")


def dimmed(editor, name):
    tagged = (d for d in editor.diagnostics(name) if d.tags)
    return [(d.range.start.line + 1, d.range.end.line + 1) for d in tagged]


async def test_an_edit_since_opening_is_marked_until_it_is_called(editor):
    await editor.start(plug_in=True)
    assert await editor.check("main.c", BEFORE) == "memcheck on main.c: no findings"
    assert editor.squiggles("main.c") == []

    assert (await editor.check("main.c", EDITED)).endswith(QUOTED)
    assert editor.squiggles("main.c") == [HINT]
    assert editor.diagnostics("main.c")[0].severity == types.DiagnosticSeverity.Hint
    status = editor.client.private["valgrind/status"][-1]
    assert status.text == "no findings, changes not run"
    assert QUOTED in status.detail[1]

    await editor.check("main.c", CALLED)
    assert [each.code for each in editor.squiggles("main.c")] == ["InvalidWrite"]


async def test_in_git_a_change_is_since_the_last_commit(editor, project):
    project.write("main.c", BEFORE)
    commit(project)
    await editor.start()
    editor.open("other/new.c", "int unused(void) { return 1; }\n")
    await editor.check("main.c", EDITED)
    assert editor.squiggles("main.c") == [HINT]
    assert [each.code for each in editor.squiggles("other/new.c")] == ["NotReached"]

    commit(project)
    await editor.check("main.c")
    assert editor.squiggles("main.c") == editor.squiggles("other/new.c") == []


async def test_the_mark_follows_edits_and_goes_stale(editor):
    await editor.start()
    editor.open("main.c", BEFORE)
    await editor.check("main.c", EDITED)
    editor.type("main.c", "\n" + EDITED)
    await editor.settle()
    assert editor.squiggles("main.c") == [Squiggle(5, HINT.code, HINT.text)]
    assert editor.messages("main.c")[0].startswith("These 3")
    editor.replace("main.c", "malloc(8)", "malloc(9)")
    await editor.settle()
    assert editor.messages("main.c")[0].startswith("Stale: ")
    await editor.command("clear")
    await editor.until(lambda: not editor.diagnostics("main.c"))


async def test_a_line_that_another_program_reached_is_not_marked(editor, project):
    header = "static inline int f(void) {\n    return 0 * 1;\n}\n"
    project.write("a.c", '#include "f.h"\nint main(void) { return f(); }\n')
    project.write("b.c", '#include "f.h"\nint main(void) { return 0; }\n')
    await editor.start()
    editor.open("f.h", header)
    editor.type("f.h", header.replace("1", "2"))
    project.write("f.h", editor.buffers["f.h"])
    await editor.run("b.c")
    assert [each.line for each in editor.squiggles("f.h")] == [2]
    await editor.run("a.c")
    await editor.run("b.c")
    assert editor.squiggles("f.h") == []


async def test_a_command_dims_every_line_that_did_not_run(editor):
    await editor.start()
    await editor.command("toggleReach")
    await editor.until(lambda: "not known which lines ran" in "".join(editor.pop_ups))
    await editor.check("main.c", EDITED)
    assert editor.diagnostics("main.c") == []

    await editor.command("toggleReach")
    assert await editor.until(lambda: dimmed(editor, "main.c")) == [(3, 4), (7, 10)]
    assert list(editor.diagnostics("main.c")[0].tags) == [types.DiagnosticTag.Unnecessary]
    editor.type("main.c", "\n" + EDITED.replace("copy[0]", "copy[1]"))
    await editor.settle()
    assert dimmed(editor, "main.c") == [(4, 5), (8, 8), (10, 11)]
    await editor.command("toggleReach")
    await editor.until(lambda: not editor.diagnostics("main.c"))


async def test_a_hover_names_the_tests_that_reach_a_line(editor, project):
    cmake = """
        cmake_minimum_required(VERSION 3.16)
        project(app C)
        enable_testing()
        add_executable(app main.c)
        add_test(NAME plain COMMAND app)
        add_test(NAME with_argument COMMAND app x)
    """
    program = """
        int main(int count, char **words) {
            if (count == 2)
                count = 0;
            if (count == 3)
                return 1;
            return 0;
        }
    """
    project.write("CMakeLists.txt", cmake)
    project.write("main.c", program)
    project.tool(require("cmake"), "-B", "build", "-DCMAKE_BUILD_TYPE=Debug")
    await editor.start()
    editor.open("main.c")
    await editor.run("main.c", tests=True)
    editor.type("main.c", "// New.\n" + editor.buffers["main.c"])
    assert await editor.hover("main.c", 1) is None
    assert await editor.hover("main.c", 3) == "Reached by 2 tests: `plain` and `with_argument`."
    assert await editor.hover("main.c", 4) == "Reached by 1 test: `with_argument`."
    assert await editor.hover("main.c", 6) == "No test that ran reached this line."
