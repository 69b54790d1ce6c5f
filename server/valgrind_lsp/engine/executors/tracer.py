"""Run an OpenMP program natively for its times, then under callgrind for its threads' shares."""

import os
from contextlib import suppress
from dataclasses import replace
from functools import partial
from pathlib import Path

from valgrind_lsp.engine.evidence import SHOWN, Evidence, Link, Proof, Refusal
from valgrind_lsp.engine.executors.launch import Executor, Exit, Launch, Show
from valgrind_lsp.engine.executors.symptoms import obstacle_in_binary
from valgrind_lsp.findings.ending import find_entry
from valgrind_lsp.findings.ownership import Ownership
from valgrind_lsp.findings.placing import Texts, place
from valgrind_lsp.model import notes
from valgrind_lsp.model.events import Step
from valgrind_lsp.model.finding import Findings
from valgrind_lsp.model.problem import Problem
from valgrind_lsp.model.result import Result, Run, Verdict
from valgrind_lsp.system.cache import run_folder
from valgrind_lsp.system.process import Runner, Stop
from valgrind_lsp.system.valgrind import DEFAULT_ENVIRONMENT, ReportFolder
from valgrind_lsp.system.worker import offload
from valgrind_lsp.tools.openmp.advice import advice
from valgrind_lsp.tools.openmp.regions import Places, is_static, parallelism
from valgrind_lsp.tools.openmp.trace import read_trace
from valgrind_lsp.tools.openmp.tracer import ThreadCounter, instructions_by_thread
from valgrind_lsp.tools.tool import Preparation

COUNTING_SECONDS = 60


class TracingExecutor(Executor):
    async def run(self, launch: Launch, runner: Runner, show: Show | None) -> Evidence | Refusal:
        if obstacle := obstacle_in_binary(launch.program.binary, launch.tool):
            return launch.refusal(obstacle)
        with run_folder() as folder:
            # How threads wait is part of what is timed, so that stays as the user has it.
            theirs = {**os.environ, **launch.target.settings.env}
            env = {name: theirs.get(name) for name in DEFAULT_ENVIRONMENT}
            ended = await launch.run(runner, [], env=env | {"VALGRIND_LSP_TRACES": str(folder)})
            reading = partial(_evidence, launch.ended, ended, folder)
            evidence, wants_counts = await offload(reading, ReportFolder(folder).size(), runner)
            if wants_counts and launch.stdin.rewind() and await _count(launch, runner, folder):
                evidence, _ = await offload(reading, ReportFolder(folder).size(), runner)
        return evidence


async def _count(timed: Launch, runner: Runner, folder: Path) -> bool:
    """Run it again under callgrind, for each thread's instructions. False if that failed."""
    limit = min(timed.timeout or COUNTING_SECONDS, COUNTING_SECONDS)
    launch = replace(
        timed, tool=ThreadCounter(), extras=Preparation(), timeout=limit, is_repeat=True
    )
    runner.tell(Step(f"{launch.tool.activity} {launch.batch.name}"))
    with suppress(Problem):  # Without Valgrind there are still the times.
        reports = ReportFolder(folder, bool(launch.target.settings.launcher))
        ended = await launch.run(runner, launch.valgrind_words(reports))
        return ended.ending.stopped in (None, Stop.SERVED)
    return False


def _evidence(launch: Launch, ended: Exit, folder: Path) -> tuple[Evidence, bool]:
    """Also gives whether any region has a static schedule, for which counts are worth having."""
    ownership, ending = Ownership(launch.target.workspace), ended.ending
    texts, entry = Texts(ownership, launch.built.texts), find_entry(launch.built.texts)
    run = Run(launch.tool.name, ownership.workspace.root, entry=entry)
    traces = [read_trace(file) for file in folder.glob("*.trace")]
    if ending.stopped not in (None, Stop.SERVED) or ending.exit_code < 0 or not traces:
        silence = notes.CrashedBeforeTrace() if ending.exit_code < 0 else notes.NoParallelRegion()
        return launch.evidence(Result(run), ended, _proof(launch, silence)), False
    places = Places([site for trace in traces for site in trace.sites], ownership, texts)
    counted = [file for file in folder.glob("*.out-*") if file.stat().st_size]
    threads = parallelism(traces, places, instructions_by_thread(counted))
    findings = Findings(tuple(place(advice(threads, entry), ownership, texts)))
    verdict = Verdict(notes=tuple(threads.notes()))
    read = Result(replace(run, texts=texts.known()), verdict, findings, threads)
    is_worth_counting = any(is_static(r.location, places) for r in threads.regions if r.threads > 1)
    evidence = launch.evidence(read, ended, _proof(launch, SHOWN))
    return replace(evidence, ran_own_code=True), is_worth_counting


def _proof(launch: Launch, traced: Link) -> Proof:
    """A trace is written whole at the program's end, and only by the user's own regions."""
    return Proof(
        tool_could_go_on=SHOWN,
        watched_to_the_end=traced,
        all_was_read=traced,
        children_were_checked=SHOWN,
        own_code_was_checked=traced,
        built_from_the_text=launch.built_from_the_text(),
    )
