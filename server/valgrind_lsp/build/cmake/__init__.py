"""CMake: find or make a build folder, and build in it."""

import asyncio
import os
import re
from collections.abc import Sequence, Set
from dataclasses import dataclass, replace
from pathlib import Path

from valgrind_lsp.build.cmake import ctest
from valgrind_lsp.build.cmake.api import leave_query, reply_in
from valgrind_lsp.build.cmake.folders import Cache, cache_at, caches_of
from valgrind_lsp.build.cmake.presets import Preset, best_presets, presets_of, require_preset
from valgrind_lsp.build.compiler import sanitizer_flags
from valgrind_lsp.build.system import Artifact, BuildContext, BuildFolder, BuildSystem
from valgrind_lsp.build.twins import Twin, TwinNote, sealing
from valgrind_lsp.model.case import Test
from valgrind_lsp.model.events import Step
from valgrind_lsp.model.notes import NoOptimisedTwin, OptionsSwitchedOn, PresetFailed, TwinBuilt
from valgrind_lsp.model.problem import BuildFailed
from valgrind_lsp.model.result import Build
from valgrind_lsp.model.words import listed
from valgrind_lsp.system.installation import require
from valgrind_lsp.workspace.config import TargetSettings
from valgrind_lsp.workspace.files import modified, real_path

MAX_PRESETS_TRIED = 3  # Configuring is slow, and a project can have dozens.

_GLOBS = "CMakeFiles/VerifyGlobs.cmake"  # There if a `file(GLOB)` has CONFIGURE_DEPENDS.
_ADDS_PROGRAMS = re.compile(r"(?i)(?!.*(disable|skip|no_|without|install)).*(test|sample|example)")


@dataclass(frozen=True)
class CMakeFolder(BuildFolder):
    config: str = ""
    configured: int = 0  # When CMake last ran there.

    async def build(self, artifacts: Sequence[Artifact], context: BuildContext) -> list[Artifact]:
        names = [artifact.name for artifact in artifacts]
        await self._make(["--target", *names], listed(names, most=3), context)
        return list(artifacts)

    async def tests(self, built: Sequence[Artifact], context: BuildContext) -> list[Test]:
        registered = await ctest.tests_in(self.path, self.config, context)
        return registered or await super().tests(built, context)

    async def build_for_tests(
        self, tests: Sequence[Test], context: BuildContext, *, everything: bool
    ) -> None:
        if everything:
            await self._make([], "what the tests may need", context)

    async def _make(self, goals: list[str], what: str, context: BuildContext) -> None:
        words = [require("cmake", "cmake"), "--build", str(self.path)]
        words += ["--config", self.config] if self.config else []
        words += ["--parallel", str(os.cpu_count() or 1), *goals]
        async with sealing(self.path):
            await context.run(words, self.path, what, [self.path])


