import pytest

from support.editor import Squiggle
from support.project import LEAK, source

READS = """
    #include <stdio.h>
    #include <stdlib.h>
    int main(int argc, char **argv) {
        FILE *file = fopen(NAME, "r");
        char *volatile lost = malloc(fgetc(file));
        lost = NULL;
        return fclose(file);
    }
"""


def runs(editor):
    return editor.log.count("--tool=memcheck")


async def test_a_comment_runs_nothing_and_leaves_the_marks_current(editor):
    await editor.start()
    first = await editor.check("main.c", LEAK)
    assert await editor.check("main.c") == first
    assert await editor.check("main.c", LEAK.replace("(40);", "(40); // malloc(40)")) == first
    assert editor.squiggles("main.c") == [Squiggle(3, "Leak_DefinitelyLost", "malloc(40)")]
    assert editor.messages("main.c") == ["Leaks 40 bytes in 1 block"]
    assert runs(editor) == 1
    assert "Nothing changed in main.c or its input" in editor.log
    await editor.run("main.c")
    assert runs(editor) == 2


async def test_an_underline_moves_with_a_comment_that_the_program_does_not_show(editor, project):
    project.write("valgrind-lsp.toml", 'defaults.cflags = "-gno-column-info"')
    await editor.start()
    await editor.check("main.c", LEAK)
    await editor.check("main.c", LEAK.replace("= malloc", "= /* oops */ malloc"))
    assert runs(editor) == 1
    assert editor.squiggles("main.c") == [Squiggle(3, "Leak_DefinitelyLost", "malloc(40)")]


async def test_each_change_of_input_runs_it_again(editor, project):
    project.write("in.txt", "a")
    project.write("valgrind-lsp.toml", 'defaults.stdin = "in.txt"')
    await editor.start()
    await editor.check("main.c", LEAK)
    changes = [
        ("in.txt", "b"),
        ("valgrind.supp", "# None yet.\n"),
        ("valgrind-lsp.toml", 'defaults = { stdin = "in.txt", args = "-n" }'),
    ]
    for count, (name, text) in enumerate(changes, 2):
        project.write(name, text)
        await editor.check("main.c")
        assert runs(editor) == count, name


@pytest.mark.parametrize(
    ("data", "name"),
    [
        ("src/deep/0.txt", "(char[]){100,101,101,112,47,48,46,116,120,116,0}"),
        ("0.txt", '"../0.txt"'),
    ],
    ids=["in its folder", "named"],
)
async def test_changed_data_runs_it_again(editor, project, data, name):
    project.write(data, "\x05")
    program = source(READS).replace("NAME", name)
    await editor.start()
    await editor.check("src/main.c", program)
    await editor.check("src/main.c", program + "// More.\n")
    assert runs(editor) == 1
    project.write(data, "\x07")
    await editor.check("src/main.c")
    assert editor.messages("src/main.c") == ["Leaks 7 bytes in 1 block"]


async def test_a_rebuilt_program_counts_by_its_content_and_its_librarys(editor, project):
    build = "cc -g -c main.c; cc -g -shared -fPIC size.c -o libsize.so\n"
    build += "cc main.o -L. -lsize -Wl,-rpath,$PWD -o app\n"
    project.write("build", f"#!/bin/sh\n{build}", executable=True)
    project.write("valgrind-lsp.toml", 'targets.app = { build = "./build", program = "app" }')
    project.write("size.c", "int size(void) { return 5; }")
    program = "int size(void);\n#include <stdio.h>" + LEAK.replace("40", "size()")
    program = program.replace("return 0", 'return fclose(fopen("out.txt", "w"))')
    await editor.start()
    await editor.check("main.c", program)
    await editor.check("main.c", program + "// More.\n")
    assert (runs(editor), editor.messages("main.c")) == (1, ["Leaks 5 bytes in 1 block"])
    project.write("size.c", "int size(void) { return 7; }")
    await editor.check("main.c")
    assert editor.messages("main.c") == ["Leaks 7 bytes in 1 block"]


async def test_a_program_that_nothing_builds_goes_stale_when_its_source_changes(editor, project):
    project.write("main.c", LEAK)
    project.tool("cc", "-g", "main.c", "-o", "app")
    project.write("valgrind-lsp.toml", 'targets.app = { program = "app" }')
    await editor.start()
    editor.open("main.c")
    editor.saved("main.c")
    await editor.outcome(0)
    await editor.check("main.c", LEAK.replace("lost = NULL", "free(lost)"))
    assert editor.messages("main.c") == ["Stale: Leaks 40 bytes in 1 block"]


async def test_a_program_that_starts_another_always_runs(editor):
    await editor.start()
    await editor.check("main.c", '#include <stdlib.h>\nint main(void) { return system(":"); }')
    await editor.check("main.c")
    assert runs(editor) == 2
