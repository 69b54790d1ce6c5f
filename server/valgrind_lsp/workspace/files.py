"""Find files by name or by glob. A folder is listed again only when it has changed."""

import os
import re
from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path, PurePosixPath

from valgrind_lsp.workspace.memo import stamp_of, until_changed

MAX_FOLDERS = 50_000
MAX_FILES = 200_000  # Of which we remember something.

_NEVER = (
    "CMakeFiles",
    "meson-private",
    "node_modules",
    "__pycache__",
    "site-packages",
    "autom4te.cache",
)

_WILDCARDS = {"**/": "(?:.*/)?", "**": ".*", "*": "[^/]*", "?": "[^/]"}


@dataclass(frozen=True, slots=True)
class _Listing:
    folders: frozenset[str] = frozenset()
    files: frozenset[str] = frozenset()  # Regular ones.
    links: frozenset[str] = frozenset()  # What they lead to can change while the folder does not.


def real_path(path: Path | str) -> Path:
    """Unlike `Path.resolve`, this does not raise on a loop of symbolic links."""
    return Path(os.path.realpath(path))


@lru_cache(maxsize=MAX_FILES)
def child(folder: Path, name: str) -> Path:
    """`folder / name`, made once: a new path is slow to make, to hash and to compare."""
    return folder / name


def modified(path: Path) -> int:
    """In nanoseconds; 0 for a file that is not there."""
    try:
        return path.stat().st_mtime_ns
    except OSError:
        return 0


def changed(path: Path) -> int:
    """As `modified`, but a file that is restored with its old date counts as new."""
    stamp = stamp_of(path)
    return stamp.changed if stamp else 0


def walk(top: Path, hidden: Collection[str] = ()) -> Iterator[tuple[Path, list[str], list[str]]]:
    """Like `os.walk`, but sorted, and skipping folders that hold none of a project's files.

    Of the hidden folders, only those named are entered.
    """
    pending = [top]
    for _ in range(MAX_FOLDERS):
        if not pending:
            return
        folder = pending.pop()
        try:
            listing = _listing(folder)
        except OSError:
            continue
        subfolders = sorted(
            name
            for name in listing.folders
            if name in hidden or (name[0] != "." and name not in _NEVER)
        )
        linked = (name for name in listing.links if os.path.isfile(folder / name))  # noqa: PTH113
        yield folder, subfolders, sorted([*listing.files, *linked])
        pending += [child(folder, name) for name in reversed(subfolders)]


def links_in(folder: Path) -> frozenset[str]:
    try:
        return _listing(folder).links
    except OSError:
        return frozenset()


def folders_with(name: str, top: Path, depth: int) -> Iterator[Path]:
    """The outermost folders under `top`, itself included, that hold `name`."""
    first = name.partition("/")[0]
    for folder, subfolders, names in walk(top, hidden=(".build", ".builds")):
        has_it = name in names or (first in subfolders and (folder / name).exists())
        if has_it:
            yield folder
        if (has_it and folder != top) or len(folder.parts) - len(top.parts) >= depth:
            subfolders.clear()


class RealPaths:
    """`real_path` for thousands of names, at the cost of one look at each of their folders.

    It does not look twice, so it is for one search only.
    """

    def __init__(self) -> None:
        self._folders: dict[str, tuple[Path, _Listing | None]] = {}

    def of(self, name: Path | str) -> Path:
        return self._look_up(name)[0]

    def of_file(self, name: Path | str) -> Path | None:
        """None unless it leads to a regular file."""
        real, is_file = self._look_up(name)
        return real if is_file else None

    def _look_up(self, name: Path | str) -> tuple[Path, bool]:
        head, slash, tail = str(name).rpartition("/")
        folder, listing = self._folder(head or slash)
        if listing is None or tail in listing.links or tail == "..":
            real = real_path(name)
            return real, os.path.isfile(real)  # noqa: PTH113
        return child(folder, tail), tail in listing.files

    def _folder(self, name: str) -> tuple[Path, _Listing | None]:
        if name not in self._folders:
            real = real_path(name)
            try:
                self._folders[name] = real, _listing(real)
            except (FileNotFoundError, NotADirectoryError):
                self._folders[name] = real, _Listing()
            except OSError:  # A folder that cannot be listed may still be entered.
                self._folders[name] = real, None
        return self._folders[name]


@until_changed(most=2 * MAX_FOLDERS)
def _listing(folder: Path) -> _Listing:
    with os.scandir(folder) as scan:
        entries = list(scan)
    return _Listing(
        frozenset(each.name for each in entries if each.is_dir(follow_symlinks=False)),
        frozenset(each.name for each in entries if each.is_file(follow_symlinks=False)),
        frozenset(each.name for each in entries if each.is_symlink()),
    )


def matches_glob(relative: PurePosixPath, patterns: Iterable[str]) -> bool:
    """A pattern that names a folder matches everything below it."""
    return any(_compiled(pattern).fullmatch(str(relative)) for pattern in patterns)


@lru_cache(maxsize=256)
def _compiled(pattern: str) -> re.Pattern[str]:
    parts = re.split(r"(\*\*/|\*\*|\*|\?)", re.sub(r"\*{3,}", "**", str(PurePosixPath(pattern))))
    body = "".join(_WILDCARDS.get(part) or re.escape(part) for part in parts)
    return re.compile(".*" if pattern.rstrip("/") == "." else f"{body}(?:/.*)?", re.DOTALL)


def path_in(folder: Path, name: str | Path) -> Path:
    """Without `..`, but with its links as they are."""
    return Path(os.path.normpath(folder / name))
