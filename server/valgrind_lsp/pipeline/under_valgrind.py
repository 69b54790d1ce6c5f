"""Run a program under Valgrind, with its findings streamed, and once more if that adds to them."""

import asyncio
import math
import os
import shutil
import time
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial
from pathlib import Path

from valgrind_lsp.analysis.ownership import Ownership
from valgrind_lsp.formats.reading import Parsed
from valgrind_lsp.model.events import Interim, Listener, Step
from valgrind_lsp.model.notes import FoundOnSecondTry, TooManyThreads
from valgrind_lsp.model.problem import Cancelled, Problem
from valgrind_lsp.model.result import Result, Status
from valgrind_lsp.pipeline.interpretation import OwnRun, interpret
from valgrind_lsp.pipeline.launch import Launch
from valgrind_lsp.pipeline.observing import run_observed
from valgrind_lsp.pipeline.verdict import judge
from valgrind_lsp.run.folders import run_folder
from valgrind_lsp.run.process import Runner
from valgrind_lsp.run.replacing import draft_of
from valgrind_lsp.run.valgrind import ReportFolder
from valgrind_lsp.run.worker import offload

MAX_STREAMED_BYTES = 512 * 1024  # A larger report is read once, at the end.
SECOND_TRY_SECONDS = 10  # Or three times the first run, if that is longer.
MAX_THREADS = 5000  # Valgrind's own limit is 500.


async def run_under_valgrind(launch: Launch, runner: Runner) -> Result:
    tool, name = launch.tool, launch.target.name
    runner.tell(Step(f"{tool.activity} {name}", may_prompt=launch.may_prompt))
    if launch.cannot_be_repeated:
        return await _run_once(launch, runner, tool.detail_flags)
    start = time.monotonic()
    result = await _run_once(launch, runner, ())
    if isinstance(result.verdict.problem, TooManyThreads):
        # Room for more threads slows every run, so it is asked for only when it was lacking.
        flags = (*launch.extras.flags, f"--max-threads={MAX_THREADS}")
        launch = replace(launch, extras=replace(launch.extras, flags=flags))
        runner.tell(Step(f"{tool.activity} {name} again, with room for more threads"))
        launch.stdin.rewind()
        result = await _run_once(launch, runner, ())
    if _deserves_second_try(launch, result):
        return await _with_second_try(launch, runner, result, time.monotonic() - start)
    if result.verdict.problem or not tool.needs_detail(result):
        return result
    runner.tell(Interim(result))
    runner.tell(Step(f"Tracing where uninitialised values in {name} come from"))
    launch.stdin.rewind()
    with suppress(Cancelled):
        detailed = await _run_once(launch, runner, tool.detail_flags, is_repeat=True)
        return tool.with_detail(result, detailed)
    return result


def _deserves_second_try(launch: Launch, result: Result) -> bool:
    variables, theirs = (
        launch.extras.second_try,
        {*os.environ, *launch.built.env, *launch.target.settings.env},
    )
    is_clean = result.status is Status.COMPLETED and not result.findings
    return (
        bool(variables) and is_clean and not launch.options.on_save and theirs.isdisjoint(variables)
    )


async def _with_second_try(launch: Launch, runner: Runner, first: Result, seconds: float) -> Result:
    """Only its races count, since the program may not be meant for so many threads."""
    limit = min(launch.options.timeout or math.inf, max(SECOND_TRY_SECONDS, 3 * seconds))
    extras = replace(launch.extras, defaults={**launch.extras.defaults, **launch.extras.second_try})
    wider = replace(launch, extras=extras, options=replace(launch.options, timeout=limit))
    runner.tell(Step(f"{launch.tool.activity} {launch.target.name} again, with many threads"))
    launch.stdin.rewind()
    with suppress(Cancelled):
        second = await _run_once(wider, runner, (), is_repeat=True)
        races = [finding for finding in second.findings if finding.kind == "Race"]
        if races and second.status is not Status.CRASHED:
            settings = tuple(f"{name}={value}" for name, value in launch.extras.second_try.items())
            found = replace(first, findings=replace(second.findings, items=tuple(races)))
            return found.with_run(texts=second.texts).with_notes([FoundOnSecondTry(settings)])
    return first


async def _run_once(
    launch: Launch, runner: Runner, extra_flags: Sequence[str], *, is_repeat: bool = False
) -> Result:
    options = launch.options
    with run_folder() as folder:
        reports = ReportFolder(folder, bool(launch.target.settings.launcher))
        streams = options.streams and not is_repeat
        watcher = _Stream(launch, reports, runner.tell).watch if streams else None
        ending, observed = await run_observed(
            launch, runner, reports, extra_flags, watcher, is_repeat=is_repeat
        )
        if options.keep_reports and not is_repeat:
            keep_reports(reports, options.keep_reports)
        judging = partial(judge, launch, ending, reports, observed)
        return await offload(judging, reports.size(), runner)


def keep_reports(reports: ReportFolder, destination: Path) -> None:
    try:
        destination.mkdir(parents=True, exist_ok=True)
        for file in reports.written():
            with draft_of(destination / file.name) as draft:
                shutil.copyfile(file, draft)
    except OSError as error:
        raise Problem(f"Cannot keep the reports in {destination}: {error.strerror}.") from None


class _Stream:
    """Tells the findings so far, whenever the reports have grown."""

    def __init__(self, launch: Launch, reports: ReportFolder, tell: Listener) -> None:
        self._launch, self._reports, self._tell = launch, reports, tell
        self._read_bytes = 0

    async def watch(self) -> None:
        if self._read_bytes < (size := self._reports.size()) < MAX_STREAMED_BYTES:
            self._read_bytes = size
            with suppress(Problem):  # Too little is written yet to tell what it is.
                self._tell(Interim(await asyncio.to_thread(self._so_far)))

    def _so_far(self) -> Result:
        target, tool = self._launch.target, self._launch.tool
        ours = ("SIGINT", "SIGTERM", "SIGXFSZ")
        run = OwnRun(self._launch.built.texts, interrupted=True, our_signals=ours)
        parsed = Parsed(Parsed.of(self._reports.reports()).reports)
        result = interpret(Ownership(target.workspace), tool.name, parsed, run)
        return result.with_run(target=target.name)
