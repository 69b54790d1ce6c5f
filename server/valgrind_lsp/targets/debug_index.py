"""The sources that each binary was made from. Reading them is slow, so they are kept on disk."""

import asyncio
import os
from collections.abc import Iterable, Sequence
from contextlib import suppress
from functools import cache, partial
from pathlib import Path

from valgrind_lsp.run.binary import debug_sources
from valgrind_lsp.run.folders import cache_subfolder
from valgrind_lsp.run.worker import offload
from valgrind_lsp.source.includes import with_includes
from valgrind_lsp.workspace.folders import digest
from valgrind_lsp.workspace.workspace import Workspace


async def sources_of(workspace: Workspace, binaries: Sequence[Path]) -> dict[Path, frozenset[Path]]:
    """Only files of the workspace; none for a binary that is absent or has no debug information."""
    entries = {binary: _entry(binary) for binary in binaries if binary.is_file()}
    if unread := {binary: entry for binary, entry in entries.items() if not entry.exists()}:
        await offload(partial(_index, unread), sum(path.stat().st_size for path in unread))
    return await asyncio.to_thread(_load, workspace, binaries, entries)


async def source_texts(workspace: Workspace, *binaries: Path) -> dict[Path, str]:
    """The workspace's files that the debug information names, and what they include."""
    sources = sorted(frozenset[Path]().union(*(await sources_of(workspace, binaries)).values()))
    folders = list(dict.fromkeys(source.parent for source in sources))
    return await asyncio.to_thread(with_includes, workspace, sources, folders)


def read_texts(workspace: Workspace, paths: Iterable[Path]) -> dict[Path, str]:
    texts = ((path, workspace.read_source(path)) for path in paths if workspace.owns(path))
    return {path: text for path, text in texts if text is not None}


def _entry(binary: Path) -> Path:
    status = binary.stat()
    return cache_subfolder("sources") / digest(binary, status.st_ctime_ns, status.st_size)


def _index(entries: dict[Path, Path]) -> None:
    for binary, entry in entries.items():
        draft = entry.with_suffix(f".{os.getpid()}")
        draft.write_bytes(b"\0".join(map(bytes, debug_sources(binary))))
        draft.replace(entry)


def _load(
    workspace: Workspace, binaries: Sequence[Path], entries: dict[Path, Path]
) -> dict[Path, frozenset[Path]]:
    @cache
    def local(name: bytes) -> Path | None:
        path = workspace.resolve(Path(os.fsdecode(name)))
        return path if workspace.can_read(path) else None

    found = dict.fromkeys(binaries, frozenset[Path]())
    for binary, entry in entries.items():
        with suppress(OSError):
            found[binary] = frozenset(filter(None, map(local, entry.read_bytes().split(b"\0"))))
    return found
