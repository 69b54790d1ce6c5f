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
    assert hints[4].startswith("300,000 Dw · 7")
    await editor.command("setEvent", event="Bc")
    await editor.settle()
    assert (await editor.hints("main.c"))[3].startswith("300,000 Bc")


async def test_a_save_refreshes_the_profile_and_shows_the_change(editor):
    await profiled(editor, event="Dw")
    await editor.check(
        "main.c", "\n// moved\n" + editor.buffers["main.c"].replace("300000", "150000")
    )
    hints = await editor.hints("main.c")
    assert hints[5].startswith("150,000 Dw")
    assert hints[5].endswith("▼50.0%")
    assert hints[10].count("·") == 1
    assert "| Dw | 150,000 | -150,000 |" in await editor.hover("main.c", 5)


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
    assert (await editor.hints("main.c"))[4].startswith("300,000 Dw")


async def test_a_bad_command_or_setting_gets_a_message(editor):
    await editor.start({"hintThreshold": "lots"})
    await editor.command("run", tool="strace")
    await editor.command("run", args=7)
    await editor.command("open", uri=editor.uri("absent.xml"))
    await editor.until(lambda: len(editor.pop_ups) == 4)
    for cause in ("hintThreshold", "'strace' is not a tool", "$.args", "No such file"):
        assert any(cause in message for message in editor.pop_ups)
    assert editor.client.messages[-1].type == types.MessageType.Error
