"""Our end of `supervisor.py`: the process that forks supervisors, and the line to each."""

import asyncio
import marshal
import signal
import socket
import subprocess
import sys
from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

_SCRIPT = Path(__file__).with_name("supervisor.py")


class LastWord(NamedTuple):
    exit_code: int = -signal.SIGKILL  # If the supervisor is killed, so is its command.
    had_stragglers: bool = False  # Processes outlived the command, and had to be stopped.


@dataclass(frozen=True, slots=True)
class Supervisor:
    _lifeline: socket.socket
    ended: asyncio.Task[LastWord]

    async def end(self) -> LastWord:
        """Stop whatever still runs."""
        with suppress(OSError):  # It has ended already.
            self._lifeline.shutdown(socket.SHUT_WR)
        return await asyncio.shield(self.ended)


@dataclass(frozen=True, slots=True)
class Supervisors:
    _requests: socket.socket

    def start(self, order: Any, descriptors: Sequence[int]) -> Supervisor:
        ours, theirs = socket.socketpair()
        try:
            with theirs:
                socket.send_fds(self._requests, [b"!"], [theirs.fileno(), *descriptors])
            ours.sendall(marshal.dumps(order))
        except BaseException:
            ours.close()
            raise
        return Supervisor(ours, asyncio.create_task(_last_word(ours)))


@asynccontextmanager
async def supervisors() -> AsyncIterator[Supervisors]:
    """A fork takes a twentieth of the time of Python's start."""
    ours, theirs = socket.socketpair()
    with ours:
        with theirs:
            parent = await asyncio.create_subprocess_exec(
                *(sys.executable, "-I", "-S", _SCRIPT),
                stdin=theirs.fileno(),
                stdout=subprocess.DEVNULL,
                start_new_session=True,
            )
        try:
            yield Supervisors(ours)
        finally:
            ours.close()
            await parent.wait()


async def _last_word(lifeline: socket.socket) -> LastWord:
    said = b""
    with lifeline, suppress(ConnectionResetError):
        lifeline.setblocking(False)
        while more := await asyncio.get_running_loop().sock_recv(lifeline, 64):
            said += more
    return LastWord(*marshal.loads(said)) if said else LastWord()
