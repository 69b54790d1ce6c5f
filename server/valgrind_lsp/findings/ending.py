"""How the program ended, as a fault: a crash, a hang, or an exit status that was not expected."""

import dataclasses
import re
from collections.abc import Iterable, Mapping
from pathlib import Path

from msgspec.structs import replace

from valgrind_lsp.findings.ownership import Ownership, is_library_frame
from valgrind_lsp.model.finding import Fault, Finding, Focus, Severity, Shape
from valgrind_lsp.model.report import NULL_PAGE, FatalSignal, Report
from valgrind_lsp.model.stack import Frame, Location, Stack
from valgrind_lsp.source.fortran import without_brackets
from valgrind_lsp.source.syntax import may_define_main, syntax_of
from valgrind_lsp.source.text import line_at

STOPPED = "StoppedHere"

# Valgrind puts the main thread's stack at the top of this range, and nothing below it.
_BELOW_MAIN_STACK = range(0x1F_0000_0000, 0x1F_FEFF_0000)
_DEEP_STACK = 48
_FATAL_ACCESSES = ("InvalidRead", "InvalidWrite", "InvalidJump")

_WAITS = re.compile(r"futex|wait|poll|select|sleep|pause|suspend|accept|recv|read$|lock|syscall")

_OUT_OF_BOUNDS = re.compile(
    r"At line (\d+) of file (.*?)\r?\nFortran runtime error: (Index .* of array '(.*?)' .*)"
)

_FAILED_ASSERT = "Fails an assertion"
_ASSERTION = re.compile(r"(?m)([^\s:]+):(\d{1,9}): .*Assertion [`'](.{1,300})' failed\.")

_CRASHES = {
    "SIGSEGV": ("Crashes on an invalid memory access", Shape.ACCESS),
    "SIGBUS": ("Crashes on memory that is misaligned or not backed by its file", Shape.ACCESS),
    "SIGFPE": ("Crashes on an arithmetic error, usually a division by zero", Shape.DIVISION),
    "SIGILL": ("Crashes on an illegal instruction, such as a missing `return`", Shape.STATEMENT),
    "SIGABRT": ("Aborts", Shape.STATEMENT),
    "SIGPIPE": ("Dies from writing to a closed pipe or socket", Shape.STATEMENT),
}
_ABORTS = {
    "__glibcxx_assert_fail": "Fails a check of the C++ library, such as an index out of range",
    "__replacement_assert": "Fails a check of the C++ library, such as an index out of range",
    "__assert_fail": _FAILED_ASSERT,
    "__cxa_throw": "Throws an exception that nothing catches",
    "std::thread::~thread": "Destroys a `std::thread` that was neither joined nor detached",
    "__stack_chk_fail": "Overruns an array on the stack",
}


def with_crash(faults: list[Fault], report: Report, ownership: Ownership) -> list[Fault]:
    """Add the crash to the invalid access on the same line, or else as a fault of its own."""
    if (signal := report.signal) is None:
        return faults
    if _is_stack_overflow(signal):
        return [*faults, replace(_crash(signal, _STACK_OVERFLOW), rank=report.rank)]
    where = ownership.location(signal.stack) or signal.stack[:1]
    here = [f for f in faults if (ownership.location(f.stack) or f.stack[:1]) == where]
    errors = [fault for fault in here if fault.severity is Severity.ERROR and fault.bytes is None]
    if not errors:
        return [*faults, replace(_crash(signal, *_cause(signal)), rank=report.rank)]
    last = ([fault for fault in errors if fault.kind in _FATAL_ACCESSES] or errors)[-1]
    if last.fatal_signal == signal.name:  # Several processes crashed there.
        return faults
    message = f"{last.message}, and crashes ({signal.name})"
    fatal = replace(last, message=message, fatal_signal=signal.name)
    return [fatal, *(fault for fault in faults if fault is not last)]


def _is_stack_overflow(signal: FatalSignal) -> bool:
    if signal.name != "SIGSEGV" or signal.address is None:
        return False
    # Other threads overflow into a guard page, so only a deep stack shows an overflow.
    in_recursion = len(signal.stack) >= _DEEP_STACK > 4 * len(set(signal.stack))
    return signal.address in _BELOW_MAIN_STACK or (in_recursion and signal.hit_protected_page)


