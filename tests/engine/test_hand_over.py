"""A test's script runs natively, and nothing of the user's that it starts escapes the tool."""

import sys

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
    #include <stdlib.h>
    void nothing(void);
    int main(int count, char **words) {
        nothing();
        for (int i = 1; i < count; i++) printf("[%s]", words[i]);
        if (getenv("a.b")) printf("%s %s", words[0], getenv("a.b"));
    }
"""
LEAK = ("lose.c", 4, "Leak_DefinitelyLost")
STARTS_IF_NATIVE = """
#include <stdlib.h>
#include <unistd.h>
void helper(void);
int main(int count, char **words) {
    helper();
    return getenv("LD_AUDIT") ? execv(words[1], words + 1) : 9;
}
"""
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
        'ln -s "$1" unpack; PATH=$PWD:$PATH; env a.b=1 unpack | grep -q "/unpack 1"',
    ],
    ids=["arguments", "search path", "exec", "preloaded", "link and variable"],
)
def test_the_script_runs_natively_and_its_program_once_under_the_tool(project, start):
    ran = run(project, f"{IS_NATIVE} || exit 9\n{start}")
    assert ran.marks == [LEAK]
    assert "24 bytes in 1 block" in ran.findings[0]["message"]


def test_a_cmake_from_outside_the_system_runs_natively_with_its_libraries(project, tmp_path):
    (folder := tmp_path / "ide/bin").mkdir(parents=True)
    (helper := folder / "helper.c").write_text("void helper(void) {}\n")
    (main := folder / "main.c").write_text(STARTS_IF_NATIVE)
    project.tool("cc", "-shared", "-fPIC", helper, "-o", folder / "helper.so")
    project.tool("cc", main, folder / "helper.so", "-o", folder / "cmake")
    assert run(project, f'"{folder}/cmake" "$1"').marks == [LEAK]


def test_a_python_from_outside_the_system_runs_natively_too(project):
    script = """
        import os, struct, subprocess, sys
        assert "vgpreload" not in open("/proc/self/maps").read()
        subprocess.run(sys.argv[1:])
    """
    project.write("drive.py", script)
    ran = run(project, f'{sys.executable} -S "$(dirname "$0")/drive.py" "$1"')
    assert ran.marks == [LEAK]


LOADS = "/usr/bin/python3 -c 'import ctypes, sys; ctypes.CDLL(sys.argv[1])'"


@pytest.mark.valgrind
@pytest.mark.parametrize(
    "start",
    [
        'env -i "$1"',
        f'{LOADS} "$2"',
        f'env -i {LOADS} "$2"',
        f'mkdir -p lib; cp "$2" lib/libpython3.so; {LOADS} "$PWD/lib/libpython3.so"',
        f"LD_LIBRARY_PATH=/nowhere: {LOADS} liblose.so",
        """$(ldd "$1" | grep -o '/\\S*/ld-\\S*') "$1" """,
    ],
    ids=[
        "empty environment",
        "loaded late",
        "both",
        "named as Python",
        "from the folder",
        "by the loader",
    ],
)
def test_what_the_loader_cannot_hand_over_is_checked_with_its_script(project, start):
    ran = run(project, f"{start}\n{IS_NATIVE} && exit 9 || :")
    assert ran.marks == [LEAK]


def test_a_valgrind_that_does_not_start_gives_no_verdict(project):
    project.write("valgrind-lsp.toml", 'defaults.valgrind_args = ["--no-such-flag"]')
    ran = run(project, '"$1" | cat')
    assert ran.code == 2
    assert "no-such-flag" in ran.out + ran.err


def test_a_script_that_cannot_run_twice_is_not_blamed(project):
    first = run(project, f'mkdir {project.root}/out; env -i "$1"')
    assert (first.code, first.marks) == (2, [])
    assert "runs just once" in first.out + first.err
    (project.root / "out").rmdir()
    assert project.run("--tests").marks == [LEAK]


async def test_an_interpreters_own_errors_are_never_marked(editor, project, tmp_path):
    (tmp_path / "host.c").write_text(
        "#include <stdlib.h>\n#include <unistd.h>\nint main(int n, char **words) {\n"
        "if (*(volatile int *)malloc(4) == 7) srand(1);\nsleep(2);\nreturn system(words[1]); }\n"
    )
    project.tool("cc", "-o", str(tmp_path / "host"), str(tmp_path / "host.c"))
    project.write("Makefile", f"check: app\n\t{tmp_path}/host ./app\napp: app.c\n".encode())
    await editor.start()
    editor.save("app.c", "int main(void) {}\n")
    await editor.until(lambda: editor.outcomes or editor.messages("app.c"))
    assert editor.messages("app.c") == []
    assert "memcheck on app: no findings" in editor.log
