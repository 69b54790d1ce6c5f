"""`--tool openmp`: a native run for the threads' times, and callgrind for their instructions."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from valgrind_lsp.formats.reading import Parsed
from valgrind_lsp.system.valgrind import ReportFolder
from valgrind_lsp.tools.openmp.regions import Counted
from valgrind_lsp.tools.openmp.trace import Place
from valgrind_lsp.tools.profile.profilers import Callgrind
from valgrind_lsp.tools.tool import Preparation, Program, Tool
from valgrind_lsp.workspace.config import Options

if TYPE_CHECKING:  # Reading a report needs no processes, and asyncio is slow to import.
    from valgrind_lsp.system.process import Runner


class Tracer(Tool):
    """Measures the balance and the waiting of each OpenMP region, and draws a timeline.

    It needs GCC, with libgomp as a shared library, and a program that ends by itself. Times come
    from a native run, since Valgrind runs one thread at a time. Imbalance is the busiest thread's
    work over the mean, for each region. With static schedules it is counted in instructions, by a
    second run under callgrind; otherwise, or if that run needs over a minute, it is by time. Two
    loops of one region can cancel each other out, and then show only as waiting.
    """

    name = "openmp"
    action = "Analyse OpenMP regions"
    activity = "Timing the threads of"
    profiles = counts_instructions = runs_natively = True

    async def prepare(self, program: Program, valgrind: str, runner: "Runner") -> Preparation:
        from valgrind_lsp.build.preloads import preloading
        from valgrind_lsp.tools.openmp.libraries import tracing_library

        return Preparation(searches=preloading(await tracing_library(runner)))


class ThreadCounter(Callgrind):
    activity = "Counting the instructions of each thread of"

    def flags(self, folder: ReportFolder, options: Options) -> list[str]:
        return [*Tool.flags(self, folder, options), "--separate-threads=yes", "--dump-instr=yes"]


def instructions_by_thread(files: Sequence[Path]) -> dict[Place, Counted]:
    """Callgrind numbers threads as they start, which is the order of libgomp's team."""
    from valgrind_lsp.tools.profile.table import ADDRESS, CALLEE, FUNCTION  # Imports NumPy.

    counts: dict[Place, dict[int, Counter[int]]] = defaultdict(lambda: defaultdict(Counter))
    for file in files:
        profile = Parsed.of([file]).profiles[0].measurement
        if (trace := profile.trace) is None:
            continue
        for index, function in enumerate(profile.functions):
            if "._omp_fn." not in function.name or "'" in function.name:
                continue
            own = trace.instructions.where(trace.instructions.keys[:, FUNCTION] == index)
            if len(own.keys):
                calls = trace.calls.where(trace.calls.keys[:, FUNCTION] == index)
                place = Place(function.object or "", int(own.keys[:, ADDRESS].min()))
                by_address = counts[place][int(file.name.rpartition("-")[2])]
                for key, row in own:
                    by_address[key[ADDRESS]] += int(row[0])
                for key, row in calls:
                    # How long a thread spins in libgomp is up to Valgrind's scheduler.
                    if "libgomp" not in (profile.functions[key[CALLEE]].object or ""):
                        by_address[key[ADDRESS]] += int(row[1])
    return {place: [threads[n] for n in sorted(threads)] for place, threads in counts.items()}
