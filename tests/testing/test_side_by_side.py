"""Tests run at once, unless their runner forbids it."""

import re

import pytest

from support.programs import require, require_header

# It meets its twin if both hold a lock file at the same time, and says so.
MEETS = r"""
    #include <fcntl.h>
    #include <stdio.h>
    #include <stdlib.h>
    #include <unistd.h>
    int main(int argc, char **argv) {
        close(creat(argv[1], 0600));
        for (int tenths = 0; tenths < atoi(argv[3]); tenths++) {
            if (access(argv[2], F_OK) == 0) return !puts("they meet");
            usleep(100000);
        }
        return unlink(argv[1]);
    }
"""


def cmake(project, rest, language="C"):
    head = f"cmake_minimum_required(VERSION 3.16)\nproject(p {language})\nenable_testing()\n"
    project.write("CMakeLists.txt", head + rest)
    require("ninja")
    project.tool("cmake", "-B", "build", "-G", "Ninja", "-DCMAKE_BUILD_TYPE=Debug")


@pytest.mark.parametrize(
    ("rule", "jobs", "meet"),
    [
        ("", "2", True),
        ("", "1", False),
        ("a b PROPERTIES RESOURCE_LOCK db", "2", False),
        ("b PROPERTIES RUN_SERIAL ON", "2", False),
        ("a PROPERTIES PROCESSORS 2", "2", False),
        ("a PROPERTIES DEPENDS b", "2", False),
    ],
)
def test_ctests_rules(project, rule, jobs, meet):
    project.write("meet.c", MEETS)
    tenths = 600 if meet else 10
    tests = f"add_test(a meet a b {tenths})\nadd_test(b meet b a {tenths})\n"
    rules = f"set_tests_properties({rule})\n" if rule else ""
    cmake(project, f"add_executable(meet meet.c)\n{tests}{rules}")
    ran = project.run("--tests", "--jobs", jobs)
    assert ("they meet" in ran.err) == meet


def test_a_meson_test_that_is_not_parallel(project):
    project.write("meet.c", MEETS)
    project.write(
        "meson.build",
        """
        project('p', 'c')
        meet = executable('meet', 'meet.c')
        test('a', meet, args: ['a', 'b', '10'], is_parallel: false)
        test('b', meet, args: ['b', 'a', '10'])
        """,
    )
    project.tool("meson", "setup", "build")
    ran = project.run("--tests", "--jobs", "2")
    assert (ran.json["tests"]["names"], "they meet" in ran.err) == (["a", "b"], False)


@pytest.mark.parametrize("tool", ["memcheck", "callgrind"])
def test_tests_that_share_a_file_unannounced_run_again_alone(project, tool):
    project.write("meet.c", MEETS.replace('return !puts("they meet")', "unlink(argv[1]), abort()"))
    tests = "add_test(a meet a b 15)\nadd_test(b meet b a 15)\n"
    cmake(project, f"add_executable(meet meet.c)\n{tests}")
    ran = project.run("--tests", "--jobs", "2", "--tool", tool)
    assert (ran.code, ran.marks, "tests-ran-again" in ran.json["note_codes"]) == (0, [], True)


def test_the_time_limit_is_for_each_test_and_names_the_slow_one(project):
    project.write("meet.c", MEETS)
    tests = "add_test(quick meet a x 0)\nadd_test(slow meet b x 9999)\nadd_test(last meet c x 0)\n"
    cmake(project, f"add_executable(meet meet.c)\n{tests}")
    ran = project.run("--tests", "--jobs", "1", "--timeout", "6")
    assert (ran.code, ran.json["status"]) == (2, "timed-out")
    assert ran.json["notes"][0].startswith("slow was stopped")
    assert "last" in ran.json["tests"]["names"]


def test_a_large_googletest_program_is_split_and_each_case_runs_once(project):
    require_header("gtest/gtest.h")
    cases = "".join(
        f'TEST(S, C{n}) {{ printf("case {n} in %d\\n", getpid()); }}\n' for n in range(20)
    )
    leak = "TEST(S, Leaks) { new int; }\nstatic int once = *new char(0);\n"
    project.write("all.cpp", f"#include <gtest/gtest.h>\n#include <unistd.h>\n{cases}{leak}")
    rules = "add_executable(big all.cpp)\ntarget_link_libraries(big gtest gtest_main pthread)\n"
    cmake(project, f"{rules}add_test(big big)\n", "CXX")
    ran = project.run("--tests", "--split", "--jobs", "2")
    numbers, processes = zip(*re.findall(r"case (\d+) in (\d+)", ran.err), strict=True)
    assert (sorted(map(int, numbers)), len(set(processes))) == (list(range(20)), 2)
    assert [(f["line"], f["bytes"]) for f in ran.findings] == [(23, 4), (24, 1)]
    assert ran.json["tests"]["names"] == ["big"]
