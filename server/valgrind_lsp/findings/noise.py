"""Known noise: what the tools report of correct programs. It is left out, and counted by name.

Invariant: each rule is narrow enough that a real fault beside it still shows.
"""

import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import lru_cache
from itertools import filterfalse, repeat, takewhile

from valgrind_lsp.findings.ownership import is_library_frame
from valgrind_lsp.findings.placing import Scope
from valgrind_lsp.model.notes import KnownNoise
from valgrind_lsp.model.report import Error, Report
from valgrind_lsp.model.stack import Frame
from valgrind_lsp.source.fortran import allocates_what_fortran_frees
from valgrind_lsp.source.languages import is_fortran
from valgrind_lsp.source.syntax import function_at
from valgrind_lsp.source.text import line_at


@dataclass(frozen=True, slots=True)
class Noise:
    what: str  # It follows "3 reports of".
    kinds: str  # A pattern. Empty for a rule that its tool applies, as it needs more than an error.
    within: str = ""  # A pattern for "FUNCTION in OBJECT", of a frame that the user's code calls.
    holds: Callable[[Error, Scope], bool] = lambda _error, _scope: True
    is_told: bool = True


_PAIRS: dict[str | None, str] = {
    "malloc": "free",
    "operator new": "operator delete",
    "operator new[]": "operator delete[]",
}
_SPELLINGS = {
    "malloc": r"alloc\s*\(",
    "free": r"\bfree\s*\(",
    "operator new": r"\bnew\b(?![^;({]*\[)",
    "operator new[]": r"\bnew\b[^;({]*\[",
    "operator delete": r"\bdelete\b(?!\s*\[)",
    "operator delete[]": r"\bdelete\s*\[",
}


def _starts_inside_a_block(error: Error, _: Scope) -> bool:
    """A real overrun also reads from beyond the block, or from a freed one."""
    is_wide = re.search(r"of size (16|32|64)", error.text) and not error.stack[0].is_valgrind
    return bool(is_wide) and _says(error, r"bytes inside a block of size \S+ alloc'd")


def _is_of_aliased_operators(error: Error, scope: Scope) -> bool:
    """Such an allocator has one function for `free` and `delete`, so only the source can tell."""
    allocator, releaser = operators_as_written(error, scope)
    if scope.binary is None or not scope.binary.has_other_allocator:
        is_named_free = bool(error.stack) and error.stack[0].function == "free"
        return (
            is_named_free
            and releaser not in (None, "free")
            and _PAIRS.get(allocator) in (None, releaser)
        )
    return allocator is None or releaser in (None, _PAIRS[allocator])


def _is_in_a_large_frame(error: Error, scope: Scope) -> bool:
    """An access above the stack pointer is valid. Valgrind took its large frame for a new stack."""
    is_access = error.kind != "SyscallParam" or "unaddressable" in error.text
    is_inside = _says(error, r"is on thread \S+'s stack") and not _says(error, "below stack|guard")
    return is_access and is_inside and bool(scope.binary and scope.binary.switches_stacks)


def _is_of_a_fortran_program(error: Error, scope: Scope) -> bool:
    if (frame := allocatable_at(error, scope)) is None or not (frame.path and frame.line):
        return False
    function = function_at(frame.path, scope.texts.get(frame.path) or "", frame.line)
    return function is not None and function.is_entry


def _is_of_a_polymorphic_array(error: Error, _: Scope) -> bool:
    is_nameless = re.search("misaligned address .* '<unknown>'", error.text)
    return bool(is_nameless) and any(map(_is_in_fortran, error.stack[:1]))


def _is_of_a_backtrace(error: Error, scope: Scope) -> bool:
    """Rust's library is part of the program, and only some of its frames have a source."""
    frames = takewhile(lambda frame: not scope.ownership.owns(frame), error.stack)
    return any(
        "/library/backtrace/src/symbolize/" in str(frame.path)
        or "backtrace_rs::symbolize" in (frame.function or "")
        for frame in frames
    )


_LOST, _KEPT = r"Leak_\w+Lost", "Leak_PossiblyLost|Leak_StillReachable"
_RUNTIME = (
    r".* in .*/(libgomp|libomp|libiomp5|ld-linux[^/]*|ld-[\d.]+|libnss_\w+)\.so"
    r"|_*(dl_|dl(open|sym|error)|allocate_dtv|tls_get_addr|pthread_(create|setspecific|exit|cancel)"
    r"|IO_w?file_doallocate|IO_w?doallocbuf|setlocale|nl_|tz(set|file|string)|nss_|res_|gconv"
    r"|get(pw|gr|hostby)|(cxa_(thread_)?)?atexit|new_exitfn|add_to_environ|setenv|backtrace "
    r"|(GOMP|gomp|kmpc?)_|gfortran(i_|_st_|_a?random)|std::ios_base::sync_with_stdio|std::locale::"
    r"|<?(std::(rt|thread|io::stdio|sync::(mpmc|once)|sys\w*::(pal|thread))|test)::)"
)
_RUNTIMES_OWN = rf"(?!(omp|GOMP)_(aligned_)?[cm]?(re)?alloc)({_RUNTIME})"

GPROF = Noise("the signal that ends a `-pg` build under Valgrind, and hides its exit status", "")
MPI = Noise("the MPI library's own memory and threads", "")
SYSTEM_PROGRAMS = Noise("a shell, an interpreter or another program that is not yours", "")
INSIDE_RUNTIME = Noise("races inside the C library or the OpenMP runtime, which lock unseen", "")
ORDERED_UNSEEN = Noise("accesses that the language orders by means which the tool cannot see", "")
AFTER_OVERRUN = Noise(
    "a `free` that fails as an earlier overrun has damaged asan's own records", ""
)

