"""Results, problems and the status stay true as commands, folders and files come and go."""

import pytest
from lsprotocol import types

from support.editor import another_editor
from support.project import HANG, LEAK, command_after, is_alive

LEAKED = ["Leaks 40 bytes in 1 block"]


def remove_the_folder(editor):
    event = types.WorkspaceFoldersChangeEvent([], [types.WorkspaceFolder(editor.uri(""), "")])
    editor.client.workspace_did_change_workspace_folders(
        types.DidChangeWorkspaceFoldersParams(event)
    )


async def suppress_the_leak(editor):
    (action,) = [each for each in await editor.actions("main.c", 3) if "Suppress" in each.title]
    await editor.command("suppress", **action.arguments[0])
    await editor.until(lambda: not editor.messages("main.c"))


def status(editor):
    return editor.client.private["valgrind/status"][-1].state


async def test_a_command_that_cannot_apply_leaves_the_status(editor):
    await editor.start(plug_in=True)
    await editor.check("main.c", LEAK)
    for count, name in enumerate(("nextHotLine", "setEvent", "setSnapshot"), 1):
        await editor.command(name)
        await editor.until(lambda count=count: len(editor.pop_ups) == count)
        editor.type("main.c", editor.buffers["main.c"])
        await editor.settle()
        assert status(editor) == "findings", name


async def test_rerun_after_a_trial_repeats_the_check(editor):
    await editor.start()
    program = """
        int sums[64];
        int main(void) {
            for (int n = 1; n < 64; n++)
                sums[n] += sums[n - 1];
        }
    """
    first = await editor.check("main.c", program)
    await editor.run("main.c", command="tryParallel", line=2)
    assert editor.messages("main.c")
    assert await editor.run(command="rerun") == first


async def test_a_removed_folder_takes_its_diagnostics_and_its_run(editor, project):
    project.write("nested/valgrind-lsp.toml", "")
    project.write("broken/valgrind-lsp.toml", "on_sav = []")
    await editor.start()
    await editor.check("nested/main.c", LEAK)
    editor.save("broken/main.c", LEAK)
    project.write("hang.c", HANG)
    await editor.command("run", uri=editor.uri("hang.c"))
    hung = await editor.hung_process()
    files = ("nested/main.c", "broken/valgrind-lsp.toml", "hang.c")
    await editor.until(lambda: all(map(editor.messages, files)))
    remove_the_folder(editor)
    await editor.outcome(1)
    await editor.until(lambda: not any(map(editor.messages, files)))
    assert not is_alive(hung)


@pytest.mark.parametrize("removal", ["emptied", "deleted"])
async def test_a_finding_returns_at_once_with_the_removal_of_its_rule(editor, project, removal):
    await editor.start()
    await editor.check("main.c", LEAK)
    await suppress_the_leak(editor)
    file = project.root / "valgrind.supp"
    file.unlink() if removal == "deleted" else file.write_text("")
    await editor.until(lambda: editor.messages("main.c") == LEAKED)
    await editor.check("main.c", automatic=True)
    assert editor.messages("main.c") == LEAKED


async def test_a_run_under_a_removed_rule_is_stale_until_the_next_save(editor, project):
    project.write("valgrind.supp", "{\nleak\nMemcheck:Leak\nfun:malloc\nfun:main\n}\n")
    await editor.start(plug_in=True)
    await editor.check("main.c", LEAK)
    assert status(editor) == "clean"
    project.write("valgrind.supp", "")
    await editor.until(lambda: status(editor) == "stale")
    await editor.check("main.c", automatic=True)
    assert editor.messages("main.c") == LEAKED


async def test_a_slow_load_of_a_report_does_not_replace_a_later_one(project):
    slow_first_load = command_after("""
import time, valgrind_lsp.engine.reports as m
read, gate = m.show_finished, []
def slow(workspace, paths):
    results, gate[:] = read(workspace, paths), [not gate]
    if gate[0]:
        (workspace.root / "loading").touch()
        while not (workspace.root / "go").exists():
            time.sleep(0.02)
        (workspace.root / "loaded").touch()
    return results
m.show_finished = slow
""")
    project.write("main.c", LEAK)
    project.tool("cc", "-g", "main.c", "-o", "app")
    project.tool("valgrind", "--xml=yes", "--xml-file=a.xml", "./app")
    project.write("valgrind-lsp.toml", 'reports = ["*.xml"]')
    later = ["Leaks 80 bytes in 2 blocks"]
    async with another_editor(project, command=slow_first_load) as editor:
        await editor.until((project.root / "loading").exists)
        project.write("b.xml", project.read("a.xml"))
        await editor.until(lambda: editor.messages("main.c") == later)
        project.write("go", "")
        await editor.until((project.root / "loaded").exists)
        await editor.run("main.c", tool="profile")
        assert editor.messages("main.c") == later
