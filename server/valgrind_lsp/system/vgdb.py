"""Send commands to the processes of a running Valgrind, through `vgdb`.

Its pipes lie in a folder of the run's own, within a cache that only the user can enter.
"""

import asyncio
import os
import re
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from pathlib import Path

from valgrind_lsp.system.activity import activity_of
from valgrind_lsp.system.installation import find_vgdb
from valgrind_lsp.system.process import Command, Runner

MAX_PROCESSES = 64
BLOCKED_SECONDS = 1  # With `ptrace`, vgdb wakes a process in a tenth of this.
LAST_SECONDS = 30  # For an answer that we no longer wait for patiently.

_POLL_SECONDS = 0.2
_PIPE = re.compile(r"vgdb-from-vgdb-to-(\d+)-by-(.*?)-on-(.*)")


class Channel:
    def __init__(self, folder: Path, valgrind: str | None) -> None:
        self.folder, self._valgrind = folder, valgrind
        self.is_patient = True  # It waits for a process that cannot be woken.
        self.on_blocked: Callable[[str], None] = lambda _call: None
        self._asking: dict[int, asyncio.Task[bool]] = {}

    def flags(self) -> list[str]:
        try:
            os.mkfifo(self.folder / "vgdb")
        except OSError:  # Valgrind would not start on a file system that has no pipes.
            return []
        # Valgrind then looks for a command at each system call, which costs it one comparison.
        return ["--vgdb=yes", f"--vgdb-prefix={self.folder}/vgdb", "--vgdb-poll=1"]

    @property
    def has_pipes(self) -> bool:
        return any(self.folder.glob("vgdb-shared-mem*"))

    def processes(self) -> list[int]:
        """Those that can be asked."""
        return sorted(self._pipes())[:MAX_PROCESSES]

    def all_processes(self) -> set[int]:
        """Those that are running, whether or not they can be asked."""
        pipes = filter(None, map(_PIPE.fullmatch, os.listdir(self.folder)))  # noqa: PTH208
        return {int(each[1]) for each in pipes if Path(f"/proc/{each[1]}/cwd").is_symlink()}

    async def ask(self, command: Callable[[int], Sequence[str]]) -> dict[int, Path]:
        """Gives the file with the answer of each process that gave one. `command` takes its id."""
        pipes = self._pipes()
        self._asking = {pid: task for pid, task in self._asking.items() if not task.done()}
        new = {
            pid: asyncio.create_task(self._ask(pipes[pid], command(pid)))
            for pid in sorted(pipes.keys() - self._asking.keys())[:MAX_PROCESSES]
        }
        self._asking |= new
        await self._wait_for(new)
        return {
            pid: self._answer_of(pid)
            for pid, t in new.items()
            if t.done() and not t.cancelled() and t.result()
        }

    async def aclose(self) -> None:
        """Only once the program has ended, which may not survive the end of its vgdb."""
        self.is_patient = False
        for task in self._asking.values():
            task.cancel()
        await asyncio.gather(*self._asking.values(), return_exceptions=True)

    async def _wait_for(self, tasks: dict[int, asyncio.Task[bool]]) -> None:
        before, has_told = None, False
        moved = patient = time.monotonic()
        while pending := {pid: task for pid, task in tasks.items() if not task.done()}:
            activity, now = activity_of(pending), time.monotonic()
            moved = moved if activity.waits and activity == before else now
            patient, before = now if self.is_patient else patient, activity
            is_blocked = now - moved >= BLOCKED_SECONDS
            if not self.is_patient and (is_blocked or now - patient > LAST_SECONDS):
                return
            if is_blocked and not has_told:
                has_told = True
                self.on_blocked(activity.call)
            await asyncio.wait(pending.values(), timeout=_POLL_SECONDS)

    async def _ask(self, pipe: re.Match[str], words: Sequence[str]) -> bool:
        pid, user, host = pipe.groups()
        how = f"--vgdb-prefix={self.folder}/vgdb", f"--pid={pid}", "--max-invoke-ms=20"
        # It names the pipes after its own environment, and the program's may differ.
        env = {"LOGNAME": user, "HOST": host}
        with self._answer_of(int(pid)).open("wb") as answer:
            vgdb = [find_vgdb(self._valgrind), *how, *words]
            outcome = await Runner().run(Command(vgdb, self.folder, env, stdout=answer.fileno()))
        return outcome.exit_code == 0

    def _answer_of(self, pid: int) -> Path:
        return self.folder / f"answer.{pid}"

    def _pipes(self) -> dict[int, re.Match[str]]:
        pipes = filter(None, map(_PIPE.fullmatch, os.listdir(self.folder)))  # noqa: PTH208
        return {int(each[1]): each for each in pipes if self._can_answer(int(each[1]))}

    def _can_answer(self, pid: int) -> bool:
        """Valgrind dies if it cannot open its pipe, as after a `setuid` or a `chroot`."""
        with suppress(OSError):
            status = Path(f"/proc/{pid}/status").read_bytes()
            is_ours = re.search(rb"\nUid:\t\d+\t%d\t" % os.geteuid(), status)
            return bool(is_ours) and Path(f"/proc/{pid}/root{self.folder}").exists()
        return False
