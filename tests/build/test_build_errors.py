"""What real tools print when they fail, and the sentence that we make of it."""

from pathlib import Path

import pytest

from support.programs import require
from valgrind_lsp.build.errors import build_failed
from valgrind_lsp.system.process import Command, Outcome
from valgrind_lsp.system.sandbox.confinement import Refusals

WARNING_FIRST = 'int f(void) {\nerror: return "a.c:1: error: no";\n}\nint g(void) { return x; }\n'
CRATE = '[package]\nname = "a"\nversion = "0.1.0"\n'
MAKE = ("make", "-k")

FAILURES = {
    "gcc": (("gcc", "-Wall", "-c", "a.c"), {"a.c": WARNING_FIRST}, ["a.c:4:", "undeclared"]),
    "clang": (
        ("clang", "-Wall", "-Wno-error=int-conversion", "-c", "a.c"),
        {"a.c": WARNING_FIRST},
        ["a.c:4:", "undeclared"],
    ),
    "gfortran": (
        ("gfortran", "a.f90"),
        {"a.f90": "program a\nuse absent\nend\n"},
        ["a.f90:2:", "absent.mod"],
    ),
    "rustc": (
        ("cargo", "build"),
        {"Cargo.toml": CRATE, "src/main.rs": "fn main() {\nabsent();\n}"},
        ["src/main.rs:2:1", "cannot find function"],
    ),
    "cargo": (("cargo", "build"), {"Cargo.toml": CRATE}, ["no targets specified"]),
    "no rule": (MAKE, {"Makefile": "a: absent.c ; true"}, ["No rule", "absent.c"]),
    "makefile": (MAKE, {"Makefile": "a:\nnonsense\n"}, ["Makefile:2", "missing separator"]),
    "recipe": (MAKE, {"Makefile": "a: ; @echo no licence; false"}, ["no licence"]),
    "no library": (("cc", "a.c", "-labsent"), {"a.c": "int main;"}, ["cannot find -labsent"]),
    "ninja": (("ninja",), {"build.ninja": "build a: phony absent\n"}, ["'absent'", "missing"]),
    "cmake": (
        ("cmake", "-B", "build"),
        {"CMakeLists.txt": 'project(a NONE)\nmessage(FATAL_ERROR "Install Foo")'},
        ["CMakeLists.txt:2", "Install Foo"],
    ),
    "meson": (
        ("meson", "setup", "build"),
        {"meson.build": "project('a')\nerror('Install Foo')"},
        ["meson.build:2", "Install Foo"],
    ),
}


def message_for(done):
    outcome = Outcome(
        done.returncode, done.stdout + done.stderr, None, False, False, Refusals(), None
    )
    return build_failed("a", Command(list(map(str, done.args)), Path()), outcome).message


@pytest.mark.parametrize("failure", FAILURES)
def test_the_first_real_error_is_quoted(project, failure):
    (program, *args), files, expected = FAILURES[failure]
    for name, text in files.items():
        project.write(name, text)
    done = project.tool(require(program), *args, check=False)
    message = message_for(done)
    assert all(part in message for part in expected), message


USES_LIBM = "double cbrt(double);\nint main(int n, char **v) { return cbrt(n) > 2; }\n"


def test_a_failed_link_of_loose_files_names_the_flag_that_mends_it(project):
    project.write("main.c", USES_LIBM)
    assert "add `-lm` to compile_flags.txt" in project.run("main.c").err
    project.write("compile_flags.txt", "-lm\n")
    assert project.run("main.c").code == 0


def test_a_failed_link_in_a_project_points_to_its_build_files(project):
    project.write("main.c", USES_LIBM)
    done = project.tool("cc", "main.c", check=False)
    assert "add `-lm` where the build files" in message_for(done)


def test_no_library_is_suggested_for_the_users_own_function(project):
    project.write("main.c", "int yet_to_write(void);\nint main(void) { return yet_to_write(); }\n")
    assert project.run("main.c").err.endswith("yet_to_write'. We ran `cc main.c`.\n")
