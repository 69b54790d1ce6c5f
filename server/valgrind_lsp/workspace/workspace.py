"""Which files are the user's, and which may be read.

Invariant: source is read only from regular files whose real path is in the workspace.
"""

import os
import stat
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property
from itertools import pairwise
from pathlib import Path, PurePosixPath

from valgrind_lsp.model.problem import Problem
from valgrind_lsp.workspace.config import CONFIG_NAME, Config, load_config
from valgrind_lsp.workspace.files import matches_glob, real_path

MAX_SOURCE_BYTES = 16 * 1024 * 1024
DEFAULT_SUPPRESSIONS = "valgrind.supp"
THIRD_PARTY_FOLDERS = frozenset(
    "vendor vendored third_party third-party thirdparty 3rdparty 3rd_party external extern deps "
    "_deps subprojects vcpkg_installed node_modules site-packages .cargo".split()
)


def source_text(real: Path) -> str | None:
    """Of a file that `Workspace.can_read`. None if it is too large."""
    if real.stat().st_size > MAX_SOURCE_BYTES:
        return None
    return real.read_text(encoding="utf-8-sig", errors="replace")


def find_root(start: Path) -> Path:
    """The nearest folder upward with a configuration or `.git`, else `start`."""
    start = real_path(start)
    for folder in (start, *start.parents):
        # Anyone could have planted a configuration in a folder such as /tmp.
        if folder != start and folder.stat().st_mode & stat.S_IWOTH:
            break
        if os.path.lexists(folder / CONFIG_NAME) or os.path.lexists(folder / ".git"):
            return folder
    return start


@dataclass(frozen=True)
class Workspace:
    root: Path  # A real path.
    config: Config = field(default_factory=Config)
    original: "Workspace | None" = None  # If this is our copy of it, in which a fix is tried.

    @classmethod
    def at(cls, root: Path) -> "Workspace":
        return cls(root, load_config(root / CONFIG_NAME))

    @property
    def users(self) -> "Workspace":
        """The one that has the user's answers and build folders."""
        return self.original or self

    def resolve(self, reported: Path, real: Callable[[Path], Path] = real_path) -> Path:
        """The real path of a file that a report names. A relative one that is not here stays so."""
        for prefix, folder in sorted(self.config.source_map.items(), reverse=True):
            if reported.is_relative_to(prefix):
                return real(self.root / folder / reported.relative_to(prefix))
        if reported.is_absolute():
            return real(reported)
        here = real(self.root / reported)
        return here if self.can_read(here) else Path(os.path.normpath(reported))

    def holds(self, real: Path) -> bool:
        """Whether it lies in the workspace, or under a root that the user named."""
        return str(real).startswith(self._prefixes)

    @cached_property
    def _prefixes(self) -> tuple[str, ...]:
        roots = [self.root, *(real_path(self.root / f) for f in self.config.source_map.values())]
        return tuple(str(root).rstrip("/") + "/" for root in roots)

    def can_read(self, real: Path) -> bool:
        # Unlike Path.is_file, this does not raise on a name that is too long.
        return self.holds(real) and os.path.isfile(real)  # noqa: PTH113

    def owns(self, real: Path) -> bool:
        """Whether this is a file that the user would edit to fix a fault."""
        if not self.can_read(real):
            return False
        patterns = self.config.third_party
        if self.matches(real, [pattern[1:] for pattern in patterns if pattern[:1] == "!"]):
            return True
        folders = real.relative_to(self.root).parts[:-1] if real.is_relative_to(self.root) else ()
        is_vendored = not THIRD_PARTY_FOLDERS.isdisjoint(map(str.lower, folders))
        is_vendored |= ("build", "dependencies") in pairwise(folders)  # fpm's.
        return not is_vendored and not self.matches(real, patterns)

    def matches(self, real: Path, patterns: list[str]) -> bool:
        return real.is_relative_to(self.root) and matches_glob(
            PurePosixPath(real.relative_to(self.root)), patterns
        )

    def read_source(self, path: Path) -> str | None:
        real = real_path(path)
        try:
            return source_text(real) if self.can_read(real) else None
        except OSError:
            return None

    def suppression_files(self) -> list[Path]:
        files = [self.root / name for name in self.config.suppressions]
        if (default := self.root / DEFAULT_SUPPRESSIONS).is_file() and default not in files:
            files.append(default)
        for file in files:
            if not file.is_file():
                raise Problem(
                    f"The suppression file {file} does not exist. "
                    f"Create it, or take it out of `suppressions` in {CONFIG_NAME}."
                )
        return files

    def label(self, path: Path) -> str:
        return label(path, self.root)


def label(path: Path, root: Path) -> str:
    """A path as short as it can be without ambiguity."""
    return str(path.relative_to(root) if path.is_relative_to(root) else path)
