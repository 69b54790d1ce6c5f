"""Our end of `supervisor.py`: the process that forks our helpers, and the line to each."""

import asyncio
import atexit
import marshal
import os
import signal
import socket
import subprocess
import sys
import threading
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

SUPERVISE, ISOLATE, TRY_THE_GUARD = b"s", b"i", b"g"

_ID_BYTES = 4
_SCRIPT = Path(__file__).with_name("supervisor.py")


class _Forker:
    """A fork takes a twentieth of the time of Python's start. It ends when we do."""

    def __init__(self) -> None:
        self._parent: tuple[subprocess.Popen[bytes], socket.socket] | None = None
        self._lock = threading.Lock()
        atexit.register(self._end)

    def requests(self) -> socket.socket:
        with self._lock:
            if self._parent is None or self._parent[0].poll() is not None:
                self._end()
                ours, theirs = socket.socketpair()
                with theirs:
                    words = sys.executable, "-I", "-S", _SCRIPT
                    process = subprocess.Popen(
                        words,
                        stdin=theirs.fileno(),
                        stdout=subprocess.DEVNULL,
                        cwd="/",
                        start_new_session=True,
                    )
                self._parent = process, ours
            return self._parent[1]

    def _end(self) -> None:
        if self._parent:
            (process, requests), self._parent = self._parent, None
            requests.close()
            process.wait()


_forker = _Forker()


def get_ready() -> None:
    """Have it start while we do other work."""
    with suppress(OSError):  # The first command will meet that too, and say so.
        _forker.requests()


def helper(job: bytes, order: Any = None, descriptors: Sequence[int] = ()) -> socket.socket:
    """The line to a new process that does the job."""
    ours, theirs = socket.socketpair()
    try:
        with theirs:
            socket.send_fds(_forker.requests(), [job], [theirs.fileno(), *descriptors])
        ours.sendall(marshal.dumps(order))
    except BaseException:
        ours.close()
        raise
    return ours


class LastWord(NamedTuple):
    exit_code: int = -signal.SIGKILL  # If the supervisor is killed, so is its command.
    had_stragglers: bool = False  # Processes outlived the command, and had to be stopped.


class Supervisor:
    def __init__(self, order: Any, descriptors: Sequence[int]) -> None:
        self._lifeline, self._said = helper(SUPERVISE, order, descriptors), b""
        self.ended = asyncio.create_task(self._last_word())

    @property
    def pid(self) -> int | None:
        """None before it has told us, and after its end."""
        return (
            int.from_bytes(self._said)
            if len(self._said) == _ID_BYTES and not self.ended.done()
            else None
        )

    async def end(self) -> LastWord:
        """Stop whatever still runs."""
        with suppress(OSError):  # It has ended already.
            self._lifeline.shutdown(socket.SHUT_WR)
        return await asyncio.shield(self.ended)

    async def _last_word(self) -> LastWord:
        with self._lifeline as lifeline, suppress(ConnectionResetError):
            lifeline.setblocking(False)
            while more := await asyncio.get_running_loop().sock_recv(lifeline, 64):
                self._said += more
        word = self._said[_ID_BYTES:]
        if self._said and not word:  # It was killed, and its command's children are orphans.
            _end_session(int.from_bytes(self._said))
        return LastWord(*marshal.loads(word)) if word else LastWord()


def _end_session(leader: int) -> None:
    for name in filter(str.isdigit, os.listdir("/proc")):  # noqa: PTH208
        with suppress(OSError):
            if os.getsid(int(name)) == leader:
                os.kill(int(name), signal.SIGKILL)
