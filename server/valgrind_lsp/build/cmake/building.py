"""Run CMake in one build folder, the user's or a twin, and build in it."""

import os
import re
from collections.abc import Collection, Sequence, Set
from dataclasses import dataclass
from pathlib import Path

from valgrind_lsp.build.cmake import ctest
from valgrind_lsp.build.cmake.api import leave_query
from valgrind_lsp.build.cmake.folders import Cache
from valgrind_lsp.build.cmake.presets import Preset
from valgrind_lsp.build.compiler import rules_in
from valgrind_lsp.build.out_of_tree import Place, ninja_restat, ninja_rules
from valgrind_lsp.build.system import Artifact, BuildContext, BuildFolder, Rules
from valgrind_lsp.model.case import Test
from valgrind_lsp.model.events import Step
from valgrind_lsp.model.words import listed
from valgrind_lsp.system.cache import run_folder

_ALL_TARGETS = "CMakeFiles/Makefile2"
_TARGETS_FOLDER = re.compile(r"(?m)^(\S+): (.*\.dir)/rule$")


@dataclass(frozen=True, kw_only=True)
class CMakePlace(Place):
    like: Cache  # Its own, or that of the user's folder that a twin is made like.
    preset: Preset

    async def cmake(self, args: Sequence[str], cwd: Path, what: str, context: BuildContext) -> None:
        await self.run([self.like.program("cmake"), *args], cwd, what, context)

    async def configure(self, root: Path, options: Sequence[str], context: BuildContext) -> None:
        context.runner.tell(Step(f"Configuring {root.name} with CMake"))
        leave_query(self.folder)
        context = context.with_variables(self.preset.env)
        await self.cmake(options, self.copy_of(root), root.name, context)


@dataclass(frozen=True, kw_only=True)
class CMakeFolder(BuildFolder):
    place: CMakePlace
    config: str
    configured: int  # When CMake last ran there.
    products: frozenset[Path]
    sanitizers: frozenset[str]
    common_flags: frozenset[str]  # Those that every compiler command has.

    @property
    def writes_among_sources(self) -> bool:
        homes = [self.path, *([self.place.mirror.top] if self.place.mirror else [])]
        return not all(any(map(each.is_relative_to, homes)) for each in self.products)

    async def build(self, artifacts: Sequence[Artifact], context: BuildContext) -> list[Artifact]:
        # A linker makes its file executable last, and `make` trusts one that was killed before.
        for path in (path for each in artifacts for path in (each.path, *each.libraries)):
            if path.is_file() and not path.stat().st_mode & 0o111 and self.path in path.parents:
                path.unlink()
        names = [artifact.name for artifact in artifacts]
        what = listed(names, most=3)
        if len(names) == 1 or not await self._make_side_by_side(names, what, context):
            await self._make(["--target", *names], what, context)
        return list(artifacts)

    async def tests(self, built: Sequence[Artifact], context: BuildContext) -> list[Test]:
        cache, preset = Cache.read(self.path), self.place.preset
        registered = await ctest.tests_in(cache, self.config, preset, context)
        return registered or await super().tests(built, context)

    async def build_for_tests(
        self, tests: Sequence[Test], context: BuildContext, *, everything: bool, built: Set[Path]
    ) -> None:
        if everything:
            await self._make([], "what the tests may need", context)

    @property
    def trusts_dates(self) -> bool:
        return self.place.mirror is None

    async def rules(self, files: Collection[Path], context: BuildContext) -> Rules:
        cache = Cache.read(self.path)
        if "Ninja" in cache["CMAKE_GENERATOR"]:
            return await ninja_rules(self.path, cache["CMAKE_MAKE_PROGRAM"], context)
        names = ("build.make", "depend.make", "*.o.d")
        return rules_in((file for name in names for file in self.path.rglob(name)), self.path)

    async def note_dates(self, products: Sequence[Path], context: BuildContext) -> None:
        cache = Cache.read(self.path)
        if "Ninja" in cache["CMAKE_GENERATOR"]:
            await ninja_restat(self.path, cache["CMAKE_MAKE_PROGRAM"], products, context)

    async def _make(self, goals: list[str], what: str, context: BuildContext) -> None:
        args = ["--build", str(self.path), *(["--config", self.config] if self.config else [])]
        args += ["--parallel", str(os.cpu_count() or 1), *goals]
        await self.place.update_mirror(self.products)
        context = context.with_variables(self.place.preset.build_env)
        await self.place.cmake(args, self.path, what, context)

    async def _make_side_by_side(
        self, names: Sequence[str], what: str, context: BuildContext
    ) -> bool:
        """CMake's top Makefile takes its goals one by one, and checks the libraries for each.

        So we ask for them as its `all` does. False if the folder has no such rules.
        """
        cache = Cache.read(self.path)
        if cache["CMAKE_GENERATOR"] != "Unix Makefiles":
            return False
        await self._make(["--target", "cmake_check_build_system"], what, context)
        folders = dict(
            _TARGETS_FOLDER.findall(os.fsdecode((self.path / _ALL_TARGETS).read_bytes()))
        )
        if not folders.keys() >= set(names):
            return False
        goals = " ".join(f"{folders[name]}/all" for name in names)  # As Make spells them.
        with run_folder() as ours:
            (file := ours / "goals").write_bytes(os.fsencode(f"valgrind-lsp: {goals}\n"))
            words = [cache["CMAKE_MAKE_PROGRAM"], "-s", f"-j{os.cpu_count() or 1}", "valgrind-lsp"]
            words += ["-f", _ALL_TARGETS, "-f", str(file)]
            context = context.with_variables(self.place.preset.build_env)
            await self.place.run(words, self.path, what, context)
        return True
