"""A copy of the workspace in the cache, for a build that would write among the user's sources.

Invariant: a file is copied again only when its content has changed, so a build stays incremental.
"""

import filecmp
import os
import re
import shutil
import stat
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import msgspec

from valgrind_lsp.model.problem import Problem
from valgrind_lsp.source.languages import is_code
from valgrind_lsp.system.cache import remove
from valgrind_lsp.system.records import read_record, write_record
from valgrind_lsp.system.sandbox.confinement import has_guard, is_enforced
from valgrind_lsp.system.sandbox.scratch import link_what_is_missing
from valgrind_lsp.workspace.files import MAX_FILES, modified, real_path, walk
from valgrind_lsp.workspace.folders import cache_folder
from valgrind_lsp.workspace.memo import Stamp

MAX_COPIED_DATA_BYTES = 4 * 1024**2  # A larger file is linked, unless it is source.
MAX_COPIED_AT_ONCE = 3000  # In a tree with more files, a folder is linked until a build needs it.

# A folder with one of these files is another tool's, such as a build folder, and is left out.
_MARKS_OF_OTHER_TOOLS = {"CMakeCache.txt", "meson-private", "CACHEDIR.TAG", "config.status"}
_MARKS_OF_SOURCES = {"configure", "CMakeLists.txt"}  # Unless it was built among its sources.
_ONLY_READ = {".git", ".hg", ".svn", "node_modules"}


class _Wanted(msgspec.Struct):
    folders: frozenset[Path] | None


_Stamps = dict[bytes, Stamp | None]  # By the user's path. None if it must be compared again.


