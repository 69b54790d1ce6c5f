"""Callgrind: cachegrind's counts, with the calls and jumps that lead to them."""

from typing import ClassVar

from valgrind_lsp.run.caches import cache_flags
from valgrind_lsp.run.valgrind import ReportFolder
from valgrind_lsp.tools.tool import Tool
from valgrind_lsp.workspace.config import Options

SEPARATED_CALLERS = 3


class Callgrind(Tool):
    name = "callgrind"
    action = "Profile"
    activity = "Profiling"
    profiles = counts_instructions = True
    # Lazy binding puts the dynamic linker under the first call of each library function.
    environment: ClassVar[dict[str, str]] = {"LD_BIND_NOW": "1"}

    def flags(self, folder: ReportFolder, options: Options) -> list[str]:
        return [
            f"--callgrind-out-file={folder.pattern(self.name, 'out')}",
            f"--log-file={folder.pattern(self.name, 'log')}",
            *cache_flags(options.caches),
            "--dump-instr=yes",
            "--collect-jumps=yes",
            # Inclusive costs are exact only if the first level is kept apart from the rest.
            f"--separate-recs={max(options.recursion_levels, 2)}",
        ]

    def narrowing(self, function: str | None, *, by_callers: bool) -> tuple[str, ...]:
        flags = [f"--toggle-collect={function}"] if function else []
        return (*flags, *[f"--separate-callers={SEPARATED_CALLERS}"] * by_callers)
