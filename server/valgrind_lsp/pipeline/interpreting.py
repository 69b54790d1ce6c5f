"""From what Valgrind wrote to findings and a profile, whoever started Valgrind."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import chain
from pathlib import Path

from msgspec import structs

from valgrind_lsp.analysis.ending import find_entry, unexpected_exit, with_crash
from valgrind_lsp.analysis.mpi import without_mpi_noise
from valgrind_lsp.analysis.ownership import Ownership, is_library_frame, is_system_binary
from valgrind_lsp.analysis.placing import Texts, place
from valgrind_lsp.analysis.scope import Scope
from valgrind_lsp.formats.reading import Evidence
from valgrind_lsp.model.finding import Fault
from valgrind_lsp.model.report import Report
from valgrind_lsp.model.result import Result, Status
from valgrind_lsp.model.words import counted, listed
from valgrind_lsp.pipeline.heaps import with_heap

MAX_SUPPRESSIBLE = 5000
CUT_REPORT = (
    "Valgrind's report stops early, so it may hold only some of the findings. Valgrind was "
    "probably killed, or the program replaced itself with another; run it again."
)
_FAULT_SIGNALS = ("SIGSEGV", "SIGBUS", "SIGFPE", "SIGILL", "SIGABRT", "SIGTRAP", "SIGSYS")


@dataclass(frozen=True, slots=True)
class OwnRun:
    """What we know of a run that we started, beyond its reports."""

    texts: Mapping[Path, str] = field(default_factory=dict)
    interrupted: bool = False
    our_signals: Collection[str] = ("SIGTERM",)  # These are no crash of the program's.
    exit_code: int | None = None
    expected_exit: int = 0
    has_debug_info: bool = True
    is_hosted: bool = False  # By an interpreter, whose own errors are not the user's either.


def interpret(
    ownership: Ownership, tool_name: str, evidence: Evidence, run: OwnRun | None = None
) -> Result:
    texts = Texts(ownership, run.texts if run else {})
    reports = [ownership.resolved(report) for report in evidence.reports]
    foreign = run is None and not ownership.appears_in(reports)
    programs = [report for report in reports if foreign or not _is_wrapper(report)] or reports
    first = _first_processes(reports)
    interrupted = any(report.signal for report in programs) or bool(run and run.interrupted)
    faults = _faults(tool_name, programs, Scope(ownership, texts, foreign, interrupted))
    notes: tuple[str, ...] = ()
    if run and run.has_debug_info and (run.is_hosted or any(map(ownership.owns_path, run.texts))):
        faults, notes = _with_others_folded(faults, ownership, leaks_only=not run.is_hosted)
    crashed = [report for report in programs if _has_crashed(report, first, run or OwnRun())]
    for report in crashed:
        faults = with_crash(faults, report, ownership)
    entry = find_entry(run.texts) if run else None
    if run and run.exit_code not in (None, run.expected_exit) and not crashed:
        faults.append(unexpected_exit(run.exit_code or 0, run.expected_exit, entry))

    status = Status.COMPLETED
    if any(report is each for report in crashed for each in first):
        status = Status.CRASHED
    elif not _is_complete(first, evidence):
        status = Status.INCOMPLETE
    result = Result(
        tool=tool_name,
        root=ownership.workspace.root,
        status=status,
        problem=CUT_REPORT if status is Status.INCOMPLETE else None,
        notes=notes,
        findings=tuple(place(faults, ownership, texts)),
        valgrind_version=next((r.valgrind_version for r in reports if r.valgrind_version), None),
        command=first[0].command if first else (),
        entry=entry,
        suppressed=sum(sum(report.suppressed.values()) for report in programs),
        errors=tuple(e for report in programs for e in report.errors if e.suppression)[
            :MAX_SUPPRESSIBLE
        ],
    )
    if evidence.cost_files:
        from valgrind_lsp.pipeline.profiles import with_profile  # Imports NumPy.

        result = with_profile(result, evidence.cost_files, ownership, texts, is_own_run=bool(run))
    if evidence.heap_files:
        result = with_heap(result, evidence.heap_files, ownership, texts)
    if ambiguous := sorted(ownership.suffixes.ambiguous):
        result = result.doubted(
            f"Several files here could be {listed(ambiguous)}, so none was chosen. Say which with "
            "`source_map`, or give Valgrind `--fullpath-after=`."
        )
    return replace(result, texts=texts.known())


def _faults(tool_name: str, reports: Sequence[Report], scope: Scope) -> list[Fault]:
    if not reports:
        return []
    from valgrind_lsp.tools import TOOLS  # Slow, and a profile has no use for them.
    from valgrind_lsp.tools.tool import in_valgrinds_words

    faults: list[Fault] = []
    for rank in dict.fromkeys(report.rank for report in reports):
        own = [report for report in reports if report.rank == rank]
        unknown = (in_valgrinds_words(error) for report in own for error in report.errors)
        found = TOOLS[tool_name].faults(own, scope) if tool_name in TOOLS else unknown
        faults += (fault if rank is None else structs.replace(fault, rank=rank) for fault in found)
    return faults if scope.foreign else without_mpi_noise(faults, scope.ownership)


def _has_crashed(report: Report, first: Sequence[Report], run: OwnRun) -> bool:
    if report.signal is None or report.signal.name in run.our_signals:
        return False
    # A parent may end its workers with any signal.
    return report.signal.name in _FAULT_SIGNALS or any(report is each for each in first)


def _with_others_folded(
    faults: list[Fault], ownership: Ownership, *, leaks_only: bool
) -> tuple[list[Fault], tuple[str, ...]]:
    """Faults in which the user's code has no part become a note."""
    own: list[Fault] = []
    others: list[Fault] = []
    for fault in faults:
        stacks = (fault.stack, *(detail.stack for detail in fault.related))
        is_own = any(map(ownership.owns, chain.from_iterable(stacks)))
        (own if is_own or (leaks_only and fault.bytes is None) else others).append(fault)
    leaked = sum(fault.bytes or 0 for fault in others)
    errors = sum(fault.bytes is None for fault in others)
    things = [f"{counted(leaked, 'byte')} of leaks"] * bool(leaked)
    things += [counted(errors, "error")] * bool(errors)
    note = f"Not shown, as no line of your code has a part in them: {listed(things)}."
    return own, (note,) if things else ()


def _is_wrapper(report: Report) -> bool:
    """The leaks of a shell that started the program are not the user's."""
    frames = set(chain.from_iterable(error.stack for error in report.errors))
    in_system_program = (frame.object and is_system_binary(frame.object) for frame in frames)
    return all(map(is_library_frame, frames)) and any(in_system_program)


def _first_processes(reports: Sequence[Report]) -> list[Report]:
    pids = {(report.rank, report.pid) for report in reports if report.pid}
    return [report for report in reports if (report.rank, report.parent_pid) not in pids]


def _is_complete(first: Sequence[Report], evidence: Evidence) -> bool:
    # A child's report ends early whenever it runs another program, and that is no loss.
    finished = {report.pid for report in first if report.complete}
    return (
        bool(first or evidence.profiles)
        # A profiler's log need not have an ending; its profile does.
        and all(r.complete or (r.pid and r.pid in finished) or evidence.profiles for r in first)
        and all(file.complete for file in evidence.profiles)
    )
