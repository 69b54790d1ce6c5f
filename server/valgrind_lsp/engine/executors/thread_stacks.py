"""Ask a Valgrind that is about to be stopped where each of its threads is.

Its own last words have the stack of only one thread.
"""

import os
import re
from contextlib import suppress
from pathlib import Path

from valgrind_lsp.formats.text_parts import parse_frame
from valgrind_lsp.model.problem import Problem
from valgrind_lsp.model.stack import Stack
from valgrind_lsp.system.installation import find_valgrind
from valgrind_lsp.system.process import Command, Runner
from valgrind_lsp.workspace.files import real_path

MAX_PROCESSES = 4

_PATIENCE_SECONDS = 3  # It answers in 0.2 s, or never if the kernel forbids ptrace.
_THREAD = re.compile(r"(?m)^Thread \d+: status.*\n((?:==.*\n)+)")
_FRAME = re.compile(r"(?:at|by) 0x[0-9A-F]+: (.*)")


class ThreadStacks:
    def __init__(self, folder: Path, valgrind: str | None) -> None:
        self._prefix, self._valgrind = folder / "vgdb", valgrind
        self.stacks: list[Stack] = []

    def flags(self) -> list[str]:
        try:
            os.mkfifo(self._prefix)
        except OSError:  # Valgrind would not start on a file system that has no pipes.
            return []
        return ["--vgdb=yes", f"--vgdb-prefix={self._prefix}"]

    async def ask(self) -> None:
        folder = self._prefix.parent
        pids = sorted(map(int, re.findall(r"from-vgdb-to-(\d+)", " ".join(os.listdir(folder)))))  # noqa: PTH208
        vgdb = real_path(find_valgrind(self._valgrind)).with_name("vgdb")
        for pid in [each for each in pids if Path(f"/proc/{each}").exists()][:MAX_PROCESSES]:
            words = [
                str(vgdb),
                f"--vgdb-prefix={self._prefix}",
                f"--pid={pid}",
                "v.info",
                "scheduler",
            ]
            with suppress(Problem):
                asking = Command(words, folder, timeout=_PATIENCE_SECONDS)
                threads = _THREAD.findall((await Runner().run(asking)).output)
                self.stacks += (tuple(map(parse_frame, _FRAME.findall(each))) for each in threads)
