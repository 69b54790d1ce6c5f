"""Our end of `supervisor.py`, which can be started before its command is known."""

import asyncio
import marshal
import os
import socket
import subprocess
import sys
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from valgrind_lsp.run.confinement import Rules

_SCRIPT = Path(__file__).with_name("supervisor.py")


@dataclass(frozen=True, slots=True)
class Supervisor:
    process: asyncio.subprocess.Process
    _lifeline: socket.socket

    @classmethod
    async def start(cls) -> "Supervisor":
        ours, theirs = socket.socketpair()
        with theirs:
            process = await asyncio.create_subprocess_exec(
                *(sys.executable, "-I", "-S", _SCRIPT),
                stdin=theirs.fileno(),
                stdout=subprocess.DEVNULL,
                start_new_session=True,
            )
        return cls(process, ours)

    def order(
        self,
        words: Sequence[str],
        cwd: Path,
        env: Mapping[str, str],
        streams: Sequence[int],
        limits: tuple[int, int],
        rules: Rules | None,
        *,
        interrupts: bool,
    ) -> None:
        """`streams` are the three standard ones; `limits` are niceness and a file's size."""
        variables = {os.fsencode(name): os.fsencode(value) for name, value in env.items()}
        order = [*map(os.fsencode, words)], bytes(cwd), variables, *limits, rules
        socket.send_fds(self._lifeline, [b"!"], streams)
        self._lifeline.sendall(marshal.dumps((order, interrupts)))

    def has_stopped_stragglers(self) -> bool:
        """Whether processes outlived the command, and had to be stopped. Ask before `end`."""
        try:
            return bool(self._lifeline.recv(1, socket.MSG_DONTWAIT))
        except OSError:
            return False

    async def end(self) -> int:
        """Stop whatever still runs. Gives the command's exit code."""
        self._lifeline.close()
        return await self.process.wait()
