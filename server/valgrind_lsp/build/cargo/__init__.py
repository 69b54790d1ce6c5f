"""Cargo. Even `cargo metadata` can run a project's code, so without consent we read manifests."""

import asyncio
from collections.abc import Sequence, Set
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

import msgspec

from valgrind_lsp.build.cargo.building import CargoFolder, describe
from valgrind_lsp.build.cargo.metadata import (
    MANIFEST,
    Metadata,
    Package,
    feature_names,
    read_members,
)
from valgrind_lsp.build.cargo.programs import Program, Sources, programs_of
from valgrind_lsp.build.cargo.sites import Site, choose_site, first_site
from valgrind_lsp.build.system import BuildContext, BuildFolder, BuildSystem
from valgrind_lsp.model.problem import BuildFailed, Problem
from valgrind_lsp.model.words import listed
from valgrind_lsp.source.languages import Language, source_language


class Cargo(BuildSystem):
    name = "Cargo"
    input_names = r"Cargo\.(toml|lock)"
    choices = ("features",)

    @classmethod
    def is_root(cls, folder: Path) -> bool:
        return (folder / MANIFEST).is_file()

    @classmethod
    def compiles(cls, path: Path) -> bool:
        return source_language(path) is Language.RUST

    def has_tests(self) -> bool:
        return True  # Any of its sources may hold some.

    def is_set_up(self) -> bool:
        return True

    def other_inputs(self, folder: Path) -> list[Path]:
        return [self.workspace.root / ".cargo/config.toml"]

    async def known(self) -> BuildFolder | None:
        packages = await asyncio.to_thread(read_members, self.workspace, self.root)
        features = feature_names(self.workspace.config.defaults.features)
        programs = await self._programs(packages, features)
        return self._folder(Site(self.root, self.root / "target"), programs)

    async def prepared(self, context: BuildContext, files: Set[Path]) -> BuildFolder | None:
        metadata = await self._metadata(context, files)
        packages = [each for each in metadata.packages if self.workspace.holds(each.manifest)]
        features = feature_names(context.settings.features)
        _check_features(features, packages)
        site = await choose_site(self, metadata, context)
        programs = await self._programs(packages, features)
        if files and not any(each.sources & files for each in programs):
            await self._ask_the_compiler(site, programs, context, files)
            programs = await self._programs(packages, features)
        _check_that_it_is_built(programs, files)
        folder = self._folder(site, programs)
        place = (
            "a separate build in the cache" if site.mirror else self.workspace.label(site.target)
        )
        description = describe(site.root, place, features, context)
        homes = {each.name: each.folder for each in packages}
        return replace(folder, description=description, optimised=context.optimised, packages=homes)

    async def _metadata(self, context: BuildContext, files: Set[Path]) -> Metadata:
        """The outermost Cargo workspace's metadata, or a nested one's (`fuzz/`) for its files."""
        outer = await self._metadata_in(self.root, context)
        used = {each.folder for each in outer.packages}
        used |= {d.folder for each in outer.packages for d in each.dependencies if d.folder}
        for file in sorted(files):
            home = next(filter(self.is_root, file.parents), self.root)
            if home not in used and self.root in home.parents:
                with suppress(BuildFailed):  # A test fixture's manifest may be invalid.
                    return await self._metadata_in(home, context)
        return outer

    async def _metadata_in(self, folder: Path, context: BuildContext) -> Metadata:
        args = ["metadata", "--no-deps", "--format-version=1"]
        text = await first_site(folder, context).ask(args, folder, folder.name, context)
        try:
            return msgspec.json.decode(text.strip().rpartition("\n")[2], type=Metadata)
        except (msgspec.DecodeError, UnicodeError) as error:
            raise Problem(f"Cannot read what `cargo metadata` says in {folder}: {error}.") from None

    async def _ask_the_compiler(
        self, site: Site, programs: Sequence[Program], context: BuildContext, files: Set[Path]
    ) -> None:
        """Build to find the file's crate, since a macro can declare a module."""
        folder = self._folder(site, programs)
        for program in programs:
            if not program.missing_features and any(
                program.package.folder in f.parents for f in files
            ):
                await folder.compile(program, context)

    async def _programs(
        self, packages: Sequence[Package], features: Sequence[str]
    ) -> list[Program]:
        sources = Sources(self.workspace, self.twin)
        return await asyncio.to_thread(programs_of, self.workspace, packages, features, sources)

    def _folder(self, site: Site, programs: Sequence[Program]) -> CargoFolder:
        usable = {each.name: each for each in programs if not each.missing_features}
        artifacts = tuple(each.artifact() for each in usable.values())
        sources = Sources(self.workspace, self.twin)
        return CargoFolder(
            site.target, "Cargo", artifacts, site=site, by_name=usable, sources=sources
        )


def _check_features(features: Sequence[str], packages: Sequence[Package]) -> None:
    for feature in features:
        if not any(package.own_spelling(feature) for package in packages):
            known = sorted({name for package in packages for name in package.features})
            remedy = f"Choose from {listed(known, most=40)}" if known else "Take it out"
            raise Problem(f"No package here has the feature `{feature}`. {remedy}, in `features`.")


def _check_that_it_is_built(programs: Sequence[Program], files: Set[Path]) -> None:
    holders = [each for each in programs if each.sources & files]
    if holders and all(each.missing_features for each in holders):
        needed = listed(f"`{feature}`" for feature in holders[0].missing_features)
        raise BuildFailed(
            f"Cargo builds {holders[0].name} only with {needed}. Add that to `features`, under "
            "[defaults] in valgrind-lsp.toml."
        )
