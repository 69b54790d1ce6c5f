"""Decide what a finished run proves, and what the user should know about it.

Invariant: a run that could not check the program is never `completed`.
"""

import signal
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace

from valgrind_lsp.analysis.ownership import Ownership
from valgrind_lsp.analysis.placing import Texts
from valgrind_lsp.formats.reading import Parsed
from valgrind_lsp.model import notes
from valgrind_lsp.model.notes import Note, Obstacle
from valgrind_lsp.model.problem import Problem
from valgrind_lsp.model.result import Result, Run, Status, Verdict
from valgrind_lsp.model.stack import Location
from valgrind_lsp.pipeline.children import about_children
from valgrind_lsp.pipeline.interpretation import OwnRun, interpret, started_programs
from valgrind_lsp.pipeline.launch import Ending, Launch
from valgrind_lsp.pipeline.observing import Observed
from valgrind_lsp.pipeline.suppressing import with_accounts
from valgrind_lsp.run.binary import Binary, inspect_binary
from valgrind_lsp.run.confinement import is_enforced, mentions_refused_write
from valgrind_lsp.run.process import Stop
from valgrind_lsp.run.scratch import MAX_WRITTEN_BYTES
from valgrind_lsp.run.symptoms import (
    bad_suppression_in,
    obstacle_in_binary,
    obstacle_in_log,
    warnings_in_log,
)
from valgrind_lsp.run.valgrind import ReportFolder
from valgrind_lsp.targets.target import Built, Target
from valgrind_lsp.tools.common.tool import Tool
from valgrind_lsp.workspace.files import modified, real_path
from valgrind_lsp.workspace.folders import cache_folder

_NOTABLE_MAPPING = 1_000_000  # Bytes. The loader and the C library map a little for themselves.


def refusal(target: Target, built: Built, tool: Tool, binary: Binary) -> Result | None:
    """The result for a program that the tool cannot see into."""
    if tool.sanitizers:
        return None
    obstacle = obstacle_in_binary(binary, needs_dynamic_linking=not tool.counts_instructions)
    if obstacle is None:
        return None
    command = (str(built.program),)
    run = Run(tool.name, target.workspace.root, target.name, command=command, texts=built.texts)
    return Result(run, Verdict.prevented_by(obstacle))


def judge(launch: Launch, ending: Ending, reports: ReportFolder, observed: Observed) -> Result:
    target, built, tool, outcome = launch.target, launch.built, launch.tool, ending.outcome
    ownership = Ownership(target.workspace)
    parsed, unread = _read(reports, ownership)
    binaries = _own_binaries(launch, ending, parsed)
    for binary in binaries:
        if refused := refusal(target, built, tool, binary):
            return refused
    log, stderr = reports.log(), "" if _has_finished(parsed) else outcome.output
    _raise_for_bad_suppression(f"{log}\n{stderr}", target, reports)
    obstacle = _valgrinds_limit(launch, ending, parsed, obstacle_in_log(log, stderr))
    has_exited = not (obstacle or ending.stopped) and outcome.exit_code >= 0
    run = OwnRun(
        built.texts,
        interrupted=bool(obstacle or ending.stopped),
        our_signals=list(_our_signals(ending, obstacle)),
        exit_code=outcome.exit_code if has_exited and _has_finished(parsed) else None,
        expected_exit=target.settings.expect_exit or 0,
        has_debug_info=all(binary.has_debug_info for binary in binaries),
        is_hosted=launch.program.binary.is_host and not binaries,
        switches_stacks=launch.program.binary.switches_stacks,
        reach=observed.reach(_crash_lines(parsed, ownership)),
    )
    result = interpret(ownership, tool.name, parsed, run)
    obstacle = obstacle or interruption(launch, ending) or _silence(tool, ending, parsed, unread)
    if obstacle:
        result = result.prevented_by(obstacle)
    elif not tool.profiles:
        result = _with_children(result, launch, ending, parsed, observed)
    if binaries and not any(binary.has_debug_info for binary in binaries):
        names = tuple(binary.path.name for binary in binaries)
        if result.has_content or result.verdict.problem:
            result = result.with_notes([notes.FindingsLackLines(names)])
        else:
            result = result.prevented_by(notes.NoDebugInfo(names))
    result = _with_reached_texts(observed.with_reach(result, run.reach), ownership)
    result = with_what_ran(result, launch, ending)
    if heap := result.heap:
        result = replace(result, measurement=replace(heap, target=target.name))
        if observed.mapped > max(heap.peak, _NOTABLE_MAPPING):
            result = result.with_notes([notes.MappingsUnseen(observed.mapped)], first=True)
    result = with_accounts(result, parsed.reports, target.workspace)
    caveats = [*doubts_about(launch, ending, result, run), *warnings_in_log(log)]
    return result.with_notes([*caveats, *tool.caveats(launch.program)], first=True)


