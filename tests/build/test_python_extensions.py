"""Libraries that a host loads: setuptools' extensions, and a library named as `program`."""

import shutil
import sys

import pytest

from support.editor import Squiggle
from support.files import snapshot
from support.project import REPOSITORY

SHOUT = [sys.executable, "-c", "import fast; fast.shout('hello')"]
PLUG_IN = "#include <stdlib.h>\nvoid start(void) { char *volatile lost = malloc(9); lost = 0; }\n"
LOADER = '#include <dlfcn.h>\nint main(void) { ((void (*)(void))dlsym(dlopen("plug.so", RTLD_NOW), "start"))(); }\n'


@pytest.fixture
def extension(project):
    shutil.copytree(REPOSITORY / "examples/extension", project.root, dirs_exist_ok=True)
    return project


def test_the_example_works_unbuilt_and_through_a_script_that_starts_python(extension):
    shim = extension.write("../shims/python", f'#!/bin/sh\nexec {sys.executable} "$@"\n', True)
    ran = extension.run("src/fast.c", "--", shim, "-m", "unittest")
    assert ran.marks == [("fast.c", 10, "Leak_DefinitelyLost")], ran.brief
    assert (ran.findings[0]["bytes"], ran.json["command"][0]) == (len("hello\0"), sys.executable)


async def test_a_save_checks_the_edit_and_not_the_build_in_place(editor, extension):
    extension.tool(sys.executable, "setup.py", "build_ext", "--inplace")
    extension.write("valgrind-lsp.toml", f"[defaults]\ntimeout = 150\nhost = {SHOUT}\n")
    edited = extension.read("src/fast.c").replace("strdup(text)", 'strdup("0123456789")')
    extension.write("src/fast.c", edited)
    before = snapshot(extension.root)
    await editor.start()
    await editor.check("src/fast.c")
    leak = Squiggle(10, "Leak_DefinitelyLost", 'strdup("0123456789")')
    assert editor.squiggles("src/fast.c") == [leak], editor.log
    assert snapshot(extension.root) == before


def test_the_build_in_place_serves_if_the_build_needs_a_missing_module(extension):
    extension.tool(sys.executable, "setup.py", "build_ext", "--inplace")
    needy = "import sys\nsys.tracebacklimit = 0\nimport only_pip_installs_this\n"
    extension.write("setup.py", needy + extension.read("setup.py"))
    extension.write("src/fast.c", extension.read("src/fast.c") + "// Edited.\n")
    ran = extension.run("src/fast.c", "--", *SHOUT)
    assert ran.marks == [("fast.c", 10, "Leak_DefinitelyLost")], ran.brief
    assert "only_pip_installs_this" in ran.notes and "older than its source" in ran.notes


def test_a_shared_library_as_the_program(project):
    project.write("plug.c", PLUG_IN)
    project.write("../loader.c", LOADER)
    project.tool("cc", "../loader.c", "-o", "../loader")
    target = (
        '[targets.plug]\nbuild = "cc -g -shared -fPIC plug.c -o plug.so"\nprogram = "plug.so"\n'
    )
    project.write("valgrind-lsp.toml", target)
    assert "Give the command that loads it" in project.run("plug").notes
    leak = [("plug.c", 2, "Leak_DefinitelyLost")]
    assert project.run("./plug.so", "--", "../loader").marks == leak
    project.write("valgrind-lsp.toml", f'{target}host = "../loader"\n')
    assert project.run("plug.c").marks == leak
