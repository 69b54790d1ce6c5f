"""The build systems that we know, and which of them a file or a folder belongs to."""

import re
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

from valgrind_lsp.build import database
from valgrind_lsp.build.cargo import Cargo
from valgrind_lsp.build.cmake import CMake
from valgrind_lsp.build.fpm import Fpm
from valgrind_lsp.build.make import Make
from valgrind_lsp.build.meson import Meson
from valgrind_lsp.build.setuptools import Setuptools
from valgrind_lsp.build.system import BuildSystem, how_to_describe
from valgrind_lsp.model.notes import BuildSystemChosen
from valgrind_lsp.model.problem import Problem
from valgrind_lsp.model.words import listed
from valgrind_lsp.source.languages import is_code
from valgrind_lsp.workspace.config import CONFIG_NAME, TargetSettings
from valgrind_lsp.workspace.files import walk
from valgrind_lsp.workspace.workspace import Workspace

# CMake writes a Makefile too, so it comes before Make.
BUILD_SYSTEMS: tuple[type[BuildSystem], ...] = (Cargo, CMake, Meson, Fpm, Make, Setuptools)

# Those that we do not drive: the file that marks each, and its `build` and `program` for an `app`.
_OTHERS = {
    "Bazel": (r"(MODULE|WORKSPACE)\.bazel|WORKSPACE", "bazel build -c dbg //:app", "bazel-bin/app"),
    "Buck": (r"\.buckconfig", "buck2 build //:app --out app", "app"),
    "GN": (r"BUILD\.gn", "ninja -C out/debug app", "out/debug/app"),
    "SCons": (r"SConstruct", "scons app", "app"),
    "Xmake": (r"xmake\.lua", "xmake build app", "build/linux/x86_64/debug/app"),
    "Premake": (r"premake[45]\.lua", "make config=debug app", "bin/Debug/app"),
    "qmake": (r".*\.pro", "make -C build", "build/app"),
    "Waf": (r"wscript", "./waf build", "build/app"),
    "B2": (r"Jamroot(\.jam)?", "b2 variant=debug app", "bin/gcc/debug/app"),
    "Zig": (r"build\.zig", "zig build", "zig-out/bin/app"),
    "Ninja": (r"build\.ninja", "ninja app", "app"),
}

_TEST_FOLDERS = ("test", "tests")

# A build may generate code from these, or assemble or link them.
_OTHER_INPUTS = r".*\.(in|def|tbl|y|yy|l|ll|proto|s|S|asm|ld|fypp)"
_INPUT = re.compile("|".join([_OTHER_INPUTS, *(each.input_names for each in BUILD_SYSTEMS)]))


def is_build_input(path: Path) -> bool:
    """Under any of them, as one build system may drive another."""
    return is_code(path) or bool(_INPUT.fullmatch(path.name))


def all_projects_around(workspace: Workspace, path: Path) -> list[BuildSystem]:
    folders, found = _folders_above(workspace, path), []
    for system in BUILD_SYSTEMS:
        roots = [folder for folder in folders if system.is_root(folder)]
        if roots and (path.is_dir() or system.compiles(path)):
            found.append(system(workspace, roots[0]))
    return found


def projects_around(workspace: Workspace, path: Path) -> list[BuildSystem]:
    """The projects to try for a file or a folder, in their order."""
    found, settings = all_projects_around(workspace, path), workspace.config.defaults
    if settings.build_system == "compile_commands":
        return [each for each in found if isinstance(each, Cargo) and not path.is_dir()]
    if named := [each for each in found if each.name.lower() == settings.build_system]:
        return named + [each for each in found if isinstance(each, Setuptools)]
    if settings.build_system and found and not _is_anywhere(workspace, settings.build_system):
        raise Problem(
            f"`build_system` is {settings.build_system}, but this is a project of "
            f"{listed(each.name for each in found)}. Correct it in {CONFIG_NAME}."
        )
    return _in_order(found, settings) if len(found) > 1 else found


def projects_of_tests(workspace: Workspace, path: Path) -> list[BuildSystem]:
    """A library of headers often has nothing to build, and its tests are a project of their own."""
    tops = [each / name for each in _folders_above(workspace, path) for name in _TEST_FOLDERS]
    return [
        system(workspace, folder)
        for folder in (*tops, *(each for top in tops for each in sorted(top.glob("[Uu]nit*"))))
        for system in BUILD_SYSTEMS
        if folder.is_dir() and system.stands_alone(folder) and not path.is_relative_to(folder)
    ]


def _in_order(projects: list[BuildSystem], settings: TargetSettings) -> list[BuildSystem]:
    """The best; then those that may still build a file which it does not."""
    usual = sorted(
        projects,
        key=lambda each: (not each.users.is_chosen_by(settings), not each.users.is_set_up()),
    )
    with_tests = [each for each in usual if each.has_tests()]
    is_chosen = usual[0].users.is_chosen_by(settings)
    best = usual[0] if is_chosen or not with_tests else with_tests[0]
    rest = [each for each in usual if each is not best]
    # A Python package often has a Makefile too, which only runs its tests.
    rivals = tuple(each.name for each in rest if not isinstance(each, Setuptools | Cargo))
    if rivals and not is_chosen and not isinstance(best, Cargo):
        reason = "as you have built with it" if best.is_set_up() else "as it comes first"
        reason = "as it has the tests" if with_tests == [best] else reason
        best = replace(best, choice=BuildSystemChosen(best.name, rivals, reason))
    spare = [each for each in rest if each is usual[0] or isinstance(each, Setuptools)]
    return [best, *spare]


def _is_anywhere(workspace: Workspace, name: str) -> bool:
    (system,) = (each for each in BUILD_SYSTEMS if each.name.lower() == name)
    return any(system.is_root(folder) for folder, _, _ in walk(workspace.root))


def advice_on_another_system(workspace: Workspace, path: Path) -> str | None:
    """If the file or folder belongs to a build system that we do not drive."""
    for folder in _folders_above(workspace, path):
        for system in _others_in(folder):
            _, build, program = _OTHERS[system]
            fact = f"We do not drive {system}, which builds this project."
            return f"{fact} {how_to_describe(build, program)}"
    return None


def is_project_root(folder: Path) -> bool:
    has_database = any((folder / place).is_file() for place in database.PLACES)
    return has_database or any(_others_in(folder)) or any(s.is_root(folder) for s in BUILD_SYSTEMS)


def _others_in(folder: Path) -> Iterator[str]:
    _, subfolders, names = next(walk(folder), (folder, [], []))
    if "CMakeCache.txt" not in names and "meson-info" not in subfolders:
        for system, (mark, _, _) in _OTHERS.items():
            if any(map(re.compile(mark).fullmatch, names)):
                yield system


def _folders_above(workspace: Workspace, path: Path) -> list[Path]:
    """The outermost first."""
    return [f for f in (path, *path.parents) if f.is_relative_to(workspace.root)][::-1]


def project_roots(workspace: Workspace) -> Iterator[Path]:
    """The outermost folders that have a build system."""
    for folder, subfolders, _ in walk(workspace.root):
        if any(system.is_root(folder) for system in BUILD_SYSTEMS):
            subfolders.clear()
            yield folder
