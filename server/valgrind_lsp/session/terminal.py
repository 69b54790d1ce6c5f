"""A terminal of the editor's, in which the user types to a program that we run."""

import asyncio
import os
import shlex
import sys
import tempfile
import termios
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from pathlib import Path

from valgrind_lsp.model.events import Event, Output, Step
from valgrind_lsp.model.problem import Cancelled, Problem
from valgrind_lsp.session import attach
from valgrind_lsp.session.editor import Editor
from valgrind_lsp.session.queue import Job
from valgrind_lsp.session.transcript import without_escapes

CONNECT_SECONDS = 60
MAX_TYPED_BYTES = 1024**2
MAX_UNSENT_BYTES = 1024**2  # Output past this is dropped while the terminal catches up.

_POLL_SECONDS = 0.05


class Terminal:
    def __init__(
        self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter, job: Job
    ) -> None:
        self._reader, self._writer, self._job = reader, writer, job
        # The C library shows a prompt that lacks a newline only if its input is a terminal.
        self._keyboard, self.stdin = os.openpty()
        modes = termios.tcgetattr(self.stdin)
        modes[3] &= ~termios.ECHO
        termios.tcsetattr(self.stdin, termios.TCSANOW, modes)
        os.set_blocking(self._keyboard, False)
        self.typed = b""
        self._line: asyncio.Future[bytes] | None = None  # The next line, if it is the arguments.
        self._relay = asyncio.create_task(self._relay_input())

    async def read_arguments(self) -> tuple[str, ...] | None:
        self._send(b"Arguments (Enter for the usual ones): ")
        self._line = asyncio.get_running_loop().create_future()
        await _unless_cancelled(self._line, self._job)
        try:
            return tuple(shlex.split(os.fsdecode(self._line.result()))) or None
        except ValueError as error:
            raise Problem(f"The arguments cannot be split into words: {error}.") from None

    def on_event(self, event: Event) -> None:
        if isinstance(event, Output):
            self._send(event.data)
        elif isinstance(event, Step):
            self.say(event.message)

    def say(self, line: str) -> None:
        self._send(b"\x1b[2m" + os.fsencode(without_escapes(line)) + b"\x1b[0m\n")

    def close(self) -> None:
        self._relay.cancel()
        self._writer.close()
        os.close(self._keyboard)
        os.close(self.stdin)

    def _send(self, data: bytes) -> None:
        transport = self._writer.transport
        if not transport.is_closing() and transport.get_write_buffer_size() < MAX_UNSENT_BYTES:
            transport.write(data)

    async def _relay_input(self) -> None:
        with suppress(OSError):
            while data := await self._reader.read(4096):
                if self._line and not self._line.done():
                    line, _, data = data.partition(b"\n")
                    self._line.set_result(line.replace(attach.END_OF_INPUT, b""))
                self.typed = (self.typed + data.replace(attach.END_OF_INPUT, b""))[:MAX_TYPED_BYTES]
                while data:
                    try:
                        data = data[os.write(self._keyboard, data) :]
                    except BlockingIOError:
                        await asyncio.sleep(_POLL_SECONDS)
        self._job.cancellation.cancel()  # The user pressed Ctrl-C, or closed the terminal.


@asynccontextmanager
async def attached_terminal(editor: Editor, name: str, job: Job) -> AsyncIterator[Terminal]:
    arrival: asyncio.Future[Terminal] = asyncio.get_running_loop().create_future()

    def connected(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        if arrival.done():
            writer.close()
        else:
            arrival.set_result(Terminal(reader, writer, job))

    # Only this user can enter the folder, and its path is short enough for a socket.
    with tempfile.TemporaryDirectory(prefix="valgrind-lsp-") as folder:
        socket = str(Path(folder, "terminal"))
        listener = await asyncio.start_unix_server(connected, socket)
        editor.open_terminal(name, [sys.executable, "-I", "-S", attach.__file__, socket], Path("/"))
        try:
            await asyncio.wait_for(_unless_cancelled(arrival, job), CONNECT_SECONDS)
        except TimeoutError:
            raise Problem("The editor did not open a terminal. Use `valgrind-lsp run`.") from None
        finally:
            listener.close()
    terminal = arrival.result()
    job.listeners.append(terminal.on_event)
    try:
        yield terminal
    except Problem as problem:
        terminal.say(str(problem))
        raise
    finally:
        job.listeners.remove(terminal.on_event)
        terminal.close()


async def _unless_cancelled(
    event: "asyncio.Future[Terminal] | asyncio.Future[bytes]", job: Job
) -> None:
    while not event.done():
        if job.is_cancelled:
            raise Cancelled
        await asyncio.sleep(_POLL_SECONDS)
