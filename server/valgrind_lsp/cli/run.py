"""`valgrind-lsp run`."""

import asyncio
import shlex
import signal
import sys
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

from valgrind_lsp.cli.debugger import under_gdb
from valgrind_lsp.cli.progress import Progress
from valgrind_lsp.cli.since import with_missed_changes
from valgrind_lsp.model.problem import Problem
from valgrind_lsp.model.result import Result
from valgrind_lsp.pipeline.build_and_run import build_one_of, run_tool, variant_for
from valgrind_lsp.pipeline.options import RunOptions
from valgrind_lsp.run.process import Runner
from valgrind_lsp.run.tidying import cache_in_use_then_tidied
from valgrind_lsp.source.languages import is_code
from valgrind_lsp.targets.choosing import TargetQuery, candidates_for
from valgrind_lsp.targets.hosting import is_shared_library
from valgrind_lsp.targets.prebuilt import ConfiguredProgram
from valgrind_lsp.targets.projects import BUILD_SYSTEMS
from valgrind_lsp.targets.projects.project import BUILD_TWIN, HOST, TWIN, Discovery
from valgrind_lsp.tools.common.catalogue import TOOLS
from valgrind_lsp.tools.common.tool import Tool
from valgrind_lsp.workspace.config import CONFIG_NAME, words
from valgrind_lsp.workspace.git import commit_named
from valgrind_lsp.workspace.workspace import Workspace, find_root, real_path


def run_target(flags: dict[str, Any], baseline: Result | None) -> Result:
    tool = TOOLS[flags["tool"]]
    # A gate has to measure the kind of build that its baseline measured. A baseline that does not
    # name its build measured the one that checks use.
    was_optimised = build.optimised if baseline and (build := baseline.run.build) else None
    if flags["gdb"] and tool.runs_natively:
        raise Problem(f"gdb attaches through Valgrind, and {tool.name} runs without it.")
    query = query_for(flags["target"], flags["tests"])
    since = flags["since"]
    commit = None if since is None else commit_named(query.workspace.root, since)
    options = RunOptions(
        tool_flags=tool.narrowing(flags["function"], by_callers=flags["separate_callers"]),
        args=flags["args"],
        stdin=flags["stdin"] or (sys.stdin.fileno() if sys.stdin else None),
        timeout=flags["timeout"],
        opt_level=flags["opt_level"] or ("0" if was_optimised is False else None),
        may_optimise=baseline is None or bool(was_optimised),
        keep_reports=flags["keep_reports"],
        valgrind_path=flags["valgrind"],
        terminal=sys.stderr.isatty(),
        jobs=flags["jobs"],
        shard=flags["shard"],
        since=commit if query.tests else None,
    )
    with cache_in_use_then_tidied(), Progress() as progress:
        result = asyncio.run(_run(query, tool, options, Runner(progress), debugs=flags["gdb"]))
    return with_missed_changes(result, query.workspace, commit) if commit else result


def query_for(name: str | None, tests: bool) -> TargetQuery:
    cwd = Path.cwd()
    is_source = name and is_code(cwd / name) and (cwd / name).is_file()
    start = real_path(cwd / name).parent if name and is_source else cwd
    root = find_root(start)
    if root == start and not (root / CONFIG_NAME).exists() and not (root / ".git").exists():
        # A project that is not under git still holds the file, if the user stands in it.
        above = (
            folder for folder in reversed(start.parents) if folder.is_relative_to(real_path(cwd))
        )
        root = next((f for f in above if any(each.is_root(f) for each in BUILD_SYSTEMS)), root)
    return TargetQuery(Workspace.at(root), cwd, name=name, tests=tests)


async def _run(
    query: TargetQuery, tool: Tool, options: RunOptions, runner: Runner, *, debugs: bool
) -> Result:
    for signum in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        asyncio.get_running_loop().add_signal_handler(signum, runner.cancel)
    # Asking for a run is consent to a twin in the cache; nobody is here to answer anything else.
    given = {TWIN: [BUILD_TWIN], HOST: [shlex.join(options.args)] if options.args else []}
    discovery = Discovery(runner, given, optimised=variant_for(tool, options).optimised)
    candidates = await candidates_for(query, discovery)
    first = candidates.targets[0]
    is_library = isinstance(first, ConfiguredProgram) and is_shared_library(first.program)
    if is_library and options.args and not first.settings.host:
        candidates = replace(candidates, targets=[first.with_settings(host=list(options.args))])
    target, built = await build_one_of(candidates, tool, options, discovery)
    if tuple(words(target.settings.host)) == options.args:
        options = replace(options, args=None)
    run = partial(run_tool, target, built, tool, runner=runner)
    return await (under_gdb(target, built, options, runner, run) if debugs else run(options))
