"""Run many batches without a tool, to learn only how each ends and how long it takes."""

import marshal
import os
import sys
import tempfile
from collections.abc import Awaitable, Callable, Mapping, Sequence
from contextlib import AsyncExitStack, aclosing
from pathlib import Path
from typing import NamedTuple

from valgrind_lsp.engine.running import ToolRun
from valgrind_lsp.system.process import Command
from valgrind_lsp.testing.batches import Batch

_DRIVER = Path(__file__).with_name("native_driver.py")


class Timed(NamedTuple):
    seconds: float
    user_seconds: float
    system_seconds: float
    exit_code: int
    was_stopped: bool


async def run_natively(
    batches: Sequence[Batch],
    run: ToolRun,
    limit: float,
    patience: float,
    searches: Callable[[], Awaitable[Mapping[str, str]]] | None = None,
) -> dict[int, Timed]:
    """By their index. Each gets `limit` seconds of processor, and none starts after `patience`.

    On save they have a sandbox of their own. The `searches` go before those of each test.
    """
    settings, sandbox, commands = run.target.settings, None, []
    async with AsyncExitStack() as stack:
        if sandboxes := run.sandboxes([batch.first for batch in batches]):
            await stack.enter_async_context(aclosing(sandboxes))
            sandbox = await stack.enter_async_context(sandboxes.one())
        first = await searches() if searches else {}
        for batch in batches:
            built, cwd = batch.built, batch.first.cwd
            env = {k: v for k, v in {**built.env, **settings.env}.items() if v is not None}
            env |= {k: os.pathsep.join(filter(None, [v, env.get(k)])) for k, v in first.items()}
            folder = str(sandbox.folder_for(cwd) if sandbox else cwd)
            commands.append(([str(built.program), *built.args], folder, env))
        takes_turns = any(b.test and (b.test.is_serial or b.test.locks) for b in batches)
        orders = stack.enter_context(tempfile.TemporaryFile())  # noqa: SIM115
        orders.write(marshal.dumps((commands, 1 if takes_turns else run.jobs, limit, patience)))
        orders.seek(0)
        temporary = stack.enter_context(tempfile.TemporaryDirectory(ignore_cleanup_errors=True))
        driver = Command(
            [sys.executable, "-I", "-S", str(_DRIVER)],
            _DRIVER.parent,
            {"TMPDIR": temporary},  # A sandbox puts its own in its place.
            orders.fileno(),
            quiet=True,
            confinement=sandbox.confinement if sandbox else None,
        )
        times, _ = await run.runner.read(driver)
    return {
        int(row): Timed(float(wall), float(user), float(system), int(status), stopped == "1")
        for row, wall, user, system, status, stopped in map(str.split, times.splitlines())
    }
