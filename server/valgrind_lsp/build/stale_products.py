"""Remove what a build system would trust, though it was made from another text.

A build system compares times. So it misses a file that was saved while it was being compiled, and
one that was restored with its old date. Every change of content changes a file's stamp.
"""

import asyncio
import os
import time
from collections.abc import AsyncIterator, Mapping
from contextlib import asynccontextmanager, suppress
from pathlib import Path

import msgspec

from valgrind_lsp.build.system import BuildContext, BuildFolder, Rules
from valgrind_lsp.system.cache import cache_subfolder
from valgrind_lsp.system.records import read_record, write_record
from valgrind_lsp.workspace.files import RealPaths, modified, walk
from valgrind_lsp.workspace.folders import digest
from valgrind_lsp.workspace.workspace import Workspace

_ONE_SAVE = 50_000_000  # Nanoseconds in which an editor writes a file, and renames it.
_ANY_TIME = 2**63
_NOT_PRODUCTS = ("Makefile", "build.ninja")

_Times = dict[str, tuple[int, int]]  # When each file was modified, and when it really changed.


class _Record(msgspec.Struct):
    times: _Times  # As our last build started.
    ended: int  # A file that changed before this may have been read in either state.


@asynccontextmanager
async def without_stale_products(
    workspace: Workspace, folder: BuildFolder, context: BuildContext
) -> AsyncIterator[None]:
    """Around all the building in a folder."""
    if not folder.trusts_times:
        yield
        return
    file = cache_subfolder("built-from") / f"{digest(folder.path)}.record"
    last = await asyncio.to_thread(read_record, file, _Record) or _Record({}, 0)
    times = await asyncio.to_thread(_times_in, workspace, folder.path)
    if doubtful := _doubtful(times, last):
        await asyncio.to_thread(_remove, await folder.rules(context), doubtful, folder.path)
    record = _Record(times, _ANY_TIME)  # In case we are killed.
    await asyncio.to_thread(write_record, file, record)
    try:
        yield
    finally:
        record.ended = time.time_ns()
        await asyncio.to_thread(write_record, file, record)


def _times_in(workspace: Workspace, build: Path) -> _Times:
    times = {}
    for folder, subfolders, names in walk(workspace.root):
        if folder == build != workspace.root:
            subfolders.clear()
            continue
        for name in (f"{folder}/{each}" for each in names):
            with suppress(OSError):
                status = os.stat(name)  # noqa: PTH116
                times[name] = status.st_mtime_ns, status.st_ctime_ns
    return times


def _doubtful(times: _Times, last: _Record) -> dict[Path, range]:
    """For each file, the times of those of its products that would wrongly be trusted."""
    doubtful = {}
    for name, (dated, changed) in times.items():
        if last.times.get(name) == (dated, changed):
            continue
        if changed <= last.ended and name in last.times:
            doubtful[Path(name)] = range(dated, last.ended + 1)
        elif changed - dated > _ONE_SAVE:
            doubtful[Path(name)] = range(dated, changed)
    return doubtful


def _remove(rules: Rules, doubtful: Mapping[Path, range], build: Path) -> None:
    names, paths = {path.name for path in doubtful}, RealPaths()
    for product, inputs in rules:
        spans = (doubtful.get(paths.of(each)) for each in inputs if each.name in names)
        if any(span and modified(product) in span for span in spans):
            real = paths.of(product.parent) / product.name
            if build in real.parents and real.is_file() and real.name not in _NOT_PRODUCTS:
                real.unlink()
