"""What a save adds to Valgrind's findings from the sanitizers."""

from pathlib import Path

import pytest

from support.editor import Squiggle
from support.project import LEAK

OVERRUN = "int main(void) {\n    int a[4];\n    a[4] = 1;\n}\n"
COUNTER = """
    #include <pthread.h>
    static TYPE count;
    static void *add(void *nothing) {
        count++;
        return nothing;
    }
    int main(void) {
        pthread_t one, two;
        pthread_create(&one, 0, add, 0);
        pthread_create(&two, 0, add, 0);
        pthread_join(one, 0);
        pthread_join(two, 0);
    }
"""


async def test_an_overrun_of_a_local_array_is_marked_suppressed_and_mended(editor):
    await editor.start()
    assert (await editor.check("main.c", OVERRUN)).endswith("asan on main.c: 1 error")
    assert editor.squiggles("main.c") == [Squiggle(3, "InvalidWrite", "a[4]")]
    await editor.check("main.c", OVERRUN.replace("a[4] =", "a[3] ="))
    assert editor.squiggles("main.c") == []

    await editor.check("main.c", OVERRUN)
    (action,) = [each for each in await editor.actions("main.c", 3) if "uppress" in each.title]
    await editor.command("suppress", **action.arguments[0])
    await editor.check("main.c", "\n" + OVERRUN)
    assert [each for each in editor.squiggles("main.c") if each.code != "NotReached"] == []


async def test_a_fault_that_both_tools_see_is_one_mark(editor):
    await editor.start()
    await editor.check(
        "main.c", LEAK.replace("lost = NULL;", "lost[40] = 1;\nint zero = 0; return 7 / zero;")
    )
    await editor.run("main.c", tool="asan")
    lines = [each.line for each in editor.squiggles("main.c") if each.code != "NotReached"]
    assert lines == [4, 5]


async def test_making_a_variable_atomic_clears_its_race(editor):
    await editor.start()
    assert "helgrind on main.c: 1 warning" in await editor.check(
        "main.c", COUNTER.replace("TYPE", "int")
    )
    assert "tsan on main.c: no findings" in await editor.check(
        "main.c", COUNTER.replace("TYPE", "_Atomic int")
    )
    assert editor.squiggles("main.c") == []


def test_a_missing_runtime_is_named(project):
    script = (
        'case "$*" in *-fsanitize*) echo "ld: cannot find -lasan" >&2; exit 1;; esac\nexec cc "$@"'
    )
    project.write("bin/cc1", f"#!/bin/sh\n{script}\n", executable=True)
    ran = project.cli("doctor", env={"CC": str(project.root / "bin/cc1")})
    assert "lacks the sanitizer's runtime" in " ".join(ran.out.split())
    project.write("main.c", OVERRUN)
    ran = project.run("--tool", "asan", "main.c", env={"CC": str(project.root / "bin/cc1")})
    assert ran.code == 2
    assert "lacks the sanitizer's runtime" in ran.err


ON_THE_STACK = (
    "int main(int n, char **v) {\nchar a[4] = {0}, *volatile p = a;\nreturn p[n + 3] & 0;\n}\n"
)


@pytest.mark.parametrize("answer", ["build", "No"])
async def test_a_save_in_a_project_asks_once_whether_to_build_for_asan(editor, project, answer):
    project.write("main.c", ON_THE_STACK.replace("p[n + 3] & 0", "0 * (a[0] = p[n + 3])"))
    head = "cmake_minimum_required(VERSION 3.16)\nproject(p C)\nenable_testing()\n"
    project.write("CMakeLists.txt", f"{head}add_executable(t main.c)\nadd_test(NAME t COMMAND t)\n")
    project.tool("cmake", "-B", "build", "-DCMAKE_BUILD_TYPE=Debug")
    await editor.start()
    editor.client.answers.append(answer)
    await editor.check("main.c")
    await editor.outcome(1)
    assert editor.log.count("--tool=memcheck") == 1  # The answer outdates nothing.
    await editor.check("main.c")
    assert len(editor.client.questions) == 1
    marks = [(each.source, each.code) for each in editor.diagnostics("main.c")]
    assert marks == ([("asan", "InvalidRead")] if answer == "build" else [])


