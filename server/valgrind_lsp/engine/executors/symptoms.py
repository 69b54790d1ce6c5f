"""Why Valgrind could not check a program or its children: seen in its file, or in the logs."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

from valgrind_lsp.engine.executors.collector import SystemCalls
from valgrind_lsp.engine.executors.launch import Exit
from valgrind_lsp.model import notes
from valgrind_lsp.model.notes import Note, Obstacle
from valgrind_lsp.model.problem import Problem
from valgrind_lsp.model.report import Report
from valgrind_lsp.model.stack import Location
from valgrind_lsp.system.binary import Binary, is_python, is_system_program
from valgrind_lsp.system.installation import install_advice
from valgrind_lsp.system.valgrind import is_valgrind
from valgrind_lsp.tools.tool import Tool


def obstacle_in_binary(binary: Binary, tool: Tool) -> Obstacle | None:
    if binary.sanitizer:
        return notes.SanitizerBuild(binary.path.name, binary.sanitizer)
    if binary.is_static and not tool.counts_instructions:
        return notes.StaticallyLinked(binary.path.name)
    return None


def obstacle_in_log(log: str, stderr: str) -> Obstacle | None:
    """`stderr` counts only where Valgrind wrote no report: otherwise it is the program's."""
    text = f"{log}\n{stderr}"
    if re.search(r"Possibly corrupted debuginfo file|debuginfo reader: Giving up", text):
        return notes.UnreadableDebugInfo()
    if "a function redirection" in text:
        return notes.NoLibcSymbols(install_advice("libc6-dbg"))
    if re.search(r"Private file creation failed|fd_hard_limit", text):
        return notes.HugeOpenFilesLimit()
    if "No space left on device" in log:
        return notes.DiskFull()
    if "Valgrind's memory management: out of memory" in text:
        return notes.OutOfMemory()
    if "Max number of threads is too low" in text:
        return notes.TooManyThreads()
    if instruction := re.search(r"unhandled instruction(?: bytes:)? ?(.*)", text):
        return notes.UnknownInstruction(instruction[1][:29].strip())
    return None


def bad_suppression_in(log: str) -> Problem | None:
    if bad := re.search(r'FATAL: in suppressions file "(.*)" near line (\d+):\n\S*\s*(.*)', log):
        message = f"Valgrind cannot read this suppression: {bad[3]}. Correct or remove the entry."
        return Problem(message, Location(Path(bad[1]), int(bad[2])))
    return None


def warnings_in_log(log: str) -> Iterator[Note]:
    if re.search(r"unhandled dwarf2 abbrev form|Serious error when reading debug info", log):
        yield notes.PartlyUnreadDebugInfo()
    if call := re.search(r"WARNING: unhandled \S+ syscall: (\d+)", log):
        yield notes.UnknownSystemCall(int(call[1]))


def with_ends_by_exec(reports: Sequence[Report], ended: Exit) -> list[Report]:
    """A process that becomes one of the system's programs leaves Valgrind with no closing words."""
    latest = dict(ended.outcome.use.started) if ended.outcome.use else {}
    native = {pid for pid, program in latest.items() if not is_valgrind(program)}
    return [replace(each, complete=True) if each.pid in native else each for each in reports]


def about_children(
    reports: Sequence[Report], calls: SystemCalls, ended: Exit, *, follows_all: bool
) -> Iterator[Note]:
    """With `follows_all`, every program that was started has a report, even the system's."""
    pids = {(report.rank, report.pid) for report in reports}
    finished = {(report.rank, report.pid) for report in reports if report.complete}
    latest = {(report.rank, report.pid): report for report in _in_order(reports)}
    for (rank, pid), report in latest.items():
        is_child = (rank, report.parent_pid) in pids or ended.outcome.had_stragglers
        if not is_child or pid is None or not _is_own(report):
            continue
        name, is_cut = Path(report.command[0]).name, (rank, pid) not in finished
        if is_cut and pid in calls.replaced:
            continue  # It became one of the system's programs.
        was_terminated = report.signal is not None and report.signal.name == "SIGTERM"
        if ended.outcome.had_stragglers and (is_cut or was_terminated):
            yield notes.DaemonStopped(name)
        elif is_cut:
            is_certain = calls.is_traced or follows_all or ended.outcome.use
            yield notes.ChildKilled(name) if is_certain else notes.ChildMayBeKilled(name)
        elif (code := calls.exit_codes.get(pid)) and (rank, report.parent_pid) in pids:
            is_noticed = report.parent_pid in calls.asked_for_a_status
            yield notes.ChildFailed(name, code) if is_noticed else notes.ChildGaveUp(name, code)


def _in_order(reports: Sequence[Report]) -> list[Report]:
    """A forked child's report, which has its parent's command, comes before those of its `exec`."""
    commands = {(report.rank, report.pid, report.command) for report in reports}
    return sorted(
        reports, key=lambda r: (r.complete, (r.rank, r.parent_pid, r.command) not in commands)
    )


def _is_own(report: Report) -> bool:
    """A system program's child may be the user's, but has a report of its own once it is."""
    program = Path(report.command[0]) if report.command else None
    return program is not None and not (is_python(program) or is_system_program(program))
