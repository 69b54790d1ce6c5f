"""Helgrind: data races, lock-order inversions and misuse of the pthread API."""

import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING

from valgrind_lsp.findings import noise
from valgrind_lsp.findings.placing import Scope
from valgrind_lsp.model.finding import Fault, Focus, Severity, Shape
from valgrind_lsp.model.names import base_name
from valgrind_lsp.model.report import Detail, Error, Report
from valgrind_lsp.model.words import capitalised, listed
from valgrind_lsp.system.binary import OpenMpRuntime
from valgrind_lsp.system.valgrind import ReportFolder
from valgrind_lsp.tools.memcheck.addresses import Region, address_of
from valgrind_lsp.tools.openmp.races import (
    in_source_terms,
    is_fortran_io,
    is_misremembered,
    is_ordered_by_atomics,
    is_runtime,
    is_runtimes_own,
    is_simd_counter,
    region_of,
    written_place,
)
from valgrind_lsp.tools.threads.checker import (
    Access,
    ThreadChecker,
    is_inside_runtime,
    is_ordered_by_library,
    retold,
    sides_to_mark,
)
from valgrind_lsp.tools.tool import Preparation, Program, in_valgrinds_words
from valgrind_lsp.workspace.config import Options

if TYPE_CHECKING:  # Reading a report needs no processes, and asyncio is slow to import.
    from valgrind_lsp.system.process import Runner

_ACCESS = re.compile(r"(read|write) of size \d+ .*by thread #(\d+)")
_HEX = re.compile(r"0x[0-9A-Fa-f]+")
_WAITS_FOR_LOCK = r"(mutex_|rwlock_(rd|wr))lock"  # A try and a timed wait end by themselves.
_SYMBOL = re.compile(r'Address (0x[0-9A-Fa-f]+) is (\d{1,20}) bytes inside data symbol "(.*)"')
_DECLARED = re.compile(r'Location 0x\w+ is \d+ bytes inside (?:\w+ var "(.*)"|(.*),)')
_MISUSES = {
    "UnlockUnlocked": "Unlocks {lock}, which is not locked",
    "UnlockForeign": "Unlocks {lock}, which another thread holds",
    "UnlockBogus": "Unlocks something that is not a lock, or was never locked",
}


class Helgrind(ThreadChecker):
    """Finds data races, lock-order inversions and misuse of the thread API.

    It understands pthreads and GCC's OpenMP, but not atomics. For OpenMP it needs Valgrind's
    headers, libgomp as a shared library, and no interface newer than GCC 12's.
    """

    name = "helgrind"
    action = "Check threads"
    understands_openmp = True

    def flags(self, folder: ReportFolder, options: Options) -> list[str]:
        # Text, because helgrind's XML leaves out the locks that each thread held.
        return [f"--log-file={folder.pattern(self.name, 'log')}", "--show-error-list=yes"]

    async def prepare(self, program: Program, valgrind: str, runner: "Runner") -> Preparation:
        from valgrind_lsp.tools.openmp.libraries import prepare_for_openmp

        return await prepare_for_openmp(program, valgrind, runner)

    def runs_on_save(self, program: Program) -> bool:
        runtime = program.binary.openmp_runtime
        can_check = runtime is OpenMpRuntime.GNU if runtime else program.binary.starts_threads
        return can_check and not program.binary.sanitizer and not self.cannot_judge_races(program)

    def faults(self, reports: Sequence[Report], scope: Scope) -> Iterable[Fault]:
        return [in_source_terms(fault, scope.texts) for fault in self._faults(reports, scope)]

    def _faults(self, reports: Sequence[Report], scope: Scope) -> Iterator[Fault]:
        races: list[Fault] = []
        for report in reports:
            names = _names_by_address(report)
            for error in report.errors:
                if error.kind == "Race":
                    races += _race(error, names, scope)
                elif error.kind == "LockOrder":
                    if scope.foreign or not is_fortran_io(error.stack):
                        yield _lock_order(error, names)
                    else:
                        noise.count(noise.INSIDE_RUNTIME, scope)
                elif "Exiting thread still holds" in error.text:
                    yield from _kept_lock(error, scope)
                elif not noise.is_noise(error, scope):
                    yield _misuse(error, names)
        # `n++` races as a read and as a write; the write says more, and the first is shown.
        yield from sorted(races, key=lambda race: race.focus.shape is not Shape.WRITE)


