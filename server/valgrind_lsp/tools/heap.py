"""Massif, which samples the heap over time, and DHAT, which accounts for every block."""

from valgrind_lsp.run.valgrind import MAX_CALLERS, ReportFolder
from valgrind_lsp.tools.tool import Tool
from valgrind_lsp.workspace.config import Options


class Massif(Tool):
    name = "massif"
    action = "Profile the heap"
    activity = "Profiling the heap of"
    profiles = True

    def flags(self, folder: ReportFolder, options: Options) -> list[str]:
        return [
            f"--massif-out-file={folder.pattern(self.name, 'out')}",
            f"--log-file={folder.pattern(self.name, 'log')}",
            "--detailed-freq=1",  # A program that never frees has no peak, and so no tree.
            "--threshold=0",
            "--peak-inaccuracy=0.1",
            f"--depth={MAX_CALLERS}",
            f"--time-unit={options.heap_time_unit}",
            # Whole pages include the stacks, and massif refuses to be asked for both.
            *(
                ["--pages-as-heap=yes"]
                if options.heap_pages
                else ["--stacks=yes"] * options.heap_stacks
            ),
        ]


class Dhat(Tool):
    name = "dhat"
    action = "Profile how blocks are used"
    activity = "Profiling the blocks of"
    profiles = True

    def flags(self, folder: ReportFolder, options: Options) -> list[str]:
        return [
            f"--dhat-out-file={folder.pattern(self.name, 'out')}",
            f"--log-file={folder.pattern(self.name, 'log')}",
        ]
