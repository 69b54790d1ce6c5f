"""Massif, which samples the heap over time."""

from valgrind_lsp.run.valgrind import MAX_CALLERS, ReportFolder
from valgrind_lsp.tools.common.heap_profiler import HeapProfiler
from valgrind_lsp.workspace.config import Options


class Massif(HeapProfiler):
    name = "massif"
    action = "Profile the heap"
    activity = "Profiling the heap of"
    misses_mappings = True

    def flags(self, folder: ReportFolder, options: Options) -> list[str]:
        flags = [
            *super().flags(folder, options),
            "--detailed-freq=1",  # A program that never frees has no peak, and so no tree.
            "--threshold=0",
            "--peak-inaccuracy=0.1",
            f"--depth={MAX_CALLERS}",
            f"--time-unit={options.heap_time_unit}",
        ]
        # Whole pages include the stacks, and massif refuses to be asked for both.
        if options.heap_pages:
            flags.append("--pages-as-heap=yes")
        elif options.heap_stacks:
            flags.append("--stacks=yes")
        return flags


TOOL = Massif()