def _race(error: Error, names: dict[int, str], scope: Scope) -> Iterator[Fault]:
    accesses = _accesses(error, names)
    if not accesses:
        yield in_valgrinds_words(error)
        return
    address, variable = address_of(error), _variable(error)
    is_inside = any(is_inside_runtime(access.stack) for access in accesses)
    if not scope.foreign and (is_inside or is_runtimes_own(accesses, address.stack)):
        noise.count(noise.INSIDE_RUNTIME, scope)
        return
    # Helgrind may have forgotten the other access; the block's allocation is the next best clue.
    writes = [each.stack for each in accesses if each.writes] or [address.stack]
    if (
        any(is_ordered_by_library(stack, scope) for stack in writes)
        or is_ordered_by_atomics(accesses, variable, scope.texts)
        or is_simd_counter(accesses, scope.texts)
    ):
        noise.count(noise.ORDERED_UNSEEN, scope)
        return
    if len(accesses) == 2 and is_misremembered(accesses[1].stack, accesses[0].stack, scope.texts):
        del accesses[1]
    regions = {access: region_of(access.stack, scope.texts) for access in accesses}
    place = written_place(accesses, scope.texts) if any(regions.values()) else None
    variable = variable or place
    subject = f" on `{variable}`" if variable else ""
    story: list[Detail] = []
    if address.region in (Region.BLOCK, Region.FREED_BLOCK):
        offset = f"at offset {address.offset:,} of {address.block}"
        subject = f"{subject} ({offset})" if place else f" {offset}"
        story.append(Detail("allocated here", address.stack))
    elif address.region is Region.STACK and not variable:
        subject = " on a local variable"
    name = base_name(re.split(r"[.\[(%]|->", variable.lstrip("*"))[0]) if variable else None
    for this, race, pointers in sides_to_mark(accesses, scope):
        related, within = (*pointers, *story), ""
        if region := regions[this]:
            start, directive = region
            within = f" in `omp {directive.name}`"
            related += (Detail(f"`omp {directive.name}` starts here", (start,)),)
        message = f"Possible data race{subject}{within}: {race}"
        if len(accesses) == 1:
            message += ", while another thread uses it"
        yield Fault(
            "Race",
            Severity.WARNING,
            message,
            this.stack,
            related,
            Focus(this.shape, name),
            error.count,
            variable=variable,
        )


def _accesses(error: Error, names: dict[int, str]) -> list[Access]:
    """The text log puts a line of locks between each access and its stack; XML does not."""
    accesses: list[Access] = []
    for detail in (Detail(error.text, error.stack), *error.details):
        if match := _ACCESS.search(detail.text):
            accesses.append(Access(f"thread {match[2]}", match[1] == "write", detail.stack))
        elif detail.text.startswith("Locks held:") and accesses:
            last = accesses.pop()
            locks = listed(_lock(address, names) for address in _HEX.findall(detail.text))
            held = locks or ("no lock" if detail.text.endswith("none") else "a lock")
            accesses.append(replace(last, stack=last.stack or detail.stack, locks=held))
    return [access for access in accesses if access.stack]


def _variable(error: Error) -> str | None:
    address = _HEX.search(error.text)
    for detail in error.details:
        if declared := _DECLARED.match(detail.text):
            return declared[1] or declared[2]
        symbol = _SYMBOL.match(detail.text)
        if symbol and address and int(symbol[1], 16) == int(address[0], 16):
            return _source_name(symbol[3])
    return None


def _lock_order(error: Error, names: dict[int, str]) -> Fault:
    addresses = _HEX.findall(error.text)
    if len(addresses) != 2:
        return in_valgrinds_words(error)
    first, second = (_lock(address, names) for address in addresses)
    steps = {
        r"^Observed \(incorrect\)": f"{second} is taken here, and still held",
        "^Required order": f"elsewhere, {first} is taken first",
        "^followed by": f"and then {second}",
    }
    related = retold(error, steps)
    message = f"Takes {first} while holding {second}, the reverse of elsewhere, so can deadlock"
    focus = Focus(Shape.CALL)
    return Fault(error.kind, Severity.WARNING, message, error.stack, related, focus, error.count)


