"""Walk a workspace, without going where none of its own files are."""

import os
from collections.abc import Collection, Iterator
from pathlib import Path

MAX_FOLDERS = 50_000

_NEVER = ("CMakeFiles", "node_modules", "__pycache__", "site-packages", "autom4te.cache")


def walk(top: Path, hidden: Collection[str] = ()) -> Iterator[tuple[Path, list[str], list[str]]]:
    """As `os.walk`, in order. Of the hidden folders, only those named are entered."""
    for count, (folder, subfolders, files) in enumerate(os.walk(top)):
        if count == MAX_FOLDERS:
            return
        subfolders[:] = sorted(
            name for name in subfolders if name in hidden or (name[0] != "." and name not in _NEVER)
        )
        yield Path(folder), subfolders, files


def folders_with(name: str, top: Path, depth: int) -> Iterator[Path]:
    """The outermost folders under `top`, itself included, that hold `name`."""
    for folder, subfolders, _ in walk(top, hidden=(".build", ".builds")):
        has_it = (folder / name).exists()
        if has_it:
            yield folder
        if (has_it and folder != top) or len(folder.parts) - len(top.parts) >= depth:
            subfolders.clear()


def modified(path: Path) -> int:
    """In nanoseconds; 0 for a file that is not there."""
    try:
        return path.stat().st_mtime_ns
    except OSError:
        return 0
