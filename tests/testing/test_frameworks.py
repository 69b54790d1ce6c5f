import re
import sys
from pathlib import Path

import pytest

from support.programs import require, require_file

GOOGLE = """
    #include <gtest/gtest.h>
    TEST(Store, Leaks) { int *volatile p = new int; p = nullptr; }
    TEST(Store, Passes) {}
"""
CATCH = """
    #include <catch2/catch.hpp>
    TEST_CASE("leaks, a [lot]") { int *volatile p = new int; p = nullptr; }
    SCENARIO("passes") {}
"""
PROJECT = "cmake_minimum_required(VERSION 3.20)\nproject(p C CXX)\nenable_testing()\n"


@pytest.mark.parametrize(
    ("source", "links"),
    [(GOOGLE, "gtest_main gtest"), (CATCH, "Catch2WithMain")],
    ids=["google", "catch"],
)
async def test_a_lens_runs_just_its_test(editor, project, source, links):
    require_file(Path("/usr/include", re.search("<(.*)>", source)[1]))
    build = f"add_executable(unit unit.cpp)\ntarget_link_libraries(unit {links})\n"
    project.write("CMakeLists.txt", PROJECT + build + "add_test(NAME unit COMMAND unit)\n")
    project.write("unit.cpp", source)
    project.tool(require("cmake"), "-B", "build", "-DCMAKE_BUILD_TYPE=Debug")
    await editor.start()
    editor.open("unit.cpp")
    (line, leaks), (_, passes) = await editor.lenses("unit.cpp")
    assert "1 error" in await editor.run(**leaks.arguments[0])
    assert [mark.line for mark in editor.squiggles("unit.cpp")] == [line]
    assert "no findings (1 of 1 test)" in await editor.run(**passes.arguments[0])


def test_a_framework_that_forks_a_worker_for_each_test(project):
    project.write(
        "suite.c",
        """
        #include <check.h>
        #include <stdlib.h>
        START_TEST(leaks) { char *volatile p = malloc(5); p = NULL; } END_TEST
        START_TEST(overruns) { char *p = malloc(1); p[1] = 0; free(p); } END_TEST
        int main(void) {
            Suite *suite = suite_create("all");
            TCase *cases = tcase_create("all");
            tcase_set_timeout(cases, 0);
            tcase_add_test(cases, leaks);
            tcase_add_test(cases, overruns);
            suite_add_tcase(suite, cases);
            SRunner *runner = srunner_create(suite);
            srunner_run_all(runner, CK_SILENT);
            srunner_free(runner);
        }
        """,
    )
    project.write(
        "meson.build",
        "project('p', 'c')\ntest('suite', executable('suite', 'suite.c', dependencies: dependency('check')))",
    )
    require("meson")
    require_file(Path("/usr/include/check.h"))
    marks = project.run("--tests").marks
    assert marks == [("suite.c", 3, "Leak_DefinitelyLost"), ("suite.c", 4, "InvalidWrite")]


def write_hosted_library(project):
    project.write("CMakeLists.txt", PROJECT + "add_library(fast SHARED fast.c)\n")
    project.write("fast.c", "#include <stdlib.h>\nint work(void) { return !malloc(11); }\n")
    check = "assert os.environ['PYTHONMALLOC'] == 'malloc'"
    project.write("use.py", f"import ctypes, os\n{check}\nctypes.CDLL('libfast.so').work()\n")
    project.tool(require("cmake"), "-B", "build", "-DCMAKE_BUILD_TYPE=Debug")


@pytest.mark.valgrind
def test_a_library_with_no_executable_runs_under_its_host(project):
    write_hosted_library(project)
    assert "python3 -m pytest" in project.run("fast.c").err
    ran = project.run("fast.c", "--", sys.executable, "-S", "use.py")
    assert ran.marks == [("fast.c", 2, "Leak_DefinitelyLost")]


async def test_the_editor_asks_for_the_host_once(editor, project):
    write_hosted_library(project)
    asked = []

    @editor.client.feature("valgrind/input")
    def answer(params):
        asked.append(params.prompt)
        return f"{sys.executable} -S use.py"

    await editor.start(plug_in=True)
    editor.open("fast.c")
    await editor.run("fast.c")
    assert await editor.outcome(1) == "memcheck on fast: 1 error (run with -S use.py)"
    assert len(asked) == 1
