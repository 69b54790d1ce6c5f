"""Where Cargo runs: in the user's tree, or in a mirror if a save would change a file there.

Invariant: on save, Cargo writes only in its target folder and in our cache. So it leaves alone
`Cargo.lock` and its own home, even where the kernel cannot make it.
"""

import asyncio
import os
import shutil
from collections.abc import AsyncIterator, Iterable, Mapping, Sequence
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path

import msgspec

from valgrind_lsp.build.cargo.metadata import Metadata
from valgrind_lsp.build.compiler import find_compiler
from valgrind_lsp.build.mirror import Mirror
from valgrind_lsp.build.system import BuildContext, BuildSystem
from valgrind_lsp.build.twins import made_in, remove_damaged, sealing
from valgrind_lsp.source.languages import Language
from valgrind_lsp.system.cache import cache_subfolder
from valgrind_lsp.system.process import Command
from valgrind_lsp.system.records import install_script
from valgrind_lsp.system.sandbox.confinement import is_enforced
from valgrind_lsp.workspace.files import modified, real_path
from valgrind_lsp.workspace.folders import digest

CONFIG_NAMES = ("config", "config.toml")

_ON_SAVE = {
    "RUSTUP_AUTO_INSTALL": "0",
    "RUSTC_WRAPPER": "",  # sccache writes in the home folder.
}
_FOUND_ABOVE = (".cargo", "rust-toolchain", "rust-toolchain.toml")
_DOWNLOADS = ("registry/index", "registry/cache", "git/db")
# RUSTFLAGS would take the place of the project's own flags, where a wrapper adds to them.
_WRAPPER = '#!/bin/sh\nexec "$@" "--remap-path-prefix=$VALGRIND_LSP_MIRROR/=/"\n'


@dataclass(frozen=True)
class Site:
    root: Path  # Of Cargo's workspace, among the user's files.
    target: Path  # Cargo's target folder.
    writes: tuple[Path, ...] = ()
    env: Mapping[str, str] = field(default_factory=dict)
    flags: tuple[str, ...] = ()
    mirror: Mirror | None = None

    async def ask(self, args: Sequence[str], folder: Path, what: str, context: BuildContext) -> str:
        """Run Cargo in `folder`, or in its copy, and give its standard output."""
        settings = msgspec.structs.replace(context.settings, env=self.environment(context))
        context = replace(context, settings=settings)
        async with self._sealing():
            return await context.read(self._words(args), self._cwd(folder), what, self.writes)

    async def has_all_it_needs(self, context: BuildContext) -> bool:
        """Whether Cargo can settle the dependencies, and has the source of each."""
        confinement = context.runner.confinement
        command = Command(
            self._words(["tree", "--workspace", "--depth=0"]),
            self._cwd(self.root),
            self.environment(context),
            quiet=True,
            confinement=confinement.allowing(self.writes) if confinement else None,
        )
        return (await context.runner.run_to_end(command)).exit_code == 0

    def environment(self, context: BuildContext) -> dict[str, str]:
        return {**context.settings.env, **self.env}

    def without_mirror(self, text: str) -> str:
        """With the user's paths in place of their copies."""
        return text.replace(f"{self.mirror.top}/", "/") if self.mirror else text

    @asynccontextmanager
    async def _sealing(self) -> AsyncIterator[None]:
        if self.mirror is None:
            yield
            return
        await asyncio.to_thread(remove_damaged, self.mirror.home)
        async with sealing(self.mirror.home, partial(made_in, self.target)):
            yield

    def _words(self, args: Sequence[str]) -> list[str]:
        return [*find_compiler(Language.RUST).words, *self.flags, *args]

    def _cwd(self, folder: Path) -> Path:
        return self.mirror.copy_of(folder) if self.mirror else folder


def first_site(root: Path, context: BuildContext) -> Site:
    """Where to run `cargo metadata`, which writes nothing in the user's tree."""
    site = Site(root, root / "target")
    if not context.is_confined:
        return site
    home = _our_cargo_home(context)
    return replace(site, writes=(home,), env={**_ON_SAVE, "CARGO_HOME": str(home)})


