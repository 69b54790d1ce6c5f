"""Run many batches without a tool, to learn only how each ends and how long it takes."""

import marshal
import math
import os
import re
import sys
import tempfile
from collections.abc import Awaitable, Callable, Mapping, Sequence
from contextlib import AsyncExitStack, aclosing
from ctypes.util import find_library
from functools import cache
from pathlib import Path
from typing import NamedTuple

from valgrind_lsp.build.preloads import compiled, preloading
from valgrind_lsp.engine.environment import environment_of
from valgrind_lsp.engine.running import ToolRun
from valgrind_lsp.model.finding import Finding
from valgrind_lsp.model.problem import Problem
from valgrind_lsp.system.cache import run_folder
from valgrind_lsp.system.process import Command, Runner
from valgrind_lsp.testing.batches import Batch

_DRIVER = Path(__file__).with_name("native_driver.py")
_WAKE = Path(__file__).with_name("wake_lsan.c")
_SUMMARY = re.compile(rb"(?m)^SUMMARY: .*")
_LEAKED = re.compile(r"(\d+) byte\(s\) leaked")
# A crash then keeps its own status.
LOGGING = (
    "log_exe_name=1:symbolize=0:exitcode=0:allocator_may_return_null=1"
    ":handle_segv=0:handle_sigbus=0:handle_sigfpe=0"
)

_library = cache(find_library)


class Timed(NamedTuple):
    seconds: float
    user_seconds: float
    system_seconds: float
    exit_code: int
    was_stopped: bool


class Sanitized(NamedTuple):
    timed: Timed
    said: str  # The sanitizer's summaries.

    def is_within(self, faults: Sequence[Finding]) -> bool:
        """Whether these account for all that it said."""
        leaks = list(map(int, _LEAKED.findall(self.said)))
        has_errors = self.said.count("SUMMARY:") > len(leaks)
        if has_errors and all(each.bytes is not None for each in faults):
            return False
        return sum(leaks) <= sum(each.bytes or 0 for each in faults)


async def run_natively(
    batches: Sequence[Batch],
    run: ToolRun,
    limit: float,
    patience: float,
    searches: Callable[[], Awaitable[Mapping[str, str]]] | None = None,
    variables: Callable[[int], Mapping[str, str]] = lambda _: {},
) -> dict[int, Timed]:
    """By their index. Each gets `limit` seconds of processor, and none starts after `patience`.

    On save they have a sandbox of their own. The `searches` go before those of each test,
    and the `variables` for its index replace its own.
    """
    settings, sandbox, commands = run.target.settings, None, []
    async with AsyncExitStack() as stack:
        if sandboxes := run.sandboxes([batch.first for batch in batches]):
            await stack.enter_async_context(aclosing(sandboxes))
            sandbox = await stack.enter_async_context(sandboxes.one())
        first = await searches() if searches else {}
        for row, batch in enumerate(batches):
            built, cwd = batch.built, batch.first.cwd
            env = environment_of(built, settings, first) | dict(variables(row))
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
            has_fixed_addresses=True,
            quiet=True,
            confinement=sandbox.confinement if sandbox else None,
        )
        times, _ = await run.runner.read(driver)
    return {
        int(row): Timed(float(wall), float(user), float(system), int(status), stopped == "1")
        for row, wall, user, system, status, stopped in map(str.split, times.splitlines())
    }


async def preloading_lsan(runner: Runner) -> dict[str, str]:
    """It finds a program's leaks at nearly native speed, with no new build. Empty without it."""
    if (library := _library("lsan")) is None:
        return {}
    try:
        searches = preloading(await compiled(_WAKE, runner))
    except Problem:  # As without a C compiler.
        return {}
    return {**searches, "LD_PRELOAD": f"{library}:{searches['LD_PRELOAD']}"}


async def run_sanitized(
    batches: Sequence[Batch], run: ToolRun, limit: float
) -> dict[Batch, Sanitized]:
    """Under their own sanitizer, or else the one for leaks."""

    async def searches() -> dict[str, str]:
        return {} if run.tool.sanitizers else await preloading_lsan(run.runner)

    with run_folder() as logs:

        def options(row: int) -> dict[str, str]:
            # The first tool has searched the other cases, and their leaks would only be repeated.
            leaks = int(not run.is_second_opinion or run.unchecked >= set(batches[row].ids))
            return {"LSAN_OPTIONS": f'log_path="{logs}/{row}":detect_leaks={leaks}:{LOGGING}'}

        rows = await run_natively(batches, run, limit, math.inf, searches, options)
        said = [list[bytes]() for _ in batches]
        for log in logs.iterdir():
            row, _, program = log.stem.partition(".")
            if program == batches[int(row)].built.program.name:  # Not a shell that it started.
                said[int(row)] += _SUMMARY.findall(log.read_bytes())
    return {batches[n]: Sanitized(rows[n], os.fsdecode(b" ".join(sorted(said[n])))) for n in rows}
