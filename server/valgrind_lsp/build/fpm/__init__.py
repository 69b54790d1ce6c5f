"""fpm, Fortran's package manager. It writes among the sources, so it builds in a mirror."""

import asyncio
import json
import os
import re
import shutil
from collections.abc import Collection, Iterator, Sequence, Set
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

from valgrind_lsp.build.mirror import Mirror
from valgrind_lsp.build.mirror.wrappers import Wrappers
from valgrind_lsp.build.system import (
    Artifact,
    BuildContext,
    BuildFolder,
    BuildSystem,
    Rules,
    mentions,
    search_path,
)
from valgrind_lsp.build.twins import made_in, remove_damaged, sealing
from valgrind_lsp.model.case import Test
from valgrind_lsp.model.events import Step
from valgrind_lsp.model.problem import Problem
from valgrind_lsp.model.result import Build
from valgrind_lsp.system.cache import remove
from valgrind_lsp.system.records import read_record, write_record
from valgrind_lsp.workspace.files import real_path

MANIFEST = "fpm.toml"

_FOLDERS = {"FPM_SCOPE_APP": "app", "FPM_SCOPE_TEST": "test", "FPM_SCOPE_EXAMPLE": "example"}
_FETCHED = ("dependencies", "cache.toml")  # In the user's `build`. They spare us the network.
_COMPILERS = ("FPM_FC", "FPM_CC", "FPM_CXX")


@dataclass(frozen=True)
class _Twin:
    root: Path
    wrappers: Wrappers

    @property
    def folder(self) -> Path:
        return self.wrappers.mirror.copy_of(self.root)

    async def update(self) -> None:
        theirs = self.root / "build"
        mirror = self.wrappers.mirror
        await asyncio.to_thread(
            mirror.update, lambda p: p.parent == theirs and p.name not in _FETCHED
        )

    async def fpm_build(self, options: Sequence[str], context: BuildContext) -> str:
        given = {**os.environ, **context.settings.env}
        if (fpm := shutil.which("fpm", path=given.get("PATH"))) is None:
            raise Problem(
                f"fpm was not found, which {MANIFEST} needs. Install it, or put it on PATH."
            )
        compilers = [given[name] for name in _COMPILERS if given.get(name)]
        env = self.wrappers.environment(context.settings.env, compilers)
        env |= {n: str(self.wrappers.wrapper_for(given[n])) for n in _COMPILERS if given.get(n)}
        env |= {"FPM_BUILD_DIR": "build"}
        profile = ["--profile", "release"] if self.wrappers.optimises else []
        command = [fpm, "build", *profile, *options]
        return await self.wrappers.run(context, command, self.folder, env)


@dataclass(frozen=True, kw_only=True)
class FpmFolder(BuildFolder):
    twin: _Twin

    async def rules(self, files: Collection[Path], context: BuildContext) -> Rules:
        return [(self.path, list(await asyncio.to_thread(self.twin.wrappers.inputs)))]

    async def build(self, artifacts: Sequence[Artifact], context: BuildContext) -> list[Artifact]:
        twin, home = self.twin, self.twin.wrappers.mirror.home
        await twin.update()
        await asyncio.to_thread(remove_damaged, home)
        # fpm looks only at a source's own text, and not at what it includes.
        if await asyncio.to_thread(twin.wrappers.delete_stale):
            for artifact in self.artifacts:
                remove(artifact.path)
        options = ["--tests"] if any(each.is_test for each in artifacts) else []
        async with sealing(home, partial(_products_in, twin.folder / "build")):
            await twin.fpm_build(options, context)
        return list(artifacts)

    async def tests(self, built: Sequence[Artifact], context: BuildContext) -> list[Test]:
        """A test may start a program under `build`. But `writable` means the user's own files."""
        folder = self.twin.root if context.settings.writable else self.twin.folder
        return [replace(test, cwd=folder) for test in await super().tests(built, context)]

    def environment(self, artifact: Artifact) -> dict[str, str]:
        folders = search_path("LD_LIBRARY_PATH", artifact.libraries)
        return {"LD_LIBRARY_PATH": folders} if artifact.libraries else {}


