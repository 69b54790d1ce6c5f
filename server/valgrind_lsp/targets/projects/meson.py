"""Meson: its introspection files, which can be read without running it."""

import asyncio
import configparser
import json
import re
from collections.abc import Sequence, Set
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path
from typing import Any

from valgrind_lsp.model.events import Step
from valgrind_lsp.model.words import listed
from valgrind_lsp.run.installation import require
from valgrind_lsp.targets.projects.project import (
    SEARCH_DEPTH,
    Artifact,
    BuildFolder,
    Discovery,
    Project,
    Test,
    reachable,
)
from valgrind_lsp.workspace.files import RealPaths, folders_with, modified
from valgrind_lsp.workspace.memo import until_changed
from valgrind_lsp.workspace.workspace import real_path

_INFO = "meson-info/meson-info.json"
_SKIPPED = 77
_SHARED = ("shared library", "shared module")
_LINK_RULE = re.compile(r"^build ((?:\$.|[^:$ ])+)[^:]*: \w*LINKER\w* (.*)", re.M)


@dataclass(frozen=True)
class MesonFolder(BuildFolder):
    async def build(self, artifacts: Sequence[Artifact], discovery: Discovery) -> list[Artifact]:
        await self._make([artifact.path for artifact in artifacts], discovery)
        return list(artifacts)

    async def _make(self, files: Sequence[Path], discovery: Discovery) -> None:
        goals = [str(file.relative_to(self.folder)) for file in files]
        words = [require("ninja", "ninja-build"), "--", *goals]
        await discovery.run(words, self.folder, listed(goals, most=3), [self.folder])

    async def tests(self, built: Sequence[Artifact], discovery: Discovery) -> list[Test]:
        tests, programs = _intro(self.folder, "tests"), {str(each.path) for each in built}
        needed = {d for t in tests if programs & set(t["cmd"]) for d in t.get("depends", ())}
        files = {
            f for t in _intro(self.folder, "targets") if t["id"] in needed for f in t["filename"]
        }
        if inputs := sorted(files - programs):
            await self._make(list(map(Path, inputs)), discovery)
        failing = _expected_failures(self.folder)
        return [
            Test(
                name=each["name"],
                command=tuple(each["cmd"]),
                cwd=Path(each["workdir"] or self.folder),
                env=each["env"],
                should_fail=each["name"] in failing,
                skip_status=_SKIPPED,
            )
            for each in tests
        ]


class Meson(Project):
    system = "Meson"

    @classmethod
    def is_root(cls, folder: Path) -> bool:
        return (folder / "meson.build").is_file()

    def is_set_up(self) -> bool:
        return bool(self._folders())

    async def known(self) -> BuildFolder | None:
        usable = (folder for folder in (*self._folders(), self.twin) if _has_debug_info(folder))
        return await asyncio.to_thread(next, map(self._read, usable), None)

    async def prepared(self, discovery: Discovery, files: Set[Path]) -> BuildFolder | None:
        folders = await asyncio.to_thread(self._folders)
        folder = next(filter(_has_debug_info, folders), self.twin)
        if folder == self.twin:
            self.agree_to_twin(discovery, "meson setup build-debug --buildtype=debug")
        if not _has_debug_info(folder):
            discovery.runner.tell(Step(f"Configuring {self.root.name} with Meson"))
            like = _chosen_options(folders[0]) if folders else []
            words = [require("meson", "meson"), "setup", str(folder), *like, "--buildtype=debug"]
            folder.mkdir(exist_ok=True)
            await discovery.run(words, self.root, self.root.name, [folder])
        inputs = map(Path, _intro(folder, "buildsystem_files"))
        if max(map(modified, inputs), default=0) > modified(folder / "build.ninja"):
            words = [require("ninja", "ninja-build"), "build.ninja"]
            await discovery.run(words, folder, self.root.name, [folder])
        found = await asyncio.to_thread(self._read, folder)
        return replace(found, notes=(self.twin_note(),)) if folder == self.twin else found

    def _folders(self) -> list[Path]:
        """The most recently used first."""
        folders = [
            folder
            for folder in folders_with(_INFO, self.workspace.root, SEARCH_DEPTH)
            if real_path(_json(folder / _INFO).get("directories", {}).get("source", "/"))
            == self.root
        ]
        return sorted(folders, key=lambda folder: -modified(folder / ".ninja_log"))

    def _read(self, folder: Path) -> MesonFolder:
        targets = {Path(t["filename"][0]): t for t in _intro(folder, "targets") if t["filename"]}
        links, paths = _links(folder / "build.ninja"), RealPaths()
        commands = {word for test in _intro(folder, "tests") for word in test["cmd"]}

        def linked(path: Path) -> list[Path]:
            return [each for each in links.get(path, ()) if each in targets]

        @cache
        def sources(path: Path) -> set[Path]:
            groups = targets[path]["target_sources"]
            return {paths.of(name) for group in groups for name in group.get("sources", ())}

        artifacts = [
            Artifact(
                name=target["name"],
                path=path,
                sources=frozenset[Path]().union(*map(sources, parts)),
                libraries=tuple(each for each in parts[1:] if targets[each]["type"] in _SHARED),
                is_library=target["type"] in _SHARED,
                is_test=str(path) in commands,
            )
            for path, target in targets.items()
            if target["type"] in ("executable", *_SHARED)
            for parts in [reachable(path, linked)]
        ]
        return MesonFolder(folder, self.origin_of(folder), tuple(artifacts))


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


def _has_debug_info(folder: Path) -> bool:
    return any(each["name"] == "debug" and each["value"] for each in _intro(folder, "buildoptions"))


def _expected_failures(folder: Path) -> set[str]:
    """Introspection leaves `should_fail` out, so it is looked for where the tests are defined."""
    files = (Path(name) for name in _intro(folder, "buildsystem_files") if name.endswith(".build"))
    text = "\n".join(file.read_text(encoding="utf-8", errors="replace") for file in files)
    calls = re.finditer(r"\btest\(\s*'([^']*)'((?:(?!\btest\().)*)", text, re.DOTALL)
    return {call[1] for call in calls if re.search(r"should_fail\s*:\s*true", call[2])}


@until_changed(most=20)
def _links(ninja_file: Path) -> dict[Path, list[Path]]:
    """Introspection does not say what links what, so Ninja's rules have to."""
    rules = ninja_file.read_text(encoding="utf-8", errors="surrogateescape")

    def path(word: str) -> Path:
        return ninja_file.parent / re.sub(r"\$(.)", r"\1", word)

    def linked(words: str) -> list[Path]:
        inputs = [path(word) for word in re.findall(r"(?:\$.|[^ $])+", words)]
        # A shared library is linked through its `.p` folder's symbol file.
        homes = (Path(str(each.parent).removesuffix(".p")) for each in inputs)
        return list(dict.fromkeys([*inputs, *homes]))

    return {path(output): linked(inputs) for output, inputs in _LINK_RULE.findall(rules)}


def _chosen_options(folder: Path) -> list[str]:
    given = configparser.ConfigParser(delimiters="=", interpolation=None)
    given.optionxform = str  # type: ignore[assignment, method-assign]
    given.read(folder / "meson-private/cmd_line.txt", encoding="utf-8")
    options = given["options"].items() if "options" in given else ()
    ours = ("buildtype", "debug", "optimization", "strip", "b_lto", "b_sanitize")
    return [f"-D{name}={value}" for name, value in options if name not in ours]