class CMake(BuildSystem):
    name = "CMake"
    can_sanitize = True
    input_names = r"CMake\w+\.(txt|json)|.*\.cmake"
    settings_files = ("CMakeCache.txt",)
    choices = ("build_folder", "preset")

    @classmethod
    def is_root(cls, folder: Path) -> bool:
        return (folder / "CMakeLists.txt").is_file()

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
        answered = (self._read(folder, optimised=False) for folder in folders)
        return await asyncio.to_thread(next, filter(None, answered), None)

    async def prepared(self, context: BuildContext, files: Set[Path]) -> BuildFolder | None:
        caches = await asyncio.to_thread(self._allowed, context.settings)
        if context.sanitizers:
            return await self._twin(caches[0] if caches else None, context, files)
        # A folder that the user chose is profiled as it is.
        must_optimise = context.optimised and not _choice(context.settings)
        suitable = [cache for cache in caches if cache.config(optimised=must_optimise) is not None]
        found = None
        for cache in suitable:
            if self.may_build_in(cache.folder, context):
                found = await self._answered(cache.folder, context, files)
                if _has_program(found, files):
                    return found
        if found and (found.holding(files) or not must_optimise):
            return found
        if not _choice(context.settings):
            lacks = "only a build among its sources, which a save leaves alone"
            command = "cmake -B build-debug -DCMAKE_BUILD_TYPE=Debug"
            self.agree_to_twin(context, command, lacks if suitable else None)
        if context.optimised:
            return await self._optimised_twin(caches, context, files)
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

    async def _optimised_twin(
        self, caches: list[Cache], context: BuildContext, files: Set[Path]
    ) -> BuildFolder | None:
        model = min(caches, key=lambda cache: not cache.is_optimised, default=None)
        twin = await self._twin(model, context, files)
        if twin is None or all(each.path.is_relative_to(twin.path) for each in twin.artifacts):
            return twin
        usual = await self.prepared(replace(context, optimised=False), files) if caches else None
        if usual is None:
            return twin
        return replace(usual, notes=(*usual.notes, NoOptimisedTwin()))

    async def _twin(
        self, model: Cache | None, context: BuildContext, files: Set[Path]
    ) -> BuildFolder | None:
        folder = self.twin_for(
            optimised=context.optimised,
            choice=_choice(context.settings),
            sanitizers=context.sanitizers,
        )
        presets = presets_of(self.workspace, self.root)
        twin = Twin(folder, model.options if model else presets)
        if (notes := await asyncio.to_thread(twin.notes)) is None:
            if model:
                await self._configure_afresh(twin, model.options, context)
                notes = []
            else:
                notes = await self._configure_by_preset(twin, presets, context)
            twin.finish(notes)
        found = await self._answered(folder, context, files)
        off = [name for name in Cache.read(folder).switched_off if _ADDS_PROGRAMS.match(name)]
        # Many projects leave their tests out by default.
        if off and not _has_program(found, files):
            twin.reopen()
            await self._configure(folder, [str(folder), *(f"-D{n}=ON" for n in off)], context)
            notes.append(OptionsSwitchedOn(tuple(off)))
            twin.finish(notes)
            found = self._read(folder, optimised=context.optimised)
        return replace(found, notes=(TwinBuilt(folder), *notes)) if found else None

    async def _configure_by_preset(
        self, twin: Twin, presets: list[Preset], context: BuildContext
    ) -> list[TwinNote]:
        """Configure with the best preset that works, or none. Returns notes on skipped presets."""
        if chosen := context.settings.preset:
            await require_preset(chosen, self.root, context)
            await self._configure_afresh(twin, ["--preset", chosen], context)
            return []
        names, notes = await best_presets(presets, self.root, context)
        for name in names[:MAX_PRESETS_TRIED]:
            try:
                await self._configure_afresh(twin, ["--preset", name], context)
                return notes
            except BuildFailed:
                notes.append(PresetFailed(name))
        await self._configure_afresh(twin, [], context)
        return notes

    async def _configure_afresh(self, twin: Twin, like: list[str], context: BuildContext) -> None:
        twin.clear()
        kind = "RelWithDebInfo" if context.optimised else "Debug"
        places = ["-S", str(self.root), "-B", str(twin.folder)]
        options = [*places, *like, f"-DCMAKE_BUILD_TYPE={kind}"]
        if context.sanitizers:  # CMake links with these flags too.
            flags = " ".join(["-g", *sanitizer_flags(context.sanitizers)])
            options += [f"-DCMAKE_{each}_FLAGS_DEBUG={flags}" for each in ("C", "CXX", "Fortran")]
        await self._configure(twin.folder, options, context)

    async def _answered(
        self, folder: Path, context: BuildContext, files: Set[Path]
    ) -> BuildFolder | None:
        found = await asyncio.to_thread(self._read, folder, optimised=context.optimised)
        if found and not _may_glob(found, files):
            return found
        await self._configure(folder, [str(folder)], context)
        return await asyncio.to_thread(self._read, folder, optimised=context.optimised)

    async def _configure(self, folder: Path, options: list[str], context: BuildContext) -> None:
        context.runner.tell(Step(f"Configuring {self.root.name} with CMake"))
        leave_query(folder)
        words = [require("cmake", "cmake"), *options]
        async with sealing(folder):
            await context.run(words, self.root, self.root.name, [folder])

    def _read(self, folder: Path, *, optimised: bool) -> CMakeFolder | None:
        """None if CMake has to run first."""
        if (reply := reply_in(folder, optimised=optimised)) is None:
            return None
        name = f"CMake {reply.config or 'with no build type'}, in {self.place_of(folder)}"
        return CMakeFolder(
            folder,
            self.origin_of(folder),
            reply.artifacts(),
            description=Build(name, reply.optimised),
            config=reply.config,
            configured=reply.written,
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


def _has_program(folder: BuildFolder | None, files: Set[Path]) -> bool:
    programs = folder.programs if folder else ()
    return any(not files or not program.sources.isdisjoint(files) for program in programs)
