"""CMake: find or make a build folder, and build in it."""

import asyncio
from collections.abc import Sequence, Set
from dataclasses import replace
from itertools import chain
from pathlib import Path

from valgrind_lsp.build.cmake import generated
from valgrind_lsp.build.cmake.api import reply_in
from valgrind_lsp.build.cmake.building import CMakeFolder, CMakePlace
from valgrind_lsp.build.cmake.configuring import Configuring, forcing
from valgrind_lsp.build.cmake.folders import (
    CACHE_FILE,
    Cache,
    cache_at,
    caches_of,
)
from valgrind_lsp.build.cmake.presets import presets_of
from valgrind_lsp.build.compiler import sanitizer_flags
from valgrind_lsp.build.options import Options
from valgrind_lsp.build.out_of_tree import OutOfTree
from valgrind_lsp.build.system import (
    BuildContext,
    BuildFolder,
    ListedFolder,
    files_named,
    has_program,
    mentions,
)
from valgrind_lsp.build.twins import Twin, TwinNote
from valgrind_lsp.model.notes import (
    SanitizersSwitchedOff,
    TwinBuilt,
)
from valgrind_lsp.model.result import Build
from valgrind_lsp.workspace.config import TargetSettings
from valgrind_lsp.workspace.files import modified, real_path

_GLOBS = "CMakeFiles/VerifyGlobs.cmake"  # There if a `file(GLOB)` has CONFIGURE_DEPENDS.
_TESTS = r"(?i)\b(\w*add_tests?|\w+_discover_tests|enable_testing)\s*\(|include\s*\(\s*CTest"


