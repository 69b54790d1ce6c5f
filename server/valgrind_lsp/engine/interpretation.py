"""From what Valgrind wrote to findings and a profile, whoever started Valgrind."""

import re
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import chain
from pathlib import Path
from typing import TYPE_CHECKING

from msgspec import structs

from valgrind_lsp.findings import noise
from valgrind_lsp.findings.cross_check import shortfall
from valgrind_lsp.findings.deaths import has_death_tests, without_its_death
from valgrind_lsp.findings.ending import find_entry, with_crash
from valgrind_lsp.findings.mpi import without_mpi_noise
from valgrind_lsp.findings.noise import is_gprofs_signal
from valgrind_lsp.findings.ownership import Ownership, is_library_frame, is_system_binary
from valgrind_lsp.findings.placing import Scope, Texts, place
from valgrind_lsp.findings.silencing import Silencer
from valgrind_lsp.findings.suppressions import needed_to_silence, with_accounts
from valgrind_lsp.formats.reading import Parsed
from valgrind_lsp.formats.suppressions import Entry
from valgrind_lsp.model.finding import Fault, Findings
from valgrind_lsp.model.notes import (
    AmbiguousFiles,
    FramesLackLines,
    LeaksMayBeUnchecked,
    Note,
    Obstacle,
    OnlyRunnerChecked,
    OtherFilesOfThatName,
    OthersFindingsHidden,
    ReportCut,
    SanitizerGaveUp,
)
from valgrind_lsp.model.reach import Reach
from valgrind_lsp.model.report import Report
from valgrind_lsp.model.result import Result, Run, Verdict
from valgrind_lsp.model.status import Status
from valgrind_lsp.registry import TOOL_NAMES
from valgrind_lsp.tools.tool import Tool, load_tool
from valgrind_lsp.workspace.folders import cache_folder

if TYPE_CHECKING:
    from valgrind_lsp.system.binary import Binary

_RUNNER = re.compile(
    r"ctest|cmake|g?make|meson|ninja|cargo|fpm|bazel|libtool|(ba|da|z)?sh|.*\.sh"
    r"|env|timeout|mpi(run|exec)|srun"
)
_FAULT_SIGNALS = ("SIGSEGV", "SIGBUS", "SIGFPE", "SIGILL", "SIGABRT", "SIGTRAP", "SIGSYS")


@dataclass(frozen=True, slots=True)
class OwnRun:
    """What we know of a run that we started, beyond its reports."""

    texts: Mapping[Path, str] = field(default_factory=dict)
    interrupted: bool = False
    our_signals: Collection[str] = ("SIGTERM",)  # These are no crash of the program's.
    has_debug_info: bool = True
    is_hosted: bool = False  # By an interpreter, whose own errors are not the user's either.
    binary: "Binary | None" = None
    reach: Reach | None = None
    suppressions: Sequence[Entry] = ()  # Those that the tool has not applied itself.
    follows_memcheck: bool = False  # So what the user has told memcheck to hide stays hidden.
    with_cases: Callable[[Fault], Fault] = lambda fault: fault
    more_faults: Callable[[Scope], Iterable[Fault]] = lambda _: ()


