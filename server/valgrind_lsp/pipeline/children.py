"""Whether the program's child processes were checked to their ends."""

import shlex
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path

from valgrind_lsp.model import notes
from valgrind_lsp.model.notes import Note
from valgrind_lsp.model.report import Report
from valgrind_lsp.pipeline.launch import Ending
from valgrind_lsp.run.binary import is_python, is_system_program, linkage
from valgrind_lsp.run.system_calls import SystemCalls


def about_children(
    reports: Sequence[Report], calls: SystemCalls, ending: Ending, *, follows_all: bool
) -> Iterator[Note]:
    """With `follows_all`, every program that was started has a report, even the system's."""
    pids = {(report.rank, report.pid) for report in reports}
    finished = {(report.rank, report.pid) for report in reports if report.complete}
    latest = {(report.rank, report.pid): report for report in _in_order(reports)}
    for (rank, pid), report in latest.items():
        is_child = (rank, report.parent_pid) in pids or ending.outcome.had_stragglers
        if not is_child or pid is None or not _is_own(report):
            continue
        name, is_cut = Path(report.command[0]).name, (rank, pid) not in finished
        if is_cut and pid in calls.replaced:
            continue  # It became one of the system's programs.
        was_terminated = report.signal is not None and report.signal.name == "SIGTERM"
        if ending.outcome.had_stragglers and (is_cut or was_terminated):
            yield notes.DaemonStopped(name)
        elif is_cut:
            is_certain = calls.is_traced or follows_all
            yield notes.ChildKilled(name) if is_certain else notes.ChildMayBeKilled(name)
        elif (code := calls.exit_codes.get(pid)) and (rank, report.parent_pid) in pids:
            is_noticed = report.parent_pid in calls.asked_for_a_status
            yield notes.ChildFailed(name, code) if is_noticed else notes.ChildGaveUp(name, code)
    if not follows_all and (missed := _not_followed(reports, ending.command.cwd)):
        yield notes.ProgramsNotFollowed(missed)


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


def _not_followed(reports: Sequence[Report], cwd: Path) -> tuple[str, ...]:
    """Programs of the user's that a shell command names, and that Valgrind never saw start."""
    started = {Path(report.command[0]).name for report in reports if report.command}
    named: list[str] = []
    for script in (r.command[-1] for r in reports if r.command[1:2] == ("-c",) and not _is_own(r)):
        with suppress(ValueError):
            named += (word for word in shlex.split(script) if "/" in word)
    unseen = (cwd / word for word in dict.fromkeys(named) if Path(word).name not in started)
    return tuple(path.name for path in unseen if _is_own_executable(path))


def _is_own_executable(path: Path) -> bool:
    with suppress(OSError):  # A word may be too long for a path.
        linked = linkage(path) if path.is_file() and not is_system_program(path) else None
        return linked is not None and linked[0]
    return False
