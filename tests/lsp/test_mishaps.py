"""Whatever goes wrong around a run, the user is told and the earlier results stay."""

import os
import re
import signal
import subprocess
from contextlib import asynccontextmanager
from pathlib import Path

import pytest

from support.editor import another_editor
from support.project import HANG, LEAK, is_alive

LEAKED = "Leaks 40 bytes in 1 block"
WAITS = "#include <stdio.h>\n#include <unistd.h>\n#include <signal.h>" + LEAK.replace(
    "return 0;",
    'if (access("wait", 0)) return 0;\n'
    'signal(SIGTERM, SIG_IGN); printf("hanging as %d\\n", getpid()); fflush(stdout); pause();',
)


def runs_left(tmp_path):
    return list(tmp_path.glob("cache/valgrind-lsp/runs/*"))


async def test_valgrind_killed_in_mid_run(editor, project):
    project.write("valgrind-lsp.toml", 'on_save = ["memcheck"]')  # Or asan would hang next.
    await editor.start()
    await editor.check("main.c", WAITS)
    wait = project.write("wait", "")
    editor.save("main.c")
    os.kill(await editor.hung_process(), signal.SIGKILL)
    assert await editor.outcome(1) == "memcheck on main.c: incomplete"
    assert "Valgrind was killed" in editor.pop_ups[0]
    assert editor.messages("main.c") == [LEAKED]
    wait.unlink()
    assert await editor.check("main.c", automatic=True) == "memcheck on main.c: 1 error"
    assert "Nothing changed" not in editor.log


@pytest.mark.parametrize("ending", ["killed", "cancelled", "timed out"])
async def test_a_run_cut_short_after_a_finding_keeps_the_others(editor, project, ending):
    program = WAITS.replace("lost = NULL;", "((volatile char *)lost)[40] = 1;")
    program = program.replace("signal(SIGTERM, SIG_IGN);", "")
    await editor.start()
    await editor.check("main.c", program)
    whole = sorted(editor.messages("main.c"))
    assert len(whole) == 2
    project.write("wait", "")
    if ending == "timed out":
        project.write("valgrind-lsp.toml", "defaults.timeout = 8")
        editor.save("main.c")
    else:
        await editor.command("run", uri=editor.uri("main.c"))
    pid = await editor.hung_process()
    if ending == "killed":
        os.kill(pid, signal.SIGTERM)
    elif ending == "cancelled":
        await editor.command("cancel")
    await editor.outcome(1)
    assert set(whole) <= set(editor.messages("main.c"))


async def test_a_program_that_ignores_sigterm_and_starts_a_daemon(editor, project):
    program = WAITS.replace("signal(SIGTERM", "if (!fork()) daemon(1, 1); signal(SIGTERM")
    # The last run must end before it leaks, however soon Valgrind starts.
    program = program.replace("char *volatile", 'while (!access("spin", 0)); char *volatile')
    await editor.start()
    await editor.check("main.c", program)
    project.write("wait", "")
    editor.save("main.c")
    await editor.until(lambda: editor.log.count("hanging as") == 2)
    await editor.command("cancel")
    assert await editor.outcome(1) == "Cancelled"
    assert not any(map(is_alive, re.findall(r"hanging as (\d+)", editor.log)))
    assert editor.messages("main.c") == [LEAKED]
    project.write("spin", "")
    project.write("valgrind-lsp.toml", "defaults.timeout = 0.01")
    # If it got as far as main, a note says where it was stopped.
    assert re.match("memcheck on main.c: (1 note, )?timed out", await editor.check("main.c"))
    assert LEAKED in editor.messages("main.c")


@asynccontextmanager
async def editor_on_a_small_disk(project, tmp_path):
    """The disk is mounted for this server alone, so it goes when the server does."""
    cache = tmp_path / "cache"
    cache.mkdir()
    mounting = ["unshare", "--mount", *["--map-root-user"] * bool(os.geteuid()), "sh", "-c"]
    mounting += ['mount -t tmpfs -o size=2m tmpfs "$0" && exec "$@"', str(cache)]
    if subprocess.run([*mounting, "true"], capture_output=True).returncode:
        pytest.skip("This system does not let us mount a file system.")
    async with another_editor(project, mounting) as editor:
        yield editor, Path(f"/proc/{editor.pid}/root{cache}")


