"""Decide what a finished run proves, and what the user should know about it.

Invariant: a run that could not check the program is never `completed`.
"""

import signal
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import reduce

from valgrind_lsp.analysis.ownership import Ownership
from valgrind_lsp.formats.reading import Evidence
from valgrind_lsp.model.problem import Problem
from valgrind_lsp.model.result import Result, Status
from valgrind_lsp.model.stack import Location
from valgrind_lsp.model.words import listed
from valgrind_lsp.pipeline.interpreting import OwnRun, interpret
from valgrind_lsp.pipeline.suppressing import with_accounts
from valgrind_lsp.run.binary import Binary, inspect_binary
from valgrind_lsp.run.confinement import is_enforced, mentions_refused_write
from valgrind_lsp.run.folders import disk_full
from valgrind_lsp.run.process import Command, Outcome, Stop
from valgrind_lsp.run.scratch import MAX_WRITTEN_BYTES, Scratch
from valgrind_lsp.run.symptoms import Obstacle, obstacle_in_binary, obstacle_in_log, warnings_in_log
from valgrind_lsp.run.valgrind import ReportFolder
from valgrind_lsp.targets.target import Built, Target
from valgrind_lsp.tools.tool import Program, Tool
from valgrind_lsp.workspace.files import modified, real_path
from valgrind_lsp.workspace.folders import cache_folder

_HOW_TO_FEED = (
    "Give it `args` or `stdin` in valgrind-lsp.toml, or run `valgrind-lsp run {name} "
    "--stdin FILE -- ARGUMENTS`."
)


@dataclass(frozen=True, slots=True)
class Attempt:
    """One launch of Valgrind that has ended."""

    target: Target
    built: Built
    program: Program
    tool: Tool
    command: Command
    args: tuple[str, ...]
    outcome: Outcome
    reports: ReportFolder
    scratch: Scratch | None
    lacked_input: bool

    @property
    def was_confined(self) -> bool:
        return self.command.confinement is not None and is_enforced()

    @property
    def stopped(self) -> Stop | None:
        if self.scratch and self.outcome.exit_code == -signal.SIGXFSZ:
            return Stop.WROTE_TOO_MUCH
        return self.outcome.stopped


def refused(target: Target, built: Built, tool: Tool, obstacle: Obstacle) -> Result:
    """The result for a program that there is no point in running."""
    return Result(
        tool=tool.name,
        root=target.workspace.root,
        status=obstacle.status,
        problem=obstacle.message,
        notes=built.notes,
        command=(str(built.program),),
        target=target.name,
        texts=built.texts,
    )


