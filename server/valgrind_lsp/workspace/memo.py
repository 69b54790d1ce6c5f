"""Remember what was read from a file or a folder, for as long as it is unchanged.

Invariant: every call asks the file system for the stamp, so no change depends on an event arriving.
"""

import os
import time
from collections.abc import Callable
from pathlib import Path
from typing import Generic, NamedTuple, TypeVar

P = TypeVar("P", bound=Path | str)
T = TypeVar("T")

_SECOND = 10**9
_TICK = _SECOND // 50  # The kernel stamps files with a clock that lags by up to 10 ms.


class Stamp(NamedTuple):
    changed: int  # Unlike the time of modification, this cannot be set back.
    size: int
    inode: int

    @property
    def is_settled(self) -> bool:
        """Whether another change would give another stamp. Some file systems keep whole seconds."""
        return time.time_ns() - self.changed > (_TICK if self.changed % _SECOND else 2 * _SECOND)


def stamp_of(path: Path | str) -> Stamp | None:
    try:
        status = os.stat(path)  # noqa: PTH116
    except OSError:
        return None
    return Stamp(status.st_ctime_ns, status.st_size, status.st_ino)


class Memo(Generic[P, T]):
    """Callers share the value, so they must not change it. An exception is not remembered."""

    def __init__(self, read: Callable[[P], T], most: int) -> None:
        self._read, self._most = read, most
        self._known: dict[P, tuple[Stamp, T]] = {}

    def __call__(self, path: P) -> T:
        stamp, known = stamp_of(path), self._known.get(path)
        if known and known[0] == stamp:
            return known[1]
        is_settled = stamp is not None and stamp.is_settled  # Before the read, which takes time.
        value = self._read(path)
        if stamp and is_settled:
            if not known and len(self._known) >= self._most:
                self._known.clear()
            self._known[path] = stamp, value
        return value

    def is_current(self, path: P) -> bool:
        known = self._known.get(path)
        return known is not None and known[0] == stamp_of(path)


def until_changed(most: int) -> Callable[[Callable[[P], T]], Memo[P, T]]:
    """For a function whose result depends only on what is at its path. Keeps `most` paths."""
    return lambda read: Memo(read, most)
