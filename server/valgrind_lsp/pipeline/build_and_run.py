"""Build a target, and run one tool on it."""

import asyncio
import logging
import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from valgrind_lsp.model.notes import (
    Note,
    ReachIsApproximate,
    UnoptimisedProfile,
    WhichBuild,
)
from valgrind_lsp.model.problem import BuildFailed, Problem
from valgrind_lsp.model.result import Result
from valgrind_lsp.pipeline.hidden_races import with_hidden_races
from valgrind_lsp.pipeline.launch import Launch
from valgrind_lsp.pipeline.options import RunOptions
from valgrind_lsp.pipeline.sanitizing import run_sanitized
from valgrind_lsp.pipeline.selection import Selection
from valgrind_lsp.pipeline.suites import SuiteRun, runs_as_tests
from valgrind_lsp.pipeline.tracing import run_traced
from valgrind_lsp.pipeline.under_valgrind import run_under_valgrind
from valgrind_lsp.pipeline.verdict import refusal
from valgrind_lsp.run.binary import inspect_binary
from valgrind_lsp.run.installation import NO_SANITIZER_RUNTIME, find_valgrind
from valgrind_lsp.run.process import Runner
from valgrind_lsp.run.stdin import open_input
from valgrind_lsp.targets.choosing import Candidates, no_program_contains, one_of
from valgrind_lsp.targets.loose import LooseProgram
from valgrind_lsp.targets.projects.project import Discovery
from valgrind_lsp.targets.target import Built, Target, Unrelated, Variant
from valgrind_lsp.tools.common.tool import Program, Tool

_NO_RUNTIME = re.compile(r"(cannot find|No such file).*(asan|ubsan|tsan)|libclang_rt\.\w*san")

_log = logging.getLogger(__name__)


def variant_for(tool: Tool, options: RunOptions) -> Variant:
    is_profile = tool.counts_instructions
    return Variant(
        is_profile, options.opt_level, is_profile and options.may_optimise, tool.sanitizers
    )


async def build_for(
    target: Target, tool: Tool, options: RunOptions, runner: Runner, needing: Path | None = None
) -> Built:
    if not target.settings.launcher and not tool.runs_natively:
        find_valgrind(options.valgrind_path)  # No use building without it.
    _log.info("Target for %s: %s (%s)", tool.name, target.name, target.origin)
    try:
        return await target.build(runner, variant_for(tool, options), needing)
    except BuildFailed as failure:
        if tool.sanitizers and _NO_RUNTIME.search(failure.message):
            raise Problem(f"{tool.name} cannot run. {NO_SANITIZER_RUNTIME}") from None
        raise


async def build_one_of(
    candidates: Candidates, tool: Tool, options: RunOptions, discovery: Discovery
) -> tuple[Target, Built]:
    targets, needing = candidates.targets, candidates.needing
    if len(targets) > 1 and not all(target.is_loose for target in targets):
        name = discovery.answer(one_of([target.name for target in targets]))
        targets = [target for target in targets if target.name == name]
    fitting = {}
    for target in targets:  # Only the linker can tell which loose programs use a file.
        with suppress(Unrelated):
            built = await build_for(target, tool, options, discovery.runner, needing)
            fitting[target.name] = target, built
    if not fitting:
        raise no_program_contains(targets[0].workspace, needing or Path())
    name, *others = fitting
    return fitting[discovery.answer(one_of([name, *others])) if others else name]


async def program_of(target: Target, built: Built) -> Program:
    binary = await asyncio.to_thread(inspect_binary, built.program)
    return Program(
        replace(binary, is_wrapper=built.is_wrapper),
        built.texts,
        target.is_loose,
        target.can_be_sanitized,
    )


async def run_tool(
    target: Target,
    built: Built,
    tool: Tool,
    options: RunOptions,
    runner: Runner,
    selection: Selection | None = None,
) -> Result:
    """With no `selection`, all the tests run, and are remembered for a later one."""

    async def run_one(target: Target, built: Built, options: RunOptions) -> Result:
        program = await program_of(target, built)
        if refused := refusal(target, built, tool, program.binary):
            return refused
        source = options.stdin
        if target.settings.stdin and not isinstance(source, Path) and not options.typed:
            source = target.workspace.root / target.settings.stdin
        with open_input(source) as stdin:
            extras = await tool.prepare(program, options.valgrind_path or "valgrind", runner)
            launch = Launch(target, built, program, tool, extras, options, stdin)
            natively = run_sanitized if tool.sanitizers else run_traced
            run = natively if tool.runs_natively else run_under_valgrind
            return (await run(launch, runner)).with_notes(extras.notes)

    async def build_and_run(copy: Target, options: RunOptions) -> Result:
        return await run_one(copy, await build_for(copy, tool, options, runner), options)

    if runs_as_tests(target, built, options):
        if selection is None and not tool.profiles:
            selection = await asyncio.to_thread(Selection.of, target, options)
        result = await SuiteRun(target, built, tool, options, runner, selection).run(run_one)
    else:
        result = await run_one(target, built, options)
    if isinstance(target, LooseProgram) and tool.understands_openmp and not options.on_save:
        result = await with_hidden_races(result, target, built, options, build_and_run)
    if result.run.reach and built.build and built.build.optimised:
        result = result.with_notes([ReachIsApproximate()])
    return result.with_run(build=built.build).with_notes(_closing_notes(built, tool))


def _closing_notes(built: Built, tool: Tool) -> Iterator[Note]:
    yield from built.notes
    if built.build:
        yield WhichBuild(built.build.name)
        if tool.counts_instructions and built.build.optimised is False:
            yield UnoptimisedProfile()
    if tool.blind_spot:
        yield tool.blind_spot
