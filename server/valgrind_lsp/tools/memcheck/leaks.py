"""Leaks: which are the user's, and how to say them."""

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from functools import lru_cache
from itertools import pairwise, takewhile
from pathlib import Path

from msgspec.structs import replace

from valgrind_lsp.findings.ownership import is_library_frame
from valgrind_lsp.findings.placing import Scope
from valgrind_lsp.findings.wrappers import frames_to_skip
from valgrind_lsp.model.finding import AMOUNT, MAX_RELATED, Fault, Focus, Severity, Shape
from valgrind_lsp.model.notes import KeptByLibraries, Note
from valgrind_lsp.model.report import Detail, Error, Report
from valgrind_lsp.model.stack import Frame
from valgrind_lsp.tools.memcheck.causes import with_causes

POSSIBLE, REACHABLE = "Leak_PossiblyLost", "Leak_StillReachable"

_CREATES_THREAD = re.compile(r"_*(pthread|thrd)_create")
_DETACHES = re.compile(r"(pthread|thrd)_detach\s*\(|PTHREAD_CREATE_DETACHED")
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
# What a runtime allocates for its own use, and keeps until exit by design.
_RUNTIME_OBJECT = re.compile(r"/(libgomp|libomp|libiomp5|ld-linux[^/]*|ld-[\d.]+|libnss_\w+)\.so")
_RUNTIME_FUNCTION = re.compile(
    r"_*(dl_|dl(open|sym|error)|allocate_dtv|tls_get_addr|pthread_(create|setspecific|exit|cancel)"
    r"|IO_w?file_doallocate|IO_w?doallocbuf|setlocale|nl_|tz(set|file|string)|nss_|res_|gconv"
    r"|get(pw|gr|hostby)|(cxa_(thread_)?)?atexit|new_exitfn|add_to_environ|setenv|backtrace"
    r"|(GOMP|gomp|kmpc?)_(?!alloc)|gfortran(i_|_st_)|std::ios_base::sync_with_stdio|std::locale::"
    r"|<?(std::(rt|thread|io::stdio|sync::(mpmc|once)|sys\w*::(pal|thread))|test)::)"
)


def thread_creator(leak: Error) -> Frame | None:
    """The caller of `pthread_create`, if the block is the C library's record of a thread."""
    if leak.kind != POSSIBLE:
        return None
    for callee, caller in pairwise(leak.stack):
        if _creates_thread(callee) and not _creates_thread(caller):
            return caller
    return None


def is_of_a_lost_thread(leak: Error, scope: Scope) -> bool:
    creator = thread_creator(leak)
    if scope.interrupted or not (creator and creator.path and scope.ownership.owns(creator)):
        return False
    # A detached thread that still runs at exit leaves the same block.
    scope.texts.read([creator.path])
    return not any(map(_DETACHES.search, scope.texts.known().values()))


def keeping_library(leak: Error, scope: Scope) -> str | None:
    """The system's library that allocated the block and never lost it, such as `libreadline`."""
    if scope.foreign or leak.kind not in (POSSIBLE, REACHABLE):
        return None
    for frame in takewhile(is_library_frame, leak.stack):
        named = _LIBRARY.fullmatch(Path(frame.object or "").name)
        if named and not _ALLOCATES_FOR_CALLER.fullmatch(named[1]):
            return named[1]
    return None


def _creates_thread(frame: Frame) -> bool:
    return bool(_CREATES_THREAD.match(frame.function or ""))


def leak_faults(reports: Sequence[Report], scope: Scope) -> Iterator[Fault]:
    # Valgrind lists the largest leaks last, and those are the ones to explain in a flood.
    faults = list(with_causes(list(_leak_faults(reports, scope))[::-1], scope))[::-1]
    skips = frames_to_skip([fault.stack for fault in faults], scope.ownership, scope.texts)
    for fault, skip in zip(faults, skips, strict=True):
        if skip:
            wrapper = Detail("the wrapper allocates it here", fault.stack)
            fault = replace(fault, skip=skip, related=(wrapper, *fault.related))
        yield fault


def kept_by_libraries(reports: Sequence[Report], scope: Scope) -> Iterator[Note]:
    kept: Counter[str] = Counter()
    for leak in _without_inherited(reports):
        if leak.leak and (library := keeping_library(leak, scope)) and _matters(leak, scope):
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
        if is_of_a_lost_thread(leak, scope):
            severity, message = Severity.WARNING, _LOST_THREADS
        elif _matters(leak, scope) and not keeping_library(leak, scope):
            severity, message = _WORDINGS.get(leak.kind, _OTHER_WORDING)
        else:
            continue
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
            number, of = (int(each.replace(",", "")) for each in record.groups())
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
        if not scope.ownership.workspace.config.options.reachable_leaks:
            return False
        if all(map(is_library_frame, leak.stack)):
            return False
    # A runtime lower in the stack means nothing: it runs the body of every OpenMP region.
    for frame in leak.stack:
        if scope.ownership.owns(frame):
            break
        if _is_runtime(frame):
            return False
        # A text log gives only base names, and the user's have been made whole by now.
        if not is_library_frame(frame) and (frame.path is None or frame.path.is_absolute()):
            break
    return True


@lru_cache(maxsize=16_384)
def _is_runtime(frame: Frame) -> bool:
    if re.match(r"(omp|GOMP)_(aligned_)?[cm]?(re)?alloc", frame.function or ""):
        return False
    return bool(
        _RUNTIME_OBJECT.search(frame.object or "") or _RUNTIME_FUNCTION.match(frame.function or "")
    )
