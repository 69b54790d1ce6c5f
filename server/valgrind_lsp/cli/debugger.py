"""gdb on our terminal, attached to Valgrind's gdbserver."""

import asyncio
import shlex
import signal
from collections.abc import Awaitable, Callable
from dataclasses import replace
from pathlib import Path

from valgrind_lsp.model.problem import Problem
from valgrind_lsp.model.result import Result
from valgrind_lsp.pipeline.options import RunOptions
from valgrind_lsp.run.folders import run_folder
from valgrind_lsp.run.installation import find_valgrind, require
from valgrind_lsp.run.process import Runner
from valgrind_lsp.targets.target import Built, Target
from valgrind_lsp.workspace.workspace import real_path

_POLL_SECONDS = 0.05
_EXIT_SECONDS = 2  # For a program that has run to its end to write its report.


async def under_gdb(
    target: Target,
    built: Built,
    options: RunOptions,
    runner: Runner,
    run: Callable[[RunOptions], Awaitable[Result]],
) -> Result:
    tests = [test for test in built.tests if test.is_chosen]
    has_several = len(tests) > 1 and not all(test.built.is_wrapper for test in tests)
    if has_several or target.settings.launcher:
        raise Problem("gdb attaches to one process. Name one program, with no launcher.")
    beside = real_path(find_valgrind(options.valgrind_path)).with_name("vgdb")
    vgdb, gdb = (
        str(beside) if beside.exists() else require("vgdb", "valgrind"),
        require("gdb", "gdb"),
    )
    with run_folder() as folder:
        prefix = f"--vgdb-prefix={folder}/vgdb"
        flags = ("--vgdb=yes", "--vgdb-error=0", prefix, "--trace-children=no")
        stdin = options.stdin if isinstance(options.stdin, Path) else None  # gdb has the terminal.
        running = asyncio.ensure_future(run(replace(options, stdin=stdin, debugger_flags=flags)))
        while not running.done() and not any(folder.glob("vgdb-shared-mem*")):
            await asyncio.sleep(_POLL_SECONDS)
        if not running.done():
            # Ctrl-C is now gdb's way to pause the program.
            asyncio.get_running_loop().add_signal_handler(signal.SIGINT, lambda: None)
            attach = f"target remote | {shlex.join([vgdb, '--wait=10', prefix])}"
            words = ["-q", "-ex", "set sysroot /", "-ex", attach, "-ex", "continue"]
            await (
                await asyncio.create_subprocess_exec(gdb, *words, built.program, stdout=2)
            ).wait()
            await asyncio.wait([running], timeout=_EXIT_SECONDS)
            runner.cancel()
        return await running
