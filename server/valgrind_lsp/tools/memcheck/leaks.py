"""Leaks: which are the user's, and how to say them."""

import dataclasses
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import takewhile
from pathlib import Path

from msgspec.structs import replace

from valgrind_lsp.findings.noise import allocatable_at, is_noise
from valgrind_lsp.findings.ownership import is_library_frame
from valgrind_lsp.findings.placing import Scope
from valgrind_lsp.model.finding import (
    AMOUNT,
    FILES,
    MAX_RELATED,
    Cause,
    Fault,
    Focus,
    Severity,
    Shape,
)
from valgrind_lsp.model.notes import KeptByLibraries, Note
from valgrind_lsp.model.report import Detail, Error, Report
from valgrind_lsp.model.stack import Stack
from valgrind_lsp.tools.memcheck.addresses import closer_for
from valgrind_lsp.tools.memcheck.causes import frames_above_holder, with_causes
from valgrind_lsp.tools.memcheck.lost_threads import is_of_a_lost_thread, thread_creator

POSSIBLE, REACHABLE = "Leak_PossiblyLost", "Leak_StillReachable"

_MAX_FOLLOWED = 24  # Frames of a leak, in search of the one that asked for it.
_RECORD = re.compile(r"in loss record ([\d,]{1,20}) of ([\d,]{1,20})")
_LIBRARY = re.compile(r"(lib[^/]*?)(-[\d.]+)?\.so[\d.]*")
# What these allocate, they allocate for their caller: `strdup`, a string, an array, an object.
_ALLOCATES_FOR_CALLER = re.compile(r"lib(c|stdc\+\+|c\+\+\w*|gfortran|gomp|omp|std|python.*)")

DEFINITE, INDIRECT = "Leak_DefinitelyLost", "Leak_IndirectlyLost"

_WORDINGS = {
    DEFINITE: (Severity.ERROR, f"Leaks {AMOUNT}"),
    INDIRECT: (Severity.ERROR, f"Leaks {AMOUNT} that only other leaked blocks point to"),
    POSSIBLE: (Severity.WARNING, f"Never frees {AMOUNT}; at exit nothing points to the start"),
    REACHABLE: (Severity.INFORMATION, f"Never frees {AMOUNT}, still in reach at exit"),
}
_LOST_THREADS = (
    f"Starts threads that are never joined or detached, which loses {AMOUNT}; "
    "call `pthread_join` or `pthread_detach` on each"
)
_OTHER_WORDING = Severity.WARNING, f"Leaks {AMOUNT}"
_COMPILERS_LEAK = f"Never frees {AMOUNT} that Fortran manages"
_ABOUT_ALLOCATABLES = Cause(
    advice="No `deallocate` is missing. Either the main program holds this until it ends, or "
    "gfortran forgot a temporary, as it does for an array constructor whose elements have "
    "allocatable components. If it grows, assign the elements one by one."
)


def keeping_library(leak: Error, scope: Scope) -> str | None:
    """The system's library that allocated the block and never lost it, such as `libreadline`."""
    if scope.foreign or leak.kind not in (POSSIBLE, REACHABLE):
        return None
    for frame in takewhile(is_library_frame, leak.stack):
        named = _LIBRARY.fullmatch(Path(frame.object or "").name)
        if named and not _ALLOCATES_FOR_CALLER.fullmatch(named[1]):
            return named[1]
    return None


def leak_faults(reports: Sequence[Report], scope: Scope) -> Iterator[Fault]:
    # Valgrind lists the largest leaks last, and those are the ones to explain in a flood.
    leaks = list(_leak_faults(reports, scope))
    faults = list(with_causes(leaks[::-1], scope))[::-1]
    skips: dict[Stack, int] = {}  # A flood has few ways into the user's code.
    for fault, (_, leak) in zip(faults, leaks, strict=True):
        if (start := fault.stack[:_MAX_FOLLOWED]) not in skips:
            skips[start] = frames_above_holder(replace(fault, stack=start), leak, scope)
        if skip := skips[start]:
            wrapper = Detail("its memory is allocated here", fault.stack)
            fault = replace(fault, skip=skip, related=(wrapper, *fault.related))
        if closer := closer_for(fault.stack):
            fault = _open_stream(fault, closer)
        if fault.severity.fails_the_run or fault.kind != REACHABLE or _shows_reachable(scope):
            yield fault


def _open_stream(fault: Fault, closer: str) -> Fault:
    """The C library still points to it. One that the program holds to its end does no harm."""
    cause = fault.cause or Cause()
    is_lost = bool(cause.sentence or cause.repair) or fault.count > 1
    return replace(
        fault,
        severity=min(fault.severity, Severity.WARNING, key=lambda s: s.rank)
        if is_lost
        else fault.severity,
        message=f"Opens {FILES} and never calls `{closer}`",
        cause=replace(
            cause,
            advice=f"Call `{closer}` on the file that is opened here, on every way out.",
        ),
    )


def _shows_reachable(scope: Scope) -> bool:
    return scope.foreign or scope.ownership.workspace.config.options.reachable_leaks


