"""The programs that some packages make, their names, and the sources of each."""

import os
import re
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cache, cached_property
from pathlib import Path

from valgrind_lsp.build.cargo.metadata import (
    BUILD_SCRIPT,
    PROGRAM_KINDS,
    Crate,
    Package,
    read_package,
)
from valgrind_lsp.build.system import Artifact, reachable
from valgrind_lsp.model.problem import BuildFailed
from valgrind_lsp.system.records import read_record, write_record
from valgrind_lsp.workspace.files import real_path
from valgrind_lsp.workspace.workspace import Workspace

_DECLARATION = re.compile(
    r"""
      //.*
    | \#\[path\s*=\s*"(?P<path>[^"]+)"\] [^;{]* \bmod\s+\w+\s*;
    | \bmod\s+(?:r\#)?(?P<module>\w+)\s*;
    | \binclude!\s*\(\s*"(?P<included>[^"]+)"
    """,
    re.VERBOSE,
)

_Lists = dict[tuple[bytes, bool], list[bytes]]  # By a crate's root file, and whether as a test.

_ORDER = ("lib", *PROGRAM_KINDS, BUILD_SCRIPT)
# As in `#[test]`, `#[cfg(test)]`, `#[tokio::test(...)]` and `proptest!`.
_MARK_OF_A_TEST = re.compile(r'#\[[^\]"]*test|test\w*!\s*[({]')


class Sources:
    """Finds crates' files. It caches what it reads, so make a new one for each search."""

    def __init__(self, workspace: Workspace, twin: Path) -> None:
        self._workspace, self._file = workspace, twin / "sources.record"
        self._found: dict[Path, frozenset[Path]] = {}

    def of(self, root: Path) -> frozenset[Path]:
        if root not in self._found:
            declared = reachable((root, root.parent), self._declared_in)
            lists = (self._compiled.get((bytes(root), as_test), []) for as_test in (False, True))
            compiled = (Path(os.fsdecode(name)) for names in lists for name in names)
            files = (*(file for file, _ in declared), *compiled)
            self._found[root] = frozenset(filter(self._workspace.can_read, files))
        return self._found[root]

    def remember(self, root: Path, files: Iterable[Path], *, as_test: bool) -> None:
        names = sorted(bytes(file) for file in files if self._workspace.holds(file))
        if self._compiled.get((bytes(root), as_test)) != names:
            self._compiled[bytes(root), as_test] = names
            self._file.parent.mkdir(exist_ok=True)
            write_record(self._file, self._compiled)

    @cached_property
    def _compiled(self) -> _Lists:
        return read_record(self._file, _Lists) or {}

    def _declared_in(self, module: tuple[Path, Path]) -> Iterator[tuple[Path, Path]]:
        """A module is its file, and the folder in which its own modules lie."""
        file, folder = module
        for found in _DECLARATION.finditer(self._workspace.read_source(file) or ""):
            if name := found["module"]:
                home = real_path(folder / name)
                for path in (folder / f"{name}.rs", home / "mod.rs"):
                    if os.path.isfile(path):  # noqa: PTH113
                        yield real_path(path), home
            elif (name := found["path"] or found["included"]) and "\0" not in name:
                path = real_path(file.parent / name)
                yield path, path.parent


@dataclass(frozen=True, slots=True)
class Program:
    name: str
    package: Package
    crate: Crate
    has_harness: bool  # `cargo test` builds and runs it, and not `cargo run`.
    sources: frozenset[Path] = frozenset()
    packages: frozenset[str] = frozenset()  # The user's packages that it is built from.
    features: tuple[str, ...] = ()  # The configured features that this package defines.
    missing_features: tuple[str, ...] = ()  # Required but off, so Cargo skips it.

    @property
    def selection(self) -> list[str]:
        """The arguments that pick it out for Cargo."""
        role = self.crate.role
        which = "--lib" if role == "lib" else f"--{role}={self.crate.name}"
        return [which, *(f"--features={feature}" for feature in self.features)]

    def artifact(self) -> Artifact:
        """Its path is known only once it is built."""
        is_test = self.has_harness and self.crate.test
        return Artifact(self.name, self.package.folder, self.sources, is_test=is_test)


def programs_of(
    workspace: Workspace, packages: Sequence[Package], features: Sequence[str], sources: Sources
) -> list[Program]:
    members = {package.folder: package for package in packages}

    @cache
    def package_in(folder: Path) -> Package | None:
        """Cargo describes only the members, and a dependency beside them need not be one."""
        with suppress(BuildFailed):  # If it matters, the build will say what is wrong.
            return members.get(folder) or read_package(workspace, folder)
        return None

    def used_by(folder: Path, *, for_tests: bool = False) -> list[Path]:
        dependencies = package.dependencies if (package := package_in(folder)) else []
        return [d.folder for d in dependencies if d.folder and (for_tests or d.kind != "dev")]

    @cache
    def packages_in(folder: Path, *, for_tests: bool) -> list[Package]:
        starts = [folder, *used_by(folder, for_tests=for_tests)]
        folders = {each for start in starts for each in reachable(start, used_by)}
        return list(filter(None, map(package_in, folders)))

    programs: dict[str, Program] = {}
    for folder, package in sorted(members.items()):
        chosen = tuple(filter(None, map(package.own_spelling, features)))
        enabled = package.enabled_features(chosen)
        for program in _programs_in(workspace, package, sources):
            crate, name = program.crate, program.name
            for_tests = program.has_harness or crate.role != "bin"
            used = packages_in(folder, for_tests=for_tests)
            libraries = [
                c for each in used for c in each.targets if c.role in ("lib", BUILD_SCRIPT)
            ]
            name = f"{package.name}/{name}" if name in programs else name
            name = f"{name}-{crate.role}" if name in programs else name
            programs[name] = replace(
                program,
                name=name,
                sources=sources.of(crate.root).union(*(sources.of(c.root) for c in libraries)),
                packages=frozenset(each.name for each in used),
                features=chosen,
                missing_features=tuple(f for f in crate.required_features if f not in enabled),
            )
    return list(programs.values())


def _programs_in(workspace: Workspace, package: Package, sources: Sources) -> Iterator[Program]:
    for crate in sorted(package.targets, key=lambda each: (_ORDER.index(each.role), each.name)):
        if crate.role in ("bin", "example") and "bin" in crate.crate_types:
            yield Program(crate.name, package, crate, has_harness=False)
        if crate.role == "test" or (crate.role == "bench" and crate.test):
            yield Program(crate.name, package, crate, has_harness=True)
        # Leave out empty test harnesses, or every crate would offer two programs.
        elif crate.test and _has_tests(workspace, sources.of(crate.root)):
            stem = f"{package.name}-lib" if crate.role == "lib" else crate.name
            yield Program(f"{stem}-tests", package, crate, has_harness=True)


def _has_tests(workspace: Workspace, files: Iterable[Path]) -> bool:
    return any(_MARK_OF_A_TEST.search(workspace.read_source(file) or "") for file in files)