def _kept_lock(error: Error, scope: Scope) -> Iterator[Fault]:
    if not error.is_after_signal:
        # A thread that has returned has no frame of the user's left.
        created = next((each.stack for each in error.details if each.stack), ())
        is_inside = any(map(scope.ownership.owns, error.stack)) or not created
        thread = "The thread" if is_inside else "The thread that starts here"
        message = f"{thread} ends while it still holds a lock, which no other can then take"
        stack = error.stack if is_inside else created
        yield Fault(error.kind, Severity.ERROR, message, stack, (), Focus(Shape.CALL), error.count)
    # A signal ended the thread, so its locks mean something only if it was waiting for more.
    elif any(re.search(_WAITS_FOR_LOCK, frame.function or "") for frame in error.stack):
        message = "Still waits for a lock here while holding another, so is probably deadlocked"
        yield Fault(error.kind, Severity.ERROR, message, error.stack, focus=Focus(Shape.CALL))


def _misuse(error: Error, names: dict[int, str]) -> Fault:
    if error.kind in _MISUSES:
        address = _HEX.search(error.text)
        words = _MISUSES[error.kind]
        if error.kind == "UnlockUnlocked" and any(map(is_runtime, error.stack[:1])):
            # Helgrind is not told who holds an OpenMP lock that serves as a signal.
            words = "Unlocks {lock}, which this thread does not hold"
        message = words.format(lock=_lock(address[0] if address else "0", names))
    elif error.kind == "PthAPIerror":
        told = " ".join([error.text, *(detail.text for detail in error.details)])
        call = re.search(r"call to (\S+) failed(?:.*error code \d+ \((.*?)\))?", told)
        message = f"`{call[1]}` fails with {call[2] or 'an error'}" if call else error.text
    elif error.kind in ("Misc", "Dubious"):
        message = re.sub(r"^Thread #\d+: ", "", error.text)
        message = message if message.startswith("pthread_") else capitalised(message)
    else:
        return in_valgrinds_words(error)
    related = retold(error, {"^Lock at": "the lock is first used here"})
    severity = Severity.WARNING if error.kind == "Dubious" else Severity.ERROR
    return Fault(
        error.kind, severity, message, error.stack, related, Focus(Shape.CALL), error.count
    )


def _names_by_address(report: Report) -> dict[int, str]:
    """Helgrind names a lock once, beside the first error that involves it."""
    symbols = (_SYMBOL.match(detail.text) for error in report.errors for detail in error.details)
    return {
        int(symbol[1], 16): _source_name(symbol[3]) + (f"+{symbol[2]}" if int(symbol[2]) else "")
        for symbol in symbols
        if symbol
    }


def _lock(address: str, names: dict[int, str]) -> str:
    name = names.get(int(address, 16))
    if name and (section := re.fullmatch(r"(critical(?: \(\w+\))?)\+\d", name)):
        return f"its own team's `{section[1]}`"  # See `as_seen` in annotations/locks.c.
    return f"`{name}`" if name else f"the lock at {address}"


def _source_name(symbol: str) -> str:
    """Valgrind does not demangle data: `_ZL7counter` and `counter.0` are both `counter`."""
    if critical := re.fullmatch(r"\.?gomp_critical_user_(\w*)", symbol):
        return f"critical ({critical[1]})" if critical[1] else "critical"
    if symbol == "gomp_atomic_lock":
        return "atomic"
    if not symbol.startswith("_Z"):
        return re.sub(r"^__\w+_MOD_|\.\d+$", "", symbol)
    name, rest = symbol, symbol
    while length := re.search(r"(?<![_\d])\d{1,9}", rest):
        end = length.end() + int(length[0])
        if end > len(rest):
            break
        name, rest = (name if rest.startswith("B") else rest[length.end() : end]), rest[end:]
    return name
