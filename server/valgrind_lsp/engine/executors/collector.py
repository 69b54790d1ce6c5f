"""Look after Valgrind's files while it runs, because each `exec` would empty them.

A report is moved aside as soon as it appears, so the next program of that process makes a new one.
The log, which all processes share, is a named pipe that we copy from. Where there can be no pipe,
it is a plain file, and is moved aside like a report.
"""

import fcntl
import mmap
import os
import re
import threading
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from itertools import count
from pathlib import Path

from valgrind_lsp.reach.recording import without_blocks
from valgrind_lsp.system.valgrind import RAW_LOG, ReportFolder

TRACE_CALLS = "--trace-syscalls=yes"

# A call is printed in pieces, and the pieces of other processes may come between them.
SYSTEM_CALL = re.compile(
    rb"(?m)(SYSCALL\[|^ ?(-->|\[async\]|\[sync\]|\.\.\.)|^--\d+-- .*(Caught __NR_exit|really quit))"
    rb".*?(\n|(?===\d+==|--\d+--|vex \w+->IR))"
)

_CALL = re.compile(
    rb"SYSCALL\[(\d+),\d+\]\( *\d+\) (?:(?P<exec>sys_execve)|exit_group\( (?P<status>-?\d+)"
    rb"|(?P<wait>sys_wait4 \( -?\d+, 0x[1-9a-f]|sys_waitid))?"
)

_MAPPING = re.compile(
    rb"SYSCALL\[(?P<pid>\d+),\d+\]\( *\d+\) (?:"
    rb"sys_mmap2? \( \w+, (?P<size>\d+), \d+, (?P<flags>\d+),[^\n]*?Success\(0x(?P<at>\w+)\)"
    rb"|sys_munmap \( 0x(?P<start>[0-9a-f]+), (?P<length>\d+))"
)
_MAP_FIXED = 0x10
# The loader places a library's zeroed data at a fixed address, and a thread's stack is no heap.
_NOT_HEAP = _MAP_FIXED | mmap.MAP_STACK

TakeBlocks = Callable[[set[tuple[bytes, bytes]]], None]

_POLL_SECONDS = 0.01  # Valgrind needs over ten times as long to start a program.
_PIPE_BYTES = 1024**2
_LOG = f"valgrind{RAW_LOG}"
# Valgrind numbers a process's files, and starts again from 1 after an `exec`.
_FIRST_REPORT = re.compile(r"([\w-]+\.\d+\.1)((?:\.rank\d*)?\.xml)")


@dataclass(slots=True)
class SystemCalls:
    """By process id."""

    is_traced: bool = False
    replaced: set[int] = field(default_factory=set)  # Their last call was `exec`.
    exit_codes: dict[int, int] = field(default_factory=dict)
    asked_for_a_status: set[int] = field(default_factory=set)  # Of a child, by `wait`.

    def take(self, log: bytes) -> None:
        for call in _CALL.finditer(log):
            self.is_traced = True
            self.replaced.discard(pid := int(call[1]))
            if call["exec"]:
                self.replaced.add(pid)
            elif call["wait"]:
                self.asked_for_a_status.add(pid)
            elif call["status"]:
                self.exit_codes[pid] = int(call["status"]) & 0xFF


class Mappings:
    """Only anonymous ones count, since a mapped file is no allocation."""

    def __init__(self) -> None:
        self.peak = 0  # The most that one process had at once.
        self._sizes: dict[bytes, dict[int, int]] = defaultdict(dict)  # By process and address.
        self._totals: Counter[bytes] = Counter()

    def take(self, log: bytes) -> None:
        for call in _MAPPING.finditer(log):
            pid = call["pid"]
            if call["start"]:
                self._unmap(pid, int(call["start"], 16), int(call["length"]))
            elif int(call["flags"]) & (mmap.MAP_ANONYMOUS | _NOT_HEAP) == mmap.MAP_ANONYMOUS:
                self._map(pid, int(call["at"], 16), int(call["size"]))
                self.peak = max(self.peak, self._totals[pid])

    def _map(self, pid: bytes, start: int, size: int) -> None:
        if size > 0:
            self._totals[pid] += size - self._sizes[pid].get(start, 0)
            self._sizes[pid][start] = size

    def _unmap(self, pid: bytes, start: int, length: int) -> None:
        sizes, end = self._sizes[pid], start + length
        if sizes.get(start) == length:
            touched = [start]
        else:
            touched = [at for at, size in sizes.items() if at < end and start < at + size]
        for at in touched:
            size = sizes.pop(at)
            self._totals[pid] -= size
            self._map(pid, at, start - at)
            self._map(pid, end, at + size - end)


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
                if pipe is None:
                    self._move_new_log()

        thread = threading.Thread(target=work, daemon=True)
        thread.start()
        try:
            yield
        finally:
            has_ended.set()
            thread.join()
            self._finish(pipe)

    def _open_pipe(self) -> int | None:
        try:
            os.mkfifo(path := self._reports.path / _LOG)
        except OSError:  # Some file systems have no pipes.
            return None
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
        lines, blocks = without_blocks(lines)
        if self._take_blocks and blocks:
            self._take_blocks(blocks)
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

    def _move_new_log(self) -> None:
        with suppress(OSError):  # The name sorts before that of the log, and after earlier ones.
            aside = self._reports.path / f"earlier{next(self._numbers):09}{RAW_LOG}"
            (self._reports.path / _LOG).rename(aside)

    def _finish(self, pipe: int | None) -> None:
        folder = self._reports.path
        if pipe is not None:
            while self._drain(pipe):
                pass
            os.close(pipe)
            self._sort(self._unfinished + b"\n", "valgrind.txt")
        else:
            logs, by_rank = sorted(folder.glob(f"*{RAW_LOG}")), self._reports.by_rank
            for raw in logs:
                self._sort(raw.read_bytes(), f"{raw.stem}.txt" if by_rank else "valgrind.txt")
            # A second process may have emptied a rank's file, which is on another machine.
            self.is_log_whole = not by_rank or len(self._reports.reports()) <= len(logs)
        for name, aside in self._moved.items():
            if not (folder / name).exists():
                aside.rename(folder / name)
