"""Have Cargo build a program, and say where it is, what it came from and how it would be run."""

import asyncio
import json
import os
import re
import tomllib
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from itertools import pairwise
from pathlib import Path

import msgspec

from valgrind_lsp.build.cargo.metadata import MANIFEST, Crate
from valgrind_lsp.build.cargo.programs import Program, Sources
from valgrind_lsp.build.cargo.sites import CONFIG_NAMES, Site, users_cargo_home
from valgrind_lsp.build.compiler import prerequisites
from valgrind_lsp.build.system import Artifact, BuildContext, BuildFolder, Rules
from valgrind_lsp.model.problem import BuildFailed
from valgrind_lsp.model.result import Build
from valgrind_lsp.model.words import listed
from valgrind_lsp.system.sandbox.confinement import is_set_by_confinement
from valgrind_lsp.workspace.files import real_path
from valgrind_lsp.workspace.folders import cache_folder

# A profile of our own has a folder of its own, so the user's release build stays as it is.
OPTIMISED = "valgrind-lsp"
FOLDERS = ("debug", OPTIMISED)

_WITH_LINES = ("debug=2", 'strip="none"')

# Cargo starts this in place of the program, and it prints the environment that it was given. Cargo
# splits it at spaces. The last `:` keeps the shell alive while its environment is read.
_RECORDER = "sh -c cat</proc/$$/environ;:"


def profile_flags(packages: Iterable[str], *, optimised: bool) -> list[str]:
    """A check overrides settings for `packages` only, so built dependencies are reused."""
    profile = OPTIMISED if optimised else "dev"
    tables = [f"profile.{profile}.package.{json.dumps(name)}" for name in sorted(packages)]
    settings = [f"{table}.{setting}" for table in tables for setting in _WITH_LINES]
    flags = [f"--config={setting}" for setting in settings]
    if optimised:
        flags += [f"--config=profile.{profile}.{s}" for s in ('inherits="release"', *_WITH_LINES)]
        flags.append(f"--profile={profile}")
    return flags


def describe(root: Path, place: str, features: Sequence[str], context: BuildContext) -> Build:
    profile, usual_level = ("release", "3") if context.optimised else ("dev", "0")
    level = next(_opt_levels(root, profile, {**os.environ, **context.settings.env}), usual_level)
    additions = ["debug information"] if context.optimised else []
    additions += (f"the feature {feature}" for feature in features)
    name = f"{profile} with {listed(additions)}" if additions else profile
    return Build(f"Cargo {name}, in {place}", optimised=level != "0")


def _opt_levels(root: Path, profile: str, env: dict[str, str]) -> Iterator[str]:
    """The `opt-level` settings by precedence. Cargo reports the level only after a build."""
    if level := env.get(f"CARGO_PROFILE_{profile.upper()}_OPT_LEVEL"):
        yield level
    folders = [*(folder / ".cargo" for folder in (root, *root.parents)), users_cargo_home(env)]
    files = [*(folder / name for folder in folders for name in CONFIG_NAMES), root / MANIFEST]
    for file in filter(os.path.isfile, files):
        with suppress(OSError, KeyError, TypeError, ValueError):
            yield str(tomllib.loads(file.read_text())["profile"][profile]["opt-level"])


class _Profile(msgspec.Struct):
    test: bool


class _Compiled(msgspec.Struct):
    """Cargo's `compiler-artifact` message."""

    package_id: str
    target: Crate
    profile: _Profile
    filenames: list[str]
    executable: str | None


