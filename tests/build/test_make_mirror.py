"""The mirror deletes nothing through a link, lacks no input, and follows more than sources."""

import os
import shutil

import pytest

from support.files import snapshot
from support.programs import require
from support.project import CLEAN, LEAK

SIZED = '#include <stdlib.h>\n#include "size.h"\nint main(void) { return !malloc(SIZE); }\n'
CALLER = "int work(void);\nint main(void) { return work(); }\n"
WORK = "#include <stdlib.h>\nint work(void) { return !malloc(5); }\n"
LINK = b"app: main.o\n\t$(CC) -o $@ $^"


def leaks(project):
    return [each["message"].partition(":")[0] for each in project.run("main.c").findings]


def of(size):
    return [f"Leaks {size} bytes in 1 block"]


def test_a_link_to_a_neighbour_goes_with_it(project, tmp_path):
    project.write("main.c", LEAK)
    project.write("Makefile", LINK)
    neighbour = project.write("../passing.txt", "")
    links = []
    for _ in range(2):
        assert leaks(project) == of(40)
        links.append(sum("passing.txt" in files for _, _, files in os.walk(tmp_path / "cache")))
        neighbour.unlink(missing_ok=True)
    assert links == [1, 0]


def test_a_folder_that_became_a_link_keeps_its_files(project):
    project.write("main.c", LEAK)
    project.write("Makefile", LINK)
    data = project.write("data/results.txt", "precious").parent
    assert leaks(project) == of(40)
    data.symlink_to(data.rename(project.root.parent / "moved"))
    assert leaks(project) == of(40)
    assert project.read("data/results.txt") == "precious"


@pytest.mark.parametrize("folder", ["../outside", "link"])
def test_an_output_outside_the_workspace_is_not_deleted(project, folder):
    project.write("main.c", CLEAN)
    outside = project.write("../outside/app", "precious").parent
    os.utime(outside / "app", (1, 1))  # Out of date, so a dry run lists it.
    (project.root / "link").symlink_to(outside)
    before = snapshot(outside)
    for flag in ("-O0", "-O1"):
        project.write("Makefile", f"{folder}/app: main.c\n\tcc {flag} -o $@ $<\n".encode())
        project.cli("run", "main.c")
        assert snapshot(outside) == before


@pytest.mark.parametrize(
    ("files", "line"),
    [
        ({"Makefile": b"all: size.h app\nsize.h: size\n\tcp $< $@\n" + LINK}, "#define SIZE {}\n"),
        ({"Makefile": b"CFLAGS = -DSIZE=$(shell cat size)\n" + LINK, "size.h": ""}, "{}\n"),
        (
            {
                "configure.ac": "AC_INIT([p], [1])\nAM_INIT_AUTOMAKE([foreign])\nAC_PROG_CC\nAC_CONFIG_FILES([Makefile])\nAC_OUTPUT\n",
                "Makefile.am": b"bin_PROGRAMS = app\napp_SOURCES = main.c\nBUILT_SOURCES = size.h\nsize.h: size\n\tcp size $@\n",
            },
            "#define SIZE {}\n",
        ),
    ],
    ids=["wider goal", "shell", "BUILT_SOURCES"],
)
def test_a_file_that_is_not_code_changes_the_program(project, files, line):
    if "configure.ac" in files:
        require("autoreconf")
    for name, text in {**files, "main.c": SIZED}.items():
        project.write(name, text)
    for size in (5, 6):
        project.write("size", line.format(size))
        assert leaks(project) == of(size)


def test_an_optional_makefile_appears(project):
    project.write("main.c", SIZED)
    project.write("size.h", "")
    project.write("Makefile", b"CFLAGS = -DSIZE=5\n-include local.mk\n" + LINK)
    assert leaks(project) == of(5)
    project.write("local.mk", "CFLAGS = -DSIZE=6\n")
    assert leaks(project) == of(6)


