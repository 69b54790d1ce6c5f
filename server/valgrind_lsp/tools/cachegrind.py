"""Cachegrind: instructions, cache misses and branch mispredictions for each line."""

from valgrind_lsp.tools.common.cost_profiler import CostProfiler


class Cachegrind(CostProfiler):
    name = "cachegrind"
    action = "Profile lines only, more quickly"


TOOL = Cachegrind()
