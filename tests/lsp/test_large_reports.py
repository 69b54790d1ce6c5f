"""The editor gets the marks of the command line, also from a report that goes to a worker."""

import os
import textwrap
from pathlib import Path

import pytest

from support.editor import another_editor
from support.library import make_library
from support.project import COMMAND

MANY_STACKS = """
    #include <stdlib.h>
    static void *kept[1024];
    static int used;
    static void grow(int depth) {
        if (!depth) { kept[used++] = malloc(8); return; }
        grow(depth - 1);
        grow(depth - 1);
    }
    int f0(void) { kept[0] = malloc(40); kept[0] = 0; grow(10); return 0; }
    int f1(void) { return 0; }
"""


async def test_a_save_reads_a_large_report_of_a_projects_test(editor, project):
    make_library(project, 2)
    await editor.start()
    await editor.check("lib.c", MANY_STACKS)
    assert (9, "Leak_DefinitelyLost") in [(s.line, s.code) for s in editor.squiggles("lib.c")]


PADDING = """
    #include <stdlib.h>
    static void grow(int depth) {
        static void *kept[1024], **next = kept;
        if (!depth) { *next++ = malloc(8); return; }  //! information: Leak_StillReachable
        grow(depth - 1);
        grow(depth - 1);
    }
    __attribute__((constructor)) static void pad(void) { grow(DEPTH); }
"""
SAMPLES = {
    "use after free": """
        int main(void) {
            int *count = malloc(sizeof *count);  //! related: allocated here
            free(count);                         //! related: freed here
            *count = 1;                          //! error: InvalidWrite `*count`
        }
    """,
    "leak and undefined value": """
        int main(void) {
            int *volatile lost = malloc(40);  //! error: Leak_DefinitelyLost `malloc(40)` "40 bytes"
            if (*lost == 7) srand(1);         //! error: UninitCondition
            lost = NULL;
        }
    """,
}


@pytest.mark.parametrize("sample", SAMPLES)
@pytest.mark.parametrize(("depth", "is_large"), [(1, False), (10, True)])
async def test_the_marks_of_a_save(project, check, sample, depth, is_large):
    text = textwrap.dedent(PADDING).replace("DEPTH", str(depth)) + textwrap.dedent(SAMPLES[sample])
    async with another_editor(project, command=[*COMMAND, "serve", "--verbose"]) as editor:
        await check.on_save(editor, text)
        assert ("valgrind_lsp.system.worker" in editor.log) == is_large


async def test_a_line_with_a_thousand_callers_is_remembered_briefly_and_can_be_suppressed(
    editor, project
):
    make_library(project, 2)
    library = project.root.joinpath("lib.c").read_text()
    await editor.start()
    await editor.check("lib.c", textwrap.dedent(PADDING).replace("DEPTH", "10") + library)
    (mark,) = [each for each in editor.squiggles("lib.c") if each.code == "Leak_StillReachable"]
    records = Path(os.environ["XDG_CACHE_HOME"], "valgrind-lsp/tests").iterdir()
    assert 0 < sum(each.stat().st_size for each in records) < 100_000
    (action,) = [a for a in await editor.actions("lib.c", mark.line) if "Suppress" in a.title]
    await editor.command("suppress", **action.arguments[0])
    await editor.check("lib.c")
    assert mark not in editor.squiggles("lib.c")
