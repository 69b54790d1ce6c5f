"""Which files a command may write, and how much of that this kernel can enforce."""

import errno
import glob
import os
import re
import subprocess
import sys
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from enum import Enum, auto
from functools import cache
from pathlib import Path, PurePosixPath

from valgrind_lsp.system import sandbox
from valgrind_lsp.system.cache import RUNS, cache_subfolder, run_folder
from valgrind_lsp.workspace.files import matches_glob, real_path

_TEMPORARY_FOLDERS = ("/tmp", "/var/tmp")  # `tmpfile` and many programs ignore TMPDIR.
_PROBE_SECONDS = 10

# The arguments of `sandbox.make_private`, if it is used, and of `sandbox.allow_writes_only_below`.
Rules = tuple[tuple[list[bytes], bytes, list[bytes], list[bytes]] | None, list[bytes]]

_WILDCARD = re.compile(r"[*?]")


class Enforcement(Enum):
    NONE = auto()
    ALL_BUT_TRUNCATION = auto()  # Before Linux 6.2, Landlock does not stop `truncate`.
    FULL = auto()


@dataclass(frozen=True, slots=True)
class Confinement:
    """Nothing is writable but `writable`, the folders of our runs, devices and temporary files."""

    workspaces: tuple[Path, ...] = ()  # These stay read-only even if they lie in `/tmp`.
    writable: tuple[Path, ...] = ()
    # A private `/tmp` needs a user namespace, in which `ssh` distrusts its own configuration.
    may_use_namespace: bool = True

    def allowing(self, paths: Iterable[Path]) -> "Confinement":
        return replace(self, writable=(*self.writable, *paths))

    def rules(self, private_folder: Path) -> Rules | None:
        """None if the kernel cannot enforce any. `private_folder` belongs to this one command."""
        if enforcement() is Enforcement.NONE:
            return None
        protected = [*self.workspaces, real_path(Path.home())]
        writable = [cache_subfolder(RUNS), *map(real_path, self.writable)]

        def holds_protected(folder: Path) -> bool:
            return any(path.is_relative_to(folder) for path in protected)

        temporary = _temporary_folders()
        devices = [each for each in _devices() if not holds_protected(each)]
        always = [*writable, *devices, Path("/proc")]  # A thread sets its name through /proc.
        if not (self.may_use_namespace and has_private_temporary_folders()):
            shared = [folder for folder in temporary if not holds_protected(folder)]
            return None, _names([*always, *shared])

        def inside_temporary(paths: Iterable[Path]) -> list[bytes]:
            return _names(path for path in paths if not set(temporary).isdisjoint(path.parents))

        layers = private_folder / "layers"
        layers.mkdir()
        read_only = [
            path
            for path in (*protected, *_sockets_in(temporary))
            if not any(map(path.is_relative_to, writable))
        ]
        covered = _names(folder for folder in temporary if folder not in writable)
        mounts = covered, bytes(layers), inside_temporary(read_only), inside_temporary(writable)
        return mounts, _names([*always, *temporary])


@cache
def enforcement() -> Enforcement:
    version = sandbox.landlock_version()
    if not version:
        return Enforcement.NONE
    return Enforcement.FULL if version >= 3 else Enforcement.ALL_BUT_TRUNCATION


def is_enforced() -> bool:
    return enforcement() is not Enforcement.NONE


def protection_in_words() -> str:
    match enforcement():
        case Enforcement.FULL:
            return "The kernel stops a save from changing your files."
        case Enforcement.ALL_BUT_TRUNCATION:
            return (
                "The kernel stops a save from changing your files, except by the `truncate` call, "
                "which needs Linux 6.2."
            )
        case Enforcement.NONE:
            return (
                "This kernel cannot stop a save from changing your files, as it lacks Landlock. "
                "The program runs in a copy of its folder, which protects relative paths only."
            )


def mentions_refused_write(output: str) -> bool:
    """Landlock refuses with EACCES, and a read-only mount with EROFS."""
    return any(os.strerror(code) in output for code in (errno.EACCES, errno.EROFS))


@cache
def has_private_temporary_folders() -> bool:
    """Docker and Ubuntu forbid it by default. A failed try cannot be undone, so a child tries."""
    with run_folder() as layers:
        words = [sys.executable, "-I", "-S", sandbox.__file__, layers, *_temporary_folders()]
        tried = subprocess.run(
            list(map(str, words)),
            stdin=subprocess.DEVNULL,
            capture_output=True,
            timeout=_PROBE_SECONDS,
            check=False,
        )
    return tried.returncode == 0


def _temporary_folders() -> list[Path]:
    return sorted({real_path(name) for name in _TEMPORARY_FOLDERS if Path(name).is_dir()})


def _devices() -> list[Path]:
    """One by one, as `/dev/shm` is an ordinary folder and could hold a workspace."""
    with os.scandir("/dev") as entries:
        return [Path(entry.path) for entry in entries if not entry.is_symlink()]


def _sockets_in(folders: Iterable[Path]) -> list[Path]:
    """A socket cannot be reached through an overlay. X11 and databases keep theirs in `/tmp`."""
    patterns = (".*-unix", ".s.*", "*.sock")
    return [path for folder in folders for pattern in patterns for path in folder.glob(pattern)]


def _names(paths: Iterable[Path]) -> list[bytes]:
    return [bytes(path) for path in dict.fromkeys(paths)]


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
        """The kernel can allow only what exists, so a missing path is created temporarily."""
        named = (pattern.removesuffix("/**") for pattern in self.patterns)
        missing = [Path(n) for n in named if not _WILDCARD.search(n) and not os.path.lexists(n)]
        folders = {folder for path in missing for folder in path.parents if not folder.exists()}
        for path in missing:
            path.parent.mkdir(parents=True, exist_ok=True)
            if f"{path}/**" in self.patterns:
                path.mkdir(exist_ok=True)
            else:
                path.touch()
        try:
            yield [path for pattern in self.patterns for path in _matches(pattern)]
        finally:
            for path in sorted({*missing, *folders}, reverse=True):  # Inner ones first.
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
