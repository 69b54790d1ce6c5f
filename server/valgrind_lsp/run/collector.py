"""Look after Valgrind's files while it runs, because each `exec` would empty them.

A report is moved aside as soon as it appears, so the next program of that process makes a new one.
The log, which all processes share, is a named pipe that we copy from.
"""

import fcntl
import os
import re
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from itertools import count
from pathlib import Path

from valgrind_lsp.run.mappings import Mappings
from valgrind_lsp.run.reach import BLOCK
from valgrind_lsp.run.system_calls import SYSTEM_CALL, SystemCalls
from valgrind_lsp.run.valgrind import RAW_LOG, ReportFolder

TakeBlocks = Callable[[list[tuple[bytes, bytes]]], None]

_POLL_SECONDS = 0.01  # Valgrind needs over ten times as long to start a program.
_PIPE_BYTES = 1024**2
# Valgrind numbers a process's files, and starts again from 1 after an `exec`.
_FIRST_REPORT = re.compile(r"([\w-]+\.\d+\.1)((?:\.rank\d*)?\.xml)")


class Collector:
    def __init__(self, reports: ReportFolder, take_blocks: TakeBlocks | None) -> None:
        self._reports, self._take_blocks = reports, take_blocks
        self._numbers = count(1)
        self._moved: dict[str, Path] = {}  # The latest report of each process, by its first name.
        self._unfinished = b""
        self.calls = SystemCalls()
        self.mappings = Mappings()
        self.is_log_whole = True

    @contextmanager
    def collecting(self) -> Iterator[None]:
        # A pipe does not reach the other machines of a launcher, so there the log is a plain file.
        pipe = None if self._reports.by_rank else self._open_pipe()
        has_ended = threading.Event()

        def work() -> None:
            while not has_ended.wait(0 if self._drain(pipe) else _POLL_SECONDS):
                self._move_new_reports()

        thread = threading.Thread(target=work, daemon=True)
        thread.start()
        try:
            yield
        finally:
            has_ended.set()
            thread.join()
            self._finish(pipe)

    def _open_pipe(self) -> int:
        os.mkfifo(path := self._reports.path / f"valgrind{RAW_LOG}")
        pipe = os.open(path, os.O_RDWR | os.O_NONBLOCK)
        with suppress(OSError):  # The usual size only makes Valgrind wait for us more often.
            fcntl.fcntl(pipe, fcntl.F_SETPIPE_SZ, _PIPE_BYTES)
        return pipe

    def _drain(self, pipe: int | None) -> bool:
        """True if Valgrind writes so fast that it may be waiting for us."""
        data = b""
        with suppress(BlockingIOError):
            data = b"" if pipe is None else os.read(pipe, _PIPE_BYTES)
        whole, newline, self._unfinished = (self._unfinished + data).rpartition(b"\n")
        self._sort(whole + newline, "valgrind.txt")
        return len(data) >= _PIPE_BYTES // 32

    def _sort(self, lines: bytes, log_name: str) -> None:
        """Take out the blocks and the system calls. What is left is Valgrind's usual log."""
        if self._take_blocks and (blocks := BLOCK.findall(lines)):
            self._take_blocks(blocks)
        lines = BLOCK.sub(b"", lines)
        self.calls.take(lines)
        if self.calls.is_traced:
            self.mappings.take(lines)
            lines = SYSTEM_CALL.sub(b"", lines)
        if rest := lines.lstrip(b"\n"):
            # A full disk is noticed when the run ends.
            with suppress(OSError), (self._reports.path / log_name).open("ab") as log:
                log.write(rest)

    def _move_new_reports(self) -> None:
        for name in os.listdir(self._reports.path):  # noqa: PTH208
            if parts := _FIRST_REPORT.fullmatch(name):
                aside = (
                    self._reports.path / f"{parts[1]}.before-exec{next(self._numbers)}{parts[2]}"
                )
                with suppress(OSError):
                    self._moved[name] = (self._reports.path / name).rename(aside)

    def _finish(self, pipe: int | None) -> None:
        folder = self._reports.path
        if pipe is not None:
            while self._drain(pipe):
                pass
            os.close(pipe)
            self._sort(self._unfinished + b"\n", "valgrind.txt")
        else:
            logs = list(folder.glob(f"*{RAW_LOG}"))
            for raw in logs:
                self._sort(raw.read_bytes(), f"{raw.stem}.txt")
            # A second process may have emptied a plain file.
            self.is_log_whole = len(self._reports.reports()) <= len(logs)
        for name, aside in self._moved.items():
            if not (folder / name).exists():
                aside.rename(folder / name)