def interpret(
    ownership: Ownership, tool_name: str, parsed: Parsed, run: OwnRun | None = None
) -> Result:
    texts = Texts(ownership, run.texts if run else {})
    if run and any(report.errors for report in parsed.reports):
        ownership.learn_one_liners(run.texts)
    reports = [ownership.resolved(report) for report in parsed.reports]
    unread = shortfall(reports)
    if run and run.suppressions:
        silencer = Silencer(run.suppressions, ownership, follows_memcheck=run.follows_memcheck)
        reports = list(map(silencer.without_suppressed, reports))
    foreign = run is None and not ownership.appears_in(reports)
    first = _first_processes(reports)
    if run and len(first) < len(reports) and has_death_tests(run.texts):
        reports = [r if r in first else without_its_death(r, run.texts) for r in reports]
    programs = _of_programs(reports, first if run else reports, ownership, foreign=foreign)
    gprofs = list(filter(is_gprofs_signal, programs))
    interrupted = sum(bool(each.signal) for each in programs) > len(gprofs) or bool(
        run and run.interrupted
    )
    scope = Scope(
        ownership,
        texts,
        foreign,
        interrupted,
        run is not None,
        run.binary if run else None,
        run.reach if run else None,
    )
    reader = "memcheck" if tool_name == "msan" else tool_name  # They find the same faults.
    tool = load_tool(reader) if reader in TOOL_NAMES else Tool()
    faults = _faults(tool, programs, scope)
    others = (e for r in reports if all(r is not each for each in programs) for e in r.errors)
    noise.count(noise.SYSTEM_PROGRAMS, scope, sum(e.kind != "Leak_StillReachable" for e in others))
    noise.count(noise.GPROF, scope, len(gprofs))
    notes = [*tool.notes(programs, scope), *noise.notes_on_noise(scope)]
    if run and run.has_debug_info and (run.is_hosted or any(map(ownership.owns_path, run.texts))):
        faults, folded = _with_others_folded(faults, ownership, leaks_only=not run.is_hosted)
        notes += folded
    crashed = [report for report in programs if _has_crashed(report, first, run or OwnRun())]
    for report in crashed:
        faults = with_crash(faults, report, ownership)
    entry = find_entry(run.texts) if run else None
    faults = [*map(run.with_cases, faults), *run.more_faults(scope)] if run else faults

    command, measurement = first[0].command if first else (), None
    if parsed.profiles:
        measured = tool.measure(parsed.profiles, scope)
        command, measurement = command or measured.command, measured.measurement
        faults += measured.advice
        notes += (*measurement.notes(), *measured.notes)
        texts.read(filter(ownership.owns_path, measurement.paths()))
    placed = tuple(place(faults, ownership, texts))
    findings = Findings(
        placed,
        errors=needed_to_silence(placed, (e for report in programs for e in report.errors)),
        suppressed=sum(sum(report.suppressed.values()) for report in programs),
    )
    notes += _about_files(ownership, findings if run is None or tool.sanitizers else Findings())
    if any(report.is_quiet for report in reports) and tool.finds_leaks:
        notes.append(LeaksMayBeUnchecked())
    verdict = Verdict(notes=tuple(notes))
    if any(report is each for report in crashed for each in first):
        verdict = replace(verdict, status=Status.CRASHED)
    elif gap := _gap_in(reports, parsed) or unread or (None if run else _only_runners(parsed)):
        verdict = Verdict.prevented_by(gap, notes)
    what_ran = Run(
        tool_name,
        ownership.workspace.root,
        valgrind_version=next((r.valgrind_version for r in reports if r.valgrind_version), None),
        command=command,
        started=started_programs(parsed),
        texts=texts.known(),
        entry=entry,
    )
    result = Result(what_ran, verdict, findings, measurement)
    return with_accounts(result, reports, ownership.workspace) if run else result


def started_programs(parsed: Parsed) -> tuple[str, ...]:
    return tuple(dict.fromkeys(report.command[0] for report in parsed.reports if report.command))


def _of_programs(
    reports: list[Report], certain: Sequence[Report], ownership: Ownership, *, foreign: bool
) -> list[Report]:
    """Those that are not of a shell or another helper. The `certain` ones are nobody else's."""
    own = (
        report
        for report in reports
        if any(report is each for each in certain) or not _is_anothers(report, ownership)
    )
    return [report for report in own if foreign or not _is_wrapper(report)] or reports


def _about_files(ownership: Ownership, findings: Findings) -> Iterator[Note]:
    if ambiguous := sorted(ownership.suffixes.ambiguous):
        yield AmbiguousFiles(tuple(ambiguous))
    if namesakes := sorted(ownership.suffixes.namesakes):
        yield OtherFilesOfThatName(tuple(namesakes))
    if bare := _programs_without_lines(findings):
        yield FramesLackLines(bare)


def _gap_in(reports: Sequence[Report], parsed: Parsed) -> Obstacle | None:
    if last_words := next((each.last_words for each in reports if each.last_words), None):
        return SanitizerGaveUp(last_words)
    return None if _is_complete(_first_processes(reports), parsed) else ReportCut()


