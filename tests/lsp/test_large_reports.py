"""A report that is large enough for a worker process gives what a small one gives."""

from support.library import make_library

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
