"""Check Now, Measure From Now, and the last check of a run that the user stops."""

import asyncio
import os
import pty
import re
import select
import stat
import subprocess
import time
from pathlib import Path

import pytest

from support.editor import another_editor
from support.kernels import without
from support.project import COMMAND, PATIENCE_SECONDS
from support.servers import DEAF, GROWTH_LINE, LEAK_LINE, START_LINE, WORK_LINE
from support.soak import footprint
from valgrind_lsp.system.sandbox.confinement import has_namespaces

LEAKS_AT_START = "lost = malloc(7); lost = NULL;"


async def started(editor, server, tool="memcheck"):
    editor.open("server.c")
    await editor.command("run", uri=editor.uri("server.c"), tool=tool)
    await asyncio.to_thread(server.send, "")


async def asked(editor, command="checkNow", said=", so far"):
    before = editor.log.count(said)
    await editor.command(command)
    await editor.until(lambda: editor.log.count(said) > before)
    await editor.settle()
    return marks(editor)


async def measured(editor):
    await asked(editor, "measureFromNow", " from now")


def marks(editor):
    lines = (each.range.start.line + 1 for each in editor.diagnostics("server.c"))
    return dict(zip(lines, editor.messages("server.c"), strict=True))


@pytest.mark.valgrind
async def test_leaks_and_growth_as_it_runs_and_from_a_later_moment(editor, project, server):
    server.write(start=DEAF + LEAKS_AT_START)
    await editor.start(plug_in=True)
    await started(editor, server)
    server.send("llg")
    assert await asked(editor) == {
        START_LINE: "Leaks 7 bytes in 1 block",
        LEAK_LINE: "Leaks 80 bytes in 2 blocks",
    }
    server.send("ggo")
    await asked(editor)
    server.send("lgggo")
    assert await asked(editor) == {
        START_LINE: "Leaks 7 bytes in 1 block",
        LEAK_LINE: "Leaks 120 bytes in 3 blocks",
        GROWTH_LINE: "Grew by 96 bytes in 3 blocks since the check before, and holds 192 bytes in 6 blocks",
    }
    assert "32 → 96 → 192 bytes" in await editor.hover("server.c", GROWTH_LINE)
    await editor.until(lambda: editor.client.private["valgrind/status"][-1].live)
    cache = Path(os.environ["XDG_CACHE_HOME"], "valgrind-lsp")
    (pipe,) = cache.rglob("vgdb-to-vgdb-*")
    assert any(not stat.S_IMODE(each.stat().st_mode) & 0o77 for each in pipe.parents[:3])

    await measured(editor)
    server.send("l")
    assert await asked(editor) == {LEAK_LINE: "Leaks 40 bytes in 1 block"}
    server.send("l")
    await editor.command("cancel")
    await editor.outcome(0)
    assert marks(editor) == {LEAK_LINE: "Leaks 80 bytes in 2 blocks"}
    assert not (pipe.parent.exists() or editor.client.private["valgrind/status"][-1].live)


async def test_a_save_goes_on_beside_it_and_the_next_run_takes_a_mended_mark(editor, server):
    server.write()
    await editor.start()
    await started(editor, server)
    server.send("l")
    outcome = await editor.check("server.c", server.text(mended=True))
    assert "only waits" in outcome if await has_namespaces() else "nothing ran" in outcome
    server.send("l")
    await editor.command("cancel")
    await editor.outcome(1)
    assert "Leaks 80 bytes" in marks(editor)[LEAK_LINE]

    await started(editor, server)
    server.send("l")
    await editor.command("cancel")
    await editor.outcome(2)
    assert marks(editor) == {}


async def test_a_server_that_is_stopped_while_it_works_has_a_result(editor, server):
    server.write(serve="close(accept(listener, NULL, NULL)); for (;;) work();")
    await editor.start()
    await started(editor, server)
    await editor.command("cancel")
    await editor.outcome(0)
    assert "this is what it had done when it was stopped" in editor.log


@pytest.mark.valgrind
async def test_the_profile_of_one_request(editor, server):
    async def instructions():
        await asked(editor)
        hover = await editor.hover("server.c", WORK_LINE)
        return int(re.search(r"Instructions\D+([\d,]+)", hover)[1].replace(",", ""))

    server.write()
    await editor.start()
    await started(editor, server, "callgrind")
    server.send("w")
    one = await instructions()
    server.send("ww")
    assert await instructions() == 3 * one
    await measured(editor)
    server.send("w")
    assert await instructions() == one > 1000
    assert await editor.hover("server.c", WORK_LINE + 23) is None  # `main` binds there.


@pytest.mark.valgrind
async def test_the_heap_of_two_requests(editor, project, server, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(project.root.parent / "my cache"))
    server.write(start="cache = malloc(5000);")
    await editor.start()
    await started(editor, server, "massif")
    server.send("g")
    await asked(editor)
    assert "5,000 bytes" in await editor.hover("server.c", START_LINE)
    await measured(editor)
    server.send("gg")
    for finish in (asked(editor), editor.run(command="cancel")):
        await finish
        assert "64 bytes" in await editor.hover("server.c", GROWTH_LINE)
        assert await editor.hover("server.c", START_LINE) is None


async def test_without_ptrace_it_says_what_it_waits_for(project, server):
    server.write(start=DEAF)
    async with another_editor(project, without("ptrace")) as editor:
        await started(editor, server)
        await asked(editor, said="to return from 'accept'")
        server.send("w")
        await editor.until(lambda: ", so far" in editor.log)
        await editor.run(command="cancel")
        assert "The leaks of server.c are not known. It was waiting in 'accept'" in editor.log


async def test_many_checks_leave_nothing_behind(editor, project, server):
    server.write()
    await editor.start()
    await started(editor, server)
    sizes = []
    for _ in range(2):
        for _ in range(6):
            server.send("g")
            await asked(editor)
        sizes.append(footprint(editor.pid, [project.root.parent / "cache"]))
    assert (sizes[1].files, sizes[1].descriptors) <= (sizes[0].files, sizes[0].descriptors)
    assert (await editor.hover("server.c", GROWTH_LINE)).count("→") == 2 * 9


def test_a_key_checks_it_in_a_terminal(project, server):
    def see(words):
        nonlocal screen
        deadline = time.monotonic() + PATIENCE_SECONDS
        while words not in screen:
            assert select.select([keyboard], [], [], deadline - time.monotonic())[0], screen
            screen += os.read(keyboard, 9999).decode(errors="replace")
        screen = screen.partition(words)[2]

    server.write()
    (keyboard, terminal), screen = pty.openpty(), ""
    words = ["setsid", "--ctty", "--wait", *COMMAND, "run", "server.c"]
    with subprocess.Popen(
        words, cwd=project.root, stdin=terminal, stdout=terminal, stderr=terminal
    ) as run:
        try:
            server.send("ll")
            see("Ctrl-\\")
            os.write(keyboard, b"\x1c")
            see("80 bytes in 2 blocks")
            server.send("l")
        finally:
            os.write(keyboard, b"\x03")
        see("120 bytes in 3 blocks")
    os.close(keyboard)
    os.close(terminal)
    assert run.returncode == 1