async def test_a_full_disk(project, tmp_path):
    fills = f'free(lost); system("cat /dev/zero >{tmp_path}/cache/junk");'
    project.write("valgrind-lsp.toml", f'defaults.writable = ["{tmp_path}/cache/junk"]')
    async with editor_on_a_small_disk(project, tmp_path) as (editor, disk):
        await editor.check("main.c", LEAK)
        during = await editor.check("main.c", LEAK.replace("lost = NULL;", fills))
        assert "incomplete" in during
        assert "is full. Free some space" in editor.pop_ups[0]
        assert editor.messages("main.c") == [f"Stale: {LEAKED}"]
        with pytest.raises(OSError, match="No space"):
            (disk / "more junk").write_bytes(bytes(2**21))
        assert "is full. Free some space" in await editor.check("main.c", LEAK + "\n")
        assert editor.messages("main.c") == [f"Stale: {LEAKED}"]
        (disk / "junk").unlink()
        await editor.check("main.c")
        assert editor.messages("main.c") == [LEAKED]


async def test_a_disk_that_fills_under_the_users_build(editor, project):
    project.write(
        "valgrind-lsp.toml", 'targets.a = { build = "cp main.c /dev/full", program = "a" }'
    )
    await editor.start()
    await editor.check("main.c", LEAK)
    assert editor.pop_ups == ["The disk is full. Free some space, and run again."]


@pytest.mark.parametrize("part", ["", "valgrind-lsp/objects", "valgrind-lsp/programs"])
async def test_a_read_only_cache(project, tmp_path, part):
    """Root is bound by a folder's permissions too, once it gives up the right to override them."""
    bound = [] if os.geteuid() else ["setpriv", "--bounding-set=-dac_override"]
    async with another_editor(project, bound) as editor:
        await editor.check("main.c", LEAK)
        project.tool("chmod", "-R", "a-w", tmp_path / "cache" / part)
        await editor.check("main.c", LEAK.replace("NULL", "0"))
        project.tool("chmod", "-R", "u+w", tmp_path / "cache")
        (message,) = editor.pop_ups
        assert re.match("Cannot write to the cache folder .* set XDG_CACHE_HOME", message)
        assert editor.messages("main.c") == [f"Stale: {LEAKED}"]


async def test_a_renamed_source_keeps_its_marks_until_it_is_closed(editor, project):
    await editor.start()
    await editor.check("old.c", LEAK)
    (project.root / "old.c").rename(project.root / "new.c")
    await editor.until(lambda: editor.messages("old.c") == [f"Stale: {LEAKED}"])
    assert "old.c was deleted or renamed" in editor.log
    assert "old.c" in await editor.run("old.c")
    await editor.check("new.c")
    editor.close("old.c")
    await editor.until(lambda: not editor.diagnostics("old.c"))
    assert editor.messages("new.c") == [LEAKED]


async def test_two_editors_on_one_workspace(editor, project):
    project.write("main.c", LEAK)
    await editor.start()
    async with another_editor(project) as other:
        for each in (editor, other):
            each.open("main.c")
            each.saved("main.c")
        assert await editor.outcome(0) == await other.outcome(0) == "memcheck on main.c: 1 error"
        await other.check("main.c", LEAK.replace("40", "41"))
        assert other.messages("main.c") == ["Leaks 41 bytes in 1 block"]
        await editor.until(lambda: editor.messages("main.c") == [f"Stale: {LEAKED}"])
        assert editor.pop_ups == other.pop_ups == []


@pytest.mark.parametrize("config", ["", 'targets.app = { build = "make app", program = "app" }'])
async def test_two_editors_take_turns_to_build(editor, project, config):
    held = "\t@touch $@; echo linking; while test -e ROOT/hold~; do sleep 0.05; done; rm $@\n"
    held = held.replace("ROOT", str(project.root))
    project.write("Makefile", f"app: main.c\n{held}\tcc -g main.c -o $@\n".encode())
    project.write("valgrind-lsp.toml", config)
    project.write("main.c", LEAK)
    project.tool("make")
    hold = project.write("hold~", "")  # A backup's name, for which Make is not asked again.
    await editor.start()
    async with another_editor(project) as other:
        editor.save("main.c", LEAK.replace("40", "41"))
        await editor.until(lambda: "linking" in editor.log)
        other.open("main.c")
        other.saved("main.c")
        await other.until(lambda: "Waiting for another build" in str(other.client.progress_reports))
        hold.unlink()
        for each in (editor, other):
            assert await each.outcome(0) == "memcheck on app: 1 error"
            assert each.messages("main.c") == ["Leaks 41 bytes in 1 block"]


async def test_the_next_start_removes_what_a_killed_server_left_and_no_more(
    editor, project, tmp_path
):
    async def hang(each):
        each.save("main.c", HANG)
        return await each.hung_process()

    await editor.start()
    await hang(editor)
    living = set(runs_left(tmp_path))
    async with another_editor(project) as doomed:
        pid = await hang(doomed)
        os.kill(doomed.pid, signal.SIGKILL)
        await editor.until(lambda: not is_alive(pid))
        await doomed.client._server.wait()  # Or we might ask the dead to shut down.
    assert set(runs_left(tmp_path)) > living
    async with another_editor(project):
        await editor.until(lambda: set(runs_left(tmp_path)) == living)
