"""A build folder of our own, in the cache.

Invariant: a twin counts as configured only once its build system has succeeded. So whatever a
failed or cancelled try left behind is thrown away, and never decides a later one.
"""

import asyncio
import os
import re
import stat
from collections.abc import AsyncIterator, Callable, Iterable, Iterator, Sequence
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

import msgspec

from valgrind_lsp.build.mirror.built_binaries import linkage_of
from valgrind_lsp.model.notes import (
    DocsSwitchedOff,
    OptionsFailed,
    OptionsSwitchedOn,
    PresetFailed,
    PresetsUnreadable,
    PresetsUnusable,
    SanitizersSwitchedOff,
)
from valgrind_lsp.source.languages import is_code
from valgrind_lsp.system.cache import cache_subfolder, remove
from valgrind_lsp.system.records import read_record, write_record
from valgrind_lsp.workspace.files import real_path
from valgrind_lsp.workspace.folders import digest

TwinNote = (
    OptionsSwitchedOn
    | OptionsFailed
    | DocsSwitchedOff
    | SanitizersSwitchedOff
    | PresetFailed
    | PresetsUnreadable
    | PresetsUnusable
)

_SEAL = "valgrind-lsp-seal.record"
_PRODUCT = re.compile(r".*\.(o|d|a|s?mod|rlib|rmeta|so(\.\d+)*)")
_NOT_MADE = re.compile(r".*-src|incremental")  # rustc looks after the second itself.
# What configuring wrote, beside generated code. Nothing makes one of these again by itself.
_SETTING = re.compile(
    r"CMakeCache\.txt|build\.ninja|\.cmake/api/v1/reply/.*|meson-(info|private)/.*\.(json|dat)"
    r"|(.*/)?(Makefile2?|CTestTestfile\.cmake|CMakeFiles/.*\.(cmake|make|ninja|txt))"
)


class _Seal(msgspec.Struct):
    """The files of a twin as our last build left them. A build system trusts a damaged one."""

    files: dict[Path, tuple[int, int]]


class _Record(msgspec.Struct):
    recipe: str
    notes: list[TwinNote]


@dataclass(frozen=True, slots=True)
class Twin:
    folder: Path
    recipe: object  # The options to configure with. If they change, it is configured afresh.

    def notes(self) -> list[TwinNote] | None:
        """What the user should know of how it was configured. None if it has yet to be."""
        record, damaged = read_record(self._record, _Record), remove_damaged(self.folder)
        if any(_is_setting(self.folder, file) for file in damaged):
            return None
        return record.notes if record and record.recipe == digest(self.recipe) else None

    def clear(self) -> None:
        remove(self.folder)
        self.folder.mkdir()

    def reopen(self) -> None:
        """Mark the twin as unconfigured, before a change of options that may fail."""
        remove(self._record)

    def finish(self, notes: Sequence[TwinNote] = ()) -> None:
        write_record(self._record, _Record(digest(self.recipe), list(notes)))

    @property
    def _record(self) -> Path:
        return self.folder / "valgrind-lsp-twin.record"


@asynccontextmanager
async def sealing(
    folder: Path, files: Callable[[], Iterable[Path]] | None = None
) -> AsyncIterator[None]:
    """Around whatever builds in a folder, so that later damage shows. The user's own get none."""

    def seal() -> None:
        states = {file: _state(file) for file in (files() if files else made_in(folder))}
        write_record(folder / _SEAL, _Seal({f: state for f, state in states.items() if state}))

    is_ours = folder.parent == cache_subfolder("twins")
    if is_ours:
        remove(folder / _SEAL)
    try:
        yield
    finally:
        if is_ours:
            await asyncio.to_thread(seal)


def remove_damaged(folder: Path) -> list[Path]:
    seal = read_record(folder / _SEAL, _Seal) or _Seal({})
    changed = (file for file, state in seal.files.items() if _state(file) != state)
    # A folder of a mirror may since have become a link to one of the user's.
    damaged = [file for file in changed if real_path(file.parent) == file.parent]
    for file in damaged:
        remove(file)
    return damaged


def _state(file: Path) -> tuple[int, int] | None:
    with suppress(OSError):
        if not stat.S_ISDIR((status := file.lstat()).st_mode):
            return status.st_size, status.st_mtime_ns
    return None


def _is_setting(folder: Path, file: Path) -> bool:
    return is_code(file) or bool(_SETTING.fullmatch(str(file), len(str(folder)) + 1))


def made_in(folder: Path) -> Iterator[Path]:
    """Not what a test may write there, nor the sources that the build fetched or copied."""
    for parent, subfolders, names in os.walk(folder):
        subfolders[:] = [name for name in subfolders if not _NOT_MADE.fullmatch(name)]
        for file in (Path(parent, name) for name in names):
            is_program = not file.suffix and os.access(file, os.X_OK) and linkage_of(file)
            if is_program or _PRODUCT.fullmatch(file.name) or _is_setting(folder, file):
                yield file