class CMake(OutOfTree):
    name = "CMake"
    input_names = r"CMake\w+\.(txt|json)|.*\.cmake"
    settings_files = ("CMakeCache.txt",)
    choices = ("build_folder", "preset")

    @classmethod
    def is_root(cls, folder: Path) -> bool:
        return (folder / "CMakeLists.txt").is_file()

    @classmethod
    def stands_alone(cls, folder: Path) -> bool:
        return mentions([folder / "CMakeLists.txt"], r"(?im)^\s*cmake_minimum_required\s*\(")

    def has_tests(self) -> bool:
        included = self.root.glob("*/*[Tt]est*.cmake")
        return mentions(chain(files_named("CMakeLists.txt", self.root), included), _TESTS)

    def is_set_up(self) -> bool:
        return bool(caches_of(self.workspace, self.root))

    def is_chosen_by(self, settings: TargetSettings) -> bool:
        if settings.build_folder:
            return bool(cache_at(self.workspace.root / settings.build_folder, self.root))
        presets = presets_of(self.workspace, self.root)
        return any(preset.name == settings.preset for preset in presets)

    async def known(self) -> BuildFolder | None:
        settings = self.workspace.config.defaults
        caches = await asyncio.to_thread(self._allowed, settings)
        folders = [cache.folder for cache in caches if cache.config(optimised=False) is not None]
        folders.append(self.twin_for(optimised=False, choice=_choice(settings)))
        answered = (self._read(self._place(folder), optimised=False) for folder in folders)
        return await asyncio.to_thread(next, filter(None, answered), None)

    async def listed(self) -> BuildFolder | None:
        if known := await self.known():
            return known
        if not (caches := await asyncio.to_thread(self._allowed, self.workspace.config.defaults)):
            return None
        folder = caches[0].folder
        programs = await asyncio.to_thread(generated.programs_in, folder)
        return ListedFolder(folder, self.origin_of(folder), programs) if programs else None

    async def _prepared(self, context: BuildContext, files: Set[Path]) -> BuildFolder | None:
        caches = await asyncio.to_thread(self.users._allowed, context.settings)
        if context.sanitizers or self.workspace.original:
            return await self._twin(caches[0] if caches else None, context, files)
        # A folder that the user chose is profiled as it is.
        must_optimise = context.optimised and not _choice(context.settings)
        suitable = [cache for cache in caches if cache.config(optimised=must_optimise) is not None]
        is_barred = self._must_use_twin(context)
        found, lacks = None, "only a build that writes among its sources, which a save leaves alone"
        for cache in () if is_barred else suitable:
            if self.may_build_in(cache.folder, context):
                found = await self._answered(self._place(cache.folder), context, files)
                if found and found.sanitizers:
                    found, lacks = None, "only a build with a sanitizer"
                elif found and context.is_confined and not _may_write_products(found, context):
                    found = None
                elif has_program(found, files):
                    return found
        if found and (found.holding(files) or not must_optimise):
            return found
        if not _choice(context.settings) and not is_barred:
            command = "cmake -B build-debug -DCMAKE_BUILD_TYPE=Debug"
            self.agree_to_twin(context, command, lacks if suitable else None)
        if context.optimised:
            caches.sort(key=lambda cache: not cache.is_optimised)
        return await self._twin(caches[0] if caches else None, context, files)

    def _allowed(self, settings: TargetSettings) -> list[Cache]:
        """The user's build folders, or the one that the settings choose."""
        if name := settings.build_folder:
            cache = cache_at(real_path(self.workspace.root / name), self.root)
            if cache is None:
                raise self.not_a_build_folder(name, "cmake -B")
            return [cache]
        caches = caches_of(self.workspace, self.root)
        if settings.preset:
            presets = presets_of(self.workspace, self.root)
            chosen = [each.folder for each in presets if each.name == settings.preset]
            # In a folder that presets share, there is no telling which of them was used.
            is_shared = sum(each.folder in chosen for each in presets) > 1
            return [cache for cache in caches if cache.folder in chosen and not is_shared]
        return caches

    def _place(self, folder: Path, model: Cache | None = None) -> CMakePlace:
        """`model` is the user's folder that a twin is made like."""
        like = model or (
            Cache.read(folder) if (folder / CACHE_FILE).is_file() else Cache(folder, {})
        )
        preset = like.preset_among(presets_of(self.workspace, self.root))
        at = self._place_at(folder)
        return CMakePlace(folder, at.protected, at.mirror, like=like, preset=preset)

    async def _twin(
        self, model: Cache | None, context: BuildContext, files: Set[Path]
    ) -> BuildFolder | None:
        folder = self.twin_for(
            optimised=context.optimised,
            choice=_choice(context.settings),
            sanitizers=context.sanitizers,
        )
        place, presets = self._place(folder, model), presets_of(self.workspace, self.root)
        like = (model.options, model["CMAKE_COMMAND"], place.preset.env) if model else None
        twin = Twin(folder, (like or [each.definition for each in presets], bool(place.mirror)))
        if place.mirror:
            earlier = await asyncio.to_thread(reply_in, folder, optimised=context.optimised)
            await place.update_mirror(earlier.products if earlier else frozenset())
        if (notes := await asyncio.to_thread(twin.notes)) is None:
            configuring = Configuring(self.workspace, self.root, twin, place, context)
            if model:
                await configuring.with_options(model.options)
                notes = []
            else:
                notes = await configuring.by_preset(presets)
            twin.finish(notes)
        place = self._place(folder, model)

        async def reconfigure(changes: dict[str, str], *more: TwinNote) -> None:
            twin.reopen()
            options = (f"-D{name}={value}" for name, value in changes.items())
            await place.configure(self.root, [str(folder), *options], context)
            notes.extend(more)
            twin.finish(notes)

        if changes := Cache.read(folder).without_missing_launchers():
            await reconfigure(changes)
        found = await self._answered(place, context, files)
        if found and found.writes_among_sources and not place.mirror:
            self._writes_sources.touch()
            return await self._twin(model, context, files)
        ours = sanitizer_flags(context.sanitizers)
        has_theirs = found and found.sanitizers.difference(ours)
        if has_theirs and (changes := Cache.read(folder).without_sanitizers(but=ours)):
            await reconfigure(changes, SanitizersSwitchedOff(tuple(changes)))
            found = self._read(place, optimised=context.optimised)

        async def switch(names: Sequence[str], is_on: bool) -> CMakeFolder | None:
            options = (f"-D{name}={'ON' if is_on else 'OFF'}" for name in names)
            await place.configure(self.root, [str(folder), *options], context)
            return self._read(place, optimised=context.optimised)

        options = Options(twin, notes, Cache.read(folder).switched("OFF"), switch)
        found = await options.with_tests(found, files, context)
        if found and (changes := forcing(ours, found)):
            await reconfigure(changes)
            found = self._read(place, optimised=context.optimised)
        return replace(found, notes=(TwinBuilt(folder), *notes)) if found else None

    async def _answered(
        self, place: CMakePlace, context: BuildContext, files: Set[Path]
    ) -> CMakeFolder | None:
        found = await asyncio.to_thread(self._read, place, optimised=context.optimised)
        if found and not _may_glob(found, files):
            return found
        await place.configure(self.root, [str(place.folder)], context)
        return await asyncio.to_thread(self._read, place, optimised=context.optimised)

    def _read(self, place: CMakePlace, *, optimised: bool) -> CMakeFolder | None:
        """None if CMake has to run first."""
        folder = place.folder
        if (reply := reply_in(folder, optimised=optimised)) is None:
            return None
        name = f"CMake {reply.config or 'with no build type'}, in {self.place_of(folder)}"
        return CMakeFolder(
            folder,
            self.origin_of(folder),
            reply.artifacts(place.original_of),
            description=Build(name, reply.optimised),
            place=place,
            config=reply.config,
            configured=reply.written,
            products=reply.products,
            sanitizers=reply.sanitizers,
            common_flags=reply.common_flags,
        )


def _may_write_products(found: CMakeFolder, context: BuildContext) -> bool:
    return all(
        found.path in each.parents or context.writable.allows(each) for each in found.products
    )


def _choice(settings: TargetSettings) -> str | None:
    if settings.preset:
        return f"--preset {settings.preset}"
    return settings.build_folder


def _may_glob(found: CMakeFolder, files: Set[Path]) -> bool:
    """Whether running CMake could add one of `files`, with no change to its own inputs."""
    if found.holding(files) or not (found.path / _GLOBS).exists():
        return False
    return any(modified(file.parent) > found.configured for file in files)