@dataclass(frozen=True)
class Mirror:
    original: Path
    home: Path  # Holds the copy, and whatever else its owner keeps about it.

    @cached_property
    def top(self) -> Path:
        """Stands for `/`. The copy lies as deep as the original, so that `../common` works."""
        return self.home / "tree"

    def copy_of(self, path: Path) -> Path:
        return self.top / str(path).lstrip("/")  # Much quicker than `relative_to`.

    def original_of(self, path: Path) -> Path:
        """A path outside the mirror stays as it is."""
        name, top = str(path), str(self.top)
        return Path(name.removeprefix(top) or "/") if f"{name}/".startswith(f"{top}/") else path

    def owns(self, copy: Path) -> bool:
        """Whether the path may be deleted. Below a symlink it is the user's own file."""
        return real_path(copy.parent).is_relative_to(real_path(self.top))

    def has_own_copy_of(self, path: Path) -> bool:
        copy = real_path(self.copy_of(path))
        return copy.exists() and copy.is_relative_to(real_path(self.top))

    def borrow(self, copy: Path) -> bool:
        """Symlink a path that was not copied, if the kernel keeps the original read-only."""
        if copy.exists() or not self.original_of(copy).exists() or not is_enforced():
            return False
        outermost = next(each for each in (*reversed(copy.parents), copy) if not each.exists())
        if not self.owns(outermost):
            return False
        outermost.unlink(missing_ok=True)  # It may be a link to another that was left out.
        outermost.symlink_to(self.original_of(outermost))
        return True

    @property
    def has_links(self) -> bool:
        """Whether some folders are only linked, as the tree is huge."""
        return self.wanted() is not None

    def wanted(self) -> frozenset[Path] | None:
        """The folders that are copied. None if all are."""
        return (read_record(self._wanted_file, _Wanted) or _Wanted(None)).folders

    def want(self, folders: Iterable[Path]) -> None:
        """Have the next update copy these, if they are only linked. Either path will do."""
        if (before := self.wanted()) is not None:
            own = (self.original_of(each) for each in set(folders))
            chains = {each for folder in own for each in (folder, *folder.parents)}
            inner = (each for each in chains - before if each.is_relative_to(self.original))
            if new := set(filter(Path.is_dir, inner)):
                write_record(self._wanted_file, _Wanted(before | new))

    def want_all(self) -> None:
        if self.has_links:
            write_record(self._wanted_file, _Wanted(None))

    def update(
        self,
        leaves_out: Callable[[Path], bool] = lambda _: False,
        needs: re.Pattern[str] | None = None,
    ) -> list[Path]:
        """Copy the workspace's changes, and list the copies. Build outputs are kept.

        With `needs`, a huge tree starts with only the folders that hold a file of such a name.
        """
        self.copy_of(self.original).mkdir(parents=True, exist_ok=True)
        if needs:
            self._choose_folders(needs)
        known, stamps, copies = read_record(self._index, _Stamps) or {}, _Stamps(), []
        last_built = modified(self._index)
        # Oldest first, so that files which changed together keep their order for `make`.
        entries = sorted(self._entries(leaves_out), key=lambda entry: entry[1].st_mtime_ns)
        # Before any copying, which may turn the folder of a removed file into a link.
        for name in known.keys() - {bytes(path) for path, _ in entries}:
            if self.owns(copy := self.copy_of(Path(os.fsdecode(name)))):
                with suppress(FileNotFoundError, IsADirectoryError, NotADirectoryError):
                    copy.unlink()
        for path, status in entries:
            name, copy = bytes(path), self.copy_of(path)
            stamp = Stamp(status.st_ctime_ns, status.st_size, status.st_ino)
            stamps[name] = stamp if stamp.is_settled else None
            with suppress(FileNotFoundError, PermissionError):  # It is gone, or is not ours.
                if known.get(name) != stamp or _has_changed_since(copy, last_built):
                    self._copy(path, status, copy, keeps_time=name not in known)
                copies.append(copy)
        if is_enforced():
            for folder in self.original.parents:
                for link in self.copy_of(folder).iterdir():
                    is_ours = link.is_symlink() and link.readlink() == folder / link.name
                    if is_ours and not os.path.lexists(folder / link.name):
                        link.unlink()  # In a folder such as `/tmp`, they would pile up.
                link_what_is_missing(folder, self.copy_of(folder))
        write_record(self._index, stamps)
        return copies

    @contextmanager
    def being_built(self) -> Iterator[None]:
        """A build may regenerate a copy. The next update undoes what a program writes later."""
        try:
            yield
        finally:
            self._index.touch()

    @property
    def _index(self) -> Path:
        return self.home / "mirrored.record"

    @property
    def _wanted_file(self) -> Path:
        return self.home / "wanted.record"

    def _choose_folders(self, needs: re.Pattern[str]) -> None:
        is_new = not (self._index.exists() or self._wanted_file.exists())
        if not has_guard():  # Only it can tell where a build wanted to write.
            self.want_all()
        elif is_new or self.has_links:
            listed = {folder: names for folder, _, names in walk(self.original)}
            if is_new and sum(map(len, listed.values())) > MAX_COPIED_AT_ONCE:
                write_record(self._wanted_file, _Wanted(frozenset([self.original])))
            self.want(f for f, names in listed.items() if any(map(needs.fullmatch, names)))

    def _entries(self, leaves_out: Callable[[Path], bool]) -> Iterator[tuple[Path, os.stat_result]]:
        """What is to be copied or linked. The folders around them are made on the way."""
        pending, count, cache = [self.original], 0, real_path(cache_folder())
        wanted = self.wanted()
        while pending:
            folder = pending.pop()
            try:
                with os.scandir(folder) as scan:
                    entries = {entry.name: entry.stat(follow_symlinks=False) for entry in scan}
            except (FileNotFoundError, PermissionError):
                continue
            is_marked = not _MARKS_OF_OTHER_TOOLS.isdisjoint(entries)
            is_other_tools = is_marked and _MARKS_OF_SOURCES.isdisjoint(entries)
            if folder == cache or (folder != self.original and is_other_tools):
                continue
            if (count := count + len(entries)) > MAX_FILES:
                raise Problem(
                    f"{self.original} holds more than {MAX_FILES:,} files, too many to copy for a "
                    "build. Describe the program as a target with a `build` command."
                )
            _make_folder(self.copy_of(folder))
            for name, status in entries.items():
                path = folder / name
                if leaves_out(path):
                    continue
                if stat.S_ISREG(status.st_mode) or stat.S_ISLNK(status.st_mode):
                    yield path, status
                elif stat.S_ISDIR(status.st_mode):
                    is_wanted = name not in _ONLY_READ and (wanted is None or path in wanted)
                    if is_wanted and not (path / "pyvenv.cfg").exists():
                        pending.append(path)
                    elif is_enforced():
                        yield path, status

    def _copy(self, path: Path, status: os.stat_result, copy: Path, *, keeps_time: bool) -> None:
        if link := self._link_for(path, status):
            if not (copy.is_symlink() and copy.readlink() == link):
                remove(copy)
                copy.symlink_to(link)
        elif copy.is_file() and not copy.is_symlink() and _has_same_content(path, copy):
            shutil.copymode(path, copy)
        else:
            remove(copy)
            shutil.copy(path, copy)
            # An edit gets the present time, or `make` would miss a file restored with an older one.
            moment = min(status.st_mtime_ns, time.time_ns()) if keeps_time else time.time_ns()
            os.utime(copy, ns=(moment, moment))

    def _link_for(self, path: Path, status: os.stat_result) -> Path | None:
        """Where the copy should lead, if it is to be a link."""
        if stat.S_ISLNK(status.st_mode):
            target = real_path(path)
            return self.copy_of(target) if target.is_relative_to(self.original) else target
        is_large_data = status.st_size > MAX_COPIED_DATA_BYTES and not is_code(path)
        # Only the kernel can stop a write through a link to the user's file.
        return path if stat.S_ISDIR(status.st_mode) or (is_large_data and is_enforced()) else None


def _has_changed_since(copy: Path, moment: int) -> bool:
    try:
        return copy.lstat().st_ctime_ns > moment
    except FileNotFoundError:
        return True


def _has_same_content(path: Path, copy: Path) -> bool:
    filecmp.clear_cache()  # It trusts sizes and times.
    return filecmp.cmp(path, copy, shallow=False)


def _make_folder(copy: Path) -> None:
    if copy.is_symlink() or copy.is_file():
        copy.unlink()
    copy.mkdir(exist_ok=True)
