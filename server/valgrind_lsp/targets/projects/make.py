"""Make and Autotools, which describe nothing: programs are known by their debug information."""

import asyncio
import os
import re
import shlex
import time
from collections.abc import Sequence, Set
from dataclasses import dataclass
from pathlib import Path

from valgrind_lsp.model.events import Step
from valgrind_lsp.model.problem import BuildFailed, Problem
from valgrind_lsp.run.binary import linkage
from valgrind_lsp.run.installation import require
from valgrind_lsp.targets.debug_index import sources_of
from valgrind_lsp.targets.projects.project import (
    Artifact,
    BuildFolder,
    Discovery,
    Project,
    reachable,
    search_path,
)
from valgrind_lsp.workspace.files import MAX_FILES, RealPaths, child, folders_with, modified, walk
from valgrind_lsp.workspace.memo import until_changed

_MAKEFILES = ("GNUmakefile", "makefile", "Makefile")
_LIBTOOL = ".libs"
_BUILT_BY_OTHERS = {"CMakeCache.txt", "build.ninja", "CACHEDIR.TAG", "pyvenv.cfg"}
_NOT_PROGRAMS = re.compile(r"\.(c|cc|cpp|h|hpp|o|a|d|lo|la|py|sh|txt|md|f90|mod)$")
_Linkage = tuple[bool, list[str]]


@dataclass(frozen=True)
class MakeFolder(BuildFolder):
    is_autotools: bool = False

    async def build(self, artifacts: Sequence[Artifact], discovery: Discovery) -> list[Artifact]:
        for artifact in artifacts:
            for folder, words in self._ways_to_make(artifact.path):
                try:
                    await discovery.run(
                        [require("make", "make"), *words], folder, artifact.name, [self.folder]
                    )
                except BuildFailed as failure:
                    if "No rule to make" not in failure.message or "--" not in words:
                        raise
                    continue
                if not self._is_behind(artifact):
                    break
        return list(artifacts)

    def _ways_to_make(self, path: Path) -> list[tuple[Path, list[str]]]:
        """In the order to try them. Only the top level knows the flags and order of its folders."""
        maker = self._maker_of(path)
        everything: tuple[Path, list[str]] = self.folder, []
        by_name = [(maker, ["--", str(path.relative_to(maker))])] if maker else []
        if self.is_autotools:
            return [everything, *by_name]
        ways = [*by_name, everything] if maker == self.folder else [everything, *by_name]
        # A Makefile that does not list its headers thinks that there is nothing to do.
        return [*ways, *((folder, ["--always-make", *words]) for folder, words in ways)]

    def environment(self, artifact: Artifact) -> dict[str, str]:
        name = "LD_LIBRARY_PATH"
        return {name: search_path(name, artifact.libraries)} if artifact.libraries else {}

    def cwd(self, test: Artifact) -> Path:
        return self._maker_of(test.path) or self.folder

    def _maker_of(self, path: Path) -> Path | None:
        inside = (folder for folder in path.parents if folder.is_relative_to(self.folder))
        return next(filter(_has_makefile, inside), None) if path.parent.name != _LIBTOOL else None

    def _is_behind(self, artifact: Artifact) -> bool:
        newest = max(map(modified, (artifact.path, *artifact.libraries)))
        # A source from the future, as a skewed clock makes, is never caught up with.
        return any(newest < modified(source) <= time.time_ns() for source in artifact.sources)


