"""Run a program under Valgrind, with its findings streamed, and once more if that adds to them."""

import asyncio
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial

from valgrind_lsp.analysis.ownership import Ownership
from valgrind_lsp.formats.reading import Evidence
from valgrind_lsp.model.events import Interim, Step
from valgrind_lsp.model.problem import Cancelled, Problem
from valgrind_lsp.model.result import Result
from valgrind_lsp.pipeline.interpreting import OwnRun, interpret
from valgrind_lsp.pipeline.keeping import keep_reports
from valgrind_lsp.pipeline.launch import Launch
from valgrind_lsp.pipeline.verdict import Attempt, judged
from valgrind_lsp.run.folders import run_folder
from valgrind_lsp.run.valgrind import ReportFolder
from valgrind_lsp.run.worker import offload

MAX_STREAMED_BYTES = 512 * 1024  # A larger report is read once, at the end.


async def run_checked(launch: Launch) -> Result:
    tool, tell, name = launch.tool, launch.runner.tell, launch.target.name
    tell(Step(f"{tool.activity} {name}", may_prompt=launch.may_prompt))
    is_only_run = launch.cannot_be_repeated
    result = await _attempt(launch, tool.detail_flags if is_only_run else (), is_first=True)
    if is_only_run or result.problem or not tool.needs_detail(result):
        return result
    tell(Interim(result))
    tell(Step(f"Tracing where uninitialised values in {name} come from"))
    launch.stdin.rewind()
    with suppress(Cancelled):
        return tool.with_detail(result, await _attempt(launch, tool.detail_flags, is_first=False))
    return result


async def _attempt(launch: Launch, extra_flags: Sequence[str], *, is_first: bool) -> Result:
    options = launch.options
    with run_folder() as folder:
        reports = ReportFolder(folder, bool(launch.target.settings.launcher))
        watcher = _Stream(launch, reports).watch if is_first and options.streams else None
        words = launch.valgrind_words(reports, extra_flags)
        command, outcome, scratch = await launch.run(words, watcher=watcher, quiet=not is_first)
        if options.keep_reports and is_first:
            keep_reports(reports, options.keep_reports)
        attempt = Attempt(
            target=launch.target,
            built=launch.built,
            program=launch.program,
            tool=launch.tool,
            command=command,
            args=launch.args,
            outcome=outcome,
            reports=reports,
            scratch=scratch,
            lacked_input=launch.lacked_input,
        )
        return await offload(partial(judged, attempt), reports.size(), launch.runner)


class _Stream:
    def __init__(self, launch: Launch, reports: ReportFolder) -> None:
        self._launch, self._reports = launch, reports
        self._read_bytes = 0

    async def watch(self) -> None:
        if self._read_bytes < (size := self._reports.size()) < MAX_STREAMED_BYTES:
            self._read_bytes = size
            with suppress(Problem):  # Too little is written yet to tell what it is.
                self._launch.runner.tell(Interim(await asyncio.to_thread(self._so_far)))

    def _so_far(self) -> Result:
        target, tool = self._launch.target, self._launch.tool
        run = OwnRun(self._launch.built.texts, interrupted=True, our_signals=("SIGTERM", "SIGXFSZ"))
        evidence = Evidence(Evidence.of(self._reports.reports()).reports)
        return replace(
            interpret(Ownership(target.workspace), tool.name, evidence, run), target=target.name
        )
