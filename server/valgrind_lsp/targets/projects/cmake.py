"""CMake: find or make a build folder, and build in it."""

import asyncio
import json
import os
import re
from collections.abc import Sequence, Set
from dataclasses import dataclass, replace
from pathlib import Path

from valgrind_lsp.model.events import Step
from valgrind_lsp.model.words import listed
from valgrind_lsp.run.installation import require
from valgrind_lsp.targets.projects import cmake_api, cmake_folders, ctest
from valgrind_lsp.targets.projects.cmake_folders import Cache
from valgrind_lsp.targets.projects.project import (
    Artifact,
    BuildFolder,
    Discovery,
    Project,
    Test,
)
from valgrind_lsp.workspace.files import modified

_GLOBS = "CMakeFiles/VerifyGlobs.cmake"  # There if a `file(GLOB)` has CONFIGURE_DEPENDS.
_ADDS_PROGRAMS = re.compile(r"(?i)(?!.*(disable|skip|no_|without|install)).*(test|sample|example)")


@dataclass(frozen=True)
class CMakeFolder(BuildFolder):
    config: str = ""
    configured: int = 0  # When.

    async def build(self, artifacts: Sequence[Artifact], discovery: Discovery) -> list[Artifact]:
        names = [artifact.name for artifact in artifacts]
        words = [require("cmake", "cmake"), "--build", str(self.folder)]
        words += ["--config", self.config] if self.config else []
        words += ["--parallel", str(os.cpu_count() or 1), "--target", *names]
        await discovery.run(words, self.folder, listed(names, most=3), [self.folder])
        return list(artifacts)

    async def tests(self, built: Sequence[Artifact], discovery: Discovery) -> list[Test]:
        registered = await ctest.tests_in(self.folder, self.config, discovery)
        return registered or await super().tests(built, discovery)


class CMake(Project):
    system = "CMake"

    @classmethod
    def is_root(cls, folder: Path) -> bool:
        return (folder / "CMakeLists.txt").is_file()

    def is_set_up(self) -> bool:
        return bool(self._caches())

    async def known(self) -> BuildFolder | None:
        folders = [cache.folder for cache in self._caches() if cache.debug_config is not None]
        answered = (self._read(folder) for folder in (*folders, self.twin))
        return await asyncio.to_thread(next, filter(None, answered), None)

    async def prepared(self, discovery: Discovery, files: Set[Path]) -> BuildFolder | None:
        caches = await asyncio.to_thread(self._caches)
        found = None
        for cache in (cache for cache in caches if cache.debug_config is not None):
            found = await self._answered(cache.folder, discovery, files)
            if _has_program(found, files):
                return found
        return found or await self._twin(caches[0] if caches else None, discovery, files)

    def _caches(self) -> list[Cache]:
        return cmake_folders.of(self.workspace, self.root)

    async def _twin(
        self, model: Cache | None, discovery: Discovery, files: Set[Path]
    ) -> BuildFolder | None:
        self.agree_to_twin(discovery, "cmake -B build-debug -DCMAKE_BUILD_TYPE=Debug")
        like = model.options if model else cmake_folders.preset_options(self.workspace, self.root)
        options = ["-S", str(self.root), "-B", str(self.twin), *like, "-DCMAKE_BUILD_TYPE=Debug"]
        stamp = self.twin / "valgrind-lsp-options.json"
        if not stamp.exists() or json.loads(stamp.read_bytes()) != options:
            await self._configure(self.twin, options, discovery)
            stamp.write_text(json.dumps(options))
        found = await self._answered(self.twin, discovery, files)
        notes = [self.twin_note()]
        off = [name for name in Cache.read(self.twin).switched_off if _ADDS_PROGRAMS.match(name)]
        # Many projects leave their tests out by default.
        if off and not _has_program(found, files):
            switches = [f"-D{name}=ON" for name in off]
            await self._configure(self.twin, [str(self.twin), *switches], discovery)
            found = self._read(self.twin)
            notes.append(f"No program held this code, so the twin has {listed(off)} switched on.")
        return found and replace(found, notes=tuple(notes))

    async def _answered(
        self, folder: Path, discovery: Discovery, files: Set[Path]
    ) -> BuildFolder | None:
        found = await asyncio.to_thread(self._read, folder)
        if found and not _may_glob(found, files):
            return found
        await self._configure(folder, [str(folder)], discovery)
        return await asyncio.to_thread(self._read, folder)

    async def _configure(self, folder: Path, options: list[str], discovery: Discovery) -> None:
        discovery.runner.tell(Step(f"Configuring {self.root.name} with CMake"))
        cmake_api.ask(folder)
        await discovery.run(
            [require("cmake", "cmake"), *options], self.root, self.root.name, [folder]
        )

    def _read(self, folder: Path) -> CMakeFolder | None:
        """None if CMake has to run first."""
        if (reply := cmake_api.reply_in(folder)) is None:
            return None
        origin, artifacts = self.origin_of(folder), reply.artifacts()
        return CMakeFolder(folder, origin, artifacts, config=reply.config, configured=reply.written)


def _may_glob(found: CMakeFolder, files: Set[Path]) -> bool:
    """Whether running CMake could add one of `files`, with no change to its own inputs."""
    if found.holding(files) or not (found.folder / _GLOBS).exists():
        return False
    return any(modified(file.parent) > found.configured for file in files)


def _has_program(folder: BuildFolder | None, files: Set[Path]) -> bool:
    programs = folder.programs if folder else ()
    return any(not files or not program.sources.isdisjoint(files) for program in programs)
