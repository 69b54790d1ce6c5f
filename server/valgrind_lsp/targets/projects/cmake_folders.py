"""A CMake project's build folders and presets, read as text."""

import json
import re
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from valgrind_lsp.targets.projects.project import SEARCH_DEPTH
from valgrind_lsp.workspace.files import folders_with, modified
from valgrind_lsp.workspace.memo import until_changed
from valgrind_lsp.workspace.workspace import Workspace, real_path

CACHE_FILE = "CMakeCache.txt"

_ENTRY = re.compile(r"^([\w.+-]+):(\w+)=(.*)$", re.M)
_DEBUG_TYPES = ("debug", "relwithdebinfo")


@dataclass(frozen=True, slots=True)
class Cache:
    folder: Path
    entries: dict[str, tuple[str, str]]  # Type and value, by name.

    @classmethod
    def read(cls, folder: Path) -> "Cache":
        return cls(folder, _entries(folder / CACHE_FILE))

    def __getitem__(self, name: str) -> str:
        return self.entries.get(name, ("", ""))[1]

    @property
    def debug_config(self) -> str | None:
        """The name of a configuration that has debug information, which may be empty."""
        names = (self["CMAKE_CONFIGURATION_TYPES"] or self["CMAKE_BUILD_TYPE"]).split(";")
        for name in sorted(names, key=lambda name: name.lower() != "debug"):
            keys = [f"CMAKE_{language}_FLAGS" for language in ("C", "CXX", "Fortran")]
            flags = " ".join(f"{self[key]} {self[f'{key}_{name.upper()}']}" for key in keys)
            if name.lower() in _DEBUG_TYPES or re.search(r"(^|\s)-g(?!0)", flags):
                return name
        return None

    @property
    def options(self) -> list[str]:
        """What the user chose, to make another folder like this one."""
        return [
            f"-D{name}:{kind}={value}"
            for name, (kind, value) in self.entries.items()
            if kind not in ("INTERNAL", "STATIC") and str(self.folder) not in value
            if name not in ("CMAKE_BUILD_TYPE", "CMAKE_MAKE_PROGRAM") and "NOTFOUND" not in value
        ]

    @property
    def switched_off(self) -> list[str]:
        off = [name for name, entry in self.entries.items() if entry == ("BOOL", "OFF")]
        return [name for name in off if not name.startswith("CMAKE_")]


def of(workspace: Workspace, root: Path) -> list[Cache]:
    """Unoptimised ones first, then the most recently used."""
    folders = {*folders_with(CACHE_FILE, workspace.root, SEARCH_DEPTH)}
    folders |= {*folders_with(CACHE_FILE, root, SEARCH_DEPTH)} if root != workspace.root else set()
    folders |= {folder for _, folder in _presets(workspace, root) if folder}
    caches = [Cache.read(folder) for folder in folders if (folder / CACHE_FILE).is_file()]
    return sorted(
        # A folder that was copied along with its project still builds the original.
        (
            cache
            for cache in caches
            if real_path(cache["CMAKE_HOME_DIRECTORY"]) == root
            and real_path(cache["CMAKE_CACHEFILE_DIR"]) == real_path(cache.folder)
        ),
        key=lambda c: ((c.debug_config or "").lower() != "debug", -modified(c.folder / CACHE_FILE)),
    )


def preset_options(workspace: Workspace, root: Path) -> list[str]:
    """The flags that choose the preset most like a debug build, if there is one."""
    names = [name for name, _ in _presets(workspace, root)]
    names.sort(key=lambda name: not re.search(r"debug|dev", name, re.IGNORECASE))
    return ["--preset", names[0]] if names else []


@until_changed(most=100)
def _entries(file: Path) -> dict[str, tuple[str, str]]:
    text = file.read_text(encoding="utf-8", errors="surrogateescape")
    return {name: (kind, value) for name, kind, value in _ENTRY.findall(text)}


def _presets(workspace: Workspace, root: Path) -> list[tuple[str, Path | None]]:
    """The name and the build folder of each that can be used here."""
    presets: dict[str, dict[str, Any]] = {}
    files = [root / "CMakeUserPresets.json", root / "CMakePresets.json"]
    try:
        for file in files:
            document = json.loads(workspace.read_source(file) or "{}")
            presets |= {each["name"]: each for each in document.get("configurePresets", ())}
            included = (real_path(file.parent / name) for name in document.get("include", ()))
            files += [each for each in included if each not in files]
        return [
            (name, _folder(root, name, _inherited(presets, name, "binaryDir")))
            for name, preset in presets.items()
            if not preset.get("hidden") and _suits_linux(_inherited(presets, name, "condition"))
        ]
    except (ValueError, LookupError, TypeError, AttributeError, RecursionError):
        return []  # CMake needs no presets, and says what is wrong with them when it is given one.


def _inherited(presets: dict[str, dict[str, Any]], name: str, key: str) -> Any:
    parents = presets[name].get("inherits", [])
    values = (
        _inherited(presets, p, key) for p in ([parents] if isinstance(parents, str) else parents)
    )
    return presets[name].get(key) or next(filter(None, values), None)


def _suits_linux(condition: object) -> bool:
    text = json.dumps(condition)
    return not re.search(r"Windows|Darwin", text) or "Linux" in text or '"not' in text


def _folder(root: Path, preset: str, pattern: str | None) -> Path | None:
    macros = {
        "sourceDir": root,
        "fileDir": root,
        "sourceParentDir": root.parent,
        "sourceDirName": root.name,
        "presetName": preset,
        "hostSystemName": "Linux",
    }
    expanded = re.sub(r"\$\{(\w+)\}", lambda macro: str(macros.get(macro[1])), pattern or "")
    return real_path(root / expanded) if expanded else None
