"""Run CMake in one build folder, the user's or a twin, and build in it."""

import asyncio
import os
from collections.abc import Sequence
from contextlib import nullcontext
from dataclasses import dataclass, replace
from pathlib import Path

from valgrind_lsp.build.cmake import ctest
from valgrind_lsp.build.cmake.folders import CACHE_FILE, Cache
from valgrind_lsp.build.cmake.presets import Preset
from valgrind_lsp.build.mirror import Mirror
from valgrind_lsp.build.system import SEARCH_DEPTH, Artifact, BuildContext, BuildFolder
from valgrind_lsp.build.twins import sealing
from valgrind_lsp.model.case import Test
from valgrind_lsp.model.problem import BuildFailed
from valgrind_lsp.model.words import listed
from valgrind_lsp.system.sandbox.confinement import Confinement
from valgrind_lsp.workspace.files import folders_with


@dataclass(frozen=True, slots=True)
class Place:
    """A build folder, and how CMake has to be run there."""

    folder: Path
    like: Cache  # Its own, or that of the user's folder that a twin is made like.
    preset: Preset
    protected: Path | None = None  # A twin's build may never write in this, the workspace.
    mirror: Mirror | None = None  # It holds the sources, if the build writes among them.

    async def run(self, args: Sequence[str], cwd: Path, what: str, context: BuildContext) -> None:
        if self.protected:
            confinement = context.runner.confinement or Confinement.of_only(self.protected)
            how = "in a build folder of our own, with the options of yours and `-g`"
            context = replace(context, confinement=confinement, differences=(how,))
        mirror = self.mirror
        writes = [self.folder, mirror.home] if mirror else [self.folder]
        try:
            async with sealing(self.folder):
                with mirror.being_built() if mirror else nullcontext():
                    await context.run([self.like.program("cmake"), *args], cwd, what, writes)
        except BuildFailed as failure:
            raise failure.without(str(mirror.top)) if mirror else failure from None

    async def update_mirror(self, products: frozenset[Path] = frozenset()) -> None:
        """The user's own copy of a product must not stand in for ours."""
        if mirror := self.mirror:
            theirs = set(map(mirror.original_of, products))
            await asyncio.to_thread(mirror.update, theirs.__contains__)
            # It may link a dependency that the user has built.
            for folder in folders_with(CACHE_FILE, mirror.original, SEARCH_DEPTH):
                if not any(folder in each.parents for each in theirs):
                    mirror.borrow(mirror.copy_of(folder))


@dataclass(frozen=True, kw_only=True)
class CMakeFolder(BuildFolder):
    place: Place
    config: str
    configured: int  # When CMake last ran there.
    products: frozenset[Path]
    sanitizers: frozenset[str]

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
        await self._make(["--target", *names], listed(names, most=3), context)
        return list(artifacts)

    async def tests(self, built: Sequence[Artifact], context: BuildContext) -> list[Test]:
        cache, preset = Cache.read(self.path), self.place.preset
        registered = await ctest.tests_in(cache, self.config, preset, context)
        return registered or await super().tests(built, context)

    async def build_for_tests(
        self, tests: Sequence[Test], context: BuildContext, *, everything: bool
    ) -> None:
        if everything:
            await self._make([], "what the tests may need", context)

    async def _make(self, goals: list[str], what: str, context: BuildContext) -> None:
        args = ["--build", str(self.path), *(["--config", self.config] if self.config else [])]
        args += ["--parallel", str(os.cpu_count() or 1), *goals]
        await self.place.update_mirror(self.products)
        context = context.with_variables(self.place.preset.build_env)
        await self.place.run(args, self.path, what, context)
