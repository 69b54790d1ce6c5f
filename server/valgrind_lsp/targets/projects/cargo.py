"""Cargo. Its manifests are read as text, since even `cargo metadata` can run a project's code."""

import asyncio
import json
import tomllib
from collections.abc import Iterator, Sequence, Set
from dataclasses import dataclass, field, replace
from itertools import product
from pathlib import Path
from typing import Any

from valgrind_lsp.model.problem import BuildFailed
from valgrind_lsp.source.languages import Language, source_language
from valgrind_lsp.targets.flags import find_compiler
from valgrind_lsp.targets.projects.project import (
    Artifact,
    BuildFolder,
    Discovery,
    Project,
    reachable,
)
from valgrind_lsp.workspace.files import walk
from valgrind_lsp.workspace.workspace import Workspace, real_path

MANIFEST = "Cargo.toml"

_FOLDERS = {"bin": "src/bin", "test": "tests", "example": "examples"}


@dataclass(frozen=True, slots=True)
class _Recipe:
    package: Path
    words: tuple[str, ...]
    root_file: Path
    env: dict[str, str]  # What `cargo run` and `cargo test` set.


@dataclass(frozen=True)
class CargoFolder(BuildFolder):
    recipes: dict[str, _Recipe] = field(default_factory=dict)

    may_omit_sources = False

    async def build(self, artifacts: Sequence[Artifact], discovery: Discovery) -> list[Artifact]:
        return [replace(each, path=await self._build(each, discovery)) for each in artifacts]

    def cwd(self, test: Artifact) -> Path:
        return self.recipes[test.name].package

    def environment(self, artifact: Artifact) -> dict[str, str]:
        return self.recipes[artifact.name].env

    async def _build(self, artifact: Artifact, discovery: Discovery) -> Path:
        recipe = self.recipes[artifact.name]
        words = [*find_compiler(Language.RUST).words, *recipe.words]
        await discovery.run(words, recipe.package, artifact.name, [self.folder])
        # Asked again, now that there is nothing to compile, so that people read the build's output.
        words.append("--message-format=json")
        messages = await discovery.read(words, recipe.package, artifact.name, [self.folder])
        for line in messages.splitlines():
            message = json.loads(line) if line.startswith("{") else {}
            is_it = message.get("executable") and message["profile"]["test"] == artifact.is_test
            if is_it and real_path(message["target"]["src_path"]) == recipe.root_file:
                return Path(message["executable"])
        raise BuildFailed(f"Cargo built no executable for {artifact.name}. Check its features.")


class Cargo(Project):
    system = "Cargo"

    @classmethod
    def is_root(cls, folder: Path) -> bool:
        return (folder / MANIFEST).is_file()

    @classmethod
    def compiles(cls, path: Path) -> bool:
        return source_language(path) is Language.RUST

    def is_set_up(self) -> bool:
        return True

    async def known(self) -> BuildFolder | None:
        return await asyncio.to_thread(self._read)

    async def prepared(self, discovery: Discovery, files: Set[Path]) -> BuildFolder | None:
        return await self.known()

    def _read(self) -> CargoFolder:
        packages: dict[Path, _Package] = {}
        shared: dict[str, Any] = {}
        for folder, subfolders, names in walk(self.root):
            subfolders[:] = [name for name in subfolders if name not in ("target", "vendor")]
            if MANIFEST in names:
                manifest = _manifest(self.workspace, folder)
                shared = shared or manifest.get("workspace", {}).get("dependencies", {})
                if "package" in manifest:
                    packages[folder] = _Package(self.workspace, folder, manifest)

        def used(folder: Path) -> list[Path]:
            return [f for f in packages[folder].dependencies(self.root, shared) if f in packages]

        artifacts, recipes = [], {}
        for folder, package in packages.items():
            libraries = (packages[each].library_files() for each in reachable(folder, used))
            common = frozenset[Path]().union(*libraries)
            for name, recipe, files in package.programs():
                is_test = recipe.words[0] == "test"
                name = f"{package.name}/{name}" if name in recipes else name
                recipes[name] = recipe
                artifacts.append(Artifact(name, folder, common | files, is_test=is_test))
        return CargoFolder(self.root, "Cargo", tuple(artifacts), recipes=recipes)


