"""Meson: its introspection files, which can be read without running it, and its tests."""

import ast
import asyncio
import configparser
import json
import os
import re
import shlex
import time
from collections.abc import Collection, Mapping, Sequence, Set
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path
from typing import Any

from valgrind_lsp.build.compiler import (
    all_optimise,
    include_folders,
    libraries_by_path,
    optimises,
    sanitizer_flags,
)
from valgrind_lsp.build.options import Options
from valgrind_lsp.build.out_of_tree import (
    OutOfTree,
    Place,
    ninja_restat,
    ninja_rules,
    ninja_text,
    ninja_words,
)
from valgrind_lsp.build.system import (
    SEARCH_DEPTH,
    Artifact,
    BuildContext,
    BuildFolder,
    Rules,
    files_named,
    mentions,
    reachable,
)
from valgrind_lsp.build.twins import Twin
from valgrind_lsp.model.case import HARD_ERROR, SKIPPED, Expectation, Test
from valgrind_lsp.model.events import Step
from valgrind_lsp.model.notes import TwinBuilt
from valgrind_lsp.model.problem import Problem
from valgrind_lsp.model.result import Build
from valgrind_lsp.model.words import listed
from valgrind_lsp.system.installation import require
from valgrind_lsp.workspace.config import CONFIG_NAME, TargetSettings
from valgrind_lsp.workspace.files import RealPaths, changed, folders_with, modified, real_path
from valgrind_lsp.workspace.memo import until_changed

_INFO = "meson-info/meson-info.json"
_SHARED = ("shared library", "shared module")
_LINK_RULE = re.compile(r"^build ((?:\$.|[^:$ ])+)[^:]*: \w*LINKER\w* (.*)", re.M)
_VALUES = {"boolean": ("false", "true"), "combo": ("disabled", "enabled")}  # A feature is a combo.
_PROBE = Path(__file__).with_name("probe.py")
_REGENERATE = re.compile(r"^ command = (.*) --internal regenerate ", re.MULTILINE)


@dataclass(frozen=True, kw_only=True)
class MesonFolder(BuildFolder):
    place: Place

    async def build(self, artifacts: Sequence[Artifact], context: BuildContext) -> list[Artifact]:
        await self._make([self._goal(artifact.path) for artifact in artifacts], context)
        return list(artifacts)

    async def tests(self, built: Sequence[Artifact], context: BuildContext) -> list[Test]:
        """As `meson test` would run and judge them."""
        outputs = {each["id"]: each["filename"] for each in _intro(self.path, "targets")}
        words = [*_meson_of(self.path), "runpython", str(_PROBE), str(self.path)]
        listing = await context.read(words, self.path, "the list of tests", [self.path])
        return [_test(entry, self.path, outputs) for entry in json.loads(listing)]

    async def build_for_tests(
        self, tests: Sequence[Test], context: BuildContext, *, everything: bool, built: Set[Path]
    ) -> None:
        goals = sorted({self._goal(file) for test in tests for file in test.inputs})
        if everything:
            goals.append("all")
        if goals:
            await self._make(goals, context)

    @property
    def trusts_dates(self) -> bool:
        return self.place.mirror is None

    async def rules(self, files: Collection[Path], context: BuildContext) -> Rules:
        return await ninja_rules(self.path, require("ninja", "ninja-build"), context)

    async def note_dates(self, products: Sequence[Path], context: BuildContext) -> None:
        await ninja_restat(self.path, require("ninja", "ninja-build"), products, context)

    def _goal(self, file: Path) -> str:
        return str(file.relative_to(self.path))

    async def _make(self, goals: Sequence[str], context: BuildContext) -> None:
        words = [require("ninja", "ninja-build"), "--", *goals]
        await self.place.update_mirror()
        await self.place.run(words, self.path, listed(goals, most=3), context)


