"""Where a program runs on save: under an overlay at its real paths, or else in a scratch copy."""

import asyncio
import os
import shutil
from collections.abc import AsyncIterator, Callable, Collection, Iterator, Mapping
from contextlib import AsyncExitStack, asynccontextmanager, suppress
from dataclasses import dataclass, field, replace
from pathlib import Path

from valgrind_lsp.system.cache import run_folder
from valgrind_lsp.system.sandbox import guard
from valgrind_lsp.system.sandbox.confinement import (
    Confinement,
    Leeway,
    has_guard,
    is_enforced,
)
from valgrind_lsp.system.sandbox.journal import remove_created
from valgrind_lsp.system.sandbox.scratch import Scratch, entries_below, make_scratch
from valgrind_lsp.system.sandbox.writable import Writable
from valgrind_lsp.workspace.files import real_path
from valgrind_lsp.workspace.folders import cache_folder
from valgrind_lsp.workspace.workspace import Workspace

MAX_PROGRAM_BYTES = 128 * 1024**2
MAX_SUITE_BYTES = 1024**3
MAX_WRITTEN_ENTRIES = 100_000

_ROOT = Path("/")


@dataclass(frozen=True, slots=True)
class Sandbox:
    confinement: Confinement
    changes: Mapping[Path, Path]  # Folders that take changes, each with the one that it stands for.
    most_bytes: int
    scratch: Scratch | None = None

    @property
    def is_overlay(self) -> bool:
        return self.confinement.namespace is not None

    def folder_for(self, cwd: Path) -> Path:
        copy = self.scratch and self.scratch.top / real_path(cwd).relative_to(_ROOT)
        return copy if self.scratch and copy and copy in self.scratch.folders else cwd

    def has(self, path: Path) -> bool:
        """As a program in it would find."""
        space, name = self.confinement.namespace, real_path(path).relative_to(_ROOT)
        if space:
            return (space.root / name).exists()
        return path.exists() or any((top / name).exists() for top in self.changes)

    def is_overfull(self) -> bool:
        if self.is_overlay:  # Its file system can tell at once that it holds little.
            disk = os.statvfs(next(iter(self.changes)))
            if (
                not disk.f_bavail
                or (disk.f_blocks - disk.f_bfree) * disk.f_frsize < self.most_bytes
            ):
                return not disk.f_bavail
        # A file that was renamed is a copy under its new name, and a device under its old one.
        size = -sum(_size_of(real) for real, _ in self._files(Path.is_char_device))
        for count, (real, copy) in enumerate(self._files()):
            size += max(0, _size_of(copy) - _size_of(real))  # What was only copied does not count.
            if size > self.most_bytes or count > MAX_WRITTEN_ENTRIES:
                return True
        return False

    def hand_back(self, writable: Writable) -> None:
        """The kernel can allow only paths that exist, so new files that match are copied out."""
        for real, copy in self._files() if writable.patterns else ():
            if writable.allows(real):
                real.parent.mkdir(parents=True, exist_ok=True)
                shutil.copy(copy, real)

    def _files(
        self, is_wanted: Callable[[Path], bool] = Path.is_file
    ) -> Iterator[tuple[Path, Path]]:
        for top, original in self.changes.items():
            for path, entry in entries_below([top]):
                is_draft = bytes(path).endswith(guard.DRAFT)
                with suppress(PermissionError):  # The program has closed its folder.
                    if not (entry.is_symlink() or is_draft) and is_wanted(path):
                        yield original / path.relative_to(top), path


@dataclass
class Sandboxes:
    """Those for the runs of one program, or for the tests of one suite, which share theirs."""

    confinement: Confinement
    workspace: Workspace
    writable: Writable
    folders: Collection[Path]  # Where they run.
    build_folders: Collection[Path]
    strings: Callable[[], Collection[str]]  # Any of them may be the path of a file that they use.
    is_shared: bool = False
    may_overlay: bool = True
    _open: dict[bool, Sandbox] = field(default_factory=dict)
    _stack: AsyncExitStack = field(default_factory=AsyncExitStack)
    _lock: asyncio.Lock = field(default_factory=asyncio.Lock)

    @asynccontextmanager
    async def one(self, *, may_overlay: bool = True) -> AsyncIterator[Sandbox]:
        may_overlay &= self.may_overlay
        if not self.is_shared:
            async with self._new(may_overlay=may_overlay) as sandbox:
                yield sandbox
            return
        async with self._lock:
            if may_overlay not in self._open:
                opening = self._new(may_overlay=may_overlay)
                self._open[may_overlay] = await self._stack.enter_async_context(opening)
        yield self._open[may_overlay]

    def with_own_network(self) -> "Sandboxes":
        return replace(self, confinement=replace(self.confinement, has_own_network=True))

    async def aclose(self) -> None:
        await self._stack.aclose()

    @asynccontextmanager
    async def _new(self, *, may_overlay: bool) -> AsyncIterator[Sandbox]:
        most = MAX_SUITE_BYTES if self.is_shared else MAX_PROGRAM_BYTES
        async with AsyncExitStack() as stack:
            allowed = stack.enter_context(self.writable.paths())
            # What a test writes beside its build folder would mostly land in the workspace.
            beside = (f.parent for f in self.build_folders if f.is_relative_to(cache_folder()))
            places = (self.workspace.root, *self.folders, *self.build_folders, *beside)
            folders = set(filter(Path.is_dir, map(real_path, places)))
            confinement = self.confinement.allowing(allowed).with_pipes_in(folders)
            covering = confinement.covering(folders)
            # A file that is yet to be made cannot be mounted, but an overlay can hand it back.
            may_overlay &= all(p.exists() or not folders.isdisjoint(p.parents) for p in allowed)
            if may_overlay and (space := await stack.enter_async_context(covering)):
                changes = {layer: folder for folder, layer in space.changes.items()}
                sandbox = Sandbox(replace(confinement, namespace=space), changes, most)
            else:
                kept = stack.enter_context(run_folder())
                stack.callback(remove_created, bytes(kept))
                sandbox = await asyncio.to_thread(self._in_a_copy, confinement, kept, most)
            yield sandbox
            await asyncio.to_thread(sandbox.hand_back, self.writable)

    def _in_a_copy(self, confinement: Confinement, kept: Path, most: int) -> Sandbox:
        builds = set(map(real_path, self.build_folders))
        ours = {each for each in builds if each.is_relative_to(real_path(cache_folder()))}
        confinement, top = confinement.allowing(ours), kept / "scratch"
        allowed = confinement.writable
        folders = sorted(filter(Path.is_dir, set(map(real_path, self.folders))))
        copied = [each for each in folders if not any(map(each.is_relative_to, allowed))]
        top.mkdir()
        scratch = make_scratch(self.workspace, copied, top, self.strings(), but=allowed)
        scratch.lead_to(filter(Path.exists, allowed))
        scratch = scratch.with_the_rest_linked() if is_enforced() else scratch
        leeway = Leeway(kept, top, tuple(builds - ours)) if has_guard() else None
        changes = {top: _ROOT, kept / os.fsdecode(guard.STAND_INS): _ROOT}
        return Sandbox(replace(confinement, leeway=leeway), changes, most, scratch)


def _size_of(file: Path) -> int:
    with suppress(OSError):
        return file.stat().st_size
    return 0