def kept_by_libraries(reports: Sequence[Report], scope: Scope) -> Iterator[Note]:
    kept: Counter[str] = Counter()
    uncounted = dataclasses.replace(scope, noise=Counter())  # The faults have counted it.
    if not any(keeping_library(e, scope) for report in reports for e in report.errors):
        return
    for leak in _without_inherited(reports):
        library = keeping_library(leak, scope)
        if leak.leak and library and _matters(leak, scope) and not is_noise(leak, uncounted):
            kept[library] += leak.leak.bytes
    if kept:
        yield KeptByLibraries(tuple(sorted(kept)), kept.total())


def _leak_faults(reports: Sequence[Report], scope: Scope) -> Iterator[tuple[Fault, Error]]:
    leaks = _without_inherited(reports)
    causes = {scope.ownership.location(leak.stack) for leak in leaks if _is_cause(leak)}
    # Valgrind does not say which cause a loss belongs to, unless there is just one.
    victims = tuple(
        Detail("lost with it: allocated here", leak.stack)
        for leak in leaks
        if leak.kind == INDIRECT and len(causes) == 1
    )
    call = Focus(Shape.CALL)
    for leak in leaks:
        # A cause's size includes its indirect losses.
        if leak.leak is None or (leak.kind == INDIRECT and causes):
            continue
        cause = None
        if is_of_a_lost_thread(leak, scope):
            severity, message = Severity.WARNING, _LOST_THREADS
        elif not _matters(leak, scope) or is_noise(leak, scope) or keeping_library(leak, scope):
            continue
        elif leak.kind != REACHABLE and allocatable_at(leak, scope):
            severity, message, cause = Severity.INFORMATION, _COMPILERS_LEAK, _ABOUT_ALLOCATABLES
        else:
            severity, message = _WORDINGS.get(leak.kind, _OTHER_WORDING)
        related: tuple[Detail, ...] = ()
        if not leak.stack:
            message += "; give Valgrind `--leak-check=full --show-leak-kinds=all` to see where"
        if _is_cause(leak):
            message += ", counting the bytes of blocks that are lost with it"
            related = victims[:MAX_RELATED]
        fault = Fault(
            leak.kind,
            severity,
            message,
            leak.stack,
            related,
            call,
            leak.leak.blocks,
            leak.leak.bytes,
            cause=cause,
        )
        yield fault, leak


def _is_cause(leak: Error) -> bool:
    return leak.kind == DEFINITE and "indirect)" in leak.text


def _without_inherited(reports: Sequence[Report]) -> list[Error]:
    """A forked child reports its parent's blocks again."""
    if len(reports) == 1:
        return _latest_leaks(reports[0])
    by_pid = {report.pid: report for report in reports}

    def ancestor(report: Report) -> int:
        for _ in reports:
            parent = by_pid.get(report.parent_pid)
            if parent is None or parent.command != report.command:
                break
            report = parent
        return id(report)  # Reports from several machines may share a process id.

    largest: dict[tuple[object, ...], list[Error]] = {}
    for report in reports:
        family = ancestor(report)
        found: dict[tuple[object, ...], list[Error]] = {}
        for error in _latest_leaks(report):
            # A forked worker exits without freeing what its parent goes on to free.
            is_the_parents = error.kind == REACHABLE or thread_creator(error) is not None
            if family == id(report) or not is_the_parents:
                found.setdefault((family, error.kind, error.stack), []).append(error)
        for key, errors in found.items():
            largest[key] = max(largest.get(key, []), errors, key=_total_bytes)
    return [error for errors in largest.values() for error in errors]


def _latest_leaks(report: Report) -> list[Error]:
    """A program or vgdb may ask for more searches. Each restates what is lost by then."""
    searches: list[list[Error]] = [[]]
    last = (0, 0)
    for index, error in enumerate(report.errors):
        if index == report.errors_before_exit:
            searches.append([])
        if error.leak and (record := _RECORD.search(error.text)):
            number, of = int(record[1].replace(",", "")), int(record[2].replace(",", ""))
            if searches[-1] and (number <= last[0] or of != last[1]):
                searches.append([])
            last = number, of
        if error.leak:
            searches[-1].append(error)
    # A search at exit that lists nothing shows that all else was freed.
    leaks = [] if 0 < report.errors_before_exit == len(report.errors) else searches.pop()
    for earlier in filter(None, reversed(searches)):
        # A later search may list only what has grown.
        restated = {leak.stack for leak in leaks}
        leaks[:0] = (e for e in earlier if e.kind == DEFINITE and e.stack not in restated)
    return leaks


def _total_bytes(errors: list[Error]) -> int:
    return sum(error.leak.bytes + 1 for error in errors if error.leak)


def _matters(leak: Error, scope: Scope) -> bool:
    if scope.foreign:
        return True
    if leak.kind in (POSSIBLE, REACHABLE) and scope.interrupted:
        return False  # The program never had the chance to free it.
    if leak.kind == REACHABLE:
        is_wanted = _shows_reachable(scope) or closer_for(leak.stack) is not None
        is_users = is_wanted and not all(map(is_library_frame, leak.stack))
        # Fortran saves the main program's and a module's variables to the end.
        return is_users and not allocatable_at(leak, scope)
    return True
