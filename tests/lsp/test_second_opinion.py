"""What a save adds to Valgrind's findings from the sanitizers."""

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