RULES = (
    Noise(
        "glibc's vectorised string functions, which read whole words past a string's end",
        "InvalidRead",
        r"__(w?mem|str|stp|wc[sp]|rawmem)\w+_(sse|ssse|avx|evex|asimd|sve)",
        _starts_inside_a_block,
    ),
    Noise("the dynamic loader, which reads whole words of a search path", "InvalidRead", "is_dst "),
    Noise(
        "libunwind, which tries addresses by passing them to the system",
        "SyscallParam",
        r".* in .*/libunwind",
    ),
    Noise(
        "an allocator such as tcmalloc, whose `free` and `delete` are one function",
        "MismatchedFree",
        holds=_is_of_aliased_operators,
    ),
    Noise(
        "large stack frames in a program that switches stacks",
        "InvalidRead|InvalidWrite|SyscallParam",
        holds=_is_in_a_large_frame,
    ),
    Noise(
        "a Fortran main program's allocatables, which last until it ends",
        _LOST,
        holds=_is_of_a_fortran_program,
    ),
    Noise(
        "gfortran's own misaligned use of what it makes for `class(*)`",
        "UndefinedBehavior",
        holds=_is_of_a_polymorphic_array,
    ),
    Noise("Rust's cache for printing backtraces", _KEPT, holds=_is_of_a_backtrace),
    Noise("memory that a runtime keeps for itself", _LOST, _RUNTIMES_OWN),
    # Valgrind does not count these as errors, and nearly every program has some.
    Noise("memory that a runtime still holds", "Leak_StillReachable", _RUNTIMES_OWN, is_told=False),
    Noise(
        "a condition variable that is signalled after its mutex is unlocked, which is correct",
        "Misc|Dubious|CondRaceErr",
        holds=lambda error, _: bool(
            re.search(r"lock is not held by (any|calling) thread", error.text)
        ),
    ),
)


def is_noise(error: Error, scope: Scope) -> bool:
    """If so, it is counted. Nothing is left out of a report that has no frame in the workspace."""
    for rule in () if scope.foreign else _rules_for(error.kind):
        frames = _called_by_the_user(error, scope) if rule.within else ()
        is_within = not rule.within or any(map(_matches, repeat(rule.within), frames))
        if is_within and rule.holds(error, scope):
            count(rule, scope)
            return True
    return False


def count(rule: Noise, scope: Scope, reports: int = 1) -> None:
    if rule.is_told and reports:
        scope.noise[rule.what] += reports


def notes_on_noise(scope: Scope) -> Iterator[KnownNoise]:
    return (KnownNoise(what, reports) for what, reports in scope.noise.items())


def is_gprofs_signal(report: Report) -> bool:
    """As the program exits, gprof takes its handler away, and Valgrind still has a tick for it."""
    if report.signal is None or report.signal.name != "SIGPROF":
        return False
    return any(frame.function in ("_mcleanup", "exit") for frame in report.signal.stack)


def operators_as_written(error: Error, scope: Scope) -> tuple[str | None, str | None]:
    """How the user's lines allocate and release the block, where they spell out just one way."""
    allocated = "".join(_own_line(detail.stack[1:2], scope) for detail in error.details)
    lines = (allocated, _PAIRS.keys()), (_own_line(error.stack[1:2], scope), _PAIRS.values())
    found = ([n for n in names if n and re.search(_SPELLINGS[n], line)] for line, names in lines)
    allocator, releaser = (each[0] if len(each) == 1 else None for each in found)
    return allocator, releaser


def is_heap_overrun(error: Error) -> bool:
    """As asan words it. It lets the write happen, and keeps a block's header right before it."""
    return error.kind == "InvalidWrite" and error.text.startswith("heap-buffer-overflow")


def is_of_a_damaged_block(error: Error) -> bool:
    return "not malloc()-ed" in error.text and _says(
        error, r"0 is located (0|\d+(?! bytes inside)) bytes"
    )


def allocatable_at(leak: Error, scope: Scope) -> Frame | None:
    """The frame that allocates it, if the block is one that Fortran is to free by itself."""
    frame = next(filterfalse(is_library_frame, leak.stack), None)
    if not (frame and _is_in_fortran(frame) and frame.path and frame.line):
        return None
    others = (text for path, text in scope.texts.known().items() if is_fortran(path))
    text = scope.texts.get(frame.path)
    return (
        frame
        if text and allocates_what_fortran_frees(frame.path, text, frame.line, others)
        else None
    )


@lru_cache(maxsize=65_536)
def _is_in_fortran(frame: Frame) -> bool:
    return frame.path is not None and is_fortran(frame.path)


@lru_cache(maxsize=256)
def _rules_for(kind: str) -> list[Noise]:
    return [rule for rule in RULES if re.fullmatch(rule.kinds, kind)]


@lru_cache(maxsize=65_536)
def _matches(pattern: str, frame: Frame) -> bool:
    return bool(re.match(pattern, f"{frame.function or ''} in {frame.object or ''}"))


def _called_by_the_user(error: Error, scope: Scope) -> Iterator[Frame]:
    """A runtime lower in the stack means nothing: it runs the body of every OpenMP region."""
    for frame in error.stack:
        if scope.ownership.owns(frame):
            return
        yield frame
        # A text log gives only base names, and the user's have been made whole by now.
        if not is_library_frame(frame) and (frame.path is None or frame.path.is_absolute()):
            return


def _says(error: Error, pattern: str) -> bool:
    return any(re.search(pattern, detail.text) for detail in error.details)


def _own_line(frames: tuple[Frame, ...], scope: Scope) -> str:
    places = (frame.location for frame in frames if scope.ownership.owns(frame))
    return "".join(line_at(scope.texts.get(at.path) or "", at.line) for at in places if at)
