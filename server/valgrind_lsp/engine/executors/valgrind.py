"""Run a program under Valgrind, with its findings streamed, and read what it left."""

import asyncio
import signal
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from typing import cast

from valgrind_lsp.build.target import Target
from valgrind_lsp.engine.evidence import SHOWN, Evidence, Link, Proof, Refusal
from valgrind_lsp.engine.executors import symptoms
from valgrind_lsp.engine.executors.hand_over import (
    HandOver,
    give_up_on,
    hand_over_for,
    script_of,
    with_the_script,
)
from valgrind_lsp.engine.executors.launch import MAX_STREAMED_BYTES, Executor, Exit, Launch, Show
from valgrind_lsp.engine.executors.observing import Observed, run_observed
from valgrind_lsp.engine.interpretation import OwnRun, interpret, started_programs
from valgrind_lsp.findings.deaths import has_death_tests
from valgrind_lsp.findings.noise import is_gprofs_signal
from valgrind_lsp.findings.ownership import Ownership
from valgrind_lsp.findings.suppressions import beyond_valgrind
from valgrind_lsp.formats.reading import Parsed
from valgrind_lsp.model import notes
from valgrind_lsp.model.notes import Obstacle
from valgrind_lsp.model.problem import Problem
from valgrind_lsp.model.result import Result
from valgrind_lsp.model.stack import Location
from valgrind_lsp.system.binary import Binary, inspect_binary
from valgrind_lsp.system.cache import run_folder
from valgrind_lsp.system.process import Outcome, Runner, Stop
from valgrind_lsp.system.valgrind import ReportFolder, is_valgrind
from valgrind_lsp.system.worker import offload
from valgrind_lsp.tools.tool import Tool
from valgrind_lsp.workspace.config import words
from valgrind_lsp.workspace.files import real_path
from valgrind_lsp.workspace.folders import cache_folder

_NOTABLE_MAPPING = 1_000_000  # Bytes. The loader and the C library map a little for themselves.


class ValgrindExecutor(Executor):
    async def run(self, launch: Launch, runner: Runner, show: Show | None) -> Evidence | Refusal:
        if obstacle := symptoms.obstacle_in_binary(launch.program.binary, launch.tool):
            return launch.refusal(obstacle)
        async with hand_over_for(launch, runner) as hand_over:
            first = await self._run(launch, runner, show, hand_over)
        if not isinstance(first, Exit):
            return first
        give_up_on(launch)
        launch.stdin.rewind()
        afresh = launch.sandboxes and replace(launch.sandboxes, is_shared=False)
        second = await self._run(replace(launch, sandboxes=afresh), runner, show, None)
        assert not isinstance(second, Exit)
        if isinstance(second, Evidence) and not (second.read.has_faults or second.ending.stopped):
            has_changed = second.ending.exit_code and not first.ending.exit_code
            if has_changed and not afresh and second.proof.watched_to_the_end is SHOWN:
                return launch.refusal(notes.FailedOnSecondRun(launch.batch.name))
        return second

    async def _run(
        self, launch: Launch, runner: Runner, show: Show | None, hand_over: HandOver | None
    ) -> Evidence | Refusal | Exit:
        """Only its exit, if the hand-over missed some of the user's code."""
        with run_folder() as folder:
            reports = ReportFolder(folder, bool(launch.target.settings.launcher))
            watcher = _Stream(launch, reports, show).watch if show else None

            async def read_so_far(observed: Observed) -> Result:
                return await offload(
                    partial(_so_far, launch.ended, reports, observed), reports.size()
                )

            ended, observed = await run_observed(
                launch, runner, reports, watcher, read_so_far, hand_over
            )
            if hand_over and hand_over.has_missed_code(ended, reports):
                return ended
            launch.keep(reports)
            reading = partial(evidence_of, launch.ended, ended, reports, observed)
            return await offload(reading, reports.size(), runner)


@dataclass
class _Stream:
    """Shows the findings so far, whenever the reports have grown."""

    launch: Launch
    reports: ReportFolder
    show: Show
    read_bytes: int = 0

    async def watch(self) -> None:
        if self.read_bytes < (size := self.reports.size()) < MAX_STREAMED_BYTES:
            self.read_bytes = size
            with suppress(Problem):  # Too little is written yet to tell what it is.
                self.show(await asyncio.to_thread(_so_far, self.launch, self.reports, Observed()))


def _so_far(launch: Launch, reports: ReportFolder, observed: Observed) -> Result:
    """Of a program that still runs."""
    ownership, asked = Ownership(launch.target.workspace), observed.asked
    parsed, unread = _read(reports, ownership)
    if not asked.answered:
        parsed.profiles = []
    asked.amend(parsed)
    if unread and not (parsed.reports or parsed.profiles):
        raise Problem(str(unread))
    run = replace(
        _own_run(launch),
        interrupted=True,
        our_signals=("SIGINT", "SIGTERM"),
        is_hosted=launch.program.binary.is_host,  # It may have started none of the user's yet.
        reach=observed.reach(()),
        more_faults=asked.probe.faults,
    )
    read = interpret(ownership, launch.tool.name, parsed, run).with_notes(asked.remarks, first=True)
    return replace(read, run=replace(read.run, target=launch.batch.name, build=launch.built.build))


