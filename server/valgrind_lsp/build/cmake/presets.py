"""CMake's presets. Their files give names, folders and variables; CMake says which can be used."""

import json
import os
import re
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from valgrind_lsp.build.system import BuildContext
from valgrind_lsp.build.twins import TwinNote
from valgrind_lsp.model.notes import PresetsUnreadable, PresetsUnusable
from valgrind_lsp.model.problem import BuildFailed, Problem
from valgrind_lsp.model.words import listed
from valgrind_lsp.system.installation import require
from valgrind_lsp.workspace.config import CONFIG_NAME
from valgrind_lsp.workspace.files import real_path
from valgrind_lsp.workspace.workspace import Workspace

_FILES = ("CMakeUserPresets.json", "CMakePresets.json")
_FOR_CHECKS = re.compile(r"debug|dev", re.IGNORECASE)
_FOR_PROFILES = re.compile(r"rel|prof|opt", re.IGNORECASE)
_SANITIZES = re.compile(r"-fsanitize=|(?i:sanitize\w*|[at]san)': '(?!OFF|FALSE|0|')")
_LISTED = re.compile(r'^  "(.*?)"(?: +- .*)?$', re.MULTILINE)
_TABLES = ("environment", "cacheVariables")  # These are inherited key by key.
_MACRO = re.compile(r"\$(p?env)?\{(\w+)\}")
_FILTERS = {
    ("include", "name"): "-R",
    ("include", "label"): "-L",
    ("exclude", "name"): "-E",
    ("exclude", "label"): "-LE",
}

_Json = dict[str, Any]


@dataclass(frozen=True, slots=True)
class Preset:
    """A configure preset, with what its build and test presets add."""

    name: str
    folder: Path | None = None
    definition: str = ""  # Its JSON and its ancestors', so that an edit to any of them shows.
    variables: dict[str, str] = field(default_factory=dict)  # Those of the cache that it sets.
    env: dict[str, str] = field(default_factory=dict)
    build_env: dict[str, str] = field(default_factory=dict)
    test_env: dict[str, str] = field(default_factory=dict)
    test_filter: tuple[str, ...] = ()  # For `ctest`.


def presets_of(workspace: Workspace, root: Path) -> list[Preset]:
    """The project's configure presets, except hidden ones. This executes nothing."""
    kinds: dict[str, dict[str, _Json]] = {"configure": {}, "build": {}, "test": {}}
    files = [root / name for name in _FILES]
    try:
        for file in files:
            document = json.loads(workspace.read_source(file) or "{}")
            for kind, presets in kinds.items():
                own = document.get(f"{kind}Presets", ())
                presets |= {each["name"]: {**each, "fileDir": str(file.parent)} for each in own}
            names = (_expanded(name, root, {"name": ""}) for name in document.get("include", ()))
            files += [
                each for each in (real_path(file.parent / n) for n in names) if each not in files
            ]
        configure, build, test = (
            [_inherited(presets, name) for name, each in presets.items() if not each.get("hidden")]
            for presets in kinds.values()
        )
        return [_preset(root, each, build, test) for each in configure]
    except (ValueError, LookupError, TypeError, AttributeError, RecursionError):
        return []  # CMake needs no presets, and says what is wrong with them when it is asked.


async def best_presets(
    presets: list[Preset], root: Path, context: BuildContext
) -> tuple[list[str], list[TwinNote]]:
    """The names of those that CMake can use here, and notes on any better one that it cannot."""
    try:
        usable = await _usable(root, context)
    except BuildFailed:
        return [], [PresetsUnreadable()]
    wanted = _FOR_PROFILES if context.optimised else _FOR_CHECKS
    names = list(dict.fromkeys([*(each.name for each in presets), *usable]))
    # Valgrind cannot see into a program that has a sanitizer.
    sanitized = {each.name for each in presets if _SANITIZES.search(str(each.variables))}
    names.sort(key=lambda name: (name in sanitized, not wanted.search(name)))
    best = next((index for index, name in enumerate(names) if name in usable), len(names))
    notes: list[TwinNote] = []
    if passed_over := names[:best]:
        notes.append(PresetsUnusable(tuple(passed_over)))
    return [name for name in names if name in usable], notes


async def require_preset(name: str, root: Path, context: BuildContext) -> None:
    usable = await _usable(root, context)
    if name not in usable:
        others = f"It can use {listed(usable, 'or', 20)}." if usable else "It can use none."
        raise Problem(
            f"`preset` is {name}, but CMake has no such configure preset that it can use here. "
            f"{others} Correct it in {CONFIG_NAME}."
        )


async def _usable(root: Path, context: BuildContext) -> list[str]:
    if not any((root / name).exists() for name in _FILES):
        return []
    words = [require("cmake", "cmake"), "--list-presets"]
    return _LISTED.findall(await context.read(words, root, "the list of presets", []))


def _inherited(presets: dict[str, _Json], name: str) -> _Json:
    """With what it takes from its ancestors, of which the earlier win."""
    parents = presets[name].get("inherits", [])
    names = [parents] if isinstance(parents, str) else parents
    lineage = [_inherited(presets, each) for each in names]
    whole: _Json = {}
    for each in (*reversed(lineage), presets[name]):
        tables = {key: whole.get(key, {}) | each.get(key, {}) for key in _TABLES}
        whole |= each | tables
    return whole


def _preset(root: Path, configure: _Json, builds: list[_Json], tests: list[_Json]) -> Preset:
    def its_own(presets: list[_Json]) -> _Json:
        """Of several with other names, only one that leaves no test out can stand for them all."""
        own = [each for each in presets if each.get("configurePreset") == configure["name"]]
        likely = [each for each in own if each["name"] == configure["name"] or len(own) == 1]
        preset = next(iter(likely or [each for each in own if "filter" not in each]), configure)
        inherits = preset.get("inheritConfigureEnvironment", True)
        below = configure["environment"] if inherits else {}
        return configure | preset | {"environment": below | preset["environment"]}

    def expanded(preset: _Json, table: str) -> dict[str, str]:
        values = {n: v.get("value") if isinstance(v, dict) else v for n, v in preset[table].items()}
        return {n: _expanded(v, root, preset) for n, v in values.items() if isinstance(v, str)}

    test, folder = its_own(tests), _expanded(configure.get("binaryDir", ""), root, configure)
    chosen = test.get("filter", {})
    patterns = {flag: chosen.get(side, {}).get(key) for (side, key), flag in _FILTERS.items()}
    words = [w for f, each in patterns.items() if each for w in (f, _expanded(each, root, test))]
    words += ["--union", "ON"] if chosen.get("include", {}).get("useUnion") else []
    return Preset(
        configure["name"],
        real_path(root / folder) if folder else None,
        json.dumps(configure),
        expanded(configure, "cacheVariables"),
        expanded(configure, "environment"),
        expanded(its_own(builds), "environment"),
        expanded(test, "environment"),
        tuple(words),
    )


def _expanded(text: str, root: Path, preset: _Json) -> str:
    macros = {
        "sourceDir": root,
        "fileDir": preset.get("fileDir", root),
        "sourceParentDir": root.parent,
        "sourceDirName": root.name,
        "presetName": preset["name"],
        "generator": preset.get("generator", ""),
        "hostSystemName": "Linux",
        "dollar": "$",
        "pathListSep": os.pathsep,
    }

    def value(macro: re.Match[str]) -> str:
        kind, name = macro.groups()
        if kind == "env" and (own := preset.get("environment", {}).get(name)) is not None:
            return _expanded(own, root, preset)
        return os.environ.get(name, "") if kind else str(macros.get(name, ""))

    return _MACRO.sub(value, text)
