"""AddressSanitizer with UndefinedBehaviorSanitizer: the stack, globals and arithmetic."""

import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from itertools import takewhile
from pathlib import Path

from valgrind_lsp.findings import noise
from valgrind_lsp.findings.placing import Scope
from valgrind_lsp.model.finding import Fault, Finding, Focus, Severity, Shape
from valgrind_lsp.model.names import base_name
from valgrind_lsp.model.notes import OthersFindingsHidden, UndefinedValuesUnchecked
from valgrind_lsp.model.report import NULL_PAGE, Detail, Error, Report
from valgrind_lsp.model.result import Result
from valgrind_lsp.model.stack import Frame
from valgrind_lsp.model.words import capitalised, counted, sized
from valgrind_lsp.tools.memcheck.addresses import POISONED, TEMPORARY, Address, Region
from valgrind_lsp.tools.memcheck.causes import with_causes
from valgrind_lsp.tools.memcheck.leaks import leak_faults
from valgrind_lsp.tools.sanitizers.sanitizer import Sanitizer
from valgrind_lsp.tools.tool import Program

_SIDE = r"is located (\d{1,20}) bytes (to the right of|after|to the left of|before|inside of)"
_BLOCK = re.compile(rf"{_SIDE} (\d{{1,20}})-byte region")
_GLOBAL = re.compile(rf"{_SIDE} global variable '(.*?)' defined in '(.*?)'.* of size (\d{{1,20}})")
_LOCAL = re.compile(r"\[(\d{1,20}), (\d{1,20})\) '(.*?)'(?: \(line (\d{1,9})\))?")
_UNNAMED = re.compile(r"<unknown>|(ref|agg)\.tmp\d*")  # By GCC, and by clang.
_TWICE = re.compile(r"\[1\] size=\d+ '(.*?)' (.*?):(\d{1,9})")
_IN_FRAME = re.compile(r"at offset (\d{1,20}) in frame")
_SIZE = re.compile(r"(?:READ|WRITE) of size (\d{1,20})")
_ENDED = {
    "stack-use-after-return": "after its function has returned",
    "stack-use-after-scope": "after its scope has ended",
}
_BEHAVIOURS = (
    (r"signed integer overflow: (.*) cannot .* type '(.*?)'.*", r"Overflows `\2` in \1"),
    (r"index (\S+) out of bounds for type '(.*?)'.*", r"Uses index \1, which is outside `\2`"),
    (r"division by zero", "Divides by zero"),
    (r"shift exponent (\S+) is too large for (\d+)-bit .*", r"Shifts a \2-bit value by \1 bits"),
    (r"shift exponent (\S+) is negative", r"Shifts by a negative amount, \1"),
    (
        r".* misaligned address \S+ for type '(.*?)'.* requires (\d+) byte alignment",
        r"Uses `\1` at an address that is not a multiple of \2",
    ),
    (r"(?:store to|load of|member \w+ \w+) null pointer .*", "Uses a null pointer"),
)


