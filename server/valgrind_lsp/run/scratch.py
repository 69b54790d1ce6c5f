"""A disposable copy of a folder, for a program that was saved rather than started on purpose."""

import os
import shutil
from collections import deque
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from itertools import islice
from pathlib import Path

from valgrind_lsp.workspace.workspace import Workspace, real_path

MAX_COPIED_FILE_BYTES = 4 * 1024**2
MAX_COPIED_BYTES = 32 * 1024**2
MAX_COPIED_ENTRIES = 2000
MAX_WRITTEN_BYTES = 128 * 1024**2
MAX_WRITTEN_ENTRIES = 10_000


@dataclass(frozen=True, slots=True)
class Scratch:
    top: Path
    folder: Path  # The copy.
    left_out: tuple[Path, ...]
    missed: tuple[Path, ...]  # Left out, though the program names them.

    def is_overfull(self) -> bool:
        size = 0
        for count, (_, entry) in enumerate(_entries(self.top, hidden=True)):
            with suppress(OSError):
                size += entry.stat(follow_symlinks=False).st_size
            too_many = count > MAX_COPIED_ENTRIES + MAX_WRITTEN_ENTRIES
            if too_many or size > MAX_COPIED_BYTES + MAX_WRITTEN_BYTES:
                return True
        return False


def make_scratch(workspace: Workspace, original: Path, top: Path, named: Iterable[str]) -> Scratch:
    """`named` holds the program's arguments and strings, which may be the paths of its data."""
    # The copy lies as deep as the original, so that a path such as `../data` stays inside.
    folder = top / original.relative_to("/")
    folder.mkdir(parents=True)
    room = MAX_COPIED_BYTES

    def copied(relative: Path, most: int) -> bool:
        nonlocal room
        # A link is copied as the file that it leads to: a write must not go through it.
        source, copy = real_path(original / relative), Path(os.path.normpath(folder / relative))
        with suppress(OSError):
            fits = workspace.can_read(source) and source.stat().st_size <= min(room, most)
            if fits and copy.is_relative_to(top) and not copy.exists():
                copy.parent.mkdir(parents=True, exist_ok=True)
                room -= Path(shutil.copy(source, copy)).stat().st_size
            return copy.is_relative_to(top) and copy.exists()
        return False

    wanted = (Path(name) for name in named if name[:1] != "/" and os.path.isfile(original / name))  # noqa: PTH113
    missed = [relative for relative in dict.fromkeys(wanted) if not copied(relative, room)]
    left_out = []
    for count, (relative, entry) in enumerate(_entries(original, hidden=False)):
        if count == MAX_COPIED_ENTRIES:
            left_out.append(relative)
            break
        if entry.is_dir(follow_symlinks=False):
            (folder / relative).mkdir(exist_ok=True)
        elif not copied(relative, MAX_COPIED_FILE_BYTES):
            left_out.append(relative)
    return Scratch(top, folder, tuple(left_out), tuple(missed))


def _entries(top: Path, *, hidden: bool) -> Iterator[tuple[Path, os.DirEntry[str]]]:
    """Breadth first, so that a limit cuts what is farthest from the program."""
    pending = deque([Path()])
    while pending:
        parent = pending.popleft()
        with suppress(OSError), os.scandir(top / parent) as entries:
            for entry in entries:
                if entry.is_dir(follow_symlinks=False):
                    if entry.name.startswith(".") and not hidden:
                        continue
                    pending.append(parent / entry.name)
                yield parent / entry.name, entry


def link_what_is_missing(original: Path, copy: Path) -> None:
    """Make the rest of a folder readable through its copy. The kernel must be refusing writes."""
    with suppress(OSError):
        names = {path.name for path in islice(original.iterdir(), MAX_COPIED_ENTRIES)}
        for name in names - {path.name for path in copy.iterdir()}:
            (copy / name).symlink_to(original / name)
