from support.editor import Squiggle
from support.project import LEAK


def runs(editor):
    return editor.log.count("--tool=memcheck")


async def test_only_an_automatic_save_of_the_same_program_runs_nothing(editor):
    await editor.start()
    first = await editor.check("main.c", LEAK)
    commented = LEAK.replace("(40);", "(40); // malloc(40)")
    assert await editor.check("main.c", commented, automatic=True) == first
    assert editor.squiggles("main.c") == [Squiggle(3, "Leak_DefinitelyLost", "malloc(40)")]
    assert editor.messages("main.c") == ["Leaks 40 bytes in 1 block"]
    assert runs(editor) == 1
    assert "Nothing changed in main.c" in editor.log
    await editor.check("main.c")
    assert runs(editor) == 2
    await editor.check("main.c", LEAK.replace("40", "41"), automatic=True)
    assert runs(editor) == 3


async def test_an_underline_moves_with_a_comment_that_the_program_does_not_show(editor, project):
    project.write("valgrind-lsp.toml", 'defaults.cflags = "-gno-column-info"')
    await editor.start()
    await editor.check("main.c", LEAK)
    await editor.check("main.c", LEAK.replace("= malloc", "= /* oops */ malloc"), automatic=True)
    assert runs(editor) == 1
    assert editor.squiggles("main.c") == [Squiggle(3, "Leak_DefinitelyLost", "malloc(40)")]


async def test_each_change_of_settings_runs_it_again(editor, project):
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
        await editor.check("main.c", automatic=True)
        assert runs(editor) == count, name


async def test_a_rebuilt_program_counts_by_its_content_and_its_librarys(editor, project):
    build = "cc -g -c main.c; cc -g -shared -fPIC size.c -o libsize.so\n"
    build += "cc main.o -L. -lsize -Wl,-rpath,$PWD -o app\n"
    project.write("build", f"#!/bin/sh\n{build}", executable=True)
    project.write("valgrind-lsp.toml", 'targets.app = { build = "./build", program = "app" }')
    project.write("size.c", "int size(void) { return 5; }")
    program = "int size(void);" + LEAK.replace("40", "size()")
    await editor.start()
    await editor.check("main.c", program)
    await editor.check("main.c", program + "// More.\n", automatic=True)
    assert (runs(editor), editor.messages("main.c")) == (1, ["Leaks 5 bytes in 1 block"])
    project.write("size.c", "int size(void) { return 7; }")
    await editor.check("main.c", automatic=True)
    assert editor.messages("main.c") == ["Leaks 7 bytes in 1 block"]


async def test_a_program_that_nothing_builds_goes_stale_when_its_source_changes(editor, project):
    project.write("main.c", LEAK)
    project.tool("cc", "-g", "main.c", "-o", "app")
    project.write("valgrind-lsp.toml", 'targets.app = { program = "app" }')
    await editor.start()
    editor.open("main.c")
    editor.saved("main.c")
    await editor.outcome(0)
    await editor.check("main.c", LEAK.replace("lost = NULL", "free(lost)"), automatic=True)
    assert editor.messages("main.c") == ["Stale: Leaks 40 bytes in 1 block"]