class Asan(Sanitizer):
    """AddressSanitizer with UndefinedBehaviorSanitizer: overruns of the stack, globals and heap.

    It also finds leaks and undefined arithmetic, but not uninitialised values. It needs a build of
    its own, which is made for you except under Cargo, setuptools or a target's own `build`. Your
    `ASAN_OPTIONS`, `LSAN_OPTIONS` and `UBSAN_OPTIONS` apply, except for the log and the exit
    status.
    """

    name = "asan"
    role = "memory"
    action = "Check the stack, globals and arithmetic"
    activity = "Checking the stack and arithmetic of"
    blind_spot = UndefinedValuesUnchecked()
    finds_leaks = True
    runtime = "address"
    sanitizers = "address,undefined"
    needed_options = ("poison_heap=1", "verbosity=1")
    sign_of_life = "AddressSanitizer Init done"
    # The usual unwinder is much quicker, but loses its way in a library with no frame pointers.
    detail_flags = ("fast_unwind_on_malloc=0",)
    detail_activity = "Tracing leaks through the libraries of"

    def settings(self, program: Program, *, is_second_opinion: bool) -> dict[str, list[str]]:
        # This check moves local variables to memory that cannot be executed.
        after_return = f"detect_stack_use_after_return={not program.binary.may_run_its_stack:d}"
        address = ["halt_on_error=0", after_return, "handle_abort=1"]
        address += ["handle_sigill=1", "allocator_may_return_null=1", "verify_asan_link_order=0"]
        if any("KilledBySignal" in text for text in program.texts.values()):
            address.append("handle_abort=0")  # A death test wants the signal, and not our status.
        # Its statistics at exit show that the search for leaks had its turn.
        address += ["detect_leaks=0"] if is_second_opinion else ["detect_leaks=1", "atexit=1"]
        behaviour = ["print_stacktrace=1", "print_summary=1", "report_error_type=1"]
        # The user's LSAN_OPTIONS can move the log and change the exit status too.
        return {"ASAN_OPTIONS": address, "LSAN_OPTIONS": [], "UBSAN_OPTIONS": behaviour}

    def needs_detail(self, result: Result) -> bool:
        hidden = (note for note in result.verdict.notes if isinstance(note, OthersFindingsHidden))
        return any(note.leaked_bytes for note in hidden) or any(
            map(is_leak_through_a_library, result.findings)
        )

    def with_detail(self, result: Result, detailed: Result) -> Result:
        return result if result.findings and detailed.verdict.problem else detailed

    def runs_on_save(self, program: Program) -> bool:
        sanitizer = program.binary.sanitizer
        return sanitizer == self.runtime or (program.can_be_sanitized and sanitizer is None)

    def faults(self, reports: Sequence[Report], scope: Scope) -> Iterable[Fault]:
        errors = [error for report in reports for error in report.errors if error.leak is None]
        # A bad access is often undefined behaviour too, and the access says more.
        accesses = [e for e in errors if e.kind in ("InvalidRead", "InvalidWrite")]
        taken = {scope.ownership.location(error.stack) for error in accesses} - {None}
        faults = []
        has_overrun = False
        for error in errors:
            has_overrun |= noise.is_heap_overrun(error)
            if has_overrun and noise.is_of_a_damaged_block(error):
                noise.count(noise.AFTER_OVERRUN, scope)
            elif error in accesses:
                faults.append((_access(error, scope), error))
            elif error.kind != "UndefinedBehavior":
                faults.append((_other(error), error))
            elif scope.ownership.location(error.stack) in taken or noise.is_noise(error, scope):
                continue
            else:
                faults.append((_behaviour(error), error))
        yield from with_causes(faults, scope, _block_of)
        yield from leak_faults(reports, scope)


def is_leak_through_a_library(finding: Finding) -> bool:
    """Its stack may then lack the user's line that called the library."""
    callees = takewhile(lambda frame: frame.location != finding.location, finding.stack[1:])
    return finding.bytes is not None and any(frame.object for frame in callees)


def _access(error: Error, scope: Scope) -> Fault:
    told = "\n".join(detail.text for detail in error.details)
    size = int(found[1]) if (found := _SIZE.search(told)) else None
    fault, name, story = error.text.partition(" ")[0], None, list(_story(error))
    # In `memcpy`, it names the first bad byte.
    is_in_library = bool(error.stack) and error.stack[0].path is None

    def phrase(address: Address) -> str:
        return address.phrase(size or 1, may_start_earlier=is_in_library)

    if local := _local_in(told):
        name, address, line = local
        where = f"in `{name}` {_ENDED[fault]}" if fault in _ENDED else phrase(address)
        if address.name == TEMPORARY:
            where = f"in {TEMPORARY} that has been destroyed" if fault in _ENDED else where
            name = line = None
        frames = next((d.stack for d in error.details if "located in stack" in d.text), ())
        if frames and line:
            declared = Frame(frames[0].function, None, frames[0].path, line)
            story.append(Detail(f"`{name}` is declared here", (declared,)))
    elif found := _GLOBAL.search(told):
        name, length = found[3], int(found[5])
        if name.startswith(("*.", "<string literal>")):  # The compilers' names for a literal.
            where = phrase(_in_variable("a string", "literal", length, _offset(found, length)))
            name = None
        else:
            where = phrase(_in_variable(f"`{name}`", "global", length, _offset(found, length)))
            story += _declaration(name, found[4], error, scope)
    elif found := _BLOCK.search(told):
        region = Region.FREED_BLOCK if "freed by thread" in told else Region.BLOCK
        length = int(found[3])
        where = phrase(Address(region, 0, _offset(found, length), length))
        where += f", {POISONED}" if fault == "use-after-poison" else ""
    elif fault == "dynamic-stack-buffer-overflow":
        where = "outside a local array of variable length"
    else:
        number = re.search(r"address (0x[0-9a-f]+)", error.text)
        value = int(number[1], 16) if number else -1
        where = Address(Region.NULL if value in NULL_PAGE else Region.UNKNOWN, value).phrase()
        where = POISONED if fault == "use-after-poison" else where
    verb, shape = ("Reads", Shape.READ) if error.kind == "InvalidRead" else ("Writes", Shape.WRITE)
    message = f"{verb} {counted(size, 'byte')} {where}" if size else f"{verb} {where}"
    focus = Focus(shape, base_name(name) if name and fault not in _ENDED else None)
    return Fault(error.kind, Severity.ERROR, message, error.stack, tuple(story), focus)


