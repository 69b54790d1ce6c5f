"""Saving a library's source marks its leak with no configuration, and runs nothing unrelated."""

import pytest

from support import projects
from support.editor import Squiggle
from support.programs import require
from support.projects import write_library


def cmake(project, kind="STATIC"):
    project.write("CMakeLists.txt", projects.CMAKE.format(kind=kind))
    project.tool(require("cmake"), "-B", "build", "-DCMAKE_BUILD_TYPE=Debug")


def cmake_shared(project):
    cmake(project, "SHARED")


def meson(project, kind="static_library"):
    project.write("meson.build", projects.MESON.format(kind=kind))
    project.tool(require("meson"), "setup", "build")


def meson_shared(project):
    meson(project, "shared_library")


def make(project):
    unbuilt_make(project)
    project.tool("make")


def unbuilt_make(project):
    project.write("Makefile", projects.MAKE.format(flags="-g"))


def autotools(project):
    for name, text in projects.AUTOTOOLS.items():
        project.write(name, text)
    require("libtoolize")
    project.tool(require("autoreconf"), "-i")
    project.tool("./configure", "CFLAGS=-g")
    project.tool("make")


@pytest.mark.parametrize(
    "set_up", [cmake, cmake_shared, meson, meson_shared, make, unbuilt_make, autotools]
)
async def test_saving_a_library_source_or_its_header(editor, project, set_up):
    marker = write_library(project)
    set_up(project)
    await editor.start()
    await editor.check("lib/store.c")
    assert editor.squiggles("lib/store.c") == [Squiggle(4, "Leak_DefinitelyLost", "malloc(SIZE)")]
    await editor.check("include/store.h", project.read("include/store.h").replace("24", "48"))
    assert editor.messages("lib/store.c")[0] == "Leaks 48 bytes in 1 block"
    assert not marker.exists()
    assert all("asan can" in each for each in editor.pop_ups)


def test_a_source_that_another_includes_leads_to_its_program(project):
    require("cmake")
    write_library(project)
    project.write("whole.c", '#include "lib/store.c"\n#include "app/app.c"\n')
    project.write(
        "CMakeLists.txt",
        "project(p C)\ninclude_directories(include)\nadd_executable(whole whole.c)\n",
    )
    assert project.run("lib/store.c").marks == [projects.LEAK]


def test_a_release_meson_build_gets_a_twin_with_its_options(project):
    write_library(project)
    project.write("meson.build", projects.MESON.format(kind="static_library"))
    project.write("include/store.h", "void store_open(void);\n")
    project.tool(require("meson"), "setup", "build", "--buildtype=release", "-Dc_args=-DSIZE=7")
    ran = project.run("lib/store.c")
    assert (ran.findings[0]["bytes"], "separate build" in ran.notes) == (7, True)


async def test_loose_fortran_with_modules(editor, project):
    require("gfortran")
    project.write("kinds.f90", "module kinds\n  integer, parameter :: n = 10\nend module\n")
    project.write("main.f90", "program main\n  use grid\n  call fill()\nend program\n")
    project.write("other.f90", "program other\n  stop 3\nend program\n")
    grid = """
        module grid
          use kinds
        contains
          subroutine fill()
            integer, pointer :: cells(:)
            allocate(cells(n))
            print *, size(cells)
            nullify(cells)
          end subroutine
        end module
    """
    await editor.start()
    assert await editor.check("grid.f90", grid) == "memcheck on main.f90: 1 error"
    assert editor.squiggles("grid.f90") == [Squiggle(6, "Leak_DefinitelyLost", "cells(n)")]
    assert len(project.files()) == 4


async def test_cargo_binaries_and_tests(editor, project):
    require("cargo")
    project.write("Cargo.toml", '[package]\nname = "store"\nversion = "0.1.0"\nedition = "2021"\n')
    project.write("Makefile", b"test:\n\tcargo test\n")  # Cargo's own tests still come first.
    project.write("src/main.rs", "fn main() { std::thread::spawn(store::open).join().unwrap(); }\n")
    library = """
        pub fn open() {
            std::mem::forget(Box::new([7u8; 24]));
            println!("open");
        }
        #[cfg(test)]
        mod tests {
            #[test]
            fn opens() { super::open(); }
            #[test]
            fn does_nothing() {}
        }
    """
    await editor.start()
    assert (await editor.check("src/lib.rs", library)).endswith("1 error (1 of 1 test, 2 cases)")
    assert editor.squiggles("src/lib.rs") == [
        Squiggle(2, "Leak_DefinitelyLost", "Box::new([7u8; 24])")
    ]
    opens, does_nothing = (lens.arguments[0] for _, lens in await editor.lenses("src/lib.rs"))
    assert "1 error (1 of 1 test)" in await editor.run(**opens)
    assert "no findings" in await editor.run(**does_nothing)


