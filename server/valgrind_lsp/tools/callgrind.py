"""Callgrind: cachegrind's counts, with the calls and jumps that lead to them."""

from typing import ClassVar

from valgrind_lsp.run.valgrind import ReportFolder
from valgrind_lsp.tools.common.cost_profiler import CostProfiler
from valgrind_lsp.workspace.config import Options

SEPARATED_CALLERS = 3


class Callgrind(CostProfiler):
    name = "callgrind"
    action = "Profile"
    # Lazy binding puts the dynamic linker under the first call of each library function.
    environment: ClassVar[dict[str, str]] = {"LD_BIND_NOW": "1"}

    def flags(self, folder: ReportFolder, options: Options) -> list[str]:
        return [
            *super().flags(folder, options),
            "--dump-instr=yes",
            "--collect-jumps=yes",
            # Or a forked child's profile would repeat all that its parent had done.
            "--dump-before=fork",
            "--combine-dumps=yes",
            # Inclusive costs are exact only if the first level is kept apart from the rest.
            f"--separate-recs={max(options.recursion_levels, 2)}",
        ]

    def narrowing(self, function: str | None, *, by_callers: bool) -> tuple[str, ...]:
        flags = [f"--toggle-collect={function}"] if function else []
        if by_callers:
            flags.append(f"--separate-callers={SEPARATED_CALLERS}")
        return tuple(flags)


TOOL = Callgrind()
