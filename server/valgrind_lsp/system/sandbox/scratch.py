"""A disposable copy of the working folder, in which a program runs on save with no overlay.

Small files are copied, so the program can change them. Where the kernel refuses writes to the
user's files, all others are linked, so the program can still read them.
"""

import os
import shutil
from collections import deque
from collections.abc import Collection, Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import islice
from pathlib import Path

from valgrind_lsp.workspace.files import real_path
from valgrind_lsp.workspace.workspace import Workspace

MAX_COPIED_FILE_BYTES = 4 * 1024**2
MAX_COPIED_BYTES = 32 * 1024**2
MAX_COPIED_ENTRIES = 2000
MAX_LINKED_ENTRIES = 10_000  # Of one folder.
MAX_LINKS = 2000  # After this many, whole folders are linked.

_NOT_COPIED = {".git", ".hg", ".svn", "CMakeFiles", "meson-private", ".fingerprint", "incremental"}


@dataclass(frozen=True, slots=True)
class Scratch:
    top: Path  # Stands for `/`.
    folders: tuple[Path, ...]  # The copies.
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
            if is_spare and folder not in self.folders:
                folder.rmdir()
                folder.symlink_to(original)
            else:
                made = link_what_is_missing(original, folder)
                if any(map(folder.is_relative_to, self.folders)):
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


def make_scratch(
    workspace: Workspace,
    originals: Sequence[Path],
    top: Path,
    named: Collection[str],
    but: Collection[Path] = (),
) -> Scratch:
    """`named` holds strings that may be the paths of data. Folders in `but` are not copied."""
    room = MAX_COPIED_BYTES

    def copy_of(path: Path) -> Path:
        # A copy lies as deep as its original, so that a path such as `../data` stays inside.
        return top / os.path.normpath(path).lstrip("/")

    def copied(path: Path, most: int) -> bool:
        nonlocal room
        # A link is copied as the file that it leads to: a write must not go through it.
        source, copy = real_path(path), copy_of(path)
        with suppress(OSError):
            fits = workspace.can_read(source) and source.stat().st_size <= min(room, most)
            if fits and not os.path.lexists(copy):
                copy.parent.mkdir(parents=True, exist_ok=True)
                room -= Path(shutil.copy2(source, copy)).stat().st_size
            return copy.exists()
        return False

    for original in originals:
        copy_of(original).mkdir(parents=True, exist_ok=True)
    wanted = (original / name for original in originals for name in named if name[:1] != "/")
    missed = [path for path in wanted if os.path.isfile(path) and not copied(path, room)]  # noqa: PTH113
    left_out = []
    for count, (path, entry) in enumerate(entries_below(originals, but)):
        if count == MAX_COPIED_ENTRIES:
            left_out.append(path)
            break
        if entry.is_dir(follow_symlinks=False):
            if entry.name not in _NOT_COPIED and path not in but:
                copy_of(path).mkdir(exist_ok=True)
        elif entry.is_symlink() and any(map(real_path(path).is_relative_to, originals)):
            with suppress(FileExistsError):  # Both names then lead to one copy.
                copy_of(path).symlink_to(copy_of(real_path(path)))
        elif not copied(path, MAX_COPIED_FILE_BYTES):
            left_out.append(path)
    return Scratch(top, tuple(map(copy_of, originals)), tuple(left_out), tuple(missed))


def entries_below(
    tops: Sequence[Path], but: Collection[Path] = ()
) -> Iterator[tuple[Path, os.DirEntry[str]]]:
    """Breadth first, so that a limit cuts what is farthest from the program."""
    pending = deque(tops)
    while pending:
        parent = pending.popleft()
        with suppress(OSError), os.scandir(parent) as entries:
            for entry in entries:
                yield (path := parent / entry.name), entry
                is_entered = entry.name not in _NOT_COPIED and path not in but and path not in tops
                if is_entered and entry.is_dir(follow_symlinks=False):
                    pending.append(path)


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
