"""DHAT, which accounts for every block on the heap."""

from valgrind_lsp.tools.common.heap_profiler import HeapProfiler


class Dhat(HeapProfiler):
    name = "dhat"
    action = "Profile how blocks are used"
    activity = "Profiling the blocks of"


TOOL = Dhat()
