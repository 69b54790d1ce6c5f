"""A save runs the tests that its edit reaches, and the marks of the others stay."""

import re
import tempfile

from support.editor import another_editor
from support.library import OVERRUN, SOUND, library, make_library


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
