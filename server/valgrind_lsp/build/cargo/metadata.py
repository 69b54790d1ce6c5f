"""A package as `cargo metadata` describes it, or would by Cargo's rules if we may not run it."""

import tomllib
from collections.abc import Iterator, Sequence
from functools import cached_property
from pathlib import Path
from typing import Any

import msgspec

from valgrind_lsp.build.system import reachable
from valgrind_lsp.model.problem import BuildFailed
from valgrind_lsp.workspace.config import Words, words
from valgrind_lsp.workspace.files import real_path
from valgrind_lsp.workspace.workspace import Workspace

BUILD_SCRIPT = "custom-build"
PROGRAM_KINDS = ("bin", "test", "example", "bench")

MANIFEST = "Cargo.toml"

Table = dict[str, Any]

# For each kind, where Cargo looks for it and the key that says whether it should.
_DISCOVERY = {
    "bin": ("src/bin", "autobins"),
    "test": ("tests", "autotests"),
    "example": ("examples", "autoexamples"),
    "bench": ("benches", "autobenches"),
}
_DEPENDENCY_KINDS = {"dependencies": None, "dev-dependencies": "dev", "build-dependencies": "build"}
_WRONG_SHAPE = (AttributeError, KeyError, TypeError, ValueError, NotImplementedError)


class Crate(
    msgspec.Struct, frozen=True, dict=True, rename={"required_features": "required-features"}
):
    """What Cargo calls a target."""

    name: str
    kind: list[str]
    src_path: str
    test: bool = True  # Whether `cargo test` runs it.
    crate_types: list[str] = []
    required_features: list[str] = []

    @cached_property
    def root(self) -> Path:
        return real_path(self.src_path)

    @property
    def role(self) -> str:
        """Any sort of library, such as `cdylib` or `proc-macro`, is "lib"."""
        return self.kind[0] if self.kind[0] in (*PROGRAM_KINDS, BUILD_SCRIPT) else "lib"


class Dependency(msgspec.Struct, frozen=True):
    name: str
    kind: str | None = None  # Or "dev" or "build".
    path: str | None = None
    rename: str | None = None
    features: list[str] = []

    @property
    def folder(self) -> Path | None:
        return real_path(self.path) if self.path else None

    @property
    def key(self) -> str:
        return self.rename or self.name


class Package(msgspec.Struct, frozen=True):
    name: str
    manifest_path: str
    targets: list[Crate]
    dependencies: list[Dependency]
    features: dict[str, list[str]]

    @property
    def folder(self) -> Path:
        return real_path(Path(self.manifest_path).parent)

    @property
    def manifest(self) -> Path:
        return self.folder / Path(self.manifest_path).name

    def own_spelling(self, feature: str) -> str | None:
        """The feature as this package names it. None if it belongs to another package."""
        name = feature.removeprefix(f"{self.name}/")
        owner, is_foreign, _ = name.partition("/")
        if is_foreign:
            return name if any(each.key == owner for each in self.dependencies) else None
        return name if name in self.features else None

    def enabled_features(self, chosen: Sequence[str]) -> set[str]:
        asked = ["default", *chosen]
        for each in self.dependencies:
            asked += (f"{each.key}/{feature}" for feature in each.features)
            if each.folder == self.folder:  # A package can give its own tests a feature this way.
                asked += each.features

        def implied(feature: str) -> list[str]:
            owner, is_foreign, _ = feature.partition("/")
            return [owner] if is_foreign else self.features.get(feature, [])

        return {feature for start in asked for feature in reachable(start, implied)}


class Metadata(msgspec.Struct, frozen=True):
    packages: list[Package]  # The members of the workspace.
    workspace_root: str
    target_directory: str
    build_directory: str | None = None  # Where a newer Cargo may keep its intermediate files.


def feature_names(setting: Words | None) -> list[str]:
    """Cargo takes commas between them, as well as spaces."""
    return [name for word in words(setting) for name in word.replace(",", " ").split()]


def read_members(workspace: Workspace, root: Path) -> list[Package]:
    """A manifest that the workspace does not name, such as a test's fixture, is never read."""
    section = _manifest(workspace, root).get("workspace")
    if section is None:
        return list(filter(None, [read_package(workspace, root)]))
    try:
        excluded = [real_path(root / name) for name in section.get("exclude", ())]
        named = [real_path(root / name) for name in section.get("members", ())]
        matches = (real_path(f) for each in section.get("members", ()) for f in _glob(root, each))
        listed = sorted(matches)
    except _WRONG_SHAPE:
        raise _invalid(root) from None

    def is_member(folder: Path) -> bool:
        is_inside = folder.is_relative_to(root) and not any(map(folder.is_relative_to, excluded))
        return is_inside or folder in named

    def members_from(folder: Path) -> list[Path]:
        package = read_package(workspace, folder)
        used = [each.folder for each in package.dependencies if each.folder] if package else []
        return list(filter(is_member, [*used, *listed] if folder == root else used))

    packages = (read_package(workspace, folder) for folder in reachable(root, members_from))
    return list(filter(None, packages))