def _own_run(launch: Launch) -> OwnRun:
    texts, workspace = launch.built.texts, launch.target.workspace
    ours = () if launch.tool.profiles else beyond_valgrind(workspace, texts)
    return OwnRun(texts, binary=launch.program.binary, suppressions=ours)


def evidence_of(
    launch: Launch, ended: Exit, reports: ReportFolder, observed: Observed
) -> Evidence | Refusal:
    tool, binary, ownership = launch.tool, launch.program.binary, Ownership(launch.target.workspace)
    parsed, unread = _read(reports, ownership)
    (asked := observed.asked).amend(parsed)
    parsed.reports = symptoms.with_ends_by_exec(parsed.reports, ended)
    if observed.was_handed_over:
        parsed.reports = with_the_script(parsed.reports, launch, ended)
        observed.calls.asked_for_a_status.add(script_of(ended))  # As every shell does.
    binaries = _own_binaries(launch, ended, parsed)
    if obstacle := next(
        filter(None, (symptoms.obstacle_in_binary(b, tool) for b in binaries)), None
    ):
        return launch.refusal(obstacle)
    has_finished = any(report.complete for report in parsed.reports) or bool(parsed.profiles)
    log, stderr = reports.log(), "" if has_finished else ended.outcome.output
    _raise_for_bad_suppression(f"{log}\n{stderr}", launch.target, reports)
    complaint = _complaint(launch, ended, parsed, symptoms.obstacle_in_log(log, stderr))
    crashes = (ownership.resolved_stack(r.signal.stack) for r in parsed.reports if r.signal)
    if any(map(is_gprofs_signal, parsed.reports)):  # It had called `exit`, with a status now lost.
        expected = launch.target.settings.expect_exit or 0
        ended = replace(ended, ending=replace(ended.ending, exit_code=expected))
    run = replace(
        _own_run(launch),
        interrupted=bool(complaint or ended.ending.stopped),
        our_signals=list(_our_signals(ended, complaint)),
        with_cases=launch.attribution,
        has_debug_info=all(each.has_debug_info for each in binaries),
        more_faults=asked.probe.faults,
        is_hosted=binary.is_host and not binaries,
        reach=observed.reach(set(filter(None, map(ownership.location, crashes)))),
    )
    read = observed.with_reach(interpret(ownership, tool.name, parsed, run), run.reach, ownership)
    if not tool.profiles:
        last_words = [r.signal.stack for r in parsed.reports if r.signal]
        read = launch.with_last_places(read, ended, asked.threads or last_words)
    if heap := read.heap:
        read = replace(read, measurement=replace(heap, target=launch.batch.name))
        if observed.mapped > max(heap.peak, _NOTABLE_MAPPING):
            read = read.with_notes([notes.MappingsUnseen(observed.mapped)], first=True)
    follows_all = binary.is_host
    about = symptoms.about_children(parsed.reports, observed.calls, ended, follows_all=follows_all)
    children = [] if tool.profiles or ended.ending.stopped or complaint else list(about)
    if ended.ending.stopped is Stop.SERVED and tool.finds_leaks:
        children += (each for each in about if isinstance(each, notes.ChildKilled))
    if has_death_tests(run.texts):  # Its parent judges the status of such a child.
        children = [each for each in children if not isinstance(each, notes.ChildFailed)]
    children += [] if observed.was_handed_over else _unfollowed(launch, ended.outcome)
    unchecked = next((each for each in children if isinstance(each, Obstacle)), None)
    has_seen_no_line = observed.saw_no_line(run.reach) and any(map(ownership.owns_path, run.texts))
    unanswered = asked.gap_in(parsed, launch.batch.name)
    proof = Proof(
        tool_could_go_on=complaint or SHOWN,
        watched_to_the_end=unanswered
        or _end(tool, ended.outcome, parsed, unread, has_finished=has_finished),
        all_was_read=cast("Obstacle | None", read.verdict.problem) or SHOWN,
        children_were_checked=unchecked or SHOWN,
        own_code_was_checked=_own_code(launch, binaries, has_seen_no_line=has_seen_no_line),
        built_from_the_text=launch.built_from_the_text(),
    )
    if (
        observed.saw_no_line(run.reach)
        and proof.own_code_was_checked is SHOWN
        and not run.interrupted
    ):
        read = read.with_notes([notes.NoLineSeen()])
    read = read.with_notes(each for each in children if each != unchecked)
    read = read.with_notes(asked.remarks)
    if (
        unanswered and ended.ending.stopped is not Stop.SERVED
    ):  # Else it is why there is no verdict.
        read = read.with_notes([unanswered])
    evidence = launch.evidence(
        read, ended, proof, reports.loaded() if launch.built.is_wrapper else ()
    )
    return replace(evidence, remarks=tuple(symptoms.warnings_in_log(log)))