class Fpm(BuildSystem):
    name = "fpm"
    can_sanitize = True
    input_names = re.escape(MANIFEST)

    @classmethod
    def is_root(cls, folder: Path) -> bool:
        return (folder / MANIFEST).is_file()

    def has_tests(self) -> bool:
        return (self.root / "test").is_dir() or mentions([self.root / MANIFEST], r"\[\[\s*test\b")

    def is_set_up(self) -> bool:
        return (self.root / "build/cache.toml").is_file()

    async def known(self) -> BuildFolder | None:
        twin = self._twin(optimised=False)
        artifacts = read_record(_record(twin), tuple[Artifact, ...])
        return self._folder(twin, artifacts) if artifacts else None

    async def prepared(self, context: BuildContext, files: Set[Path]) -> BuildFolder | None:
        twin = self._twin(optimised=context.optimised, sanitizers=context.sanitizers)
        await twin.update()
        context.runner.tell(Step(f"Asking fpm what {self.root.name} builds"))
        remove(dump := twin.wrappers.mirror.home / "model.json")
        listing = await twin.fpm_build(["--tests", "--list", "--dump", str(dump)], context)
        if not dump.is_file():
            raise Problem("This fpm cannot describe a project. Install version 0.10 or later.")
        model = json.loads(os.fsdecode(dump.read_bytes()))
        artifacts = tuple(_artifacts(twin, model, listing.split()))
        write_record(_record(twin), artifacts)
        return self._folder(twin, artifacts)

    def _twin(self, *, optimised: bool, sanitizers: str | None = None) -> _Twin:
        home = self.twin_for(optimised=optimised, sanitizers=sanitizers)
        return _Twin(self.root, Wrappers(Mirror(self.workspace.root, home), optimised, sanitizers))

    def _folder(self, twin: _Twin, artifacts: tuple[Artifact, ...]) -> FpmFolder:
        optimised, origin = twin.wrappers.optimises, self.origin_of(self.twin)
        name = f"fpm {'release' if optimised else 'debug'}, in {self.place_of(self.twin)}"
        description = Build(name, optimised)
        return FpmFolder(twin.folder, origin, artifacts, description=description, twin=twin)


def _record(twin: _Twin) -> Path:
    return twin.wrappers.mirror.home / "programs.record"


def _products_in(build: Path) -> Iterator[Path]:
    return (each for each in made_in(build) if build / "dependencies" not in each.parents)


def _artifacts(twin: _Twin, model: dict[str, Any], outputs: Sequence[str]) -> Iterator[Artifact]:
    """A program may use the whole library, and what lies beside or below it."""
    by_package = [list(each.get("sources", {}).values()) for each in model["packages"].values()]

    def path(source: dict[str, Any]) -> Path:
        return real_path(twin.root / source["file-name"])

    everything = [source for sources in by_package for source in sources]
    library = {path(each) for each in everything if each["unit-scope"] not in _FOLDERS}
    shared = tuple(twin.folder / name for name in outputs if name.endswith(".so"))
    searched = tuple(real_path(twin.root / each) for each in _listed(model.get("include-dirs")))
    for main in (each for each in by_package[0] if "exe-name" in each):
        scope, name = main["unit-scope"], main["exe-name"]
        others = (e for e in by_package[0] if e["unit-scope"] == scope and "exe-name" not in e)
        own = {path(each) for each in others if path(main).parent in path(each).parents}
        for output in (each for each in outputs if each.endswith(f"/{_FOLDERS.get(scope)}/{name}")):
            yield Artifact(
                name,
                twin.folder / output,
                frozenset({path(main), *own, *library}),
                libraries=shared,
                include_folders=searched,
                is_test=scope == "FPM_SCOPE_TEST",
                is_optional=scope == "FPM_SCOPE_EXAMPLE",
            )


def _listed(value: str | list[str] | None) -> list[str]:
    """fpm writes a list of one as a string."""
    return [value] if isinstance(value, str) else value or []
