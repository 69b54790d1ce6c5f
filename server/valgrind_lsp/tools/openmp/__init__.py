"""`--tool openmp`: a native run with our tracing library, as Valgrind runs one thread at a time."""

from typing import TYPE_CHECKING

from valgrind_lsp.tools.common.tool import Preparation, Program, Tool

if TYPE_CHECKING:  # Reading a report needs no processes, and asyncio is slow to import.
    from valgrind_lsp.run.process import Runner


class Tracer(Tool):
    name = "openmp"
    action = "Analyse OpenMP regions"
    activity = "Timing the threads of"
    profiles = counts_instructions = runs_natively = True

    async def prepare(self, program: Program, valgrind: str, runner: "Runner") -> Preparation:
        from valgrind_lsp.tools.openmp.libraries import preloading, tracing_library

        return Preparation(searches=preloading(await tracing_library(runner)))


TOOL = Tracer()
