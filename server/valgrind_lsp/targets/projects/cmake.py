"""CMake: find or make a build folder, and read its file API."""

import asyncio
import json
import os
import re
from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from valgrind_lsp.model.events import Step
from valgrind_lsp.model.words import listed
from valgrind_lsp.run.installation import require
from valgrind_lsp.targets.projects import cmake_folders, ctest
from valgrind_lsp.targets.projects.cmake_folders import Cache
from valgrind_lsp.targets.projects.project import (
    Artifact,
    BuildFolder,
    Discovery,
    Project,
    Test,
    reachable,
)
from valgrind_lsp.workspace.files import modified
from valgrind_lsp.workspace.workspace import real_path

_API, _CLIENT, _QUERY = ".cmake/api/v1", "client-valgrind-lsp", "codemodel-v2"
_SHARED = ("SHARED_LIBRARY", "MODULE_LIBRARY")
_ADDS_PROGRAMS = re.compile(r"(?i)(?!.*(disable|skip|no_|without|install)).*(test|sample|example)")


@dataclass(frozen=True)
class CMakeFolder(BuildFolder):
    config: str = ""

    async def build(self, artifacts: Sequence[Artifact], discovery: Discovery) -> list[Artifact]:
        names = [artifact.name for artifact in artifacts]
        words = [require("cmake", "cmake"), "--build", str(self.folder)]
        words += ["--config", self.config] if self.config else []
        words += ["--parallel", str(os.cpu_count() or 1), "--target", *names]
        await discovery.run(words, self.folder, listed(names, most=3))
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
        return bool(cmake_folders.of(self.workspace, self.root))

    async def known(self) -> BuildFolder | None:
        folders = [cache.folder for cache in self._caches() if cache.debug_config is not None]
        answered = (self._read(folder) for folder in (*folders, self.twin))
        return await asyncio.to_thread(next, filter(None, answered), None)

    async def prepared(self, discovery: Discovery, files: Collection[Path]) -> BuildFolder | None:
        caches = self._caches()
        found = None
        for cache in (cache for cache in caches if cache.debug_config is not None):
            found = await self._answered(cache.folder, discovery)
            if _has_program(found, files):
                return found
        return found or await self._twin(caches[0] if caches else None, discovery, files)

    def _caches(self) -> list[Cache]:
        return cmake_folders.of(self.workspace, self.root)

    async def _twin(
        self, model: Cache | None, discovery: Discovery, files: Collection[Path]
    ) -> BuildFolder | None:
        self.agree_to_twin(discovery, "cmake -B build-debug -DCMAKE_BUILD_TYPE=Debug")
        like = model.options if model else cmake_folders.preset_options(self.workspace, self.root)
        options = ["-S", str(self.root), "-B", str(self.twin), *like, "-DCMAKE_BUILD_TYPE=Debug"]
        stamp = self.twin / "valgrind-lsp-options.json"
        if not stamp.exists() or json.loads(stamp.read_bytes()) != options:
            await self._configure(self.twin, options, discovery)
            stamp.write_text(json.dumps(options))
        found = await self._answered(self.twin, discovery)
        notes = [self.twin_note()]
        off = [name for name in Cache.read(self.twin).switched_off if _ADDS_PROGRAMS.match(name)]
        if off and not _has_program(
            found, files
        ):  # Many projects leave their tests out by default.
            await self._configure(
                self.twin, [str(self.twin), *(f"-D{n}=ON" for n in off)], discovery
            )
            found = self._read(self.twin)
            notes.append(f"No program held this code, so the twin has {listed(off)} switched on.")
        return found and replace(found, notes=tuple(notes))

    async def _answered(self, folder: Path, discovery: Discovery) -> BuildFolder | None:
        if (found := await asyncio.to_thread(self._read, folder)) is None:
            await self._configure(folder, [str(folder)], discovery)
        return found or await asyncio.to_thread(self._read, folder)

    async def _configure(self, folder: Path, options: list[str], discovery: Discovery) -> None:
        discovery.runner.tell(Step(f"Configuring {self.root.name} with CMake"))
        query = folder / _API / "query" / _CLIENT / _QUERY
        query.parent.mkdir(parents=True, exist_ok=True)
        query.touch()
        await discovery.run([require("cmake", "cmake"), *options], self.root, self.root.name)

    def _read(self, folder: Path) -> CMakeFolder | None:
        """None if CMake has to run first."""
        replies = folder / _API / "reply"
        try:
            index = max(replies.glob("index-*.json"))
            name = json.loads(index.read_bytes())["reply"][_CLIENT][_QUERY]["jsonFile"]
            configs = json.loads((replies / name).read_bytes())["configurations"]
            wanted = Cache.read(folder).debug_config
            config = next((each for each in configs if each["name"] == wanted), configs[0])
            lists = (
                self.root / each["source"] / "CMakeLists.txt" for each in config["directories"]
            )
            if max(map(modified, lists)) > modified(index):
                return None
            targets = [
                json.loads((replies / t["jsonFile"]).read_bytes()) for t in config["targets"]
            ]
            artifacts = self._artifacts(folder, {target["id"]: target for target in targets})
        except (OSError, ValueError, LookupError, TypeError):
            return None
        place = "a twin in the cache" if folder == self.twin else self.workspace.label(folder)
        return CMakeFolder(folder, f"CMake, in {place}", artifacts, config=config["name"])

    def _artifacts(self, folder: Path, targets: dict[str, Any]) -> tuple[Artifact, ...]:
        sources = {
            key: frozenset(real_path(self.root / s["path"]) for s in target.get("sources", ()))
            for key, target in targets.items()
        }

        def linked(key: str) -> list[str]:
            others = (each["id"] for each in targets[key].get("dependencies", ()))
            return [
                each
                for each in others
                if targets.get(each, {}).get("type", "").endswith("_LIBRARY")
            ]

        def path(key: str) -> Path:
            return Path(folder / targets[key]["artifacts"][0]["path"])

        registered = ctest.registration_text(folder)
        artifacts = []
        for key, target in targets.items():
            if target["type"] in ("EXECUTABLE", *_SHARED):
                parts = reachable(key, linked)
                is_library = target["type"] in _SHARED
                artifact = Artifact(
                    name=target["name"],
                    path=path(key),
                    sources=frozenset[Path]().union(*(sources[part] for part in parts)),
                    libraries=tuple(path(p) for p in parts[1:] if targets[p]["type"] in _SHARED),
                    is_library=is_library,
                    is_test=not is_library and ctest.is_test(path(key), registered),
                )
                artifacts.append(artifact)
        return tuple(artifacts)


def _has_program(folder: BuildFolder | None, files: Collection[Path]) -> bool:
    programs = (each for each in (folder.artifacts if folder else ()) if not each.is_library)
    return any(not files or not program.sources.isdisjoint(files) for program in programs)
