"""A CMake project's build folders, read as text."""

import os
import re
from dataclasses import dataclass
from pathlib import Path

from valgrind_lsp.build.cmake.presets import presets_of
from valgrind_lsp.build.compiler import optimises
from valgrind_lsp.build.system import SEARCH_DEPTH
from valgrind_lsp.workspace.files import folders_with, modified, real_path
from valgrind_lsp.workspace.memo import until_changed
from valgrind_lsp.workspace.workspace import Workspace

CACHE_FILE = "CMakeCache.txt"

_ENTRY = re.compile(r"^([\w.+-]+):(\w+)=(.*)$", re.M)
_DEBUG_TYPES = ("debug", "relwithdebinfo")
_NOT_COPIED = ("CMAKE_BUILD_TYPE", "CMAKE_CONFIGURATION_TYPES", "CMAKE_MAKE_PROGRAM")


@dataclass(frozen=True, slots=True)
class Cache:
    folder: Path
    entries: dict[str, tuple[str, str]]  # Type and value, by name.

    @classmethod
    def read(cls, folder: Path) -> "Cache":
        return cls(folder, _entries(folder / CACHE_FILE))

    def __getitem__(self, name: str) -> str:
        return self.entries.get(name, ("", ""))[1]

    def is_of(self, root: Path) -> bool:
        """A folder that was copied along with its project still builds the original."""
        source, made_in = self["CMAKE_HOME_DIRECTORY"], self["CMAKE_CACHEFILE_DIR"]
        if not source:
            return False
        return real_path(source) == root and real_path(made_in) == real_path(self.folder)

    def config(self, *, optimised: bool) -> str | None:
        """The name of a configuration that has debug information, which may be empty.

        A check takes any such configuration, and a profile only an optimised one.
        """
        for name in sorted(self._configs, key=lambda name: name.lower() != "debug"):
            flags = self._flags(name)
            has_lines = name.lower() in _DEBUG_TYPES or re.search(r"(^|\s)-g(?!0)", flags)
            if has_lines and (not optimised or optimises(flags.split())):
                return name
        return None

    @property
    def is_optimised(self) -> bool:
        return any(optimises(self._flags(name).split()) for name in self._configs)

    @property
    def _configs(self) -> list[str]:
        return (self["CMAKE_CONFIGURATION_TYPES"] or self["CMAKE_BUILD_TYPE"]).split(";")

    def _flags(self, config: str) -> str:
        keys = [f"CMAKE_{language}_FLAGS" for language in ("C", "CXX", "Fortran")]
        return " ".join(f"{self[key]} {self[f'{key}_{config.upper()}']}" for key in keys)

    @property
    def options(self) -> list[str]:
        """What the user chose, to make another folder like this one."""
        return [
            f"-D{name}:{kind}={value}"
            for name, (kind, value) in self.entries.items()
            if kind not in ("INTERNAL", "STATIC") and str(self.folder) not in value
            if name not in _NOT_COPIED and "NOTFOUND" not in value
        ]

    @property
    def switched_off(self) -> list[str]:
        off = [name for name, entry in self.entries.items() if entry == ("BOOL", "OFF")]
        return [name for name in off if not name.startswith("CMAKE_")]


def caches_of(workspace: Workspace, root: Path) -> list[Cache]:
    """Unoptimised ones first, then the most recently used."""
    folders = {*folders_with(CACHE_FILE, workspace.root, SEARCH_DEPTH)}
    folders |= {*folders_with(CACHE_FILE, root, SEARCH_DEPTH)} if root != workspace.root else set()
    folders |= {each.folder for each in presets_of(workspace, root) if each.folder}

    def rank(cache: Cache) -> tuple[bool, int]:
        is_debug = (cache.config(optimised=False) or "").lower() == "debug"
        return not is_debug, -modified(cache.folder / CACHE_FILE)

    return sorted(filter(None, (cache_at(folder, root) for folder in folders)), key=rank)


def cache_at(folder: Path, root: Path) -> Cache | None:
    """None unless it is a build folder of the project in `root`."""
    if not os.path.isfile(folder / CACHE_FILE):  # noqa: PTH113
        return None
    cache = Cache.read(folder)
    return cache if cache.is_of(root) else None


@until_changed(most=100)
def _entries(file: Path) -> dict[str, tuple[str, str]]:
    text = file.read_text(encoding="utf-8", errors="surrogateescape")
    return {name: (kind, value) for name, kind, value in _ENTRY.findall(text)}