def exit_fault(entry: Location | None) -> Fault:
    """Its message depends on what was expected of the program, so the judge words it."""
    stack = (Frame("main", None, entry.path, entry.line),) if entry else ()
    return Fault("NonZeroExit", Severity.WARNING, "", stack, focus=Focus(Shape.DEFINITION))


def is_waiting(stack: Stack) -> bool:
    return (
        bool(stack) and is_library_frame(stack[0]) and bool(_WAITS.search(stack[0].function or ""))
    )


def stopped_fault(stack: Stack) -> Fault:
    message = f"Was still {'waiting' if is_waiting(stack) else 'running'} here at the time limit"
    return Fault(STOPPED, Severity.INFORMATION, message, stack)


def find_entry(texts: Mapping[Path, str]) -> Location | None:
    """Where `main` is defined."""
    found = []
    for path, text in texts.items():
        syntax = syntax_of(path, text) if may_define_main(path, text) else None
        if syntax and syntax.main:
            found.append((syntax.main.conditional, Location(path, syntax.main.name_line)))
    return min(found)[1] if found else None


_STACK_OVERFLOW = (
    "Crashes from a stack overflow. End the recursion sooner, move large arrays to the heap, "
    "or raise `ulimit -s`"
)


def _cause(signal: FatalSignal) -> tuple[str, Shape]:
    if signal.name == "SIGABRT":
        for marker, cause in _ABORTS.items():
            if any(marker in (frame.function or "") for frame in signal.stack):
                return cause, Shape.STATEMENT
    if signal.name == "SIGSEGV" and signal.address in NULL_PAGE:
        return "Crashes on a null pointer", Shape.ACCESS
    return _CRASHES.get(signal.name, ("Is killed by a signal", Shape.STATEMENT))


def _crash(signal: FatalSignal, cause: str, shape: Shape = Shape.STATEMENT) -> Fault:
    message = f"{cause} ({signal.name})"
    return Fault("FatalSignal", Severity.ERROR, message, signal.stack, focus=Focus(shape))


def failed_fortran_check(output: str, texts: Mapping[Path, str]) -> Fault | None:
    """gfortran's check of an index ends the program just before memcheck would see the access."""
    if (said := _OUT_OF_BOUNDS.search(output)) is None:
        return None
    line, name, complaint, array = int(said[1]), said[2], said[3].strip(), said[4]
    if (file := file_named(name, texts)) is None:
        return None
    # This leaves `a = ...` of `if (x) a(f(i)) = ...`.
    statement = without_brackets(line_at(texts[file], line).lower())
    is_write = re.search(rf"\b{re.escape(array.rpartition('%')[2])}\b[\w% ]*=(?![=>])", statement)
    kind, verb = ("InvalidWrite", "Writes") if is_write else ("InvalidRead", "Reads")
    message = f"{verb} out of bounds, and gfortran's check ends the program: {complaint}"
    return Fault(kind, Severity.ERROR, message, (Frame(None, None, file, line),))


def file_named(name: str, files: Iterable[Path]) -> Path | None:
    """A program names its source as the compiler was given it, from an unknown folder."""
    ending = "/" + re.sub(r"^(\.{0,2}/)+", "", name)
    fitting = [path for path in files if str(path).endswith(ending) or name.endswith(str(path))]
    depths = sorted(len(path.parts) for path in fitting)
    is_clear = len(depths) == 1 or (depths and depths[0] < depths[1])
    return min(fitting, key=lambda path: len(path.parts)) if is_clear else None


def with_condition(finding: Finding, output: str) -> Finding:
    """A failed `assert` prints its condition, which no report has."""
    if finding.kind != "FatalSignal" or not finding.wording.startswith(_FAILED_ASSERT):
        return finding
    places = {(frame.path.name, frame.line) for frame in finding.stack if frame.path}
    said = (m for m in _ASSERTION.finditer(output) if (Path(m[1]).name, int(m[2])) in places)
    if (assertion := next(said, None)) is None:
        return finding
    words = f"Fails the assertion `{assertion[3].replace('`', ' ')}`"
    message, wording = (
        s.replace(_FAILED_ASSERT, words) for s in (finding.message, finding.wording)
    )
    return dataclasses.replace(finding, message=message, wording=wording)