def _local_in(told: str) -> tuple[str, Address, int | None] | None:
    """Its name, where in it the access lies, and the line that declares it."""
    if not ((in_frame := _IN_FRAME.search(told)) and (variables := list(_LOCAL.finditer(told)))):
        return None
    # The runtime's own mark may be on the next variable, which a long copy also reaches.
    at = int(in_frame[1])
    local = min(variables, key=lambda each: max(int(each[1]) - at, at - int(each[2])))
    start, end, name = int(local[1]), int(local[2]), local[3]
    address = _in_variable(f"`{name}`", "local", end - start, at - start)
    if _UNNAMED.fullmatch(name):
        address = replace(address, name=TEMPORARY)
    return name, address, int(local[4]) if local[4] else None


def _block_of(error: Error) -> Address:
    told = "\n".join(detail.text for detail in error.details)
    if error.text.startswith(tuple(_ENDED)) and (local := _local_in(told)):
        return replace(local[1], region=Region.DEAD_STACK)
    if not (found := _BLOCK.search(told)) or not (story := list(_story(error))):
        return Address(Region.UNKNOWN)
    region = Region.FREED_BLOCK if "freed by thread" in told else Region.BLOCK
    length = int(found[3])
    return Address(region, 0, _offset(found, length), length, stack=story[-1].stack)


def _offset(found: re.Match[str], length: int) -> int:
    distance, side = int(found[1]), found[2]
    if side in ("to the right of", "after"):
        return length + distance
    return distance if side == "inside of" else -distance


def _in_variable(name: str, kind: str, length: int, offset: int) -> Address:
    """As memcheck would have it for a block, but with the variable's name."""
    return Address(Region.BLOCK, 0, offset, length, name=f"{name}, {sized(length, kind)}")


def _declaration(name: str, place: str, error: Error, scope: Scope) -> Iterator[Detail]:
    if found := re.fullmatch(r"(.*?):(\d{1,9})(:\d+)?", place):
        # The name is as the compiler was given it, so it may be relative to any folder.
        file = Path(found[1])
        same = (f.path for f in error.stack if f.path and f.path.name == file.name)
        path = next(same, None) or scope.ownership.resolve_path(file)
        yield Detail(f"`{name}` is declared here", (Frame(None, None, path, int(found[2])),))


def _story(error: Error) -> Iterator[Detail]:
    for detail in reversed(error.details):
        if detail.stack and (found := re.search(r"(freed|allocated) by thread", detail.text)):
            yield Detail(f"{found[1]} here", detail.stack)


def _behaviour(error: Error) -> Fault:
    known = (
        m.expand(words) for pattern, words in _BEHAVIOURS if (m := re.match(pattern, error.text))
    )
    message = next(known, f"Has undefined behaviour: {error.text}")
    shape = Shape.DIVISION if error.text == "division by zero" else Shape.STATEMENT
    return Fault(error.kind, Severity.ERROR, message, error.stack, focus=Focus(shape))


def _defined_twice(error: Error) -> Fault | None:
    if not (found := _TWICE.search("\n".join(detail.text for detail in error.details))):
        return None
    message = (
        f"`{found[1]}` is defined in two of the objects that are loaded, as when a static library "
        "is linked into both a shared library and the program"
    )
    return Fault(
        error.kind, Severity.ERROR, message, (Frame(None, None, Path(found[2]), int(found[3])),)
    )


def _other(error: Error) -> Fault:
    if error.text.startswith("odr-violation") and (fault := _defined_twice(error)):
        return fault
    if "double-free" in error.text:
        message = "Frees a block that was already freed"
    elif error.kind == "InvalidFree":
        message = "Frees a pointer that no allocation returned"
    elif pair := re.search(r"mismatch \((.*) vs (.*)\)", error.text):
        allocator, releaser = (
            name.replace("operator ", "").replace(" []", "[]") for name in pair.groups()
        )
        message = f"Releases a block from `{allocator}` with `{releaser}`"
    elif error.kind == "MismatchedFree":
        message = "Deletes an object as another type; its base class may lack a virtual destructor"
    elif error.kind == "Overlap":
        message = f"Copies with `{error.text.partition('-')[0]}` between buffers that overlap"
    else:
        message = capitalised(re.sub(r" (on (address )?|at pc )0x.*", "", error.text))
    return Fault(
        error.kind, Severity.ERROR, message, error.stack, tuple(_story(error)), Focus(Shape.CALL)
    )