def _unfollowed(launch: Launch, outcome: Outcome) -> list[notes.ChildNotFollowed]:
    """For a child that Valgrind follows, the kernel is asked to start Valgrind."""
    theirs = words(launch.target.settings.valgrind_args)
    if any(flag.startswith("--trace-children") for flag in theirs):
        return []
    own = (path for _, path, binary in launch.own_programs_in(outcome) if binary)
    return [notes.ChildNotFollowed(path.name) for path in own if not is_valgrind(path)]


def _own_code(launch: Launch, binaries: list[Binary], *, has_seen_no_line: bool) -> Link:
    if binaries and not any(each.has_debug_info for each in binaries):
        return notes.NoDebugInfo(tuple(each.path.name for each in binaries))
    # A test may well run only a dependency's code. It is the suite that has to run some of ours.
    return notes.NoOwnLineRan() if has_seen_no_line and not launch.batch.test else SHOWN


def _read(reports: ReportFolder, ownership: Ownership) -> tuple[Parsed, Obstacle | None]:
    """What the other reports hold is still shown if one cannot be read."""
    parsed, unread = Parsed(is_own=ownership.may_start_own_function), None
    for file in reports.reports():
        try:
            parsed.read(file)
        except Problem as problem:
            unread = notes.ReportUnreadable(problem.message.replace(f"{reports.path}/", ""))
    return parsed, unread


def _own_binaries(launch: Launch, ended: Exit, parsed: Parsed) -> list[Binary]:
    """The user's executables that ran, which a wrapper script hides until now."""
    if not launch.program.binary.is_host:
        return [launch.program.binary]
    binaries = []
    for name in started_programs(parsed):
        with suppress(Problem):  # It was named from another folder, or has been deleted.
            binaries.append(inspect_binary(ended.command.cwd / name))
    if launch.built.is_wrapper:  # A test's script may also use tools from anywhere.
        binaries = [each for each in binaries if real_path(each.path) in launch.built.libraries]
    return [binary for binary in binaries if not binary.is_host]


def _raise_for_bad_suppression(log: str, target: Target, reports: ReportFolder) -> None:
    if (problem := symptoms.bad_suppression_in(log)) and (at := problem.location):
        is_our_copy = at.path.parent == reports.path
        file = target.workspace.suppression_files()[int(at.path.stem)] if is_our_copy else at.path
        raise Problem(problem.message, Location(file, at.line))


def _complaint(
    launch: Launch, ended: Exit, parsed: Parsed, in_log: Obstacle | None
) -> Obstacle | None:
    if any(report.new_failed for report in parsed.reports):
        return notes.NewFailed()
    if isinstance(in_log, notes.UnknownInstruction):
        # A program may try an instruction and catch SIGILL, to learn what the processor has.
        has_died = any(r.signal and r.signal.name == "SIGILL" for r in parsed.reports)
        if ended.outcome.exit_code == (launch.target.settings.expect_exit or 0) and not has_died:
            return None
    return in_log


def _our_signals(ended: Exit, complaint: Obstacle | None) -> Iterator[str]:
    """Those that we or Valgrind sent, which are no crash of the program's."""
    if ended.ending.stopped or ended.outcome.exit_code != -signal.SIGTERM:
        yield "SIGTERM"
    if ended.ending.stopped and ended.command.stop_signal:
        yield "SIGINT"
    if complaint:
        yield "SIGILL"


def _end(
    tool: Tool, outcome: Outcome, parsed: Parsed, unread: Obstacle | None, *, has_finished: bool
) -> Link:
    last_words = " ".join(outcome.output.strip().split("\n")[-3:])[-400:].rstrip(".")
    if outcome.disk_was_full:  # Valgrind drops what it cannot write, and says nothing.
        return notes.DiskFull(f"The disk that holds {cache_folder()}")
    if outcome.exit_code == -signal.SIGKILL and not has_finished:
        return notes.ValgrindKilled(missed_leaks=tool.finds_leaks)
    if unread:
        return unread
    if not parsed.reports and not parsed.profiles:
        return notes.ValgrindDidNotStart(last_words or f"it ended with status {outcome.exit_code}")
    if outcome.exit_code == 127 and "error while loading shared libraries" in last_words:
        return notes.LibraryNotLoaded(last_words)
    if tool.profiles and not parsed.profiles:
        return notes.ValgrindKilled()
    return SHOWN if has_finished else notes.ReportCut()