@dataclass(frozen=True, kw_only=True)
class CargoFolder(BuildFolder):
    site: Site
    by_name: Mapping[str, Program]
    sources: Sources
    packages: Mapping[str, Path] = field(
        default_factory=dict
    )  # The workspace's, with their folders.
    optimised: bool | None = None  # None if the caller of `build` decides.
    environments: dict[str, dict[str, str]] = field(default_factory=dict)  # Filled by `build`.

    may_omit_sources = False

    async def build(self, artifacts: Sequence[Artifact], context: BuildContext) -> list[Artifact]:
        version = await self.site.ask(["--version", "--verbose"], self.site.root, "Cargo", context)
        hosts = re.findall(r"^host: (\S+)", version, re.MULTILINE)
        built = []
        for artifact in artifacts:
            program = self.by_name[artifact.name]
            path = await self.compile(program, context)
            # A build for a named platform lies in a folder of that name.
            platforms = [name for name, below in pairwise(path.parts) if below in FOLDERS]
            env = await self._environment_of(program, [*hosts, *platforms], context)
            self.environments[artifact.name] = env
            built.append(replace(artifact, path=path))
        return built

    @property
    def trusts_dates(self) -> bool:
        return True

    async def rules(self, files: Collection[Path], context: BuildContext) -> Rules:
        """Cargo dates a crate by its fingerprint, and a build script's work by its `output`."""
        rules = []
        for name, home in self.packages.items():
            made = (f".fingerprint/{name}-*/dep-*", f"build/{name}-*/output")
            places = (
                f"{above}{kind}/{n}" for above in ("", "*/") for kind in FOLDERS for n in made
            )
            if own := [file for file in files if home in file.parents]:
                rules += [(product, own) for each in places for product in self.path.glob(each)]
        return [*rules, *await asyncio.to_thread(list, self._rules_of_dependencies())]

    def _rules_of_dependencies(self) -> Iterator[tuple[Path, list[Path]]]:
        """For those that are named by a path. The compiler lists their files by absolute names."""
        homes = users_cargo_home(dict(os.environ)), cache_folder()
        for folder in (each for kind in FOLDERS for each in (kind, f"*/{kind}")):
            for listed_in in self.path.glob(f"{folder}/deps/*.d"):
                absolute = filter(os.path.isabs, prerequisites(listed_in))
                files = map(self._users_path, absolute)
                if own := [file for file in files if not any(map(file.is_relative_to, homes))]:
                    pattern = f".fingerprint/*-{listed_in.stem.rpartition('-')[2]}/dep-*"
                    yield from ((each, own) for each in listed_in.parents[1].glob(pattern))

    def cwd(self, test: Artifact) -> Path:
        return self.by_name[test.name].package.folder

    def environment(self, artifact: Artifact) -> dict[str, str]:
        return self.environments[artifact.name]

    async def compile(self, program: Program, context: BuildContext) -> Path:
        verb = ["test", "--no-run"] if program.has_harness else ["build"]
        args = [*verb, *self._flags(program, context), "--message-format=json-render-diagnostics"]
        output = await self.site.ask(args, program.package.folder, program.name, context)
        executable = None
        for message in _messages(output):
            root = self._users_path(message.target.src_path)
            if "path+" in message.package_id and (files := self._read_by_rustc(message)):
                self.sources.remember(root, files, as_test=message.profile.test)
            is_it = root == program.crate.root and message.target.name == program.crate.name
            # Cargo builds a package's binaries too, for its integration tests to start.
            is_harness = message.profile.test or message.target.role in ("test", "bench")
            if is_it and is_harness == program.has_harness:
                executable = message.executable or executable
        if executable is None:
            raise BuildFailed(f"Cargo built no executable for {program.name}. Check its features.")
        return Path(executable)

    async def _environment_of(
        self, program: Program, platforms: Sequence[str], context: BuildContext
    ) -> dict[str, str]:
        """What `cargo run` or `cargo test` adds: `[env]`, a build script's, its own, and paths."""
        keys = (re.sub(r"\W", "_", platform).upper() for platform in platforms)
        runners = {f"CARGO_TARGET_{key}_RUNNER": _RECORDER for key in keys}
        site = replace(self.site, env={**self.site.env, **runners})
        args = [
            "test" if program.has_harness else "run",
            "--quiet",
            *self._flags(program, context),
        ]
        # Ask for JSON, so that the warnings which Cargo repeats are not shown twice.
        args.append("--message-format=json")
        output = await site.ask(args, program.package.folder, program.name, context)
        recorded = output.partition('{"reason":"build-finished"')[2].partition("\n")[2]
        given = {**os.environ, **site.environment(context)}
        variables = (each.partition("=") for each in recorded.split("\0") if each)
        return {
            name: site.without_mirror(value)
            for name, _, value in variables
            if given.get(name) != value and name != "PWD" and not is_set_by_confinement(name)
        }

    def _flags(self, program: Program, context: BuildContext) -> list[str]:
        optimised = context.optimised if self.optimised is None else self.optimised
        return [*program.selection, *profile_flags(program.packages, optimised=optimised)]

    def _read_by_rustc(self, message: _Compiled) -> list[Path]:
        for output in message.filenames:
            with suppress(OSError):
                return list(map(self._users_path, prerequisites(_dep_info_of(Path(output)))))
        return []

    def _users_path(self, name: str) -> Path:
        return real_path(self.site.root / self.site.without_mirror(name))


def _dep_info_of(output: Path) -> Path:
    """`libname-1f.rlib` has `name-1f.d`. A binary is a hard link to such a name with a hash."""
    if output.suffix:
        return output.with_name(f"{output.stem.removeprefix('lib')}.d")
    pattern = f"{output.name.replace('-', '_')}-*"
    for hashed in (*output.parent.glob(pattern), *output.parent.glob(f"deps/{pattern}")):
        if hashed.samefile(output):
            return hashed.with_suffix(".d")
    return output.with_suffix(".d")


def _messages(output: str) -> Iterator[_Compiled]:
    """Macros and build scripts can print among them."""
    for line in output.split("\n"):
        if line.startswith('{"reason":"compiler-artifact"'):
            yield msgspec.json.decode(os.fsencode(line), type=_Compiled)
