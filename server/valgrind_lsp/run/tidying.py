"""Remove what killed runs left, and keep the cache within its limit.

Invariant: whoever builds or runs holds a shared lock on the cache, and nothing is evicted without
the exclusive one. So the last job to finish trims the cache.
"""

import fcntl
import os
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

from valgrind_lsp.model.problem import Problem
from valgrind_lsp.run.folders import RUNS, cache_subfolder, locked, remove
from valgrind_lsp.workspace.files import modified
from valgrind_lsp.workspace.folders import cache_folder

MAX_CACHE_BYTES = 2 * 1024**3
SPARED_SECONDS = 3600  # Or a project larger than the limit would be built afresh at every save.

_MEASURE_SECONDS = 60  # Between walks of the whole cache.


@dataclass(frozen=True, slots=True, order=True)
class _Item:
    """An object, a program, a twin build folder or the like, which is evicted as a unit."""

    used: float
    size: int
    path: Path


@contextmanager
def cache_in_use() -> Iterator[None]:
    with ExitStack() as stack:
        with suppress(OSError, Problem):  # Whoever needs the cache will say what is wrong with it.
            stack.enter_context(locked(cache_subfolder(), fcntl.LOCK_SH))
        yield


@contextmanager
def cache_in_use_then_tidied() -> Iterator[None]:
    try:
        with cache_in_use():
            yield
    finally:
        tidy_cache()


def tidy_cache(*, thoroughly: bool = False) -> None:
    with suppress(OSError, Problem):
        stamp = cache_folder() / "measured"
        is_due = thoroughly or abs(time.time() - modified(stamp) / 1e9) > _MEASURE_SECONDS
        if is_due and _evict(_surplus()):
            stamp.touch()
    with suppress(OSError):
        for folder in (cache_folder() / RUNS).iterdir():
            with suppress(OSError), locked(folder, fcntl.LOCK_EX | fcntl.LOCK_NB) as is_abandoned:
                if is_abandoned:
                    remove(folder)


def _surplus() -> list[_Item]:
    kinds = (k for k in cache_folder().iterdir() if k.is_dir() and not k.is_symlink())
    items = sorted(_measured(path) for k in kinds if k.name != RUNS for path in k.iterdir())
    excess = sum(item.size for item in items) - MAX_CACHE_BYTES
    surplus = []
    for item in items:
        if excess > 0 and time.time() - item.used > SPARED_SECONDS:
            surplus.append(item)
            excess -= item.size
    return surplus


def _evict(items: list[_Item]) -> bool:
    """Move items aside for later deletion, which is too slow to do while holding the lock."""
    if not items:
        return True
    with locked(cache_folder(), fcntl.LOCK_EX | fcntl.LOCK_NB) as is_idle:
        if is_idle:
            trash = cache_subfolder(RUNS, f"evicted-{time.time_ns()}")
            for index, item in enumerate(items):
                item.path.rename(trash / str(index))
        return is_idle


def _measured(path: Path) -> _Item:
    """A folder's access time says nothing, as this walk sets it."""
    own = path.lstat()
    is_folder = path.is_dir() and not path.is_symlink()
    files = [] if is_folder else [own]
    for folder, _, names in os.walk(path) if is_folder else ():
        for name in names:
            with suppress(OSError):
                files.append(Path(folder, name).lstat())
    used = max((max(file.st_atime, file.st_mtime) for file in files), default=own.st_mtime)
    return _Item(used, sum(file.st_size for file in files), path)
