"""Claims on the cache, which need no `flock` and hold between machines that share a home folder.

A claim is a file or a folder whose name starts with its owner: a machine, a process and its start
time. On the owner's machine, the kernel says whether it still lives. Elsewhere only its heartbeat
does: the owner touches each of its claims every few seconds.
"""

import os
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import cache
from itertools import count
from pathlib import Path

from valgrind_lsp.workspace.files import modified
from valgrind_lsp.workspace.folders import digest

LEASE_SECONDS = 60  # With no heartbeat for this long, another machine's claim has lapsed.

_BEAT_SECONDS = 5
_numbers = count()
_held: set[Path] = set()


@contextmanager
def claim(parent: Path) -> Iterator[Path]:
    """A new, empty folder in `parent`. It goes afterwards, unless it was left with content."""
    folder = parent / f"{_owner()}-{next(_numbers)}"
    folder.mkdir(mode=0o700, exist_ok=True)
    _held.add(folder)
    try:
        yield folder
    finally:
        _held.discard(folder)
        with suppress(OSError):
            folder.rmdir()


@contextmanager
def sole_claim(parent: Path) -> Iterator[bool]:
    """Whether ours is the only one. Of two that claim at the same moment, neither may get it."""
    with claim(parent) as ours:
        yield not has_live_claim(parent, but=ours)


def has_live_claim(parent: Path, but: Path | None = None) -> bool:
    others = [each for each in parent.iterdir() if each != but]
    for lapsed in (each for each in others if not is_live(each)):
        with suppress(OSError):
            lapsed.rmdir()
    return any(map(is_live, others))


def is_live(claimed: Path, lease_seconds: float = LEASE_SECONDS) -> bool:
    machine, _, process = claimed.name.rpartition("-")[0].partition("-")
    if machine == _machine():
        return claimed.exists() and process == _process(process.partition("-")[0])
    return abs(time.time() - modified(claimed) / 1e9) < lease_seconds


@cache
def _owner() -> str:
    threading.Thread(target=_beat, daemon=True).start()
    return f"{_machine()}-{_process('self')}"


def _beat() -> None:
    while True:
        time.sleep(_BEAT_SECONDS)
        for folder in list(_held):
            with suppress(OSError):
                os.utime(folder)


@cache
def _machine() -> str:
    """Within one of these, a process number means one process. A container has its own."""
    boot = Path("/proc/sys/kernel/random/boot_id").read_text()
    return digest(boot, Path("/proc/self/ns/pid").readlink())[:6]


def _process(number: str) -> str | None:
    """None if it has ended. The name is short, as a socket in a run's folder needs a short path."""
    try:
        pid, _, rest = Path(f"/proc/{number}/stat").read_bytes().partition(b" ")
    except OSError:
        return None
    state, *fields = rest.rpartition(b")")[2].split()
    return None if state == b"Z" else f"{int(pid)}-{int(fields[18]) % 4096:x}"