def test_mesons_expected_failures_and_generated_inputs(project):
    project.write(
        "t.c", "#include <unistd.h>\nint main(int n, char **v) { return access(v[1], 0); }"
    )
    project.write(
        "meson.build",
        """
        project('p', 'c')
        t = executable('t', 't.c')
        test('made', t, args: custom_target('d', output: 'd', command: ['touch', '@OUTPUT@']))
        test('absent', t, args: 'absent', should_fail: true)
        """,
    )
    require("meson")
    ran = project.run("--tests")
    assert (ran.code, ran.test_counts) == (0, {"ran": 2, "total": 2, "failed": []})


HEADER = "#include <stdlib.h>\nstatic void lose(void) { char *volatile block = malloc(8); }\n"
USES_IT = '#include "../lose.h"\nint main(void) { lose(), lose(); }\n'


@pytest.mark.parametrize("folder", ["tests", "tests/unit"])
@pytest.mark.parametrize("what", ["lose.h", "--tests"])
def test_a_headers_tests_are_a_project_of_their_own(project, what, folder):
    require("cmake")
    head = "cmake_minimum_required(VERSION 3.22)\nproject(p C)\n"
    project.write("CMakeLists.txt", f"{head}add_library(lose INTERFACE)\n")
    rules = "add_executable(lose_tests main.c)\ninclude_directories(..)\n"
    project.write(f"{folder}/CMakeLists.txt", f"{head}{rules}")
    project.write("lose.h", HEADER)
    project.write(f"{folder}/main.c", USES_IT)
    assert project.run(what).marks == [("lose.h", 2, "Leak_DefinitelyLost")]


@pytest.mark.parametrize(
    ("kind", "is_on"),
    [("'boolean', value: false", ""), ("'feature', value: 'disabled'", ".enabled()")],
)
def test_meson_builds_tests_that_are_off_by_default(project, kind, is_on):
    require("meson")
    project.write("meson_options.txt", f"option('tests', type: {kind})\n")
    test = "test('t', executable('t', 'tests/main.c'))"
    project.write(
        "meson.build", f"project('p', 'c')\nif get_option('tests'){is_on}\n{test}\nendif\n"
    )
    project.write("lose.h", HEADER)
    project.write("tests/main.c", USES_IT)
    for _ in range(2):
        ran = project.run("lose.h")
        assert ran.marks == [("lose.h", 2, "Leak_DefinitelyLost")]
        assert "turns on tests" in ran.notes


@pytest.mark.parametrize("broken", [None, "configuring", "compiling"])
@pytest.mark.parametrize("system", ["cmake", "meson"])
async def test_a_save_turns_on_the_tests_if_it_can(editor, project, system, broken):
    is_broken = broken == "configuring"
    require(system)
    if system == "cmake":
        project.write(
            "CMakeLists.txt",
            f"""
            cmake_minimum_required(VERSION 3.22)
            project(p C)
            option(DEVELOPER "Enable the test suite" OFF)
            add_executable(tool tool.c lose.c)
            if(DEVELOPER)
                {"find_package(Absent REQUIRED)" if is_broken else "enable_testing()"}
                add_executable(t t.c lose.c)
                add_test(NAME t COMMAND t)
            endif()
            """,
        )
    else:
        option = "option('dev', type: 'boolean', value: false, description: 'Build the tests')"
        project.write("meson_options.txt", option)
        project.write(
            "meson.build",
            f"""
            project('p', 'c')
            executable('tool', 'tool.c', 'lose.c')
            if get_option('dev')
                {"dependency('absent')" if is_broken else ""}
                test('t', executable('t', 't.c', 'lose.c'))
            endif
            """,
        )
    project.write("tool.c", "void lose(int);\nint main(void) { lose(8); }\n")
    project.write(
        "t.c", "#error\n" * bool(broken) + "void lose(int);\nint main(void) { lose(24); }\n"
    )
    editor.client.answers.append("Build one in the cache")
    await editor.start()
    text = "#include <stdlib.h>\nvoid lose(int size) { char *volatile block = malloc(size); }\n"
    for _ in range(2):
        editor.save("lose.c", text)
        await editor.until(lambda: editor.messages("lose.c"))
        await editor.settle()
        assert f"Leaks {8 if broken else 24} bytes" in editor.messages("lose.c")[0]
    await editor.until(lambda: ("tests stay off" if broken else "turns on") in editor.log)


def test_only_the_option_that_builds_the_tests_is_turned_on(project):
    require("cmake")
    others = ["REBASELINE_TESTS", "USE_FASTEST", "SLOW_TESTS"]
    text = "cmake_minimum_required(VERSION 3.22)\nproject(p C)\nadd_executable(tool tests/main.c)\n"
    text += "".join(f'option({name} "" OFF)\n' for name in [*others, "P_BUILD_TESTS"])
    text += f"if({' OR '.join(others)})\nmessage(FATAL_ERROR harm)\nendif()\n"
    text += "if(P_BUILD_TESTS)\nenable_testing()\nadd_test(NAME t COMMAND tool)\nendif()\n"
    project.write("CMakeLists.txt", text)
    project.write("lose.h", HEADER)
    project.write("tests/main.c", USES_IT)
    assert project.run("--tests").marks == [("lose.h", 2, "Leak_DefinitelyLost")]
