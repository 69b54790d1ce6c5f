"""Cachegrind: instructions, cache misses and branch mispredictions for each line."""

from valgrind_lsp.run.caches import cache_flags
from valgrind_lsp.run.valgrind import ReportFolder
from valgrind_lsp.tools.tool import Tool
from valgrind_lsp.workspace.config import Options


class Cachegrind(Tool):
    name = "cachegrind"
    action = "Profile lines only, more quickly"
    activity = "Profiling"
    profiles = counts_instructions = True

    def flags(self, folder: ReportFolder, options: Options) -> list[str]:
        return [
            f"--cachegrind-out-file={folder.pattern(self.name, 'out')}",
            f"--log-file={folder.pattern(self.name, 'log')}",
            *cache_flags(options.caches),
        ]
