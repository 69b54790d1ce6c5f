"""`valgrind-lsp run`."""

import asyncio
import shlex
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
from valgrind_lsp.source.languages import is_code
from valgrind_lsp.targets.choosing import HOST, Wish, candidates_for
from valgrind_lsp.targets.projects.program import HostedLibrary
from valgrind_lsp.targets.projects.project import BUILD_TWIN, TWIN, Discovery
from valgrind_lsp.tools import TOOLS
from valgrind_lsp.tools.tool import Tool
from valgrind_lsp.workspace.workspace import Workspace, find_root, real_path


def run_target(
    name: str | None, tool: str, tests: bool, how: dict[str, Any], delivery: Delivery
) -> int:
    request = Request(**how, terminal=sys.stderr.isatty())
    if request.stdin is None and sys.stdin:
        request = replace(request, stdin=sys.stdin.fileno())
    try:
        with Progress() as progress:
            result = asyncio.run(_run(_wish(name, tests), TOOLS[tool], request, Runner(progress)))
    except Cancelled:
        result = Result(tool, find_root(Path.cwd()), Status.CANCELLED, "The run was cancelled.")
    except (Problem, OSError) as problem:
        result = Result(tool, find_root(Path.cwd()), Status.FAILED, str(problem))
    return delivery.deliver(result)


def _wish(name: str | None, tests: bool) -> Wish:
    cwd = Path.cwd()
    is_source = name and is_code(cwd / name) and (cwd / name).is_file()
    start = real_path(cwd / name).parent if name and is_source else cwd
    return Wish(Workspace.at(find_root(start)), cwd, name=name, tests=tests)


async def _run(wish: Wish, tool: Tool, request: Request, runner: Runner) -> Result:
    for signum in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        asyncio.get_running_loop().add_signal_handler(signum, runner.cancel)
    # Asking for a run is consent to a twin in the cache; nobody is here to answer anything else.
    given = {TWIN: [BUILD_TWIN], HOST: [shlex.join(request.args)] if request.args else []}
    discovery = Discovery(runner, given)
    candidates = await candidates_for(wish, discovery)
    target, built = await build_one_of(candidates, tool, request, discovery)
    if isinstance(target, HostedLibrary) and target.host == request.args:
        request = replace(request, args=None)
    return await run_tool(target, built, tool, request, runner)
