import asyncio

import pytest

from support.programs import require

pytestmark = pytest.mark.valgrind

TWO_ERRORS = """
    #include <stdlib.h>
    int main(void) {
        char *bytes = malloc(4);
        int index = 4;
        bytes[index] = 1;
        index++;
        bytes[index] = 2;
        free(bytes);
    }
"""
SESSION = "print index\ncontinue\nprint index\ncontinue\nquit\n"


def test_gdb_stops_at_each_error(project):
    require("gdb")
    project.write("main.c", TWO_ERRORS)
    ran = project.run("--gdb", "main.c", stdin=SESSION)
    assert "$1 = 4" in ran.err
    assert "$2 = 5" in ran.err
    assert ran.marks == [("main.c", 5, "InvalidWrite"), ("main.c", 7, "InvalidWrite")]


async def test_the_editor_is_given_a_terminal_that_does_the_same(editor):
    require("gdb")
    await editor.start(plug_in=True)
    editor.open("main.c", TWO_ERRORS)
    await editor.run("main.c", gdb=True)
    (terminal,) = editor.client.private["valgrind/terminal"]
    pipes = dict.fromkeys(("stdin", "stdout", "stderr"), asyncio.subprocess.PIPE)
    process = await asyncio.create_subprocess_exec(*terminal.command, cwd=terminal.cwd, **pipes)
    assert b"$2 = 5" in (await process.communicate(SESSION.encode()))[1]
