"""The build systems that we know, and which of them a file or a folder belongs to."""

import re
from pathlib import Path

from valgrind_lsp.build.cargo import Cargo
from valgrind_lsp.build.cmake import CMake
from valgrind_lsp.build.make import Make
from valgrind_lsp.build.meson import Meson
from valgrind_lsp.build.setuptools import Setuptools
from valgrind_lsp.build.system import BuildSystem
from valgrind_lsp.source.languages import is_code
from valgrind_lsp.workspace.files import walk
from valgrind_lsp.workspace.workspace import Workspace

# CMake writes a Makefile too, so it comes before Make.
BUILD_SYSTEMS: tuple[type[BuildSystem], ...] = (Cargo, CMake, Meson, Make, Setuptools)

# A build may generate code from these, or assemble or link them.
_OTHER_INPUTS = r".*\.(in|def|tbl|y|yy|l|ll|proto|s|S|asm|ld|fypp)"
_INPUT = re.compile("|".join([_OTHER_INPUTS, *(each.input_names for each in BUILD_SYSTEMS)]))


def is_build_input(path: Path) -> bool:
    """Under any of them, as one build system may drive another."""
    return is_code(path) or bool(_INPUT.fullmatch(path.name))


def projects_around(workspace: Workspace, path: Path) -> list[BuildSystem]:
    """The projects that a file or folder lies in, those that have been built first."""
    folders = [f for f in (path, *path.parents) if f.is_relative_to(workspace.root)][::-1]
    found = []
    for system in BUILD_SYSTEMS:
        roots = [folder for folder in folders if system.is_root(folder)]
        if roots and (path.is_dir() or system.compiles(path)):
            found.append(system(workspace, roots[0]))
    if len(found) > 1:  # Sorting searches for build folders, so skip it for one project.
        chosen = workspace.config.defaults
        found.sort(key=lambda project: (not project.is_chosen_by(chosen), not project.is_set_up()))
    return found


def projects_in(workspace: Workspace) -> list[list[BuildSystem]]:
    """For each outermost folder that has a build system, what `projects_around` gives."""
    found = []
    for folder, subfolders, _ in walk(workspace.root):
        if any(system.is_root(folder) for system in BUILD_SYSTEMS):
            subfolders.clear()
            found.append(projects_around(workspace, folder))
    return found
