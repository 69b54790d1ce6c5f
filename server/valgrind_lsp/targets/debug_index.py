"""The sources that each binary was made from. Reading them is slow, so they are kept on disk."""

import asyncio
import os
import sys
from collections.abc import Iterable, Sequence
from contextlib import suppress
from functools import cache, partial
from pathlib import Path

from valgrind_lsp.run.binary import debug_sources
from valgrind_lsp.run.folders import cache_subfolder
from valgrind_lsp.run.worker import offload
from valgrind_lsp.workspace.files import RealPaths
from valgrind_lsp.workspace.folders import digest
from valgrind_lsp.workspace.memo import stamp_of, until_changed
from valgrind_lsp.workspace.workspace import Workspace


async def sources_of(workspace: Workspace, binaries: Sequence[Path]) -> dict[Path, frozenset[Path]]:
    """Only files of the workspace; none for a binary that is absent or has no debug information."""
    if sizes := await asyncio.to_thread(_not_indexed, binaries):
        await offload(partial(_index, list(sizes)), sum(sizes.values()))
    return await asyncio.to_thread(_sources_of, workspace, binaries)


def _not_indexed(binaries: Sequence[Path]) -> dict[Path, int]:
    """With their sizes."""
    changed = (each for each in binaries if not named_sources.is_current(each) and each.is_file())
    return {each: each.stat().st_size for each in changed if not _entry(each).exists()}


def _index(binaries: Iterable[Path]) -> None:
    for binary in binaries:
        named_sources(binary)


def _sources_of(workspace: Workspace, binaries: Sequence[Path]) -> dict[Path, frozenset[Path]]:
    paths = RealPaths()

    @cache
    def local(name: str) -> Path | None:
        is_plain = name.startswith("/") and not workspace.config.source_map
        real = paths.of_file(name if is_plain else workspace.resolve(Path(name), paths.of))
        return real if real and workspace.holds(real) else None

    return {
        binary: frozenset(filter(None, map(local, named_sources(binary)))) for binary in binaries
    }


@until_changed(most=20_000)
def named_sources(binary: Path) -> tuple[str, ...]:
    if not binary.is_file():
        return ()
    entry = _entry(binary)
    try:
        names = entry.read_bytes()
    except OSError:
        names = b"\0".join(map(bytes, debug_sources(binary)))
        with suppress(OSError):  # On a full disk, the next server reads the binary again.
            draft = entry.with_suffix(f".{os.getpid()}")
            draft.write_bytes(names)
            draft.replace(entry)
    # Programs that share a library share most of their names.
    return tuple(sys.intern(name) for name in os.fsdecode(names).split("\0") if name)


def _entry(binary: Path) -> Path:
    return cache_subfolder("sources") / digest(binary, stamp_of(binary))
