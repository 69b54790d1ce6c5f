"""Projects with a build system, one module each."""

from pathlib import Path

from valgrind_lsp.targets.projects.cargo import Cargo
from valgrind_lsp.targets.projects.cmake import CMake
from valgrind_lsp.targets.projects.make import Make
from valgrind_lsp.targets.projects.meson import Meson
from valgrind_lsp.targets.projects.project import Project
from valgrind_lsp.targets.projects.setuptools import Setuptools
from valgrind_lsp.workspace.files import walk
from valgrind_lsp.workspace.workspace import Workspace

# CMake writes a Makefile too, so it comes before Make.
BUILD_SYSTEMS: tuple[type[Project], ...] = (Cargo, CMake, Meson, Make, Setuptools)


def projects_around(workspace: Workspace, path: Path) -> list[Project]:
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


def projects_in(workspace: Workspace) -> list[list[Project]]:
    """For each outermost folder that has a build system, what `projects_around` gives."""
    found = []
    for folder, subfolders, _ in walk(workspace.root):
        if any(system.is_root(folder) for system in BUILD_SYSTEMS):
            subfolders.clear()
            found.append(projects_around(workspace, folder))
    return found