def _faults(tool: Tool, reports: Sequence[Report], scope: Scope) -> list[Fault]:
    faults: list[Fault] = []
    for rank in dict.fromkeys(report.rank for report in reports):
        found = tool.faults([report for report in reports if report.rank == rank], scope)
        faults += (fault if rank is None else structs.replace(fault, rank=rank) for fault in found)
    return faults if scope.foreign else without_mpi_noise(faults, scope)


def _has_crashed(report: Report, first: Sequence[Report], run: OwnRun) -> bool:
    if report.signal is None or report.signal.name in run.our_signals or is_gprofs_signal(report):
        return False
    # A parent may end its workers with any signal.
    return report.signal.name in _FAULT_SIGNALS or any(report is each for each in first)


def _with_others_folded(
    faults: list[Fault], ownership: Ownership, *, leaks_only: bool
) -> tuple[list[Fault], list[Note]]:
    """Faults in which the user's code has no part become a note."""
    own: list[Fault] = []
    others: list[Fault] = []
    for fault in faults:
        stacks = (fault.stack, *(detail.stack for detail in fault.related))
        is_total = fault.kind == "Leak_DefinitelyLost" and not fault.stack  # It may be anyone's.
        is_own = is_total or any(map(ownership.owns, chain.from_iterable(stacks)))
        (own if is_own or (leaks_only and fault.bytes is None) else others).append(fault)
    leaked = sum(fault.bytes or 0 for fault in others)
    errors = sum(fault.bytes is None for fault in others)
    return own, [OthersFindingsHidden(leaked, errors)] if leaked or errors else []


def _is_wrapper(report: Report) -> bool:
    """The leaks of a shell that started the program are not the user's."""
    frames = set(chain.from_iterable(error.stack for error in report.errors))
    in_system_program = (frame.object and is_system_binary(frame.object) for frame in frames)
    return all(map(is_library_frame, frames)) and any(in_system_program)


def _is_anothers(report: Report, ownership: Ownership) -> bool:
    """Of a child such as an interpreter, which may be installed anywhere."""
    frames = set(chain.from_iterable(error.stack for error in report.errors))
    homes = ownership.workspace.root, cache_folder()
    objects = {Path(frame.object) for frame in frames if frame.object}
    is_built_here = any(path.is_relative_to(home) for path in objects for home in homes)
    is_interpreter = bool(report.command) and Path(report.command[0]).name.startswith("python")
    has_own_frames = any(map(ownership.owns, frames))
    return (
        bool(objects)
        and not has_own_frames
        and (is_interpreter or not is_built_here)
        and not report.signal
    )


def _only_runners(parsed: Parsed) -> OnlyRunnerChecked | None:
    """If all that was checked is there to start other programs."""
    commands = (() if parsed.profiles else report.command for report in parsed.reports)
    names = tuple(dict.fromkeys(Path(each[0]).name if each else "" for each in commands))
    return OnlyRunnerChecked(names) if names and all(map(_RUNNER.fullmatch, names)) else None


def _programs_without_lines(findings: Findings) -> tuple[str, ...]:
    frames = (frame for each in findings if not each.location for frame in each.stack)
    objects = (frame.object for frame in frames if not (frame.path or is_library_frame(frame)))
    return tuple(
        dict.fromkeys(Path(name).name for name in objects if name and "/libc.so" not in name)
    )


def _first_processes(reports: Sequence[Report]) -> list[Report]:
    pids = {(report.rank, report.pid) for report in reports if report.pid}
    return [report for report in reports if (report.rank, report.parent_pid) not in pids]


def _is_complete(first: Sequence[Report], parsed: Parsed) -> bool:
    # A child's report ends early whenever it runs another program, and that is no loss.
    finished = {report.pid for report in first if report.complete}
    return (
        bool(first or parsed.profiles)
        # A profiler's log need not have an ending; its profile does.
        and all(r.complete or (r.pid and r.pid in finished) or parsed.profiles for r in first)
        and all(file.complete for file in parsed.profiles)
    )