def with_what_ran(result: Result, launch: Launch, ending: Ending) -> Result:
    target, built, outcome = launch.target, launch.built, ending.outcome
    own = () if target.is_loose else (built.program, *built.libraries)
    return result.with_run(
        command=(str(built.program), *launch.args),
        exit_code=None if ending.stopped or result.status is Status.FAILED else outcome.exit_code,
        target=target.name,
        outdated=_is_outdated(built),
        output=outcome.output,
        binaries={path: modified(path) for path in own},
    )


def _read(reports: ReportFolder, ownership: Ownership) -> tuple[Parsed, Obstacle | None]:
    """What the other reports hold is still shown if one cannot be read."""
    parsed, unread = Parsed(is_own=ownership.may_start_own_function), None
    for file in reports.reports():
        try:
            parsed.read(file)
        except Problem as problem:
            unread = notes.ReportUnreadable(problem.message.replace(f"{reports.path}/", ""))
    return parsed, unread


def _valgrinds_limit(
    launch: Launch, ending: Ending, parsed: Parsed, in_log: Obstacle | None
) -> Obstacle | None:
    if any(report.new_failed for report in parsed.reports):
        return notes.NewFailed()
    if isinstance(in_log, notes.UnknownInstruction):
        # A program may try an instruction and catch SIGILL, to learn what the processor has.
        has_died = any(r.signal and r.signal.name == "SIGILL" for r in parsed.reports)
        expected = launch.target.settings.expect_exit or 0
        if ending.outcome.exit_code == expected and not has_died:
            return None
    return in_log


def _with_children(
    result: Result, launch: Launch, ending: Ending, parsed: Parsed, observed: Observed
) -> Result:
    follows_all = launch.program.binary.is_host
    for note in about_children(parsed.reports, observed.calls, ending, follows_all=follows_all):
        if isinstance(note, Obstacle) and result.status is Status.COMPLETED:
            result = result.prevented_by(note)
        elif note != result.verdict.problem:
            result = result.with_notes([note])
    return result


def _crash_lines(parsed: Parsed, ownership: Ownership) -> set[Location]:
    stacks = (ownership.resolved_stack(r.signal.stack) for r in parsed.reports if r.signal)
    return {at for stack in stacks if (at := ownership.location(stack))}


def _with_reached_texts(result: Result, ownership: Ownership) -> Result:
    if not result.run.reach:
        return result
    texts = Texts(ownership, result.texts)
    texts.read(result.run.reach.paths())
    return result.with_run(texts=texts.known())


def _raise_for_bad_suppression(log: str, target: Target, reports: ReportFolder) -> None:
    if (problem := bad_suppression_in(log)) and (at := problem.location):
        is_our_copy = at.path.parent == reports.path
        file = target.workspace.suppression_files()[int(at.path.stem)] if is_our_copy else at.path
        raise Problem(problem.message, Location(file, at.line))