def judged(attempt: Attempt) -> Result:
    target, built, outcome = attempt.target, attempt.built, attempt.outcome
    ownership = Ownership(target.workspace)
    evidence = Evidence(is_own=ownership.owns_reported)
    for file in attempt.reports.reports():
        with suppress(Problem):  # A process killed as it started leaves a scrap of a file.
            evidence.read(file)
    log = attempt.reports.log()
    binaries = _binaries(attempt, evidence)
    for binary in binaries:
        if blind := obstacle_in_binary(
            binary, needs_dynamic_linking=not attempt.tool.counts_instructions
        ):
            return refused(target, attempt.built, attempt.tool, blind)
    obstacle = obstacle_in_log(log, "" if _has_finished(evidence) else outcome.output)
    exited = not (obstacle or attempt.stopped) and outcome.exit_code >= 0
    run = OwnRun(
        attempt.built.texts,
        interrupted=bool(obstacle or attempt.stopped),
        our_signals=_our_signals(attempt, obstacle),
        exit_code=outcome.exit_code if exited and _has_finished(evidence) else None,
        expected_exit=target.settings.expect_exit or 0,
        has_debug_info=all(binary.has_debug_info for binary in binaries),
        is_hosted=attempt.program.binary.is_host and not binaries,
    )
    result = interpret(ownership, attempt.tool.name, evidence, run)
    if obstacle and obstacle.location:
        file = obstacle.location.path
        if file.parent == attempt.reports.path:  # Our copy of it.
            file = target.workspace.suppression_files()[int(file.stem)]
        raise Problem(obstacle.message, Location(file, obstacle.location.line))
    lacks_lines = bool(binaries) and not any(binary.has_debug_info for binary in binaries)
    if ending := obstacle or _interruption(attempt) or _silence(attempt, evidence):
        result = replace(result, status=ending.status, problem=ending.message)
    elif lacks_lines and not (result.has_content or result.problem):
        result = replace(result, status=Status.BLIND, problem=_no_debug_info(binaries))
    result = replace(
        result,
        command=(str(attempt.built.program), *attempt.args),
        started=_started(evidence),
        exit_code=None if attempt.stopped or result.status is Status.FAILED else outcome.exit_code,
        target=target.name,
        outdated=_is_outdated(attempt.built),
        lacked_input=attempt.lacked_input,
        output=outcome.output,
        binaries={}
        if target.is_loose
        else {p: modified(p) for p in (built.program, *built.libraries)},
    )
    notes = (*warnings_in_log(log), *_notes(attempt, result))
    result = with_accounts(
        replace(result, notes=(), doubt=None), evidence.reports, target.workspace
    )
    if lacks_lines and result.status is not Status.BLIND:
        result = result.doubted(_no_debug_info(binaries))
    result = reduce(Result.doubted, list(_doubts(attempt, result, run)), result)
    return replace(result, notes=(*result.notes, *notes))


def _binaries(attempt: Attempt, evidence: Evidence) -> list[Binary]:
    """The user's executables that ran, which a wrapper script hides until now."""
    if not attempt.program.binary.is_host:
        return [attempt.program.binary]
    binaries = []
    for name in _started(evidence):
        with suppress(Problem):
            binaries.append(inspect_binary(attempt.command.cwd / name))
    if attempt.built.is_wrapper:  # A test's script may also use tools from anywhere.
        binaries = [each for each in binaries if real_path(each.path) in attempt.built.libraries]
    return [binary for binary in binaries if not binary.is_host]


def _started(evidence: Evidence) -> tuple[str, ...]:
    return tuple(dict.fromkeys(report.command[0] for report in evidence.reports if report.command))


def _has_finished(evidence: Evidence) -> bool:
    return any(report.complete for report in evidence.reports) or bool(evidence.profiles)


def _our_signals(attempt: Attempt, obstacle: Obstacle | None) -> list[str]:
    return [
        *(["SIGTERM"] if attempt.stopped or attempt.outcome.exit_code != -signal.SIGTERM else []),
        *(["SIGXFSZ"] if attempt.scratch else []),
        *(["SIGILL"] if obstacle else []),
    ]


def _interruption(attempt: Attempt) -> Obstacle | None:
    partial = attempt.tool.when_interrupted
    match attempt.stopped:
        case Stop.TIMED_OUT:
            return Obstacle(
                Status.TIMED_OUT,
                f"{attempt.target.name} was stopped after {attempt.command.timeout:g} seconds, so "
                f"{partial}. If it was not stuck, give it a longer `timeout` or a smaller input.",
            )
        case Stop.CANCELLED:
            return Obstacle(Status.CANCELLED, f"The run was cancelled, so {partial}.")
        case Stop.WROTE_TOO_MUCH:
            return Obstacle(
                Status.INCOMPLETE,
                f"{attempt.target.name} was stopped for writing more than "
                f"{MAX_WRITTEN_BYTES >> 20} MB, the limit for a run on save, so {partial}. "
                "A run that you start has no such limit.",
            )
    return None