class Meson(OutOfTree):
    name = "Meson"
    input_names = r"meson[._]\w+(\.txt)?|intro-buildoptions\.json"
    settings_files = ("meson-info/intro-buildoptions.json",)
    choices = ("build_folder",)

    @classmethod
    def is_root(cls, folder: Path) -> bool:
        return (folder / "meson.build").is_file()

    @classmethod
    def stands_alone(cls, folder: Path) -> bool:
        return mentions([folder / "meson.build"], r"(?m)^\s*project\s*\(")

    def has_tests(self) -> bool:
        return mentions(files_named("meson.build", self.root), r"(?m)^\s*test\s*\(")

    def is_set_up(self) -> bool:
        return bool(self._folders())

    def is_chosen_by(self, settings: TargetSettings) -> bool:
        name = settings.build_folder
        return name is not None and self._is_ours(self.workspace.root / name)

    async def known(self) -> BuildFolder | None:
        settings = self.workspace.config.defaults
        twin = self.twin_for(optimised=False, choice=settings.build_folder)
        folders = await asyncio.to_thread(self._allowed, settings)
        usable = filter(_has_debug_info, (*folders, twin))
        return await asyncio.to_thread(next, map(self._read, usable), None)

    async def _prepared(self, context: BuildContext, files: Set[Path]) -> BuildFolder | None:
        folders = await asyncio.to_thread(self.users._allowed, context.settings)
        if context.optimised:
            folders.sort(key=lambda folder: not _is_optimised(folder))
        # A folder that the user chose is profiled as it is.
        must_optimise = context.optimised and not context.settings.build_folder
        is_apart = context.sanitizers or self.workspace.original or self._must_use_twin(context)
        for folder in [] if is_apart else folders:
            suits = _has_debug_info(folder) and (_is_optimised(folder) or not must_optimise)
            if suits and self.may_build_in(folder, context):
                return await self._current(folder, context)
        twin = await self._twin(folders[0] if folders else None, context)
        found = await self._current(twin.folder, context)
        notes, off = await asyncio.to_thread(twin.notes) or [], _switched_off(twin.folder)

        async def switch(names: Sequence[str], is_on: bool) -> MesonFolder:
            values = (f"-D{name}={_VALUES[off[name]['type']][is_on]}" for name in names)
            words = [*_meson_of(twin.folder), "setup", "--reconfigure", str(twin.folder), *values]
            await self._configure(words, self._place_at(twin.folder), context)
            return await self._current(twin.folder, context)

        options = Options(twin, notes, {n: each["description"] for n, each in off.items()}, switch)
        found = await options.with_tests(found, files, context) or found
        return replace(found, notes=(TwinBuilt(twin.folder), *notes))

    async def _twin(self, model: Path | None, context: BuildContext) -> Twin:
        choice = context.settings.build_folder
        if not choice and not self._must_use_twin(context):
            self.agree_to_twin(context, "meson setup build-debug --buildtype=debug")
        kind = "debugoptimized" if context.optimised else "debug"
        options = [*(_chosen_options(model) if model else ()), f"--buildtype={kind}"]
        if sanitizers := context.sanitizers:
            options = [
                each for each in options if not each.startswith(("-Db_sanitize=", "-Db_lundef="))
            ]
            options += [f"-Db_sanitize={sanitizers}", "-Db_lundef=false"]
        folder = self.twin_for(optimised=context.optimised, choice=choice, sanitizers=sanitizers)
        place = self._place_at(folder)
        flags = sanitizer_flags(sanitizers)
        if sanitizers or place.mirror:
            # Meson names sources from the build folder, and a sanitizer's report does the same.
            root = self.workspace.root
            ways = (place.copy_of(root), os.path.relpath(place.copy_of(root), folder))
            flags += (f"-fdebug-prefix-map={way}={root}" for way in ways)
        twin = Twin(folder, (options, flags))
        if await asyncio.to_thread(twin.notes) is None:
            context.runner.tell(Step(f"Configuring {self.root.name} with Meson"))
            twin.clear()
            await place.update_mirror()
            meson = require("meson", "meson")
            await self._configure([meson, "setup", str(folder), *options], place, context)
            if flags:  # Only now is it known which flags the project and the environment give.
                words = [meson, "configure", str(folder), *_adding(flags, folder)]
                await self._configure(words, place, context)
            twin.finish()
        return twin

    async def _current(self, folder: Path, context: BuildContext) -> MesonFolder:
        await (place := self._place_at(folder)).update_mirror()
        inputs = map(Path, _intro(folder, "buildsystem_files"))
        if (
            modified(folder / "build.ninja")
            < max(map(changed, inputs), default=0)
            <= time.time_ns()
        ):
            words = [*_meson_of(folder), "setup", "--reconfigure", str(folder)]
            await self._configure(words, place, context)
        return await asyncio.to_thread(self._read, folder)

    async def _configure(self, words: list[str], place: Place, context: BuildContext) -> None:
        await place.run(words, place.copy_of(self.root), self.root.name, context)

    def _allowed(self, settings: TargetSettings) -> list[Path]:
        """The user's build folders, or the one that the settings choose."""
        if settings.preset:
            raise Problem(
                f"`preset` is for CMake, and {self.root.name} is built with Meson. "
                f"Use `build_folder` in {CONFIG_NAME} instead."
            )
        if not settings.build_folder:
            return self._folders()
        folder = real_path(self.workspace.root / settings.build_folder)
        if not self._is_ours(folder):
            raise self.not_a_build_folder(settings.build_folder, "meson setup")
        return [folder]

    def _folders(self) -> list[Path]:
        """The most recently used first."""
        folders = filter(self._is_ours, folders_with(_INFO, self.workspace.root, SEARCH_DEPTH))
        return sorted(folders, key=lambda folder: -modified(folder / ".ninja_log"))

    def _is_ours(self, folder: Path) -> bool:
        source = _json(folder / _INFO).get("directories", {}).get("source", "/")
        return real_path(source) == self.root

    def _read(self, folder: Path) -> MesonFolder:
        targets = {Path(t["filename"][0]): t for t in _intro(folder, "targets") if t["filename"]}
        links, paths, place = _links(folder / "build.ninja"), RealPaths(), self._place_at(folder)
        commands = {word for test in _intro(folder, "tests") for word in test["cmd"]}

        def linked(path: Path) -> list[Path]:
            return [each for each in links.get(path, ()) if each in targets]

        @cache
        def sources(path: Path) -> set[Path]:
            groups = targets[path]["target_sources"]
            names = (name for group in groups for name in group.get("sources", ()))
            return {place.original_of(paths.of(name)) for name in names}

        @cache
        def searched(path: Path) -> list[Path]:
            groups = filter(_is_compiled, targets[path]["target_sources"])
            flags = (flag for each in groups for flag in each["parameters"])
            return list(map(place.original_of, include_folders(flags, folder)))

        artifacts = [
            Artifact(
                name=target["name"],
                path=path,
                sources=frozenset[Path]().union(*map(sources, parts)),
                libraries=tuple(each for each in parts[1:] if targets[each]["type"] in _SHARED),
                include_folders=tuple({each for part in parts for each in searched(part)}),
                prebuilt_inputs=libraries_by_path(
                    str(each) for each in links.get(path, ()) if not each.is_relative_to(folder)
                ),
                is_library=target["type"] in _SHARED,
                is_test=str(path) in commands,
            )
            for path, target in targets.items()
            if target["type"] in ("executable", *_SHARED)
            for parts in [reachable(path, linked)]
        ]
        groups = (group for target in targets.values() for group in target["target_sources"])
        description = Build(
            f"Meson {_option(folder, 'buildtype')}, in {self.place_of(folder)}",
            all_optimise(each["parameters"] for each in groups if _is_compiled(each)),
        )
        return MesonFolder(
            folder, self.origin_of(folder), tuple(artifacts), description=description, place=place
        )


