"""A pattern only proposes a fix. It is offered once a copy that has it has been built and run."""

from contextlib import suppress
from pathlib import Path

import pytest

from support.editor import another_editor
from support.files import snapshot
from support.programs import require
from support.project import COMMAND, is_alive

HEAD = "#include <stdio.h>\n#include <stdlib.h>\n#include <string.h>\n"
HARMFUL = {
    "use of deleted function": """
        struct Once { Once() {} Once(Once &&) {} };
        struct Sink { virtual void put() {} Once out; };
        struct Buffered : Sink { char *bytes = new char[64]; ~Buffered() { delete[] bytes; } };
        int main() { Sink a, b = static_cast<Sink &&>(a), *s = new Buffered; delete s; }
    """,
    "brings the warning": """
        int main() { void *bytes = new int[5]; free(bytes); }
    """,
    "brings a finding": """
        int main() {
            char **rows = (char **)malloc(sizeof *rows);
            rows[0] = (char *)malloc(1);
        }
    """,
    "no longer prints": """
        int main() {
            int n = 3, *squares = (int *)malloc(n * sizeof *squares);
            for (int i = 0; i <= n; i++) printf("%d\\n", squares[i] = i * i);
            free(squares);
        }
    """,
}
EARLY = """
    int work(int bad) {
        char *bytes = malloc(8);
        if (bad)
            return 1;
        free(bytes);
        return 0;
    }
"""


async def fixes_in(editor, name):
    lines = {each.range.start.line + 1 for each in editor.diagnostics(name)}
    offered = [a for line in lines for a in await editor.actions(name, line, only=["quickfix"])]
    return [action for action in offered if getattr(action, "edit", None)]


async def test_a_fix_that_does_harm_is_not_offered(project):
    project.write("valgrind-lsp.toml", 'on_save = ["memcheck"]')
    async with another_editor(project, command=[*COMMAND, "--verbose"]) as editor:
        for number, (why, text) in enumerate(HARMFUL.items()):
            await editor.check(name := f"{number}/main.cpp", HEAD + text)
            await editor.until(lambda n=number: editor.log.count("is not offered") > n)
            assert await fixes_in(editor, name) == []
            assert why in editor.log.rpartition("is not offered")[2]
            editor.close(name)


@pytest.mark.parametrize("system", ["cmake", "make"])
async def test_a_projects_fix_is_tried_on_the_tests_that_reach_it(editor, project, system):
    project.write("lib.c", HEAD + EARLY + "int idle(void) { return 0; }\n")
    for name, call in {"a": "work(1) - 1", "b": "work(0)", "c": "idle()"}.items():
        project.write(
            f"{name}.c", f"int work(int), idle(void);\nint main(void) {{ return {call}; }}"
        )
    project.write("valgrind-lsp.toml", 'on_save = ["memcheck"]')
    if system == "make":
        project.write("Makefile", "check: a b c\n\t./a\n\t./b\n\t./c\na b c: lib.o\n")
    else:
        rules = "".join(f"add_executable({n} {n}.c lib.c)\nadd_test({n} {n})\n" for n in "abc")
        needs = 'if(NOT MINE)\nmessage(FATAL_ERROR "Set MINE")\nendif()\nenable_testing()\n'
        project.write(
            "CMakeLists.txt", f"cmake_minimum_required(VERSION 3.20)\nproject(p C)\n{needs}{rules}"
        )
        project.tool(require("cmake"), "-B", "build", "-DCMAKE_BUILD_TYPE=Debug", "-DMINE=ON")
    await editor.start()
    await editor.check("lib.c")
    before = snapshot(project.root)
    fix = await editor.fix("lib.c", project.line("lib.c", "malloc"))
    assert "Tried: builds, leak gone, 2 tests pass; nothing new under memcheck or asan" in fix.title
    assert "2 tests pass" in await editor.hover("lib.c", project.line("lib.c", "malloc"))
    assert (snapshot(project.root), len(editor.outcomes)) == (before, 1)
    editor.apply("lib.c", fix)
    assert "no findings" in await editor.check("lib.c")


async def test_a_newer_save_ends_the_proof(editor, project):
    hangs = 'if (strstr(getenv("PWD"), "proofs")) pause();'
    text = f"#include <unistd.h>\n{HEAD}{EARLY}int main(void) {{ {hangs} work(1); }}"
    await editor.start()
    await editor.check("main.c", text)
    running = await editor.until(
        lambda: processes_in(project.root.parent / "cache/valgrind-lsp/proofs")
    )
    assert "no findings" in await editor.check("main.c", text.replace("work(1)", "work(0)"))
    assert not any(map(is_alive, running))


def processes_in(folder):
    found = []
    for process in Path("/proc").glob("[0-9]*"):
        with suppress(OSError):
            is_there = (process / "cwd").readlink().is_relative_to(folder)
            found += (
                [process.name]
                if is_there and b"valgrind" in (process / "cmdline").read_bytes()
                else []
            )
    return found
