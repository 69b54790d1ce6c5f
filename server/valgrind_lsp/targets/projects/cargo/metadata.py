"""A package, in the shape in which `cargo metadata` describes it."""

from collections.abc import Sequence
from functools import cached_property
from pathlib import Path

import msgspec

from valgrind_lsp.targets.projects.project import reachable
from valgrind_lsp.workspace.config import Words, words
from valgrind_lsp.workspace.files import real_path

BUILD_SCRIPT = "custom-build"
PROGRAM_KINDS = ("bin", "test", "example", "bench")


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
