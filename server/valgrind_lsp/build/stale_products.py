"""Have a build system make again what it would trust, though it was made from another text.

A build system compares dates. So it misses a file that was saved while it was being compiled, and
one that was restored with its old date. No change of content leaves a file's stamp as it was.

Invariant: nothing is deleted. A doubtful product only gets a date from before its source's.
"""

import asyncio
import os
import re
import time
from collections.abc import AsyncIterator, Iterable, Iterator, Mapping, Sequence
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass
from itertools import chain
from pathlib import Path

import msgspec

from valgrind_lsp.build.system import Artifact, BuildContext, BuildFolder, Rules
from valgrind_lsp.source.languages import is_c_family
from valgrind_lsp.system.cache import cache_subfolder
from valgrind_lsp.system.records import read_record, write_record
from valgrind_lsp.workspace.files import RealPaths, modified, real_path, walk
from valgrind_lsp.workspace.folders import cache_folder, digest
from valgrind_lsp.workspace.workspace import Workspace

_ONE_SAVE = 50_000_000  # Nanoseconds in which an editor writes a file, and renames it.

_EVER = 2**63 - 1
_SECOND = 10**9
_NOT_PRODUCTS = ("Makefile", "build.ninja")
_BUILD_FILES = ("CMakeLists.txt", "meson.build", "Cargo.toml")
_SETTINGS = ("CMakeCache.txt", "meson-private/coredata.dat")  # In the build folder.
_DIRECTIVE = re.compile(rb"(?m)^[ \t]*#(?:.*\\\r?\n)*.*")

_Stamps = dict[str, tuple[int, int, int]]  # A file's date, when it really changed, and its size.


class _Record(msgspec.Struct):
    stamps: _Stamps  # As our last build started.
    ended: int
    outside: list[str] = []  # The inputs that a walk of the workspace does not find.
    outside_of: set[str] = set()  # The artifacts that had been built when those were listed.
    includes: dict[str, str] = {}  # A digest of the directives of each file that has changed.


@dataclass(frozen=True, slots=True)
class _Doubt:
    dates: range  # Of the products that would wrongly be trusted.
    is_certain: bool  # Or else only its mode may have changed, so only objects are made again.


@asynccontextmanager
async def without_stale_products(
    workspace: Workspace, folder: BuildFolder, artifacts: Sequence[Artifact], context: BuildContext
) -> AsyncIterator[None]:
    """Around all the building in a folder."""
    file = _record_of(folder.path)
    last = await asyncio.to_thread(read_record, file, _Record) or _Record({}, 0)
    if not folder.trusts_dates:
        yield
        # What is out of date has no rule until it is made again.
        outside = {*last.outside, *await _outside(folder, workspace, context)}
        await asyncio.to_thread(write_record, file, _Record({}, 0, sorted(outside)))
        return
    names = chain(_files_in(workspace, folder.path), last.outside)
    stamps = await asyncio.to_thread(_stamps_of, names)
    if doubts := _doubts(stamps, last):
        rules = await folder.rules(doubts.keys(), context)
        if older := await asyncio.to_thread(_backdate, rules, doubts, folder.path, workspace):
            await folder.note_dates(older, context)
    includes = await asyncio.to_thread(_includes_of_the_changed, stamps, last)
    settings = _stamps_of(str(folder.path / name) for name in _SETTINGS)
    includes |= {name: digest(stamp) for name, stamp in settings.items()}
    listed_for = last.outside_of if includes.items() <= last.includes.items() else set()
    # In case we are killed.
    record = _Record(stamps, _EVER, last.outside, listed_for, last.includes | includes)
    await asyncio.to_thread(write_record, file, record)
    try:
        yield
        if not record.outside_of.issuperset(built := {each.name for each in artifacts}):
            record.outside = await _outside(folder, workspace, context)
            record.stamps = _stamps_of(record.outside) | record.stamps
            record.outside_of = record.outside_of | built
    finally:
        record.ended = time.time_ns()
        await asyncio.to_thread(write_record, file, record)


def inputs_outside(build: Path) -> list[Path]:
    """What the folder's builds read from beyond the workspace, such as an SDK's headers."""
    record = read_record(_record_of(build), _Record)
    return list(map(Path, record.outside)) if record else []


def _record_of(build: Path) -> Path:
    return cache_subfolder("built-from") / f"{digest(build)}.record"


def _includes_of_the_changed(stamps: _Stamps, last: _Record) -> dict[str, str]:
    """With other directives, or another build file, the build may read other files."""
    includes = {}
    for name in (n for n, stamp in stamps.items() if last.stamps and last.stamps.get(n) != stamp):
        with suppress(OSError):
            if is_c_family(path := Path(name)):
                includes[name] = digest(_DIRECTIVE.findall(path.read_bytes()))
            elif path.name in _BUILD_FILES or path.suffix == ".cmake":
                includes[name] = digest(stamps[name])
    return includes


def _files_in(workspace: Workspace, build: Path) -> Iterator[str]:
    for folder, subfolders, names in walk(workspace.root):
        if folder == build != workspace.root:
            subfolders.clear()
        else:
            yield from (f"{folder}/{name}" for name in names)


async def _outside(folder: BuildFolder, workspace: Workspace, context: BuildContext) -> list[str]:
    """The system's own files are left to its packages."""
    rules, ours = (
        await folder.rules((), context),
        {workspace.root, folder.path, real_path(cache_folder())},
    )

    def outside() -> list[str]:
        inputs = {
            each for _, inputs in rules for each in inputs if not str(each).startswith("/usr/")
        }
        return [str(each) for each in map(RealPaths().of, inputs) if ours.isdisjoint(each.parents)]

    return await asyncio.to_thread(outside)


def _stamps_of(names: Iterable[str]) -> _Stamps:
    stamps = {}
    for name in names:
        with suppress(OSError):
            status = os.stat(name)  # noqa: PTH116
            stamps[name] = status.st_mtime_ns, status.st_ctime_ns, status.st_size
    return stamps


def _doubts(stamps: _Stamps, last: _Record) -> dict[Path, _Doubt]:
    doubts = {}
    for name, (dated, changed, size) in stamps.items():
        if (old := last.stamps.get(name)) == (dated, changed, size):
            continue
        is_other = old is not None and (old[0], old[2]) != (dated, size)
        if is_other and dated <= last.ended:  # Its date hides that it is not what we built from.
            doubts[Path(name)] = _Doubt(range(dated, _EVER), is_certain=True)
        elif changed - dated > _ONE_SAVE:
            doubts[Path(name)] = _Doubt(range(dated, changed + 1), is_other)
    return doubts


def _backdate(
    rules: Rules, doubts: Mapping[Path, _Doubt], build: Path, workspace: Workspace
) -> list[Path]:
    older = []
    names, paths = {path.name for path in doubts}, RealPaths()
    is_among_sources = workspace.root.is_relative_to(build) or (build / "CMakeLists.txt").exists()
    for product, inputs in rules:
        for doubt in filter(
            None, (doubts.get(paths.of(each)) for each in inputs if each.name in names)
        ):
            is_compiled = product.suffix == ".o" or ".fingerprint" in product.parts
            if not is_compiled and (is_among_sources or not doubt.is_certain):
                continue
            real = paths.of(product)
            is_ours = build in real.parents and real.is_file() and real.name not in _NOT_PRODUCTS
            if is_ours and modified(real) in doubt.dates:
                os.utime(real, ns=(earlier := doubt.dates.start - 2 * _SECOND, earlier))
                older.append(product)
    return older
