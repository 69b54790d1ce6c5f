"""Run an OpenMP program natively for its times, then under callgrind for its threads' shares."""

import os
from contextlib import suppress
from dataclasses import replace
from functools import partial
from pathlib import Path

from valgrind_lsp.analysis.ending import find_entry, unexpected_exit
from valgrind_lsp.analysis.ownership import Ownership
from valgrind_lsp.analysis.placing import Texts, place
from valgrind_lsp.formats.openmp_trace import read_trace
from valgrind_lsp.model import notes
from valgrind_lsp.model.events import Step
from valgrind_lsp.model.findings import Findings
from valgrind_lsp.model.problem import Cancelled, Problem
from valgrind_lsp.model.result import Result, Run, Verdict
from valgrind_lsp.pipeline.launch import Ending, Launch
from valgrind_lsp.run.folders import run_folder
from valgrind_lsp.run.process import Runner, Stop
from valgrind_lsp.run.scratch import MAX_WRITTEN_BYTES
from valgrind_lsp.run.valgrind import DEFAULT_ENVIRONMENT, ReportFolder
from valgrind_lsp.run.worker import offload
from valgrind_lsp.tools.common.tool import Preparation
from valgrind_lsp.tools.openmp.advice import advice
from valgrind_lsp.tools.openmp.counting import ThreadCounter, instructions_by_thread
from valgrind_lsp.tools.openmp.places import Places
from valgrind_lsp.tools.openmp.regions import is_static, parallelism

COUNTING_SECONDS = 60


async def run_traced(launch: Launch, runner: Runner) -> Result:
    target, tool = launch.target, launch.tool
    runner.tell(Step(f"{tool.activity} {target.name}", may_prompt=launch.may_prompt))
    with run_folder() as folder:
        # How threads wait is part of what is timed, so that stays as the user has it.
        theirs = {**os.environ, **target.settings.env}
        env = {name: theirs.get(name) for name in DEFAULT_ENVIRONMENT}
        ending = await launch.run(runner, [], env=env | {"VALGRIND_LSP_TRACES": str(folder)})
        if ending.stopped is Stop.CANCELLED:
            raise Cancelled
        judge = partial(_judge, launch, ending, folder)
        result, wants_counts = await offload(judge, ReportFolder(folder).size(), runner)
        if wants_counts and launch.stdin.rewind() and await _count(launch, runner, folder):
            result, _ = await offload(judge, ReportFolder(folder).size(), runner)
    return result


async def _count(timed: Launch, runner: Runner, folder: Path) -> bool:
    """Run it again under callgrind, for each thread's instructions. False if that failed."""
    timeout = min(timed.options.timeout or COUNTING_SECONDS, COUNTING_SECONDS)
    options = replace(timed.options, timeout=timeout)
    launch = replace(timed, tool=ThreadCounter(), extras=Preparation(), options=options)
    runner.tell(Step(f"{launch.tool.activity} {launch.target.name}"))
    with suppress(Problem):  # Without Valgrind there are still the times.
        reports = ReportFolder(folder, bool(launch.target.settings.launcher))
        ending = await launch.run(runner, launch.valgrind_words(reports), quiet=True)
        return ending.stopped is None
    return False


def _judge(launch: Launch, ending: Ending, folder: Path) -> tuple[Result, bool]:
    """Also gives whether any region has a static schedule, for which counts are worth having."""
    target, built, exit_code = launch.target, launch.built, ending.outcome.exit_code
    ownership = Ownership(target.workspace)
    texts, entry = Texts(ownership, built.texts), find_entry(built.texts)
    run = Run(
        launch.tool.name,
        target.workspace.root,
        target.name,
        command=(str(built.program), *launch.args),
        exit_code=None if ending.stopped else exit_code,
        entry=entry,
    )
    traces = [read_trace(file) for file in folder.glob("*.trace")]
    if ending.stopped or exit_code < 0 or not traces:
        return Result(run, Verdict.prevented_by(_why_no_trace(target.name, ending))), False
    places = Places([site for trace in traces for site in trace.sites], ownership, texts)
    counted = [file for file in folder.glob("*.out-*") if file.stat().st_size]
    threads = parallelism(traces, places, instructions_by_thread(counted))
    faults = list(advice(threads, entry))
    if exit_code != (expected := target.settings.expect_exit or 0):
        faults.append(unexpected_exit(exit_code, expected, entry))
    findings = Findings(tuple(place(faults, ownership, texts)))
    doubts = [notes.LackedInput(target.name)] if ending.lacked_input else []
    verdict = Verdict(notes=(*doubts, *threads.notes()))
    result = Result(replace(run, texts=texts.known()), verdict, findings, threads)
    regions = (region for region in threads.regions if region.threads > 1)
    return result, any(is_static(region.location, places) for region in regions)


def _why_no_trace(name: str, ending: Ending) -> notes.Obstacle:
    if ending.stopped is Stop.WROTE_TOO_MUCH:
        return notes.WroteTooMuch(name, MAX_WRITTEN_BYTES >> 20, missed_leaks=False)
    if ending.stopped:
        return notes.TimedOut(name, ending.command.timeout or 0)
    return notes.CrashedBeforeTrace() if ending.outcome.exit_code < 0 else notes.NoParallelRegion()
