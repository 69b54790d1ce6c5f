"""Follow a check in the terminal: its progress, its program's output, its keys and gdb."""

import asyncio
import shlex
import signal
import sys
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

import rich.status

from valgrind_lsp.cli.keys import Keys
from valgrind_lsp.cli.terminal import console
from valgrind_lsp.engine.check import Events
from valgrind_lsp.engine.live.inquiry import Running
from valgrind_lsp.engine.request import Checked, Noted, Started
from valgrind_lsp.model.events import Event, Output, Step
from valgrind_lsp.model.notes import RunCancelled
from valgrind_lsp.model.problem import Cancelled
from valgrind_lsp.system.cache import tidy_cache
from valgrind_lsp.system.installation import find_vgdb, require
from valgrind_lsp.system.process import Cancellation
from valgrind_lsp.views.terminal import plain

_POLL_SECONDS = 0.05
_EXIT_SECONDS = 2  # For a program that has run to its end to write its report.


def follow(start: Callable[[Cancellation], Events], gdb: "Debugger | None" = None) -> list[Event]:
    """Gives the events that are not just progress."""

    async def read(progress: _Progress) -> list[Event]:
        cancellation, rest = Cancellation(), list[Event]()
        for signum in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
            asyncio.get_running_loop().add_signal_handler(signum, cancellation.cancel)
        keys = Keys(progress.show, progress.end)
        try:
            async for event in start(cancellation):
                if isinstance(event, Step | Output):
                    with suppress(OSError):  # Nobody reads standard error any more.
                        progress.show(event)
                elif isinstance(event, Running):
                    keys.attach(event.inquiry)
                elif gdb and isinstance(event, Started):
                    gdb.attach(event.listing.built.program, cancellation)
                else:
                    rest.append(event)
        except Cancelled:
            if not any(isinstance(event, Checked) for event in rest):
                raise
            rest.append(Noted(RunCancelled()))  # What was found until then is still wanted.
        if gdb:
            await gdb.wait()
        return rest

    progress = _Progress()
    try:
        return asyncio.run(read(progress))
    finally:
        progress.end()
        tidy_cache()


class _Progress:
    """On standard error: a spinner that makes way for output, or else a line for each step."""

    def __init__(self) -> None:
        self._console = console(sys.stderr)
        self._spinner = rich.status.Status("", console=self._console)
        self._mid_line = False

    def show(self, event: Step | Output) -> None:
        if isinstance(event, Output):
            self._spinner.stop()
            sys.stderr.buffer.write(event.data)
            sys.stderr.buffer.flush()
            self._mid_line = not event.data.endswith(b"\n")
        elif self._console.is_terminal and not event.may_prompt:
            self._end_line()
            self._spinner.update(plain(event.message, "dim"))
            self._spinner.start()
        elif not event.only_counts:
            self.end()
            self._console.print(plain(f"{event.message}…", "dim"))

    def end(self) -> None:
        self._spinner.stop()
        self._end_line()

    def _end_line(self) -> None:
        if self._mid_line:
            self._mid_line = False
            self._console.print()


class Debugger:
    """gdb on our terminal, attached to Valgrind's gdbserver through files in `folder`."""

    def __init__(self, folder: Path, valgrind_path: str | None) -> None:
        self._vgdb = find_vgdb(valgrind_path)
        self._gdb, self._folder = require("gdb", "gdb"), folder
        self._prefix, self._has_ended = f"--vgdb-prefix={folder}/vgdb", False
        self._session: asyncio.Task[None] | None = None
        self.flags = ("--vgdb=yes", "--vgdb-error=0", self._prefix, "--trace-children=no")

    def attach(self, program: Path, cancellation: Cancellation) -> None:
        self._session = asyncio.create_task(self._debug(program, cancellation))

    async def wait(self) -> None:
        """For the user to leave gdb, once the check has ended."""
        self._has_ended = True
        if self._session:
            await self._session

    async def _debug(self, program: Path, cancellation: Cancellation) -> None:
        while not any(self._folder.glob("vgdb-shared-mem*")):
            if self._has_ended:
                return
            await asyncio.sleep(_POLL_SECONDS)
        # Ctrl-C is now gdb's way to pause the program.
        asyncio.get_running_loop().add_signal_handler(signal.SIGINT, lambda: None)
        attach = f"target remote | {shlex.join([self._vgdb, '--wait=10', self._prefix])}"
        words = ["-q", "-ex", "set sysroot /", "-ex", attach, "-ex", "continue"]
        await (await asyncio.create_subprocess_exec(self._gdb, *words, program, stdout=2)).wait()
        asyncio.get_running_loop().call_later(_EXIT_SECONDS, cancellation.cancel)
