"""A disposable copy of the working folder, in which a program runs on save.

Small files are copied, so the program can change them. Where the kernel refuses writes to the
user's files, all others are linked, so the program can still read them.
"""

import os
import shutil
from collections import deque
from collections.abc import Collection, Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import islice
from pathlib import Path

from valgrind_lsp.system.confinement import Writable
from valgrind_lsp.workspace.files import real_path
from valgrind_lsp.workspace.workspace import Workspace

MAX_COPIED_FILE_BYTES = 4 * 1024**2
MAX_COPIED_BYTES = 32 * 1024**2
MAX_COPIED_ENTRIES = 2000
MAX_LINKED_ENTRIES = 10_000  # Of one folder.
MAX_LINKS = 2000  # After this many, whole folders are linked.
MAX_WRITTEN_BYTES = 128 * 1024**2
MAX_WRITTEN_ENTRIES = 10_000


@dataclass(frozen=True, slots=True)
class Scratch:
    top: Path  # Stands for `/`.
    folder: Path  # The copy.
    left_out: tuple[Path, ...]
    missed: tuple[Path, ...]  # Left out, though the program names them.

    def with_the_rest_linked(self) -> "Scratch":
        """Only for a run whose writes the kernel confines."""
        folders = [Path(name) for name, _, _ in os.walk(self.top)]
        links = 0
        for folder in sorted(folders, key=lambda each: len(each.parts)):
            original = "/" / folder.relative_to(self.top)
            # In a huge tree, one link stands for each distant folder of which nothing was copied.
            is_spare = links > MAX_LINKS and _is_empty(folder) and not _is_empty(original)
            if is_spare and folder != self.folder:
                folder.rmdir()
                folder.symlink_to(original)
            else:
                made = link_what_is_missing(original, folder)
                if folder.is_relative_to(self.folder):
                    links += made
        return replace(self, left_out=(), missed=())

    def lead_to(self, real_paths: Iterable[Path]) -> None:
        """Make the relative names of these paths lead to the real ones."""
        for path in real_paths:
            copy = self.top / path.relative_to("/")
            # Below a link, the name leads to the real path already.
            if copy != self.top and real_path(copy.parent) == copy.parent:
                copy.parent.mkdir(parents=True, exist_ok=True)
                shutil.rmtree(copy, ignore_errors=True)
                copy.unlink(missing_ok=True)
                copy.symlink_to(path)

    def hand_back(self, writable: Writable) -> None:
        """Copy new files that match `writable` from the scratch copy to the real folder."""
        for relative, entry in _entries(self.top, hidden=True) if writable.patterns else ():
            if entry.is_file(follow_symlinks=False) and writable.allows(real := "/" / relative):
                real.parent.mkdir(parents=True, exist_ok=True)
                shutil.copy(entry.path, real)

    def is_overfull(self) -> bool:
        size = 0
        entries = (entry for _, entry in _entries(self.top, hidden=True) if not entry.is_symlink())
        for count, entry in enumerate(entries):
            with suppress(OSError):
                size += entry.stat(follow_symlinks=False).st_size
            too_many = count > MAX_COPIED_ENTRIES + MAX_WRITTEN_ENTRIES
            if too_many or size > MAX_COPIED_BYTES + MAX_WRITTEN_BYTES:
                return True
        return False


def make_scratch(
    workspace: Workspace,
    original: Path,
    top: Path,
    named: Iterable[str],
    but: Collection[Path] = (),
) -> Scratch:
    """`named` holds strings that may be the paths of data. Folders in `but` are not copied."""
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
    for count, (relative, entry) in enumerate(_entries(original, hidden=False, but=but)):
        if count == MAX_COPIED_ENTRIES:
            left_out.append(relative)
            break
        if entry.is_dir(follow_symlinks=False):
            (folder / relative).mkdir(exist_ok=True)
        elif entry.is_symlink() and (inner := _within(real_path(entry.path), original)):
            with suppress(FileExistsError):  # Both names then lead to one copy.
                (folder / relative).symlink_to(folder / inner)
        elif not copied(relative, MAX_COPIED_FILE_BYTES):
            left_out.append(relative)
    return Scratch(top, folder, tuple(left_out), tuple(missed))


def _within(path: Path, folder: Path) -> Path | None:
    return path.relative_to(folder) if path.is_relative_to(folder) else None


def _entries(
    top: Path, *, hidden: bool, but: Collection[Path] = ()
) -> Iterator[tuple[Path, os.DirEntry[str]]]:
    """Breadth first, so that a limit cuts what is farthest from the program."""
    pending = deque([Path()])
    while pending:
        parent = pending.popleft()
        with suppress(OSError), os.scandir(top / parent) as entries:
            for entry in entries:
                if entry.is_dir(follow_symlinks=False):
                    if (entry.name.startswith(".") and not hidden) or Path(entry.path) in but:
                        continue
                    pending.append(parent / entry.name)
                yield parent / entry.name, entry


def link_what_is_missing(original: Path, copy: Path) -> int:
    """Make the rest of a folder readable through its copy, and count the new links.

    The kernel must be refusing writes.
    """
    missing: set[str] = set()
    with suppress(OSError):
        names = {path.name for path in islice(original.iterdir(), MAX_LINKED_ENTRIES)}
        missing = names - {path.name for path in copy.iterdir()}
        for name in missing:
            (copy / name).symlink_to(original / name)
    return len(missing)


def _is_empty(folder: Path) -> bool:
    with suppress(OSError):
        return not any(folder.iterdir())
    return True
