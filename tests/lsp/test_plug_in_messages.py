import asyncio

from support.project import LEAK

ASKS = """
    #include <stdio.h>
    #include <stdlib.h>
    int main(int argc, char **argv) {
        int size;
        printf("Size? ");
        if (argc < 2 || scanf("%d", &size) != 1) return 1;
        char *volatile lost = malloc(size * atoi(argv[1]));
        lost = NULL;
    }
"""


async def attach(editor):
    (terminal,) = await editor.until(lambda: editor.client.private["valgrind/terminal"])
    pipe = asyncio.subprocess.PIPE
    return await asyncio.create_subprocess_exec(*terminal.command, stdin=pipe, stdout=pipe)


async def test_a_save_that_lacked_input_offers_a_terminal_and_keeps_what_is_typed(editor):
    await editor.start(plug_in=True)
    editor.client.answers += ["Run in a terminal", "Keep"]
    await editor.check("main.c", ASKS)
    terminal = await attach(editor)
    await terminal.stdout.readuntil(b"Arguments")
    terminal.stdin.write(b"3\n")
    await terminal.stdout.readuntil(b"Size? ")
    terminal.stdin.write(b"7\n")
    await editor.outcome(1)
    assert b"memcheck on main.c: 1 error" in (await terminal.communicate(b"\n"))[0]
    assert editor.messages("main.c") == ["Leaks 21 bytes in 1 block"]

    await editor.until(lambda: not editor.client.answers)
    await editor.settle()
    await editor.check("main.c", ASKS.replace("size *", "2 * size *"))
    assert editor.messages("main.c") == ["Leaks 42 bytes in 1 block"]
    await editor.command("forget")
    assert "1 warning" in await editor.check("main.c")


async def test_a_terminal_run_of_older_code_leaves_the_findings_of_a_later_save(editor):
    await editor.start(plug_in=True)
    editor.open("main.c", ASKS.replace("lost = NULL", "free(lost)"))
    await editor.command("run", uri=editor.uri("main.c"), args=["1"], terminal=True)
    terminal = await attach(editor)
    await terminal.stdout.readuntil(b"Size? ")
    await editor.check("main.c", LEAK)
    assert b"no findings" in (await terminal.communicate(b"7\n\n"))[0]
    await editor.settle()
    assert editor.messages("main.c") == ["Leaks 40 bytes in 1 block"]
    assert editor.client.private["valgrind/status"][-1].state == "findings"


async def test_closing_the_terminal_cancels_its_run(editor):
    await editor.start(plug_in=True)
    editor.open("main.c", ASKS)
    await editor.command("run", uri=editor.uri("main.c"), args=["1"], terminal=True)
    terminal = await attach(editor)
    await terminal.stdout.readuntil(b"Size? ")
    terminal.kill()
    await terminal.communicate()
    assert "cancelled" in (await editor.outcome(0)).lower()  # It may have a last check's result.


async def test_the_status_follows_a_finding_from_its_run_to_its_fix(editor):
    await editor.start(plug_in=True)
    await editor.check("main.c", LEAK)
    editor.replace("main.c", "40", "41")
    await editor.check("main.c", "int main(void) { broken }")
    await editor.check("main.c", "int main(void) {}")
    texts = [status.text for status in editor.client.private["valgrind/status"]]
    ends = [text for text in dict.fromkeys(texts) if text not in ("idle", "running")]
    assert ends == ["1 finding", "stale", "does not compile", "clean"]
    assert editor.client.messages == []


async def test_the_tree_leads_from_findings_and_costs_to_their_lines(editor):
    await editor.start(plug_in=True)
    await editor.check("main.c", LEAK)
    await editor.run("main.c", tool="profile")
    assert {"findings", "profile"} <= {view.id for view in await editor.ask("tree")}
    (finding,) = await editor.ask("tree", parent="findings")
    frames = await editor.ask("tree", parent=finding.id)
    assert [frame.label for frame in frames] == ["malloc", "main", "'lost' is overwritten here"]
    assert frames[1].location.range.start.line == 2
    start_up, *others = await editor.ask("tree", parent="profile")
    (own,) = (each for each in others if each.icon != "library")
    assert (start_up.label, own.label) == ("start-up (dynamic linker)", "main.c")
    assert "| Instructions " in own.tooltip and "Simulated caches" in own.tooltip
    assert await editor.ask("tree", parent="profile/99/1") == []


async def test_rerun_repeats_the_last_run_with_its_arguments(editor):
    await editor.start()
    editor.open("main.c", "int main(int argc, char **argv) { return argc != 3; }")
    first = await editor.run("main.c", tool="threads", args="a 'b c'")
    assert first == "helgrind on main.c: no findings (run with a 'b c')"
    assert await editor.run(command="rerun") == first


async def test_code_actions_offer_the_runs(editor):
    await editor.start()
    editor.open("main.c", LEAK)
    memory, *others = await editor.actions("main.c", 1)
    assert [action.title for action in others] == ["Valgrind: Check threads", "Valgrind: Profile"]
    assert await editor.run(**memory.arguments[0]) == "memcheck on main.c: 1 error"