async def test_asan_shows_all_that_memcheck_did_not_and_nothing_that_it_suppresses(editor, project):
    text = """
        #include <stdlib.h>
        int main(void) {
            char *volatile a = malloc(16), *volatile b = malloc(16);
            a[16] = 1;
            b[0] = a[80];
            free(a), free(b);
        }
    """

    def marks():
        return sorted(
            (each.range.start.line + 1, each.source) for each in editor.diagnostics("main.c")
        )

    await editor.start()
    await editor.check("main.c", text)
    assert marks() == [(4, "memcheck"), (5, "asan")]
    (action,) = [each for each in await editor.actions("main.c", 4) if "Suppress" in each.title]
    await editor.command("suppress", **action.arguments[0])
    await editor.check("main.c")
    assert marks() == [(5, "asan")]


def test_a_free_that_an_overrun_makes_asan_reject_is_not_blamed(project):
    text = "#include <stdlib.h>\n#include <string.h>\nint main(int n) {\nchar *a = malloc(16), *b = malloc(16);\nmemset(a, 1, 16 + n);\nfree(b), free(a);\n}\n"
    project.write("main.c", text)
    ran = project.run("--tool", "asan", "main.c")
    assert ran.marks == [("main.c", 5, "InvalidWrite")]
    assert "damaged asan's own records" in ran.notes
    project.write(
        "main.c",
        text.replace("16 + n", "16), memset(b, 1, 16 + n").replace("free(a)", "free(a + n)"),
    )
    assert ("main.c", 6, "InvalidFree") in project.run("--tool", "asan", "main.c").marks


async def test_suppress_this_hides_neither_a_namesake_nor_a_later_line(editor, project):
    util = "#include <stdlib.h>\nstatic void init(void) {\nchar *volatile p = malloc(32);\n}\nvoid NAME(void) { init(); }\n"
    for name in ("net", "db"):
        project.write(f"{name}/util.c", util.replace("NAME", name))
    project.write("main.c", "void net(void), db(void);\nint main(void) { net(), db(); }\n")
    project.write("Makefile", b"app: main.c net/util.c db/util.c\n\t$(CC) -o $@ $^\n")
    await editor.start()
    await editor.check("net/util.c")
    (action,) = [each for each in await editor.actions("net/util.c", 3) if "Suppress" in each.title]
    await editor.command("suppress", **action.arguments[0])
    project.write("net/util.c", util.replace("NAME", "net").replace("\n}", "\np = malloc(5);\n}"))
    ran = project.run("app")
    places = sorted((Path(each["path"]).parent.name, each["line"]) for each in ran.findings)
    assert (places, ran.json["suppressed"]) == ([("db", 3), ("net", 4)], 1)


async def test_a_sanitizers_error_is_marked_while_the_program_runs(editor, project):
    waits = 'while (!access(getenv("HOLD"), F_OK)) usleep(9999);\n}\n'
    text = "#include <stdlib.h>\n#include <unistd.h>\n" + OVERRUN.replace("}\n", waits)
    hold = project.write("hold", "")
    project.write("valgrind-lsp.toml", f'[defaults]\nenv = {{ HOLD = "{hold}" }}')
    project.write("main.c", text)
    await editor.start()
    editor.open("main.c")
    await editor.command("run", uri=editor.uri("main.c"), tool="asan")
    await editor.until(lambda: editor.diagnostics("main.c"))
    assert ({each.line for each in editor.squiggles("main.c")}, editor.outcomes) == ({5}, [])
    hold.unlink()
    assert (await editor.outcome(0)).endswith("asan on main.c: 1 error")
    assert editor.squiggles("main.c") == [Squiggle(5, "InvalidWrite", "a[4]")]
