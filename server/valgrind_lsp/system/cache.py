"""The cache: a private folder for each run, and what keeps the whole within its limit.

Invariant: whoever builds or runs has a claim on the cache, and nothing is evicted while there is
one. So the last job to finish trims the cache.
"""

import errno
import os
import shutil
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

from valgrind_lsp.model.problem import Problem
from valgrind_lsp.system.claims import claim, has_live_claim, is_live, sole_claim
from valgrind_lsp.system.sandbox.journal import remove_created
from valgrind_lsp.workspace.files import modified
from valgrind_lsp.workspace.folders import cache_folder, digest

RUNS, CLAIMS = "runs", "claims"

_LEAST_FREE_BYTES = 64 * 1024

MAX_CACHE_BYTES = 2 * 1024**3
SPARED_SECONDS = 3600  # Or a project larger than the limit would be built afresh at every save.

_ABANDONED_SECONDS = 86400  # Another machine may be asleep, and its runs take little room.
_RETRY_SECONDS = 0.05
_MEASURE_SECONDS = 60  # Between walks of the whole cache.


def cache_subfolder(*names: str) -> Path:
    folder = cache_folder().joinpath(*names)
    with _writing():
        cache_folder().mkdir(mode=0o700, parents=True, exist_ok=True)
        try:
            folder.mkdir(parents=True, exist_ok=True)
        except (FileExistsError, NotADirectoryError):  # Damage: a file has taken a folder's name.
            for each in (cache_folder().joinpath(*names[: n + 1]) for n in range(len(names))):
                if not each.is_dir():
                    each.unlink(missing_ok=True)
            folder.mkdir(parents=True, exist_ok=True)
        if not os.access(folder, os.W_OK):
            raise PermissionError(errno.EACCES, f"{folder.name} is read-only")
    return folder.resolve()


@contextmanager
def run_folder() -> Iterator[Path]:
    runs = cache_subfolder(RUNS)
    if is_disk_full():
        raise disk_full(cache_folder())
    with ExitStack() as stack:
        with _writing():
            folder = stack.enter_context(claim(runs))
        stack.callback(remove, folder)
        yield folder


@contextmanager
def turn(*subject: object) -> Iterator[bool]:
    """False if someone else is at work on the same subject."""
    with ExitStack() as stack:
        with _writing():
            is_ours = stack.enter_context(sole_claim(cache_subfolder(CLAIMS, digest(*subject))))
        yield is_ours


def remove(path: Path) -> None:
    """Whatever is there. A link is not followed."""
    shutil.rmtree(path, ignore_errors=True)
    if path.is_symlink() or not path.is_dir():
        with suppress(FileNotFoundError, NotADirectoryError):
            path.unlink()
    else:  # A program may have made a folder that cannot be written to.
        for parent, subfolders, _ in os.walk(path):
            for subfolder in (Path(parent, name) for name in subfolders):
                with suppress(OSError):
                    if not subfolder.is_symlink():
                        subfolder.chmod(0o700)
        shutil.rmtree(path, ignore_errors=True)


def place_for(file: Path) -> Path:
    """A file of the cache that is about to be replaced, with no folder in its way."""
    if file.is_dir():
        remove(file)
    return file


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
            stack.enter_context(claim(cache_subfolder(CLAIMS, "users")))
            while has_live_claim(cache_subfolder(CLAIMS, "evicting")):  # That takes a moment.
                time.sleep(_RETRY_SECONDS)
        yield


def tidy_cache(*, thoroughly: bool = False) -> None:
    with suppress(OSError, Problem):
        stamp = cache_folder() / "measured"
        is_due = thoroughly or abs(time.time() - modified(stamp) / 1e9) > _MEASURE_SECONDS
        if is_due and _evict(_surplus()):
            stamp.touch()
    with suppress(OSError):
        for folder in (cache_folder() / RUNS).iterdir():
            if not is_live(folder, _ABANDONED_SECONDS):
                remove_created(bytes(folder))
                remove(folder)


def _surplus() -> list[_Item]:
    kinds = (k for k in cache_folder().iterdir() if k.is_dir() and not k.is_symlink())
    items = sorted(
        _measured(path) for k in kinds if k.name not in (RUNS, CLAIMS) for path in k.iterdir()
    )
    excess = sum(item.size for item in items) - MAX_CACHE_BYTES
    surplus = []
    for item in items:
        if excess > 0 and time.time() - item.used > SPARED_SECONDS:
            surplus.append(item)
            excess -= item.size
    return surplus


def _evict(items: list[_Item]) -> bool:
    """They are only moved while others have to wait, and deleted afterwards."""
    if not items:
        return True
    with claim(cache_subfolder(RUNS)) as trash:
        try:
            with claim(cache_subfolder(CLAIMS, "evicting")):
                if has_live_claim(cache_subfolder(CLAIMS, "users")):
                    return False
                for index, item in enumerate(items):
                    shutil.move(item.path, trash / str(index))
                return True
        finally:
            remove(trash)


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