def _json(file: Path) -> Any:
    try:
        return _parsed(file)
    except (OSError, ValueError):
        return {}


@until_changed(most=100)
def _parsed(file: Path) -> Any:
    return json.loads(file.read_bytes())


def _intro(folder: Path, what: str) -> Any:
    return _json(folder / "meson-info" / f"intro-{what}.json")


def _option(folder: Path, name: str) -> Any:
    options = _intro(folder, "buildoptions")
    return next((each["value"] for each in options if each["name"] == name), None)


def _switched_off(folder: Path) -> dict[str, Any]:
    """The project's own options, without those of its subprojects."""
    own = (each for each in _intro(folder, "buildoptions") if each["section"] == "user")
    off = (each for each in own if each["value"] is False or each["value"] == "disabled")
    return {e["name"]: e for e in off if ":" not in e["name"] and e["type"] in _VALUES}


def _adding(flags: list[str], folder: Path) -> list[str]:
    """The options that add these flags for each of the project's compilers."""
    return [
        f"-D{each['name']}={[*each['value'], *flags]}"
        for each in _intro(folder, "buildoptions")
        if re.fullmatch(r"(c|cpp|fortran)_args", each["name"])
    ]


def _has_debug_info(folder: Path) -> bool:
    return bool(_option(folder, "debug"))


