"""The cache folder, and in it a private folder for each run.

Invariant: a run's folder is locked while the run lives, so an unlocked one is abandoned.
"""

import errno
import fcntl
import os
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from valgrind_lsp.model.problem import Problem
from valgrind_lsp.workspace.folders import cache_folder

RUNS = "runs"

_LEAST_FREE_BYTES = 64 * 1024


def cache_subfolder(*names: str) -> Path:
    folder = cache_folder().joinpath(*names)
    with _writing():
        cache_folder().mkdir(mode=0o700, parents=True, exist_ok=True)
        folder.mkdir(parents=True, exist_ok=True)
        if not os.access(folder, os.W_OK):
            raise PermissionError(errno.EACCES, f"{folder.name} is read-only")
    return folder.resolve()


@contextmanager
def run_folder() -> Iterator[Path]:
    runs = cache_subfolder(RUNS)
    if is_disk_full():
        raise disk_full(cache_folder())
    while True:  # Until it is locked, someone else may take it for abandoned.
        with _writing():
            folder = Path(tempfile.mkdtemp(dir=runs))
        with locked(folder, fcntl.LOCK_EX) as is_ours:
            if is_ours and folder.exists():
                try:
                    yield folder
                finally:
                    remove(folder)
                return


@contextmanager
def locked(folder: Path, how: int) -> Iterator[bool]:
    """Lock a folder. False if it is gone or, with `LOCK_NB`, if another process has the lock."""
    try:
        descriptor = os.open(folder, os.O_RDONLY | os.O_DIRECTORY)
    except (FileNotFoundError, NotADirectoryError):
        descriptor = None
    if descriptor is None:
        yield False
        return
    try:
        is_ours = False
        with suppress(BlockingIOError):
            fcntl.flock(descriptor, how)
            is_ours = True
        yield is_ours
    finally:
        os.close(descriptor)


def remove(folder: Path) -> None:
    shutil.rmtree(folder, ignore_errors=True)
    if folder.exists():  # A program may have made a folder that cannot be written to.
        for parent, subfolders, _ in os.walk(folder):
            for subfolder in (Path(parent, name) for name in subfolders):
                with suppress(OSError):
                    if not subfolder.is_symlink():
                        subfolder.chmod(0o700)
        shutil.rmtree(folder, ignore_errors=True)


def is_disk_full() -> bool:
    with suppress(OSError):
        disk = os.statvfs(cache_folder())
        free = disk.f_bavail if os.geteuid() else disk.f_bfree
        return disk.f_blocks > 0 and free * disk.f_frsize < _LEAST_FREE_BYTES
    return False


def disk_full(folder: Path | None = None) -> Problem:
    which = f" that holds {folder}" if folder else ""
    return Problem(f"The disk{which} is full. Free some space, and run again.")


@contextmanager
def _writing() -> Iterator[None]:
    try:
        yield
    except OSError as error:
        if error.errno in (errno.ENOSPC, errno.EDQUOT):
            raise disk_full(cache_folder()) from None
        raise Problem(
            f"Cannot write to the cache folder {cache_folder()}: {error.strerror}. "
            "Make it writable, or set XDG_CACHE_HOME to a folder that is."
        ) from None
