"""One server, many saves: every change is seen, and nothing unchanged is read again."""

import os
import sys
import time
from pathlib import Path

import pytest

from support import projects
from support.programs import require
from support.project import CLEAN
from support.projects import write_library
from valgrind_lsp.build.choosing import TargetQuery, candidates_for
from valgrind_lsp.build.lookup import may_run
from valgrind_lsp.build.system import BuildContext
from valgrind_lsp.build.target import Variant
from valgrind_lsp.model.problem import Problem, Question
from valgrind_lsp.system.process import Runner
from valgrind_lsp.workspace.folders import cache_folder
from valgrind_lsp.workspace.workspace import Workspace

TARGET = '[targets.{0}]\nprogram = "bin/{0}"\nbuild = "make -f rules.mk"\n'


def cmake(project):
    project.write("CMakeLists.txt", projects.CMAKE.format(kind="STATIC"))
    project.tool(require("cmake"), "-B", "build", "-DCMAKE_BUILD_TYPE=Debug")


def meson(project):
    project.write("meson.build", projects.MESON.format(kind="static_library"))
    project.tool(require("meson"), "setup", "build")


def make(project, name="Makefile"):
    project.write(name, projects.MAKE.format(flags="-g"))
    project.tool("make", "-f", name)


def configured(project):
    make(project, "rules.mk")
    project.write("valgrind-lsp.toml", TARGET.format("app") + TARGET.format("other"))


def add_program(project, set_up):
    """Of `extra/extra.c` and `extra/part.c`."""
    sources = ("extra/extra.c", "extra/part.c")
    if set_up is configured:
        project.tool("cc", "-g", *sources, "-o", "bin/extra")
    additions = {
        cmake: ("CMakeLists.txt", f"add_executable(extra {' '.join(sources)})\n"),
        meson: ("meson.build", f"executable('extra', {list(sources)})\n"),
        configured: ("valgrind-lsp.toml", '[targets.extra]\nprogram = "bin/extra"\n'),
    }
    if set_up in additions:
        append(project, *additions[set_up])


def append(project, name, text):
    project.write(name, project.read(name) + text)


def runner():
    return Runner()


def settle():
    """A file that has only just changed is never remembered, which would hide a stale memory."""
    time.sleep(0.05)


async def targets_for(project, name):
    settle()
    workspace, path = Workspace.at(project.root), project.root / name
    if not await may_run(workspace, path):
        return []
    found = await candidates_for(TargetQuery(workspace, project.root, path), BuildContext(runner()))
    return found.targets


async def programs_for(project, name):
    try:
        names = [target.name for target in await targets_for(project, name)]
    except Question as question:
        names = question.choices
    except Problem:
        names = []
    return [Path(each).name for each in names]


_recordings = []


def _audit(event, args):
    if _recordings and event in ("open", "os.scandir") and not isinstance(args[0], int):
        _recordings[-1].add(Path(os.fsdecode(args[0] or ".")))


sys.addaudithook(_audit)


async def read_by(work, project):
    """The files and folders, of the project or the index, that this process opens for `work`."""
    _recordings.append(opened := set())
    try:
        await work
    finally:
        _recordings.pop()
    tops = (project.root, cache_folder() / "sources")
    return {os.path.relpath(p, project.root) for p in opened if any(map(p.is_relative_to, tops))}


@pytest.mark.parametrize("set_up", [cmake, meson, configured])
async def test_the_next_save_sees_each_change_and_reads_nothing_else(project, set_up):
    write_library(project)
    project.write("app/new.h", "#define NEW 1\n")
    set_up(project)
    assert await programs_for(project, "include/store.h") == ["app"]
    assert await programs_for(project, "app/new.h") == []
    assert await programs_for(project, "include/store.h") == ["app"]

    append(project, "lib/store.c", "\n")
    assert await read_by(programs_for(project, "include/store.h"), project) <= {"lib/store.c"}

    append(project, "app/other.c", '#include "new.h"\n')
    assert await programs_for(project, "app/new.h") == ["other"]

    project.write("extra/extra.c", CLEAN)
    project.write("extra/part.c", '#include "../app/new.h"\nint part(void) { return NEW; }\n')
    add_program(project, set_up)
    assert await programs_for(project, "extra/part.c") == ["extra"]
    assert sorted(await programs_for(project, "app/new.h")) == ["extra", "other"]


async def test_an_executable_that_is_relinked_or_deleted(project):
    write_library(project)
    make(project)
    assert await programs_for(project, "lib/spare.c") == ["other"]
    project.tool("cc", "-g", "-Iinclude", "app/app.c", "lib/store.c", "lib/spare.c", "-obin/app")
    assert await programs_for(project, "lib/spare.c") == ["app", "other"]
    (project.root / "bin/other").unlink()
    assert await programs_for(project, "lib/spare.c") == ["app"]


async def test_cmakes_included_files_and_globs(project):
    write_library(project)
    project.write("more.cmake", "file(GLOB found CONFIGURE_DEPENDS more/*.c)\n")
    lists = "include(more.cmake)\ntarget_sources(app PRIVATE ${found})\n"
    project.write(
        "CMakeLists.txt", projects.CMAKE.format(kind="STATIC").replace("    ", "") + lists
    )
    project.tool(require("cmake"), "-B", "build", "-DCMAKE_BUILD_TYPE=Debug")
    assert await programs_for(project, "lib/spare.c") == ["other"]
    project.write("more/new.c", "int new;\n")
    assert await programs_for(project, "more/new.c") == ["app"]
    append(project, "more.cmake", "target_link_libraries(app spare)\n")
    assert await programs_for(project, "lib/spare.c") == ["app", "other"]


async def test_a_build_reads_only_the_sources_that_changed(project):
    write_library(project)
    make(project)
    (target,) = await targets_for(project, "lib/store.c")
    await target.build(runner(), Variant())
    append(project, "lib/store.c", "// edited\n")
    read = await read_by(target.build(runner(), Variant()), project)
    assert {name for name in read if name.endswith((".c", ".h"))} == {"lib/store.c"}
    built = await target.build(runner(), Variant())
    assert built.texts[project.root / "lib/store.c"].endswith("// edited\n")
