"""The sources that each binary was made from, and their text. Each is read only once."""

import asyncio
import os
import sys
from collections.abc import Iterable, Sequence
from contextlib import suppress
from functools import cache, partial
from pathlib import Path

from valgrind_lsp.source.includes import Includes
from valgrind_lsp.system.binary import debug_sources
from valgrind_lsp.system.cache import cache_subfolder
from valgrind_lsp.system.records import read_record, write_record
from valgrind_lsp.system.worker import offload
from valgrind_lsp.workspace.files import RealPaths
from valgrind_lsp.workspace.folders import digest
from valgrind_lsp.workspace.memo import Memo, stamp_of, until_changed
from valgrind_lsp.workspace.workspace import Workspace, source_text

_text = Memo(source_text, most=10_000)


async def sources_of(workspace: Workspace, binaries: Sequence[Path]) -> dict[Path, frozenset[Path]]:
    """Only files of the workspace; none for a binary that is absent or has no debug information."""
    if sizes := await asyncio.to_thread(_not_indexed, binaries):
        # Only the headers of their line tables are parsed.
        await offload(partial(_index, list(sizes)), sum(sizes.values()) // 16)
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
    if (names := read_record(entry, bytes)) is None:
        write_record(entry, names := b"\0".join(map(bytes, debug_sources(binary))))
    # Programs that share a library share most of their names.
    return tuple(sys.intern(name) for name in os.fsdecode(names).split("\0") if name)


def _entry(binary: Path) -> Path:
    return cache_subfolder("sources") / digest(binary, stamp_of(binary))


def read_texts(workspace: Workspace, paths: Iterable[Path]) -> dict[Path, str]:
    real_paths, texts = RealPaths(), {}
    for path in paths:
        with suppress(OSError):
            real = real_paths.of_file(path)
            if real and workspace.holds(real) and (text := _text(real)) is not None:
                texts[path] = text
    return texts


def with_includes(
    workspace: Workspace, sources: Sequence[Path], folders: Sequence[str | Path]
) -> dict[Path, str]:
    """The text of `sources`, and of every file of the workspace that they include."""
    return read_texts(workspace, Includes(workspace).reached_from(sources, folders))
