"""Follow a check's log, for what its reports leave out: the lines reached, and how children end."""

import asyncio
from collections.abc import Awaitable, Callable, Collection, Sequence
from contextlib import nullcontext, suppress
from dataclasses import dataclass, field, replace
from pathlib import Path

from valgrind_lsp.engine.executors.collector import TRACE_CALLS, Collector, SystemCalls
from valgrind_lsp.engine.executors.launch import Exit, Launch
from valgrind_lsp.engine.executors.thread_stacks import ThreadStacks
from valgrind_lsp.findings.ownership import Ownership
from valgrind_lsp.findings.placing import Texts
from valgrind_lsp.model import notes
from valgrind_lsp.model.reach import Reach
from valgrind_lsp.model.result import Result
from valgrind_lsp.model.stack import Location, Stack
from valgrind_lsp.reach import recording
from valgrind_lsp.reach.recording import (
    CodeMaps,
    ReachRecorder,
    Recording,
    UnknownMachine,
    UnreadableLines,
)
from valgrind_lsp.system.binary import is_unoptimised
from valgrind_lsp.system.cache import run_folder
from valgrind_lsp.system.process import Runner, Watcher
from valgrind_lsp.system.valgrind import ReportFolder
from valgrind_lsp.workspace.config import words
from valgrind_lsp.workspace.workspace import Workspace

# With one of these among the user's flags, the list of blocks is not ours to read.
_CONFLICTING_FLAGS = ("--log-", "--vex-guest-chase", "--trace-flags", "--trace-notbelow")


@dataclass(frozen=True, slots=True)
class Observed:
    calls: SystemCalls = field(default_factory=SystemCalls)
    lines: Recording | notes.ReachUnknown | None = None  # None if they were not asked for.
    mapped: int = 0  # The most bytes that `mmap` gave a process at once, if that was traced.
    threads: tuple[Stack, ...] = ()  # Where each was at the time limit, if we could ask.

    def saw_no_line(self, found: Reach | None) -> bool:
        return isinstance(self.lines, Recording) and not found

    def reach(self, crashes: Collection[Location]) -> Reach | None:
        return self.lines.reach(crashes) if isinstance(self.lines, Recording) else None

    def with_reach(self, result: Result, found: Reach | None, ownership: Ownership) -> Result:
        if found:
            texts = Texts(ownership, result.texts)
            texts.read(found.paths())
            return replace(result, run=replace(result.run, reach=found, texts=texts.known()))
        return result.with_notes([self.lines]) if isinstance(self.lines, notes.Note) else result


async def run_observed(
    launch: Launch, runner: Runner, reports: ReportFolder, watcher: Watcher | None
) -> tuple[Exit, Observed]:
    with run_folder() if _may_ask_for_threads(launch) else nullcontext() as folder:
        threads = ThreadStacks(folder, launch.request.valgrind_path) if folder else None

        async def run(flags: Sequence[str]) -> Exit:
            command = launch.valgrind_words(
                reports, [*flags, *(threads.flags() if threads else ())]
            )
            last_look = threads.ask if threads else None
            return await launch.run(runner, command, watcher=watcher, last_look=last_look)

        ended, observed = await _observed(launch, reports, run, watcher)
    return ended, replace(observed, threads=tuple(threads.stacks if threads else ()))


def _may_ask_for_threads(launch: Launch) -> bool:
    binary = launch.program.binary
    has_threads = binary.starts_threads or binary.uses_openmp or binary.is_host
    is_ours = not (launch.target.settings.launcher or launch.request.debugger_flags)
    return bool(launch.timeout) and has_threads and is_ours and not launch.tool.profiles


async def _observed(
    launch: Launch,
    reports: ReportFolder,
    run: Callable[[Sequence[str]], Awaitable[Exit]],
    watcher: Watcher | None,
) -> tuple[Exit, Observed]:
    if _traces_mappings(launch, reports):
        collector = Collector(reports, None)
        with collector.collecting():
            ended = await run([TRACE_CALLS, f"--log-file={reports.shared_log}"])
        with suppress(FileNotFoundError):  # A profiler's log is read as a report, for its crash.
            (reports.path / "valgrind.txt").rename(reports.path / f"{launch.tool.name}.log")
        return ended, Observed(mapped=collector.mappings.peak)
    if launch.tool.profiles:
        return await run(()), Observed()
    wants_lines = launch.tool.records_reach and not launch.is_repeat
    unknown = _why_not_recorded(launch) if wants_lines else None
    recorder = recorder_for(launch) if wants_lines and not unknown else None
    collector = Collector(reports, recorder.take if recorder else None)
    flags = [*recording.FLAGS] if recorder else []
    if launch.program.binary.starts_processes and not (reports.by_rank or _owns_the_log(launch)):
        flags.append(TRACE_CALLS)
    try:
        with collector.collecting():
            ended = await run(flags)
        if watcher and recorder and recorder.is_busy:  # The findings need not wait for the lines.
            await watcher()
        lines: Recording | notes.ReachUnknown | None = unknown
        if recorder:
            is_whole = collector.is_log_whole
            lines = (
                await asyncio.to_thread(recorded, recorder)
                if is_whole
                else notes.RankStartedAProgram()
            )
        return ended, Observed(collector.calls, lines)
    finally:
        if recorder:
            recorder.close()


def _traces_mappings(launch: Launch, reports: ReportFolder) -> bool:
    can_trace = not (reports.by_rank or _owns_the_log(launch))
    return launch.tool.misses_mappings and launch.program.binary.maps_memory and can_trace


def _why_not_recorded(launch: Launch) -> notes.ReachUnknown | None:
    if _owns_the_log(launch):
        return notes.LogIsTheUsers()
    # Recording can make optimised code seem to use an undefined value. Only a second run tells.
    build = launch.built.build
    if launch.cannot_be_repeated and not (build and build.optimised is False):
        return None if is_unoptimised(launch.built.program) else notes.OptimisedRunsOnce()
    return None


def _owns_the_log(launch: Launch) -> bool:
    flags = words(launch.target.settings.valgrind_args)
    return any(flag.startswith(_CONFLICTING_FLAGS) for flag in flags)


def code_maps_for(workspace: Workspace) -> CodeMaps:
    ownership = Ownership(workspace)

    def own_path(named: Path) -> Path | None:
        path = ownership.resolve_path(named)
        return path if ownership.owns_path(path) and path.is_file() else None

    return CodeMaps(own_path)


def recorder_for(launch: Launch) -> ReachRecorder:
    workspace, is_host = launch.target.workspace, launch.program.binary.is_host
    return ReachRecorder(
        launch.code_maps or code_maps_for(workspace),
        Ownership(workspace).suffixes.has_name,
        () if is_host else [launch.built.program],
    )


def recorded(recorder: ReachRecorder) -> Recording | notes.ReachUnknown:
    try:
        return recorder.finish()
    except UnknownMachine as error:
        return notes.UnknownProcessor(str(error))
    except UnreadableLines as error:
        return notes.LinesUnreadable(str(error))
