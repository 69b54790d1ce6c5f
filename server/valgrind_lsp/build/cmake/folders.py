"""A CMake project's build folders, read as text."""

import os
import re
import shutil
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from valgrind_lsp.build.cmake.presets import Preset, presets_of
from valgrind_lsp.build.compiler import optimises
from valgrind_lsp.build.system import SEARCH_DEPTH
from valgrind_lsp.system.installation import require
from valgrind_lsp.workspace.files import folders_with, modified, real_path
from valgrind_lsp.workspace.memo import until_changed
from valgrind_lsp.workspace.workspace import Workspace

CACHE_FILE = "CMakeCache.txt"
LANGUAGES = ("C", "CXX", "Fortran")
TWINS_PRESET = "VALGRIND_LSP_PRESET"  # A variable in the cache of a twin.

_ENTRY = re.compile(r"^([\w.+-]+):(\w+)=(.*)$", re.M)
_FALSE = re.compile(r"(?i)|0|off|no|false|none")
_DEBUG_TYPES = ("debug", "relwithdebinfo")
_NOT_COPIED = re.compile(r"CMAKE_(BUILD_TYPE|CONFIGURATION_TYPES|DEFAULT_\w+|CROSS_CONFIGS)")
# These name what the build reads, which a package manager may have put in the build folder.
_INPUTS = re.compile(
    r"CMAKE_(TOOLCHAIN_FILE|PREFIX_PATH|MODULE_PATH|PROJECT_\w*INCLUDES?)|VCPKG_\w+|\w+_ROOT"
)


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
    def has_configs(self) -> bool:
        return "Multi-Config" in self["CMAKE_GENERATOR"]

    @property
    def _configs(self) -> list[str]:
        return (self["CMAKE_CONFIGURATION_TYPES"] or self["CMAKE_BUILD_TYPE"]).split(";")

    def _flags(self, config: str) -> str:
        keys = [f"CMAKE_{language}_FLAGS" for language in LANGUAGES]
        return " ".join(f"{self[key]} {self[f'{key}_{config.upper()}']}" for key in keys)

    @property
    def options(self) -> list[str]:
        """What the user chose, to make another folder like this one."""
        options = [
            f"-D{name}:{kind}={value}"
            for name, (kind, value) in self.entries.items()
            if kind not in ("INTERNAL", "STATIC") and "NOTFOUND" not in value
            if not _NOT_COPIED.fullmatch(name)
            if str(self.folder) not in value or _INPUTS.fullmatch(name)
        ]
        # vcpkg would install again what this folder has.
        options += ["-DVCPKG_MANIFEST_INSTALL=OFF"] if self["VCPKG_INSTALLED_DIR"] else []
        return ["-G", self["CMAKE_GENERATOR"], *options]

    @property
    def only_config(self) -> str | None:
        """Conan's packages exist only in the configuration that they were installed for."""
        added = self["CMAKE_TOOLCHAIN_FILE"] + self["CMAKE_PROJECT_TOP_LEVEL_INCLUDES"]
        return self["CMAKE_BUILD_TYPE"] or None if "conan" in added.lower() else None

    def program(self, name: str) -> str:
        """`cmake` or `ctest`, of the version that made the folder. Another would rewrite it."""
        own = self["CMAKE_COMMAND" if name == "cmake" else "CMAKE_CTEST_COMMAND"]
        return shutil.which(own) or require(name, "cmake")

    def preset_among(self, presets: Sequence[Preset]) -> Preset:
        """The one that made the folder, as far as can be told; or else one that adds nothing."""

        def is_it(preset: Preset) -> bool:
            if self[TWINS_PRESET]:
                return preset.name == self[TWINS_PRESET]
            kind = preset.variables.get("CMAKE_BUILD_TYPE", self["CMAKE_BUILD_TYPE"])
            return preset.folder == self.folder and kind == self["CMAKE_BUILD_TYPE"]

        def likeness(preset: Preset) -> int:
            # CMake turns a program's name into its path.
            return sum(1 if self[n].endswith(v) else -1 for n, v in preset.variables.items())

        return max(filter(is_it, presets), key=likeness, default=Preset(""))

    def without_sanitizers(self, but: Sequence[str]) -> dict[str, str]:
        """New values for the variables that seem to switch one on. `but` has our own flags."""
        changes = {}
        for name, (kind, value) in self.entries.items():
            is_on = kind in ("BOOL", "STRING", "UNINITIALIZED") and not _FALSE.fullmatch(value)
            if but and but[0] in value.split() and "_FLAGS_" in name:
                continue
            if is_on and "-fsanitize" in value:
                changes[name] = re.sub(r"-f(no-)?sanitize\S*", "", value)
            elif is_on and re.search(r"(?i)sanitiz|(^|_)[atml]san($|_)", name):
                changes[name] = "OFF" if kind == "BOOL" else ""
        return changes

    def without_missing_launchers(self) -> dict[str, str]:
        """A preset may ask for `ccache`, which only makes a build quicker."""
        names = (name for name in self.entries if name.endswith("_COMPILER_LAUNCHER"))
        return {n: "" for n in names if self[n] and not shutil.which(self[n].partition(";")[0])}

    def switched(self, to: str) -> dict[str, str]:
        """The project's options, each with its description."""
        text = (self.folder / CACHE_FILE).read_text(errors="replace")
        found = re.findall(rf"(?m)^((?://.*\n)*)(?!CMAKE_)([^:\n]+):BOOL={to}$", text)
        return {name: description.removeprefix("//") for description, name in found}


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
