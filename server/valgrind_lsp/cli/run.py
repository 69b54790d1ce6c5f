"""`valgrind-lsp run`."""

import asyncio
import signal
import sys
from dataclasses import replace
from pathlib import Path
from typing import Any

from valgrind_lsp.cli.delivery import Delivery
from valgrind_lsp.cli.progress import Progress
from valgrind_lsp.model.problem import Cancelled, Problem
from valgrind_lsp.model.result import Result, Status
from valgrind_lsp.pipeline.request import Request
from valgrind_lsp.pipeline.running import build_one_of, run_tool
from valgrind_lsp.run.process import Runner
from valgrind_lsp.targets.choosing import candidates_for
from valgrind_lsp.tools import TOOLS
from valgrind_lsp.tools.tool import Tool
from valgrind_lsp.workspace.workspace import find_root


def run_target(name: str | None, tool: str, how: dict[str, Any], delivery: Delivery) -> int:
    request = Request(**how, terminal=sys.stderr.isatty())
    if request.stdin is None and sys.stdin:
        request = replace(request, stdin=sys.stdin.fileno())
    try:
        with Progress() as progress:
            result = asyncio.run(_run(name, TOOLS[tool], request, Runner(progress)))
    except Cancelled:
        result = Result(tool, find_root(Path.cwd()), Status.CANCELLED, "The run was cancelled.")
    except (Problem, OSError) as problem:
        result = Result(tool, find_root(Path.cwd()), Status.FAILED, str(problem))
    return delivery.deliver(result)


async def _run(name: str | None, tool: Tool, request: Request, runner: Runner) -> Result:
    for signum in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        asyncio.get_running_loop().add_signal_handler(signum, runner.cancel)
    candidates = await candidates_for(name, Path.cwd())
    target, built = await build_one_of(candidates, tool, request, runner)
    return await run_tool(target, built, tool, request, runner)