class _Package:
    def __init__(self, workspace: Workspace, folder: Path, manifest: dict[str, Any]) -> None:
        self._workspace, self._folder, self._manifest = workspace, folder, manifest
        self.name = str(manifest["package"].get("name", folder.name))
        self._library = real_path(folder / manifest.get("lib", {}).get("path", "src/lib.rs"))

    def dependencies(self, root: Path, shared: dict[str, Any]) -> Iterator[Path]:
        sections = (self._manifest, *self._manifest.get("target", {}).values())
        for section, table in product(sections, ("dependencies", "dev-dependencies")):
            for name, how in section.get(table, {}).items():
                is_shared = isinstance(how, dict) and how.get("workspace")
                base, how = (root, shared.get(name)) if is_shared else (self._folder, how)
                if isinstance(how, dict) and "path" in how:
                    yield real_path(base / how["path"])

    def library_files(self) -> frozenset[Path]:
        """Everything in `src` that is not a binary's own."""
        binaries = {file for root in self._roots("bin").values() for file in self._files(root)}
        return frozenset(_rust_files(self._folder / "src")) - binaries

    def programs(self) -> Iterator[tuple[str, _Recipe, frozenset[Path]]]:
        facts = self._manifest["package"].items()
        env = {
            f"CARGO_PKG_{k.upper().replace('-', '_')}": v for k, v in facts if isinstance(v, str)
        }
        env["CARGO_MANIFEST_DIR"] = str(self._folder)

        def recipe(root: Path, *words: str) -> _Recipe:
            return _Recipe(self._folder, words, root, env)

        if self._library.is_file() and self._has_tests(self.library_files()):
            unit_tests = recipe(self._library, "test", "--no-run", "--lib")
            yield f"{self.name}-lib-tests", unit_tests, frozenset()
        for kind in _FOLDERS:
            for name, root in self._roots(kind).items():
                files = self._files(root)
                verb = ("test", "--no-run") if kind == "test" else ("build",)
                yield name, recipe(root, *verb, f"--{kind}", name), files
                own = files if self._library.is_file() else files | self.library_files()
                if kind == "bin" and self._has_tests(own):
                    yield f"{name}-tests", recipe(root, "test", "--no-run", "--bin", name), files

    def _roots(self, kind: str) -> dict[str, Path]:
        home = self._folder / _FOLDERS[kind]
        roots = {file.stem: file for file in sorted(home.glob("*.rs"))}
        roots |= {file.parent.name: file for file in sorted(home.glob("*/main.rs"))}
        if kind == "bin" and (self._folder / "src/main.rs").is_file():
            roots[self.name] = self._folder / "src/main.rs"
        for entry in self._manifest.get(kind, ()):
            if "path" in entry and "name" in entry:
                path = real_path(self._folder / entry["path"])
                roots = {name: root for name, root in roots.items() if root != path}
                roots[entry["name"]] = path
        return roots

    def _files(self, root: Path) -> frozenset[Path]:
        if root.name == "main.rs" and root.parent != self._folder / "src":
            return frozenset(_rust_files(root.parent))
        is_test = root.parent.name == "tests"  # Those share modules such as `tests/common/mod.rs`.
        return frozenset([root, *(root.parent.glob("*/**/*.rs") if is_test else ())])

    def _has_tests(self, files: frozenset[Path]) -> bool:
        return any("test]" in (self._workspace.read_source(file) or "") for file in files)


def _rust_files(top: Path) -> Iterator[Path]:
    return (
        folder / name for folder, _, names in walk(top) for name in names if name.endswith(".rs")
    )


def _manifest(workspace: Workspace, folder: Path) -> dict[str, Any]:
    try:
        return tomllib.loads(workspace.read_source(folder / MANIFEST) or "")
    except tomllib.TOMLDecodeError as error:
        raise BuildFailed(f"{folder / MANIFEST} is not valid TOML: {error}.") from None