class Make(Project):
    system = "Make"

    @classmethod
    def is_root(cls, folder: Path) -> bool:
        is_generated = (folder / "CMakeCache.txt").exists()
        return (_has_makefile(folder) and not is_generated) or (folder / "configure.ac").is_file()

    def is_set_up(self) -> bool:
        return bool(self._binaries())

    async def known(self) -> BuildFolder | None:
        return await self._described(await asyncio.to_thread(self._binaries))

    async def _described(self, binaries: dict[Path, _Linkage]) -> MakeFolder:
        sources = await sources_of(self.workspace, list(binaries))
        libraries = {_stem(path.name): path for path, (runs, _) in binaries.items() if not runs}

        def loaded(path: Path) -> list[Path]:
            return [libraries[n] for n in map(_stem, binaries[path][1]) if n in libraries]

        artifacts = []
        for path, (runs, _) in binaries.items():
            parts = reachable(path, loaded)
            # Libtool hides the program, and leaves a script that runs it.
            named = (
                path.parent.parent / path.name if runs and path.parent.name == _LIBTOOL else path
            )
            name = self.workspace.label(named)
            artifact = Artifact(
                name=name,
                path=named,
                sources=frozenset[Path]().union(*(sources[part] for part in parts)),
                libraries=(*parts[1:], *([path] if named != path else [])),
                is_library=not runs,
                is_test=runs and bool(re.search(r"test|check|spec", name.lower())),
            )
            artifacts += [artifact] if artifact.sources else []
        system = "Autotools" if self._is_autotools else "Make"
        origin = f"{system}, by its debug information"
        return MakeFolder(self._folder(), origin, tuple(artifacts), is_autotools=self._is_autotools)

    async def prepared(self, discovery: Discovery, files: Set[Path]) -> BuildFolder | None:
        folder = self._folder()
        if not _has_makefile(folder):
            raise Problem(
                "This Autotools project is not configured. In its folder, run "
                "`autoreconf -i && ./configure CFLAGS='-g -O0' CXXFLAGS='-g -O0' && make`."
            )
        binaries = await asyncio.to_thread(self._binaries)
        if not binaries and self._asks_for_debug_info(folder):
            discovery.runner.tell(Step(f"Building {self.root.name} with Make"))
            await discovery.run([require("make", "make")], folder, self.root.name, [folder])
            binaries = await asyncio.to_thread(self._binaries)
        found = await self._described(binaries)
        if binaries and not found.artifacts:
            raise Problem(f"The programs here have no debug information. {self.advice()}")
        return found

    def advice(self) -> str | None:
        flags = " ".join(f"{name}='-g -O0'" for name in ("CFLAGS", "CXXFLAGS", "FFLAGS"))
        folder = shlex.quote(str(self._folder()))
        return (
            f"Build them with `make -B -C {folder} {flags}`, adding any flags that the Makefile "
            "itself puts in those variables. For later builds, add `-g` to the Makefile."
        )

    @property
    def _is_autotools(self) -> bool:
        return (self.root / "configure.ac").is_file()

    def _folder(self) -> Path:
        configured = folders_with("config.status", self.root, 2) if self._is_autotools else iter(())
        return next(configured, self.root)

    def _asks_for_debug_info(self, folder: Path) -> bool:
        texts = (self.workspace.read_source(folder / name) or "" for name in _MAKEFILES)
        return any(re.search(r"[\s=\"']-g(gdb)?\d?\b", text) for text in texts)

    def _binaries(self) -> dict[Path, _Linkage]:
        found, paths = {}, RealPaths()
        for folder, subfolders, names in walk(self.root, hidden=[_LIBTOOL]):
            if folder != self.root and not _BUILT_BY_OTHERS.isdisjoint(names):
                subfolders.clear()
                continue
            for path in (child(folder, name) for name in names if not _NOT_PROGRAMS.search(name)):
                if facts := _linkage(path):
                    found[paths.of(path)] = facts
        return {path: facts for path, facts in found.items() if path.is_relative_to(self.root)}


def _has_makefile(folder: Path) -> bool:
    return any((folder / name).is_file() for name in _MAKEFILES)


def _stem(library: str) -> str:
    return library.rpartition("/")[2].partition(".so")[0]


@until_changed(most=MAX_FILES)
def _linkage(path: Path) -> _Linkage | None:
    may_be = os.access(path, os.X_OK) or ".so" in path.suffixes
    return linkage(path) if may_be and path.is_file() else None