def _is_optimised(folder: Path) -> bool:
    return optimises([f"-O{_option(folder, 'optimization')}"])


def _is_compiled(group: dict[str, Any]) -> bool:
    """The other groups of a target's sources are the linker's, and a custom command's."""
    return group.get("language") not in (None, "unknown")


@until_changed(most=20)
def _links(ninja_file: Path) -> dict[Path, list[Path]]:
    """Introspection does not say what links what, so Ninja's rules have to."""
    rules = ninja_file.read_text(encoding="utf-8", errors="surrogateescape")

    def linked(words: str) -> list[Path]:
        inputs = [ninja_file.parent / word for word in ninja_words(words)]
        # A shared library is linked through its `.p` folder's symbol file.
        homes = (Path(str(each.parent).removesuffix(".p")) for each in inputs)
        return list(dict.fromkeys([*inputs, *homes]))

    return {
        ninja_file.parent / ninja_text(out): linked(inputs)
        for out, inputs in _LINK_RULE.findall(rules)
    }


def _chosen_options(folder: Path) -> list[str]:
    given = configparser.ConfigParser(delimiters="=", interpolation=None)
    given.optionxform = str  # type: ignore[assignment, method-assign]
    given.read(folder / "meson-private/cmd_line.txt", encoding="utf-8")
    options = given["options"].items() if "options" in given else ()
    ours = ("buildtype", "debug", "optimization", "strip", "b_lto", "b_sanitize")
    words = [f"-D{name}={value}" for name, value in options if name not in ours]
    for kind in ("native", "cross"):
        files = ast.literal_eval(given.get("properties", f"{kind}_file", fallback="[]"))
        words += [f"--{kind}-file={file}" for file in files]
    return words


def _test(entry: dict[str, Any], folder: Path, outputs: Mapping[str, Sequence[str]]) -> Test:
    """`outputs` has the files of each of Meson's targets, by its id."""
    return Test(
        name=entry["name"],
        command=tuple(entry["command"]),
        cwd=Path(entry["cwd"] or folder),
        env=entry["env"],
        expectation=_expectation(entry),
        is_disabled=entry["is_excluded"],
        is_serial=not entry["is_parallel"],
        inputs=tuple(Path(file) for key in entry["depends"] for file in outputs.get(key, ())),
    )


def _meson_of(folder: Path) -> list[str]:
    """Only the Meson that set a folder up can read its data, and that may not be on PATH."""
    rules = (folder / "build.ninja").read_text(encoding="utf-8", errors="surrogateescape")
    if rule := _REGENERATE.search(rules):
        return shlex.split(ninja_text(rule[1]))
    return [require("meson", "meson")]


def _expectation(entry: dict[str, Any]) -> Expectation:
    if entry["protocol"] == "tap":
        return Expectation.of_tap(should_fail=entry["should_fail"])
    return Expectation(
        status=entry["status"],
        should_fail=entry["should_fail"],
        may_crash=True,
        skip_status=None if entry["status"] == SKIPPED else SKIPPED,
        error_status=HARD_ERROR,
    )
