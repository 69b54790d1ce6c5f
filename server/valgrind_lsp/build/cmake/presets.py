"""CMake's configure presets. Their files give names and folders; CMake says which can be used."""

import json
import re
from dataclasses import dataclass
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
_LISTED = re.compile(r'^  "(.*?)"(?: +- .*)?$', re.MULTILINE)


@dataclass(frozen=True, slots=True)
class Preset:
    name: str
    folder: Path | None
    definition: str  # Its JSON and its ancestors', so that an edit to any of them shows.


def presets_of(workspace: Workspace, root: Path) -> list[Preset]:
    """The project's presets, except hidden ones. This executes nothing."""
    presets: dict[str, dict[str, Any]] = {}
    files = [root / name for name in _FILES]
    try:
        for file in files:
            document = json.loads(workspace.read_source(file) or "{}")
            presets |= {each["name"]: each for each in document.get("configurePresets", ())}
            included = (real_path(file.parent / name) for name in document.get("include", ()))
            files += [each for each in included if each not in files]
        visible = (name for name, preset in presets.items() if not preset.get("hidden"))
        return [_preset(root, name, _lineage(presets, name)) for name in visible]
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
    names.sort(key=lambda name: not wanted.search(name))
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


def _lineage(presets: dict[str, dict[str, Any]], name: str) -> list[dict[str, Any]]:
    """A preset and its ancestors, those whose values win first."""
    parents = presets[name].get("inherits", [])
    if isinstance(parents, str):
        parents = [parents]
    return [presets[name], *(each for parent in parents for each in _lineage(presets, parent))]


def _preset(root: Path, name: str, lineage: list[dict[str, Any]]) -> Preset:
    macros = {
        "sourceDir": root,
        "fileDir": root,
        "sourceParentDir": root.parent,
        "sourceDirName": root.name,
        "presetName": name,
        "hostSystemName": "Linux",
    }
    pattern = next((each["binaryDir"] for each in lineage if each.get("binaryDir")), "")
    expanded = re.sub(r"\$\{(\w+)\}", lambda macro: str(macros.get(macro[1])), pattern)
    return Preset(name, real_path(root / expanded) if expanded else None, json.dumps(lineage))
