"""The memory that a program maps for itself, from Valgrind's trace of its system calls."""

import mmap
import re
from collections import Counter, defaultdict

_CALL = re.compile(
    rb"SYSCALL\[(?P<pid>\d+),\d+\]\( *\d+\) (?:"
    rb"sys_mmap2? \( \w+, (?P<size>\d+), \d+, (?P<flags>\d+),[^\n]*?Success\(0x(?P<at>\w+)\)"
    rb"|sys_munmap \( 0x(?P<start>[0-9a-f]+), (?P<length>\d+))"
)
_MAP_FIXED = 0x10
# The loader places a library's zeroed data at a fixed address, and a thread's stack is no heap.
_NOT_HEAP = _MAP_FIXED | mmap.MAP_STACK


class Mappings:
    """Only anonymous ones count, since a mapped file is no allocation."""

    def __init__(self) -> None:
        self.peak = 0  # The most that one process had at once.
        self._sizes: dict[bytes, dict[int, int]] = defaultdict(dict)  # By process and address.
        self._totals: Counter[bytes] = Counter()

    def take(self, log: bytes) -> None:
        for call in _CALL.finditer(log):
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
