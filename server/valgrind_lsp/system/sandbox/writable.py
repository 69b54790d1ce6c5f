"""The `writable` setting: the real paths that the user lets a save write."""

import glob
import os
import re
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path, PurePosixPath

from valgrind_lsp.system.sandbox.confinement import has_guard
from valgrind_lsp.workspace.files import matches_glob, real_path

_WILDCARD = re.compile(r"[*?]")


@dataclass(frozen=True, slots=True)
class Writable:
    patterns: tuple[str, ...] = ()  # Absolute.

    @classmethod
    def of(cls, root: Path, patterns: Iterable[str] | None) -> "Writable":
        # A final slash says that a folder is meant, and `Path` would drop it.
        spelled = (os.path.expanduser(re.sub(r"/$", "/**", each)) for each in patterns or ())  # noqa: PTH111
        return cls(tuple(os.path.normpath(root / each) for each in spelled))

    def allows(self, path: Path) -> bool:
        return matches_glob(PurePosixPath(path), self.patterns)

    @contextmanager
    def paths(self) -> Iterator[list[Path]]:
        """Missing folders are created for now. So are files, if no guard can allow a mere name."""
        named = (pattern.removesuffix("/**") for pattern in self.patterns)
        missing = [Path(n) for n in named if not _WILDCARD.search(n) and not os.path.lexists(n)]
        folders = {folder for path in missing for folder in path.parents if not folder.exists()}
        for path in missing:
            path.parent.mkdir(parents=True, exist_ok=True)
            if f"{path}/**" in self.patterns:
                path.mkdir(exist_ok=True)
            elif not has_guard():
                path.touch()
        try:
            existing = (path for pattern in self.patterns for path in _matches(pattern))
            yield list(dict.fromkeys([*existing, *map(real_path, missing)]))
        finally:
            for path in sorted({*missing, *folders}, reverse=True):  # Inner ones first.
                if path.is_dir() or not has_guard():
                    _remove_if_empty(path)


def _matches(pattern: str) -> Iterator[Path]:
    escaped = pattern.removesuffix("/**").replace("[", "[[]")  # Our globs have no brackets.
    for name in glob.iglob(escaped or "/", recursive=True, include_hidden=True):  # noqa: PTH207
        yield real_path(name)


def _remove_if_empty(path: Path) -> None:
    with suppress(OSError):
        if path.is_dir():
            path.rmdir()
        elif not path.stat().st_size:
            path.unlink()