def test_a_library_that_no_rule_makes_is_replaced(project):
    project.write("main.c", CALLER)
    project.write("Makefile", LINK + b" -L. -lwork\n")
    for size in (5, 6):
        project.write("../work.c", WORK.replace("5", str(size)))
        project.tool("cc", "-c", "work.c", cwd="..")
        project.tool("ar", "rcs", "libwork.a", "../work.o")
        assert leaks(project) == of(size)


@pytest.mark.parametrize(
    ("mark", "flags"),
    [
        ("dep/build/CMakeCache.txt", "dep/build/libwork.so.1 -Wl,-rpath,$(CURDIR)/dep/build"),
        ("dep/build/README", "-Ldep/build -lwork -Wl,-rpath,$(CURDIR)/dep/build"),
    ],
)
def test_a_dependency_that_the_user_built_separately(project, mark, flags):
    project.write("main.c", '#include "work.h"\n' + CALLER)
    project.write("dep/work.c", WORK)
    project.write("dep/build/work.h", "")
    project.write(mark, "")
    library = ("-shared", "-fPIC", "-Wl,-soname,libwork.so.1", "-o", "dep/build/libwork.so.1")
    project.tool("cc", "-g", "dep/work.c", *library)
    (project.root / "dep/build/libwork.so").symlink_to("libwork.so.1")
    project.write("Makefile", b"CFLAGS = -Idep/build\n" + LINK + f" {flags}\n".encode())
    before = snapshot(project.root)
    assert leaks(project) == leaks(project) == of(5)
    assert snapshot(project.root) == before


def test_an_old_library_does_not_hide_a_compile_error(project):
    project.write("main.c", CALLER)
    project.write("work.c", WORK)
    project.write("lib.sh", "cc -g -shared -fPIC work.c -o libwork.so\n")
    rules = b"all: lib app\nlib:\n\tsh lib.sh\n" + LINK + b" -L. -lwork -Wl,-rpath,$(CURDIR)\n"
    project.write("Makefile", rules)
    project.tool("make")
    project.write("work.c", "int work(void) { return oops; }\n")
    assert project.cli("run", "main.c").code == 2


def test_a_dependency_that_is_configured_among_its_sources(project):
    files = {"main.c": CALLER, "dep/work.c": WORK, "dep/configure": "", "dep/config.status": ""}
    for name, text in files.items():
        project.write(name, text)
    project.write("Makefile", b"app: main.o dep/work.o\n\t$(CC) -o $@ $^\n")
    assert leaks(project) == of(5)


async def test_unused_writable_paths_leave_no_folders(editor, project):
    project.write("valgrind-lsp.toml", '[defaults]\nwritable = ["a/b/c/**", "a/d/e.txt"]\n')
    await editor.start()
    await editor.check("main.c", CLEAN)
    assert not (project.root / "a").exists()


def test_make_with_the_users_own_dot_d(project):
    name = "app.d/size.h"
    project.write(name, "#define SIZE 4\n")
    project.write("main.c", f'#include "{name}"\nint main(void) {{ return SIZE < 0; }}\n')
    project.write("Makefile", f"app: main.c {name}\n\t$(CC) -g main.c -o app\n")
    first = project.run("main.c")
    assert first.code == 0, first.brief
    project.write(name, "#define SIZE 44\n")
    second = project.run("main.c")
    assert second.code == 0, second.brief


def test_make_when_a_folder_becomes_a_file(project):
    project.write("tool/x.c", "int x(void) { return 0; }\n")
    project.write("main.c", "int x(void);\nint main(void) { return x(); }\n")
    project.write("Makefile", "CFLAGS = -g\napp: main.o tool/x.o\n\t$(CC) $^ -o app\n")
    assert project.run("main.c").code == 0
    (project.root / "tool/x.c").rename(project.root / "x.c")
    shutil.rmtree(project.root / "tool")
    project.write("tool", "#!/bin/sh\n", executable=True)
    project.write("Makefile", "CFLAGS = -g\napp: main.o x.o\n\t$(CC) $^ -o app\n")
    runs = [project.run("main.c") for _ in range(2)]
    assert [each.code for each in runs] == [0, 0], runs[-1].out[-600:] + runs[-1].err
