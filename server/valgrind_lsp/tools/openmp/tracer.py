"""`--tool openmp`: a native run with our tracing library, as Valgrind runs one thread at a time."""

from pathlib import Path

from valgrind_lsp.model.problem import BuildFailed, Problem
from valgrind_lsp.run.process import Runner
from valgrind_lsp.run.valgrind import ReportFolder
from valgrind_lsp.tools.openmp.libraries import compiled, preloading
from valgrind_lsp.tools.tool import Preparation, Program, Tool
from valgrind_lsp.workspace.config import Options


class Tracer(Tool):
    name = "openmp"
    action = "Analyse OpenMP regions"
    activity = "Timing the threads of"
    profiles = counts_instructions = runs_natively = True

    def flags(self, folder: ReportFolder, options: Options) -> list[str]:
        return []

    async def prepare(self, program: Program, valgrind: str, runner: Runner) -> Preparation:
        return Preparation(searches=preloading(await tracing_library(runner)))


async def tracing_library(runner: Runner) -> Path:
    try:
        return await compiled("tracing", runner, ["-pthread", "-ldl"])
    except BuildFailed as failure:
        raise Problem(f"The tracing library cannot be built: {failure}. Check `CC`.") from None
