"""Follow a check's log, for what its reports leave out: the lines reached, and how children end."""

import asyncio
from collections.abc import Awaitable, Callable, Collection, Sequence
from contextlib import closing, nullcontext, suppress
from dataclasses import dataclass, field, replace
from pathlib import Path

from valgrind_lsp.engine.executors.collector import TRACE_CALLS, Collector, SystemCalls
from valgrind_lsp.engine.executors.hand_over import HandOver
from valgrind_lsp.engine.executors.launch import Exit, Launch
from valgrind_lsp.engine.live.inquiry import Asked, inquiry_into
from valgrind_lsp.findings.ownership import Ownership
from valgrind_lsp.findings.placing import Texts
from valgrind_lsp.model import notes
from valgrind_lsp.model.reach import Reach
from valgrind_lsp.model.result import Result
from valgrind_lsp.model.stack import Location
from valgrind_lsp.reach import recording
from valgrind_lsp.reach.recording import (
    CodeMaps,
    ReachRecorder,
    Recording,
    UnknownMachine,
    UnreadableLines,
)
from valgrind_lsp.system.binary import is_unoptimised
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
    asked: Asked = field(default_factory=Asked)
    was_handed_over: bool = False  # So its script has no report.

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
    launch: Launch,
    runner: Runner,
    reports: ReportFolder,
    watcher: Watcher | None,
    read_so_far: Callable[[Observed], Awaitable[Result]],
    hand_over: HandOver | None,
) -> tuple[Exit, Observed]:
    wants_lines = launch.tool.records_reach and not launch.is_repeat
    unknown = _why_not_recorded(launch) if wants_lines else None
    recorder = recorder_for(launch) if wants_lines and not unknown else None

    async def read(asked: Asked) -> Result:
        lines = await asyncio.to_thread(recorded, recorder) if recorder else None
        return await read_so_far(Observed(lines=lines, asked=asked))

    with closing(recorder) if recorder else nullcontext():
        async with inquiry_into(launch, runner, reports, read) as inquiry:

            async def run(flags: Sequence[str]) -> Exit:
                words = launch.valgrind_words(
                    reports, [*flags, *(inquiry.flags() if inquiry else ())]
                )
                last_look = inquiry.last_look if inquiry else None
                env = hand_over.variables(words) if hand_over else {}
                return await launch.run(
                    runner, () if env else words, env=env, watcher=watcher, last_look=last_look
                )

            ended, observed = await _observed(launch, reports, run, watcher, recorder)
    asked = inquiry.asked if inquiry else Asked()
    lines = observed.lines or unknown
    return ended, replace(observed, lines=lines, asked=asked, was_handed_over=bool(hand_over))


async def _observed(
    launch: Launch,
    reports: ReportFolder,
    run: Callable[[Sequence[str]], Awaitable[Exit]],
    watcher: Watcher | None,
    recorder: ReachRecorder | None,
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
    collector = Collector(reports, recorder.take if recorder else None)
    flags = [*recording.FLAGS] if recorder else []
    if launch.program.binary.starts_processes and not (reports.by_rank or _owns_the_log(launch)):
        flags.append(TRACE_CALLS)
    with collector.collecting():
        ended = await run(flags)
    if recorder is None:
        return ended, Observed(collector.calls)
    if watcher and recorder.is_busy:  # The findings need not wait for the lines.
        await watcher()
    if not collector.is_log_whole:
        return ended, Observed(collector.calls, notes.RankStartedAProgram())
    return ended, Observed(collector.calls, await asyncio.to_thread(recorded, recorder))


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