def _own_binaries(launch: Launch, ending: Ending, parsed: Parsed) -> list[Binary]:
    """The user's executables that ran, which a wrapper script hides until now."""
    if not launch.program.binary.is_host:
        return [launch.program.binary]
    binaries = []
    for name in started_programs(parsed):
        with suppress(Problem):  # It was named from another folder, or has been deleted.
            binaries.append(inspect_binary(ending.command.cwd / name))
    if launch.built.is_wrapper:  # A test's script may also use tools from anywhere.
        binaries = [each for each in binaries if real_path(each.path) in launch.built.libraries]
    return [binary for binary in binaries if not binary.is_host]


def _has_finished(parsed: Parsed) -> bool:
    return any(report.complete for report in parsed.reports) or bool(parsed.profiles)


def _our_signals(ending: Ending, obstacle: Obstacle | None) -> Iterator[str]:
    """Those that we or Valgrind sent, which are no crash of the program's."""
    if ending.stopped or ending.outcome.exit_code != -signal.SIGTERM:
        yield "SIGTERM"
    if ending.stopped and ending.command.stops_on_interrupt:
        yield "SIGINT"
    if ending.scratch:
        yield "SIGXFSZ"
    if obstacle:
        yield "SIGILL"


def interruption(launch: Launch, ending: Ending) -> Obstacle | None:
    name, missed_leaks = launch.target.name, launch.tool.finds_leaks
    match ending.stopped:
        case Stop.TIMED_OUT:
            return notes.TimedOut(name, ending.command.timeout or 0, missed_leaks)
        case Stop.CANCELLED:
            return notes.RunCancelled(missed_leaks)
        case Stop.WROTE_TOO_MUCH:
            return notes.WroteTooMuch(name, MAX_WRITTEN_BYTES >> 20, missed_leaks)
    return None


def _silence(
    tool: Tool, ending: Ending, parsed: Parsed, unread: Obstacle | None
) -> Obstacle | None:
    """Valgrind ended by itself and reported nothing, or less than it should."""
    outcome = ending.outcome
    last_words = " ".join(outcome.output.strip().split("\n")[-3:])[-400:].rstrip(".")
    if outcome.disk_was_full:  # Valgrind drops what it cannot write, and says nothing.
        return notes.DiskFull(cache_folder())
    if outcome.exit_code == -signal.SIGKILL and not _has_finished(parsed):
        return notes.ValgrindKilled(tool.finds_leaks)
    if unread:
        return unread
    if not parsed.reports and not parsed.profiles:
        return notes.ValgrindDidNotStart(last_words, outcome.exit_code)
    if outcome.exit_code == 127 and "error while loading shared libraries" in last_words:
        return notes.LibraryNotLoaded(last_words)
    if tool.profiles and not parsed.profiles:
        return notes.ValgrindKilled()
    return None


def doubts_about(launch: Launch, ending: Ending, result: Result, run: OwnRun) -> Iterator[Note]:
    name, has_crashed = launch.target.name, result.status is Status.CRASHED
    gave_up = run.exit_code not in (None, run.expected_exit)
    went_wrong = gave_up or has_crashed
    if ending.lacked_input:
        yield notes.LackedInput(name)
    elif gave_up and not has_crashed:
        yield notes.ExitedEarly(name, run.exit_code or 0)
    if scratch := ending.scratch:
        missing = scratch.missed or (scratch.left_out if went_wrong else ())
        if missing:
            yield notes.FilesNotCopied(tuple(map(str, missing)))
    may_be_refused = mentions_refused_write(ending.outcome.output) or (
        went_wrong and launch.program.binary.may_write_files
    )
    if may_be_refused and ending.command.confinement and is_enforced():
        yield notes.WriteMayBeRefused(name, failed=went_wrong)
    if result.run.outdated:
        yield notes.OlderThanSource(name)


def _is_outdated(built: Built) -> bool:
    made = modified((built.libraries or (built.program,))[0])  # Not that of a library's host.
    return not built.is_fresh and any(modified(path) > made for path in built.texts)
