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
from valgrind_lsp.model.events import Step
from valgrind_lsp.model.problem import Cancelled, Problem
from valgrind_lsp.model.result import Result, Status
from valgrind_lsp.pipeline.launch import Launch
from valgrind_lsp.run.folders import run_folder
from valgrind_lsp.run.process import Outcome, Stop
from valgrind_lsp.run.valgrind import DEFAULT_ENVIRONMENT, ReportFolder
from valgrind_lsp.run.worker import offload
from valgrind_lsp.targets.target import Built, Target
from valgrind_lsp.tools.openmp.advice import advice
from valgrind_lsp.tools.openmp.counting import ThreadCounter, instructions_by_thread
from valgrind_lsp.tools.openmp.places import Places
from valgrind_lsp.tools.openmp.regions import is_static, parallelism
from valgrind_lsp.tools.tool import Preparation

COUNTING_SECONDS = 60

_NO_REGION = (
    "No OpenMP region was seen. Build with GCC and `-fopenmp`, with libgomp as a shared library "
    "(clang's libomp is not traced), and let the program end by returning or by `exit`."
)
_TIMES = "Times come from a native run, and vary with the machine's load."


async def run_traced(launch: Launch) -> Result:
    target, tool = launch.target, launch.tool
    launch.runner.tell(Step(f"{tool.activity} {target.name}", may_prompt=launch.may_prompt))
    with run_folder() as folder:
        # How threads wait is part of what is timed, so that stays as the user has it.
        theirs = {**os.environ, **target.settings.env}
        env = {name: theirs.get(name) for name in DEFAULT_ENVIRONMENT} | {
            "VALGRIND_LSP_TRACES": str(folder)
        }
        _, outcome, _ = await launch.run([], env=env)
        if outcome.stopped is Stop.CANCELLED:
            raise Cancelled
        judge = partial(_judged, target, launch.built, tool.name, launch.args, outcome, folder)
        result, wants_counts = await offload(judge, ReportFolder(folder).size(), launch.runner)
        if wants_counts and launch.stdin.rewind() and await _count(launch, folder):
            result, _ = await offload(judge, ReportFolder(folder).size(), launch.runner)
    return replace(result, lacked_input=launch.lacked_input)


async def _count(timed: Launch, folder: Path) -> bool:
    options = replace(
        timed.options, timeout=min(timed.options.timeout or COUNTING_SECONDS, COUNTING_SECONDS)
    )
    launch = replace(timed, tool=ThreadCounter(), extras=Preparation(), options=options)
    launch.runner.tell(Step(f"{launch.tool.activity} {launch.target.name}"))
    with suppress(Problem):  # Without Valgrind there are still the times.
        reports = ReportFolder(folder, bool(launch.target.settings.launcher))
        _, outcome, _ = await launch.run(launch.valgrind_words(reports), quiet=True)
        return outcome.stopped is None
    return False


def _judged(
    target: Target, built: Built, tool: str, args: tuple[str, ...], outcome: Outcome, folder: Path
) -> tuple[Result, bool]:
    """And whether any region has a static schedule."""
    ownership = Ownership(target.workspace)
    texts, entry = Texts(ownership, built.texts), find_entry(built.texts)
    result = Result(
        tool=tool,
        root=target.workspace.root,
        status=Status.COMPLETED,
        notes=built.notes,
        command=(str(built.program), *args),
        exit_code=None if outcome.stopped else outcome.exit_code,
        target=target.name,
        entry=entry,
    )
    traces = [read_trace(file) for file in folder.glob("*.trace")]
    if outcome.stopped or outcome.exit_code < 0 or not traces:
        status, problem = _without_a_trace(outcome)
        return replace(result, status=status, problem=problem), False
    places = Places([site for trace in traces for site in trace.sites], ownership, texts)
    counted = [file for file in folder.glob("*.out-*") if file.stat().st_size]
    run = parallelism(traces, places, instructions_by_thread(counted))
    faults = list(advice(run, entry))
    if outcome.exit_code != (expected := target.settings.expect_exit or 0):
        faults.append(unexpected_exit(outcome.exit_code, expected, entry))
    notes = [
        _TIMES + " Imbalance by instructions does not." * any(r.instructions for r in run.regions)
    ]
    notes += ["Tasks run inside barriers, so their time shows as waiting."] * any(
        r.has_tasks for r in run.regions
    )
    notes += ["The timeline holds only the start of the run; the totals are whole."] * run.is_cut
    findings = tuple(place(faults, ownership, texts))
    result = replace(
        result,
        parallelism=run,
        findings=findings,
        notes=(*notes, *built.notes),
        texts=texts.known(),
    )
    return result, any(
        is_static(region.location, places) and region.threads > 1 for region in run.regions
    )


def _without_a_trace(outcome: Outcome) -> tuple[Status, str]:
    if outcome.stopped:
        return Status.TIMED_OUT, "The program was stopped, so wrote no trace. Give it more time."
    if outcome.exit_code < 0:
        return Status.CRASHED, "The program crashed, so wrote no trace. Check its memory first."
    return Status.BLIND, _NO_REGION