def read_package(workspace: Workspace, folder: Path) -> Package | None:
    manifest = _manifest(workspace, folder)
    if "package" not in manifest:
        return None
    try:
        dependencies = list(_dependencies(workspace, folder, manifest))
        optional = [each["name"] for each in dependencies if each.get("optional")]
        package = {
            "name": manifest["package"].get("name", folder.name),
            "manifest_path": str(folder / MANIFEST),
            "targets": list(_crates(folder, manifest)),
            "dependencies": dependencies,
            "features": {name: [] for name in optional} | manifest.get("features", {}),
        }
        return msgspec.convert(package, Package)
    except (*_WRONG_SHAPE, msgspec.ValidationError):
        raise _invalid(folder) from None


def _crates(folder: Path, manifest: Table) -> Iterator[Table]:
    package, library = manifest["package"], manifest.get("lib", {})
    name = package.get("name", folder.name)
    if library or (package.get("autolib", True) and (folder / "src/lib.rs").is_file()):
        path = folder / library.get("path", "src/lib.rs")
        yield {"name": name, **library, "kind": ["lib"], "src_path": str(path)}
    script = package.get("build", True)
    if script and (path := folder / (script if isinstance(script, str) else "build.rs")).is_file():
        yield {"name": "build", "kind": [BUILD_SCRIPT], "src_path": str(path), "test": False}
    for kind in _DISCOVERY:
        for entry, path in _programs(folder, manifest, kind, name):
            types = entry.get("crate-type", ["bin"])
            usual = {"test": kind in ("bin", "test"), "crate_types": types}
            yield {**usual, **entry, "kind": [kind], "src_path": str(path)}


def _programs(folder: Path, manifest: Table, kind: str, name: str) -> Iterator[tuple[Table, Path]]:
    home, switch = _DISCOVERY[kind]
    found = {file.stem: file for file in (folder / home).glob("[!.]*.rs")}
    found |= {file.parent.name: file for file in (folder / home).glob("[!.]*/main.rs")}
    if kind == "bin" and (folder / "src/main.rs").is_file():
        found[name] = folder / "src/main.rs"
    declared = manifest.get(kind, [])
    taken = set()
    for entry in declared:
        path = folder / entry.get("path", found.get(entry["name"], "src/main.rs"))
        taken |= {entry["name"], real_path(path)}
        yield entry, path
    # In the first edition, declaring one of a kind stops the search for others.
    searches = not declared or manifest["package"].get("edition", "2015") != "2015"
    if manifest["package"].get(switch, searches):
        for each, path in found.items():
            if taken.isdisjoint({each, real_path(path)}):
                yield {"name": each}, path


def _dependencies(workspace: Workspace, folder: Path, manifest: Table) -> Iterator[Table]:
    for section in (manifest, *manifest.get("target", {}).values()):
        for table, kind in _DEPENDENCY_KINDS.items():
            for name, how in section.get(table, {}).items():
                base, details = folder, how if isinstance(how, dict) else {}
                if details.get("workspace"):
                    base, shared = _shared_dependency(workspace, folder, name)
                    details = shared | details
                path = str(base / details["path"]) if "path" in details else None
                yield {**details, "name": name, "kind": kind, "path": path}


def _shared_dependency(workspace: Workspace, folder: Path, name: str) -> tuple[Path, Table]:
    for root in (folder, *folder.parents):
        if (section := _manifest(workspace, root).get("workspace")) is not None:
            how = section.get("dependencies", {}).get(name)
            return root, how if isinstance(how, dict) else {}
    return folder, {}


def _glob(root: Path, pattern: str) -> list[Path]:
    is_plain = set(pattern).isdisjoint("*?[")
    return [root / pattern] if is_plain else list(root.glob(pattern))


def _manifest(workspace: Workspace, folder: Path) -> Table:
    try:
        return tomllib.loads(workspace.read_source(folder / MANIFEST) or "")
    except tomllib.TOMLDecodeError as error:
        raise BuildFailed(f"{folder / MANIFEST} is not valid TOML: {error}.") from None


def _invalid(folder: Path) -> BuildFailed:
    return BuildFailed(f"{folder / MANIFEST} is not a valid manifest. `cargo check` will say why.")