async def choose_site(project: BuildSystem, metadata: Metadata, context: BuildContext) -> Site:
    site = Site(real_path(metadata.workspace_root), real_path(metadata.target_directory))
    if not context.is_confined:
        return site
    writes = (site.target, real_path(metadata.build_directory or site.target))
    sources = [project.workspace.root, *(package.folder for package in metadata.packages)]

    def is_build_folder(folder: Path) -> bool:
        return folder.is_dir() and not any(source.is_relative_to(folder) for source in sources)

    # The user's own target folder is the quicker, as it holds their dependencies.
    if is_enforced() and all(map(is_build_folder, writes)):
        site = replace(site, writes=writes, env=_ON_SAVE, flags=("--frozen",))
        if await site.has_all_it_needs(context):
            return site
    return await _in_mirror(project, site.root, metadata, context)


def users_cargo_home(env: Mapping[str, str]) -> Path:
    return Path(env.get("CARGO_HOME") or Path.home() / ".cargo").absolute()


async def _in_mirror(
    project: BuildSystem, root: Path, metadata: Metadata, context: BuildContext
) -> Site:
    # The user may have opened one member of a larger workspace.
    original = root if root in project.workspace.root.parents else project.workspace.root
    mirror = Mirror(original, project.twin)
    users_target = real_path(metadata.target_directory)
    sources = [package.folder for package in metadata.packages]
    holds_sources = any(source.is_relative_to(users_target) for source in sources)
    await asyncio.to_thread(mirror.update, lambda path: path == users_target and not holds_sources)
    used = (d.folder for each in metadata.packages for d in each.dependencies if d.folder)
    _link_what_lies_outside(mirror, [*sources, *used])

    home, target = _our_cargo_home(context), mirror.home / "target"
    target.mkdir(exist_ok=True)
    install_script(wrapper := mirror.home / "rustc", _WRAPPER)
    env = {
        **_ON_SAVE,
        "CARGO_HOME": str(home),
        "CARGO_TARGET_DIR": str(target),
        "CARGO_BUILD_BUILD_DIR": str(target),
        "RUSTC_WRAPPER": str(wrapper),
        "VALGRIND_LSP_MIRROR": str(mirror.top),
    }
    site = Site(root, target, (mirror.home, home), env, ("--offline",), mirror)
    if await site.has_all_it_needs(context):
        return site
    theirs = users_cargo_home({**os.environ, **context.settings.env})
    await asyncio.to_thread(_copy_downloads, theirs, home)
    return site if await site.has_all_it_needs(context) else replace(site, flags=())


def _link_what_lies_outside(mirror: Mirror, packages: Iterable[Path]) -> None:
    """Link the files outside the workspace that Cargo reads, even without Landlock."""
    above = mirror.original.parents
    needed = [folder / name for folder in above for name in _FOUND_ABOVE]
    for package in packages:
        if not package.is_relative_to(mirror.original):
            needed += (each for each in (package, *package.parents) if each.parent in above)
    for path in needed:
        if path.exists() and not os.path.lexists(mirror.copy_of(path)):
            mirror.copy_of(path).symlink_to(path)


def _our_cargo_home(context: BuildContext) -> Path:
    """It has the user's configuration. Its name marks what is in it as third-party code."""
    theirs = users_cargo_home({**os.environ, **context.settings.env})
    home = cache_subfolder("cargo", digest(theirs), ".cargo")
    for name in CONFIG_NAMES:
        with suppress(FileExistsError):
            (home / name).symlink_to(theirs / name)
    return home


def _copy_downloads(theirs: Path, ours: Path) -> None:
    """Copy the user's downloaded crates, so that the build needs no network for them."""

    def copy_if_newer(source: str, copy: str) -> None:
        if modified(Path(source)) > modified(Path(copy)):
            shutil.copy2(source, copy)

    for name in _DOWNLOADS:
        with suppress(OSError):  # Cargo fetches what is missing.
            shutil.copytree(
                theirs / name, ours / name, copy_function=copy_if_newer, dirs_exist_ok=True
            )
