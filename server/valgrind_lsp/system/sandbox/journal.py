"""What the commands of one sandbox have created among the user's files, so that it can be removed.

Invariant: imports only the standard library, and little of that, as `supervisor.py` loads it.
"""

import marshal
import os
import stat

from valgrind_lsp.system.sandbox.changes import status_of

_CREATED, _LEFT = b"/created", b"/left"

_Stamp = tuple[int, int] | None  # The time of modification, and the size.


class Journal:
    """One command's part. Its `folder` is shared, as one test may leave a file for the next."""

    def __init__(self, folder: bytes) -> None:
        self._folder, self._read_bytes = folder, 0
        self._created, self._touched = set[bytes](), set[bytes]()
        self._times: dict[bytes, int] = {}  # Of the user's folders, before we added to them.

    def touches(self, path: bytes, *, exists: bool) -> bool:
        """False if the path is the user's own."""
        if path not in self._ours():
            if exists:
                return False
            if (folder := os.path.dirname(path)) not in self._created:
                self._times.setdefault(folder, os.stat(folder).st_mtime_ns)
            append(self._folder + _CREATED, path + b"\0")
        self._touched.add(path)
        return True

    def moves(self, old: bytes, new: bytes) -> None:
        """Before a folder is renamed."""
        if new in self._touched and os.path.isdir(old):
            closed = self._open_folders(old + b"/")
            for folder, subfolders, names in os.walk(old):
                for path in (folder + b"/" + name for name in (*subfolders, *names)):
                    if old not in self._created or path in self._created:
                        self._touched.add(moved := new + path[len(old) :])
                        append(self._folder + _CREATED, moved + b"\0")
            _restore(closed)

    def finish(self) -> None:
        if self._touched:
            closed = self._open_folders(b"/")
            stamps = {path: _stamp_of(path) for path in self._touched}
            _restore(closed)
            append(self._folder + _LEFT, marshal.dumps((stamps, self._times)))

    def _open_folders(self, below: bytes) -> dict[bytes, int]:
        """A program may close a folder that it made, even to itself. Gives the modes they had."""
        closed, ours = {}, self._ours()
        for folder in sorted(ours.intersection(map(os.path.dirname, ours))):
            status = status_of(folder) if (folder + b"/").startswith(below) else None
            if status and stat.S_ISDIR(status.st_mode) and ~status.st_mode & stat.S_IRWXU:
                closed[folder] = status.st_mode
                _set_mode(folder, status.st_mode | stat.S_IRWXU)
        return closed

    def _ours(self) -> set[bytes]:
        with open(self._folder + _CREATED, "a+b") as file:
            file.seek(self._read_bytes)
            news = file.read()
        self._read_bytes += len(news)
        self._created.update(news.split(b"\0"))
        return self._created


def remove_created(folder: bytes) -> None:
    """Only what is still as a command left it."""
    from contextlib import suppress  # The supervisor never calls this.

    stamps, times = _left_in(folder)
    folders = set()
    for path in sorted(filter(stamps.get, stamps)):  # Outer ones first, which may be closed.
        with suppress(OSError):
            if stat.S_ISDIR(mode := os.lstat(path).st_mode):
                folders.add(path)
                os.chmod(path, mode | stat.S_IRWXU)
    for path in sorted(filter(stamps.get, stamps), reverse=True):
        with suppress(OSError):
            if path in folders:
                os.rmdir(path)
            elif _stamp_of(path) == stamps[path]:
                os.unlink(path)
    for path, moment in times.items():
        with suppress(OSError):
            if not (status := os.stat(path)).st_mode & stat.S_ISVTX:  # All of us write in those.
                os.utime(path, ns=(status.st_atime_ns, moment))


def append(file: bytes, data: bytes) -> None:
    with open(file, "ab", buffering=0) as stream:
        stream.write(data)


def _restore(modes: dict[bytes, int]) -> None:
    for folder in reversed(modes):
        _set_mode(folder, modes[folder])


def _set_mode(folder: bytes, mode: int) -> None:
    try:
        os.chmod(folder, mode)
    except OSError:  # Another command has just removed it.
        return


def _left_in(folder: bytes) -> tuple[dict[bytes, _Stamp], dict[bytes, int]]:
    """The last stamp of each path, and the first time of each folder."""
    stamps, times = dict[bytes, _Stamp](), dict[bytes, int]()
    try:
        with open(folder + _LEFT, "rb") as file:
            while True:
                more, earlier = marshal.load(file)
                stamps |= more
                times |= {path: min(each, times.get(path, each)) for path, each in earlier.items()}
    except (OSError, EOFError, ValueError):
        return stamps, times


def _stamp_of(path: bytes) -> _Stamp:
    return (status.st_mtime_ns, status.st_size) if (status := status_of(path)) else None
