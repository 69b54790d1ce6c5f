"""The executables and shared libraries that the user has built among their sources."""

import asyncio
import os
import re
from pathlib import Path

from valgrind_lsp.build.sources import sources_of
from valgrind_lsp.build.system import Artifact, reachable
from valgrind_lsp.system.binary import linkage
from valgrind_lsp.workspace.files import MAX_FILES, RealPaths, child, walk
from valgrind_lsp.workspace.memo import until_changed
from valgrind_lsp.workspace.workspace import Workspace

LIBTOOL_FOLDER = ".libs"

_MARKS_OF_OTHER_TOOLS = {"CMakeCache.txt", "build.ninja", "CACHEDIR.TAG", "pyvenv.cfg"}
_NEVER_LINKED = re.compile(r"\.(c|cc|cpp|h|hpp|o|a|d|lo|la|py|sh|txt|md|f90|mod)$")

Linkage = tuple[bool, list[str]]  # Whether it can be executed, and the libraries that it needs.


async def built_artifacts(workspace: Workspace, root: Path) -> list[Artifact]:
    """Each with the sources that its debug information names, which may be none."""
    binaries = await asyncio.to_thread(binaries_below, root)
    sources = await sources_of(workspace, list(binaries))
    libraries = {library_stem(path.name): path for path, (runs, _) in binaries.items() if not runs}

    def loaded(path: Path) -> list[Path]:
        return [
            libraries[name] for name in map(library_stem, binaries[path][1]) if name in libraries
        ]

    artifacts = []
    for path, (runs, _) in binaries.items():
        parts = reachable(path, loaded)
        # Libtool hides the program, and leaves in its place a script that runs it.
        is_hidden = runs and path.parent.name == LIBTOOL_FOLDER
        named = path.parent.parent / path.name if is_hidden else path
        artifacts.append(
            Artifact(
                name=workspace.label(named),
                path=named,
                sources=frozenset[Path]().union(*(sources[part] for part in parts)),
                libraries=tuple(parts[1:]),
                is_library=not runs,
                is_test=runs and is_named_like_a_test(workspace.label(named)),
            )
        )
    return artifacts


def binaries_below(root: Path) -> dict[Path, Linkage]:
    found, paths = {}, RealPaths()
    for folder, subfolders, names in walk(root, hidden=[LIBTOOL_FOLDER]):
        if folder != root and not _MARKS_OF_OTHER_TOOLS.isdisjoint(names):
            subfolders.clear()
            continue
        for path in (child(folder, name) for name in names):
            if facts := linkage_of(path):
                found[paths.of(path)] = facts
    return {path: facts for path, facts in found.items() if path.is_relative_to(root)}


def linkage_of(path: Path) -> Linkage | None:
    """None unless it is an executable or a shared library."""
    return None if _NEVER_LINKED.search(path.name) else _linkage(path)


def is_named_like_a_test(name: str) -> bool:
    return bool(re.search(r"test|check|spec", name.lower()))


def library_stem(library: str) -> str:
    """The same for all of a shared library's names, which differ in their version."""
    return library.rpartition("/")[2].partition(".so")[0]


@until_changed(most=MAX_FILES)
def _linkage(path: Path) -> Linkage | None:
    may_be_linked = os.access(path, os.X_OK) or ".so" in path.suffixes
    return linkage(path) if may_be_linked and path.is_file() else None
