import re

from support.editor import ALWAYS

PROGRAM = """
    #include <stdlib.h>
    static int fib(int n) {
        return n < 2 ? n : fib(n - 1) + fib(n - 2);
    }
    static void churn(int times) {
        for (int i = 0; i < times; i++) {
            void *volatile block = malloc(8);
            free(block);
        }
    }
    int main(int argc, char **argv) {
        churn(2000 * argc);
        return fib(19 + argc) != 6765;
    }
"""
NEST = """
    volatile int cells[100][5000];
    int main(void) {
    #pragma omp parallel for
        for (int row = 0; row < 100; row++)
            for (int column = 0; column < 5000; column++)
                cells[row][column] = 1;
    }
"""


async def profiled(editor, project, plug_in=True):
    project.write("valgrind-lsp.toml", "defaults.cflags = '-O0'\noptions.recursion_levels = 3")
    await editor.start(ALWAYS, plug_in=plug_in)
    editor.open("main.c", PROGRAM)
    assert (await editor.run("main.c", tool="profile")).startswith("callgrind on main.c")


async def titles(editor, line):
    return [lens.title for at, lens in await editor.lenses("main.c") if at == line]


async def test_lenses_hints_and_hovers_tell_calls_recursion_loops_and_allocations(editor, project):
    await profiled(editor, project)
    (function,) = await titles(editor, 2)
    assert re.fullmatch(r"\d+% · 21,891 calls", function)
    assert re.fullmatch(r"Hot loop: \d+% · 2,000 iterations", (await titles(editor, 6))[0])
    assert "entered 1×, 2,000 iterations" in await editor.hover("main.c", 6)
    assert re.search(r"Calls `malloc` \(\d+%, 2,000 calls\)", await editor.hover("main.c", 7))
    hints = await editor.hints("main.c")
    assert all(len(hint) <= 43 for hint in hints.values())

    hover = await editor.hover("main.c", 2)
    assert "`fib'2`" in hover
    assert re.match(r"\*\*\d+% of all instructions\*\* \([\d,]+\) in 21,891 calls", hover)
    assert "2 calls at depth 2 " in hover
    assert "21,888 calls at depth 3 or more" in hover
    assert hover.count("\n|") == 2 + 4  # The heading, its rule and four rows.
    assert f"[`main`]({editor.uri('main.c')}#L13)" in hover

    await editor.command("setEvent", event="Allocs")
    await editor.settle()
    assert await editor.hints("main.c") == {7: "100% · 2,000 allocations"}

    await editor.run("main.c", tool="heap")
    assert f"- 8 bytes from [`main`]({editor.uri('main.c')}#L12)" in await editor.hover("main.c", 7)


async def test_a_nest_of_loops_has_one_lens_and_its_directive_no_hint(editor):
    await editor.start(ALWAYS)
    editor.open("main.c", NEST)
    await editor.run("main.c", tool="profile")
    assert [at for at, lens in await editor.lenses("main.c") if "Hot loop" in lens.title] == [4]
    assert "The whole loop takes" in await editor.hover("main.c", 5)
    assert list(await editor.hints("main.c")) == [5, 6]


async def test_a_code_action_profiles_one_function_only(editor, project):
    await profiled(editor, project, plug_in=False)
    only = next(each for each in await editor.actions("main.c", 2) if "only" in each.title)
    await editor.run(**only.arguments[0])
    assert (await titles(editor, 2))[0] == "100% · 21,891 calls"
    assert await titles(editor, 5) == []


async def test_the_trees_hold_loops_between_functions_and_lead_to_their_lines(editor, project):
    await profiled(editor, project)
    row, outside = await editor.ask("tree", parent="calls")
    assert (await editor.ask("tree", parent=outside.id))[0].label == "start-up (dynamic linker)"
    for label in ("churn", "loop, line 6", "malloc"):
        row = next(each for each in await editor.ask("tree", parent=row.id) if each.label == label)
        assert label != "churn" or row.location.range.start.line == 4
    assert "2,000 calls" in row.description
    heaviest, *_ = await editor.ask("tree", parent="callers")
    assert heaviest.label == "fib (recursive)"
    assert [each.label for each in await editor.ask("tree", parent=heaviest.id)] == ["main"]
