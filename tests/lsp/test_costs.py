import re

from lsprotocol import types

from support.editor import ALWAYS

LOOPS = """
    volatile long cell;
    static void store(void) {
        for (int i = 0; i < 300000; i++)
            cell = 1;
    }
    int main(void) {
        store();
        for (int i = 0; i < 100000; i++)
            cell = 2;
    }
"""
BRACES = """
    #include <stdlib.h>
    static int one(void)
    {
        return 1;
    } // one
    static int two(void) { /* twice */
        return one() + one();
    }
    int main(void) {
        free(malloc(2500 * two()));
        return 0;
    }
"""


async def profiled(editor, **settings):
    await editor.start(ALWAYS | settings)
    editor.open("main.c", LOOPS)
    await editor.run("main.c", tool="cachegrind")


async def test_the_lens_on_main_offers_the_three_runs(editor):
    await editor.start()
    editor.open("main.c", LOOPS)
    lenses = await editor.lenses("main.c")
    titles = ["Check memory", "Check threads", "Profile"]
    assert [(line, lens.title) for line, lens in lenses] == [(6, title) for title in titles]
    assert "helgrind on main.c" in await editor.run(**lenses[1][1].arguments[0])


async def test_the_event_and_the_threshold_choose_the_hints(editor):
    await profiled(editor, event="Dw", hintThreshold=50)
    hints = await editor.hints("main.c")
    assert list(hints) == [4]
    assert re.fullmatch(r"7\d% · 300,000 writes", hints[4])
    await editor.command("setEvent", event="Bc")
    await editor.settle()
    assert "300,000 conditional branches" in (await editor.hints("main.c"))[3]


async def test_a_profile_is_compared_with_the_run_before_the_edit_or_with_a_pinned_one(editor):
    async def edit(old, new):
        await editor.check("main.c", editor.buffers["main.c"].replace(old, new))

    async def lead(line):
        return (await editor.hover("main.c", line)).split("\n")[0]

    await editor.start(ALWAYS)
    await editor.command("pin")
    await editor.until(lambda: "no profile to pin" in "".join(editor.pop_ups))
    editor.open("main.c", LOOPS)
    await editor.run("main.c", tool="cachegrind")
    await editor.command("setEvent", event="writes")
    await editor.check(
        "main.c", "\n// moved\n" + editor.buffers["main.c"].replace("300000", "150000")
    )
    for _ in ("after the save", "after another run with no edit"):
        hints = await editor.hints("main.c")
        assert hints[5].endswith("% · 150,000 writes · ▼50%")
        assert hints[10].endswith("% · 100,000 writes")
        assert "(150,000); 2 times fewer than before (-150,000)." in await lead(5)
        await editor.run(command="rerun")

    await editor.command("pin")
    await edit("150000", "120000")
    await edit("120000", "180000")
    assert "; 20% more than in the pinned run (+30,000)." in await lead(5)
    await editor.command("unpin")
    await edit("180000", "90000")
    assert "; 2 times fewer than before (-90,000)." in await lead(5)


async def test_a_line_has_one_hint_and_a_brace_has_none(editor, project):
    project.write("valgrind-lsp.toml", "defaults.cflags = '-O0'")
    await editor.start(ALWAYS | {"hintThreshold": 0})
    editor.open("main.c", BRACES)
    await editor.run("main.c", tool="callgrind")
    assert (await editor.hints("main.c"))[10].endswith("instructions")
    await editor.run("main.c", tool="massif")
    whole = types.Range(types.Position(0, 0), types.Position(99, 0))
    hints = await editor.client.text_document_inlay_hint_async(
        types.InlayHintParams(text_document=editor.document("main.c"), range=whole)
    )
    assert [hint.position.line + 1 for hint in hints] == [4, 7, 10, 11]
    assert hints[2].label == "100% · 5,000 B at peak"
    # The brace's own cost is still there for whoever asks, and the hover has both tools.
    assert "| Instructions " in await editor.hover("main.c", 5)
    hover = await editor.hover("main.c", 10)
    assert "of all instructions" in hover and "of the heap" in hover


async def test_hints_follow_edits_and_leave_an_edited_line(editor):
    await profiled(editor, event="Dw")
    editor.replace("main.c", "volatile", "\nvolatile")
    editor.replace("main.c", "cell = 2", "cell = 3")
    assert list(await editor.hints("main.c")) == [5]


async def test_jumping_visits_the_hottest_lines_in_turn(editor):
    await profiled(editor, event="Dw")
    shown = editor.client.shown_documents
    for count in (1, 2):
        await editor.command("nextHotLine")
        await editor.until(lambda count=count: len(shown) == count)
    assert [each.selection.start.line + 1 for each in shown] == [4, 9]


async def test_settings_hide_costs_and_clear_removes_them(editor):
    await profiled(editor, showLenses=False)
    assert await editor.lenses("main.c") == []
    assert await editor.hints("main.c")
    await editor.command("clear")
    await editor.settle()
    assert await editor.hints("main.c") == {}


async def test_a_report_opens(editor, project):
    project.write("main.c", LOOPS)
    project.run("--tool", "cachegrind", "--keep-reports", "raw", "main.c")
    await editor.start({"event": "Dw"})
    await editor.run(str(next((project.root / "raw").glob("*.out"))), command="open")
    assert "300,000 writes" in (await editor.hints("main.c"))[4]


async def test_a_bad_command_or_setting_gets_a_message(editor):
    await editor.start({"hintThreshold": "lots"})
    await editor.command("run", tool="strace")
    await editor.command("run", args=7)
    await editor.command("open", uri=editor.uri("absent.xml"))
    await editor.until(lambda: len(editor.pop_ups) == 4)
    for cause in ("hintThreshold", "'strace' is not a tool", "$.args", "No such file"):
        assert any(cause in message for message in editor.pop_ups)
    assert editor.client.messages[-1].type == types.MessageType.Error
