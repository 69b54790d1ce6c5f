"""fpm, `compile_commands.json`, the systems that we do not drive, and a choice among several."""

import json
import os

import pytest

from support.files import snapshot
from support.library import commit
from support.programs import require
from support.project import CLEAN, LEAK, REPOSITORY

MODULE = """
    module m
    contains
      subroutine work()
        integer, allocatable :: a(:)
        integer :: n
        include "size.inc"
        allocate(a(4), source=0)
        {}
      end subroutine
    end module
"""


@pytest.fixture
def fpm(project, tmp_path, monkeypatch):
    program = require("fpm", REPOSITORY / ".tools/build-systems/bin")
    require("gfortran")
    (folder := tmp_path / "bin").mkdir()
    (folder / "fpm").symlink_to(program)
    monkeypatch.setenv("PATH", f"{folder}:{os.environ['PATH']}")
    project.write("fpm.toml", 'name = "p"\n')
    project.write("src/size.inc", "n = 5\n")
    project.write("src/m.f90", MODULE.format("a(n) = 1"))
    for name in ("test/check.f90", "app/main.f90"):
        project.write(name, "program it\n  use m\n  call work()\nend program\n")


async def test_fpm_on_save_and_on_the_command_line(fpm, editor, project):
    before = snapshot(project.root)
    await editor.start()
    await editor.check("src/m.f90")
    assert (8, "InvalidWrite") in [(each.line, each.code) for each in editor.squiggles("src/m.f90")]
    assert ("m.f90", 8, "InvalidWrite") in project.run("--tests").marks
    assert snapshot(project.root) == before
    await editor.check("src/m.f90", MODULE.format("if (a(n) == 1) stop"))
    assert (8, "InvalidRead") in [(each.line, each.code) for each in editor.squiggles("src/m.f90")]
    project.write("src/size.inc", "n = 4\n")
    assert project.run("--tests").code == project.run("p").code == 0
    assert [row.split()[0] for row in project.cli("targets").out.splitlines()] == ["p", "check"]


def write_database(project, name="compile_commands.json", start=b""):
    project.write("include/size.h", "#define SIZE (8 + MORE)\n")
    project.write("src/main.c", "int work(void);\nint main(void) { return work(); }\n")
    project.write(
        "lib/work.c",
        '#include <stdlib.h>\n#include "size.h"\nint work(void) { return !malloc(SIZE); }\n',
    )
    project.write("tools/other.c", CLEAN)
    flags = ["-I", "include", "-DMORE=1", "-O2", "-MD", "-MF", "work.d", "-Werror"]
    entries = [
        {"file": "src/main.c", "command": "ccache cc -c src/main.c -o main.o"},
        {"file": "lib/work.c", "arguments": ["cc", *flags, "-c", "lib/work.c", "-o", "work.o"]},
        {"file": str(project.root / "tools/other.c"), "command": "missing-cc -c tools/other.c"},
    ]
    text = json.dumps([{"directory": str(project.root), **each} for each in entries])
    project.write(name, start + text.encode())


@pytest.mark.parametrize(
    ("name", "start"),
    [("compile_commands.json", b""), ("build/compile_commands.json", b"\xef\xbb\xbf")],
)
def test_compile_commands_give_the_flags_and_the_sources(project, name, start):
    write_database(project, name, start)
    before = snapshot(project.root)
    for file in ("src/main.c", "lib/work.c", "include/size.h"):
        ran = project.run(file)
        assert (ran.marks, ran.findings[0]["bytes"]) == ([("work.c", 3, "Leak_DefinitelyLost")], 9)
    assert snapshot(project.root) == before
    project.write(name, '[{"file": 3}]')
    assert "compile_commands.json:1: This is not a list" in project.run("src/main.c").notes


@pytest.mark.parametrize(
    "flags", ["-Iinc -include size.h", "-imacros inc/size.h", "-x c++ -std=c++17 -DSIZE=int{8}"]
)
def test_flags_of_compile_commands(project, flags):
    project.write("inc/size.h", "#define SIZE 8\n")
    project.write("src/main.c", "#include <stdlib.h>\nint main(void) { return !malloc(SIZE); }\n")
    entry = {"directory": ".", "file": "src/main.c", "command": f"cc {flags} -c src/main.c"}
    project.write("compile_commands.json", json.dumps([entry]))
    ran = project.run("src/main.c")
    assert [each["bytes"] for each in ran.findings] == [8], ran.brief


def test_the_system_with_the_tests_is_taken_unless_another_is_chosen(project):
    require("cmake")
    write_database(project)
    project.write(
        "CMakeLists.txt", "project(p C)\n# add_test(no)\nadd_executable(other tools/other.c)\n"
    )
    rules = "test: unit\n\t./unit\nunit: src/main.c lib/work.c\n\tcc -Iinclude -DMORE=2 -o $@ $^\n"
    project.write("Makefile", rules.encode())
    ran = project.run("--tests")
    assert ran.findings[0]["bytes"] == 10
    assert "Make builds this, as it has the tests, and not CMake" in ran.notes
    assert "CMake" in project.run("tools/other.c").json["build"]["name"]

    def chosen(system):
        project.write("valgrind-lsp.toml", f"defaults.build_system = '{system}'")
        return project.run("src/main.c")

    assert chosen("compile_commands").findings[0]["bytes"] == 9
    assert "build-system-chosen" not in chosen("make").json["note_codes"]
    assert "but this is a project of CMake and Make" in chosen("meson").notes
    assert "cmake, meson, make" in chosen("bazel").notes


async def test_a_system_that_we_do_not_drive_is_named_with_what_to_configure(editor, project):
    project.write("MODULE.bazel", "")
    project.write("lib/work.c", "int work(void) { return 0; }\n")
    project.write("app/main.c", '#include "lib/work.h"\n' + LEAK)
    project.write("alone/main.c", LEAK)
    for words in (["app/main.c"], ["lib/work.c"], ["--tests"], ["alone/main.c"]):
        notes = project.run(*words).notes
        assert "We do not drive Bazel" in notes and 'program = "bazel-bin/app"' in notes
    await editor.start()
    await editor.check("lib/work.c")
    assert "We do not drive Bazel" in editor.pop_ups[0]


def test_a_binary_that_came_with_the_repository_is_no_build_of_the_users(project):
    require("cmake")
    project.write("a.c", CLEAN)
    project.write("CMakeLists.txt", "project(p C)\nadd_executable(a a.c)\n")
    project.write("Makefile", "a: a.c\n")
    project.tool("cc", "-shared", "-o", "libold.so", "a.c")
    commit(project)
    assert "CMake builds this, as it comes first" in project.run("a.c").notes
    project.tool("make")
    assert "Make builds this, as you have built with it" in project.run("a.c").notes


def test_cmakes_tests_may_be_in_a_file_that_it_includes(project):
    require("cmake")
    project.write("a.c", CLEAN)
    project.write("CMakeLists.txt", "project(p C)\nadd_executable(a a.c)\ninclude(t/tests.cmake)\n")
    project.write("t/tests.cmake", "enable_testing()\nadd_test(a a)\n")
    project.write("Makefile", "check:\n")
    assert "CMake builds this" in project.run("--tests").notes
