"""`valgrind-lsp try-parallel`."""

import asyncio
import sys
from pathlib import Path

from valgrind_lsp.cli.delivery import CLEAN, FAULTY, NO_VERDICT
from valgrind_lsp.cli.progress import Progress
from valgrind_lsp.cli.run import query_for
from valgrind_lsp.cli.terminal import complain, console, plain
from valgrind_lsp.cli.text_result import print_findings
from valgrind_lsp.model.problem import as_problem
from valgrind_lsp.model.stack import Location
from valgrind_lsp.pipeline.build_and_run import build_one_of
from valgrind_lsp.pipeline.options import RunOptions
from valgrind_lsp.pipeline.trial import NoVerdict, TrialOutcome, try_in_parallel
from valgrind_lsp.present.notes import FrontEnd, worded
from valgrind_lsp.run.process import Runner
from valgrind_lsp.targets.choosing import candidates_for
from valgrind_lsp.targets.projects.project import Discovery
from valgrind_lsp.tools.common.catalogue import THREADS
from valgrind_lsp.workspace.workspace import real_path


def try_loop(file: Path, line: int, options: RunOptions) -> int:
    try:
        with Progress() as progress:
            verdict = asyncio.run(_try(file, line, options, Runner(progress)))
    except NoVerdict as nothing:
        complain(f"The trial gave no verdict. {worded(nothing.cause, FrontEnd.COMMAND_LINE)}")
        return NO_VERDICT
    except Exception as error:
        complain(str(as_problem(error)))
        return NO_VERDICT
    print_findings(console(sys.stdout), verdict.result)
    console(sys.stdout).print(plain(verdict.message, "bold"))
    return CLEAN if verdict.directive else FAULTY


async def _try(file: Path, line: int, options: RunOptions, runner: Runner) -> TrialOutcome:
    discovery = Discovery(runner)
    candidates = await candidates_for(query_for(str(file), tests=False), discovery)
    target, _ = await build_one_of(candidates, THREADS, options, discovery)
    return await try_in_parallel(target, Location(real_path(file), line), options, runner)
