"""A disposable copy of a folder, for a program that was saved rather than started on purpose."""

import os
import shutil
from collections import deque
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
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

    def is_overfull(self) -> bool:
        size = 0
        for count, (_, entry) in enumerate(_entries(self.top, hidden=True)):
            with suppress(OSError):
                size += entry.stat(follow_symlinks=False).st_size
            too_many = count > MAX_COPIED_ENTRIES + MAX_WRITTEN_ENTRIES
            if too_many or size > MAX_COPIED_BYTES + MAX_WRITTEN_BYTES:
                return True
        return False


def make_scratch(workspace: Workspace, original: Path, top: Path) -> Scratch:
    # The copy lies as deep as the original, so that a path such as `../data` stays inside.
    folder = top / original.relative_to("/")
    folder.mkdir(parents=True)
    room, left_out = MAX_COPIED_BYTES, []
    for count, (relative, entry) in enumerate(_entries(original, hidden=False)):
        if count == MAX_COPIED_ENTRIES:
            left_out.append(relative)
            break
        # A link is copied as the file that it leads to: a write must not go through it.
        source = real_path(entry.path)
        try:
            if entry.is_dir(follow_symlinks=False):
                (folder / relative).mkdir()
            elif workspace.can_read(source) and (size := source.stat().st_size) <= min(
                room, MAX_COPIED_FILE_BYTES
            ):
                shutil.copy(source, folder / relative)
                room -= size
            else:
                left_out.append(relative)
        except OSError:
            left_out.append(relative)
    return Scratch(top, folder, tuple(left_out))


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
