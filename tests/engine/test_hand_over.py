"""A test's script runs natively, and nothing of the user's that it starts escapes the tool."""

import pytest

from support.programs import require

CMAKE = """
    cmake_minimum_required(VERSION 3.22)
    project(p C)
    enable_testing()
    add_library(lose SHARED lose.c)
    add_executable(app app.c)
    target_link_libraries(app lose)
    add_test(NAME script COMMAND sh ${CMAKE_SOURCE_DIR}/test.sh $<TARGET_FILE:app> $<TARGET_FILE:lose>)
"""
LIBRARY = """
    #include <stdio.h>
    #include <stdlib.h>
    __attribute__((constructor)) static void lose(void) {
        char *volatile block = malloc(24);
        block = NULL;
        fputs("started\\n", stderr);
    }
    void nothing(void) {}
"""
APP = """
    #include <stdio.h>
    void nothing(void);
    int main(int count, char **words) {
        nothing();
        for (int i = 1; i < count; i++) printf("[%s]", words[i]);
    }
"""
LEAK = ("lose.c", 4, "Leak_DefinitelyLost")
IS_NATIVE = "! grep -q vgpreload /proc/$$/maps"


def run(project, script):
    require("cmake")
    project.write("CMakeLists.txt", CMAKE)
    project.write("lose.c", LIBRARY)
    project.write("app.c", APP)
    project.write("test.sh", f"set -e\n{script}\n")
    return project.run("--tests")


@pytest.mark.valgrind
@pytest.mark.parametrize(
    "start",
    [
        """test "$("$1" 'a b' '' 2>&1)" = "started\n[a b][]" """,
        """PATH=$(dirname "$1"):$PATH; cd /; timeout 60 app""",
        'exec "$1"',
        'LD_PRELOAD="$2" /bin/true',
    ],
    ids=["arguments", "search path", "exec", "preloaded"],
)
def test_the_script_runs_natively_and_its_program_once_under_the_tool(project, start):
    ran = run(project, f"{IS_NATIVE} || exit 9\n{start}")
    assert ran.marks == [LEAK]
    assert "24 bytes in 1 block" in ran.findings[0]["message"]


@pytest.mark.valgrind
@pytest.mark.parametrize(
    "start",
    ['env -i "$1"', """/usr/bin/python3 -c 'import ctypes, sys; ctypes.CDLL(sys.argv[1])' "$2" """],
    ids=["empty environment", "loaded late"],
)
def test_what_the_loader_cannot_hand_over_is_checked_with_its_script(project, start):
    assert run(project, start).marks == [LEAK]
