"""A private folder for each run, removed afterwards, or by a later run if we were killed."""

import fcntl
import os
import shutil
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from valgrind_lsp.model.problem import Problem
from valgrind_lsp.workspace.folders import cache_folder

_UNCLAIMED_SECONDS = 5  # A new folder is unlocked for an instant.


def cache_subfolder(*names: str) -> Path:
    folder = cache_folder().joinpath(*names)
    try:
        cache_folder().mkdir(mode=0o700, parents=True, exist_ok=True)
        folder.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise Problem(
            f"Cannot write to the cache folder {cache_folder()}: {error.strerror}. "
            "Make it writable, or set XDG_CACHE_HOME to a folder that is."
        ) from None
    return folder.resolve()


@contextmanager
def run_folder() -> Iterator[Path]:
    runs = cache_subfolder("runs")
    for folder in runs.iterdir():
        with suppress(OSError):  # Locked: its run is alive.
            if time.time() - folder.stat().st_mtime > _UNCLAIMED_SECONDS:
                with _locked(folder):
                    shutil.rmtree(folder)
    folder = Path(tempfile.mkdtemp(dir=runs))
    with _locked(folder):
        try:
            yield folder
        finally:
            shutil.rmtree(folder, ignore_errors=True)


@contextmanager
def _locked(folder: Path) -> Iterator[None]:
    descriptor = os.open(folder, os.O_RDONLY | os.O_DIRECTORY)
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
        yield
    finally:
        os.close(descriptor)