def _silence(attempt: Attempt, evidence: Evidence) -> Obstacle | None:
    """Valgrind ended by itself and reported nothing, or less than it should."""
    last_words = " ".join(attempt.outcome.output.strip().split("\n")[-3:])[-400:].rstrip(".")
    if attempt.outcome.disk_was_full:  # Valgrind drops what it cannot write, and says nothing.
        return Obstacle(Status.INCOMPLETE, disk_full(cache_folder()).message)
    if attempt.outcome.exit_code == -signal.SIGKILL and not _has_finished(evidence):
        return Obstacle(
            Status.INCOMPLETE,
            f"Valgrind was killed, so {attempt.tool.when_interrupted}. If you did not kill it, "
            "the system may have run out of memory: try a smaller input.",
        )
    if not evidence.reports and not evidence.profiles:
        cause = last_words or f"it ended with status {attempt.outcome.exit_code}"
        return Obstacle(
            Status.FAILED,
            f"Valgrind did not start: {cause}. Check the program, `valgrind_args` and `launcher`.",
        )
    if attempt.tool.profiles and not evidence.profiles:
        return Obstacle(Status.INCOMPLETE, "Valgrind was killed before it wrote a profile.")
    if attempt.outcome.exit_code == 127 and "error while loading shared libraries" in last_words:
        return Obstacle(
            Status.FAILED, f"The program did not start: {last_words}. Set LD_LIBRARY_PATH in `env`."
        )
    return None


def _doubts(attempt: Attempt, result: Result, run: OwnRun) -> Iterator[str]:
    how_to_feed = _HOW_TO_FEED.format(name=attempt.target.name)
    gave_up = run.exit_code not in (None, run.expected_exit)
    if attempt.lacked_input:
        yield (
            "The program read standard input and was given none, so it was probably not "
            f"exercised. {how_to_feed}"
        )
    elif gave_up and result.status is not Status.CRASHED:
        yield (
            f"The program exited with status {run.exit_code}, so it was probably not exercised. "
            f"{how_to_feed} If that status is right, set `expect_exit`."
        )
    scratch, went_wrong = attempt.scratch, gave_up or result.status is Status.CRASHED
    if missing := scratch and (scratch.missed or (scratch.left_out if went_wrong else ())):
        yield (
            "A run on save uses a copy of the folder's small files, which left out "
            f"{listed(map(str, missing), most=4)}. A run that you start uses the real folder."
        )
    if _may_have_been_refused_a_write(attempt, went_wrong=went_wrong):
        yield (
            "A run on save cannot change your files, and a refused write may be why "
            f"{attempt.target.name} {'failed' if went_wrong else 'printed an error'}. To allow "
            'one, name its path in `writable = ["out/**"]`, in a target or under [defaults] in '
            "valgrind-lsp.toml. A run that you start may write anywhere."
        )
    if result.outdated:
        yield f"{attempt.target.name} is older than its source. Rebuild it, or set `build`."


def _may_have_been_refused_a_write(attempt: Attempt, *, went_wrong: bool) -> bool:
    if not attempt.was_confined:
        return False
    can_write = attempt.program.binary.may_write_files
    return mentions_refused_write(attempt.outcome.output) or (went_wrong and can_write)


def _notes(attempt: Attempt, result: Result) -> Iterator[str]:
    yield from attempt.tool.caveats(attempt.program)
    yield from result.notes
    yield from attempt.built.notes
    if attempt.tool.blind_spot and not result.findings and result.status is Status.COMPLETED:
        yield attempt.tool.blind_spot


def _no_debug_info(binaries: list[Binary]) -> str:
    return (
        f"{listed(binary.path.name for binary in binaries)} has no debug information, so nothing "
        "can be put on its lines. Build it with `-g`, and do not strip it."
    )


def _is_outdated(built: Built) -> bool:
    with suppress(OSError):
        made = (built.libraries or (built.program,))[0].stat().st_mtime  # Not a library's host.
        return not built.is_fresh and any(path.stat().st_mtime > made for path in built.texts)
    return False
