"""Valgrind's plain-text log, in which each line starts with `==PID==`."""

import re
from dataclasses import replace
from itertools import dropwhile
from typing import BinaryIO

from msgspec import structs

from valgrind_lsp.formats.limits import blocks_of, lines_of
from valgrind_lsp.formats.suppressions import parse_suppression
from valgrind_lsp.formats.text_parts import parse_frame
from valgrind_lsp.model.report import Detail, Error, FatalSignal, Leak, Report, Summary
from valgrind_lsp.model.stack import Frame
from valgrind_lsp.model.words import number

_MEMCHECK = {
    "InvalidRead": r"Invalid read of size",
    "InvalidWrite": r"Invalid write of size",
    "InvalidFree": r"Invalid free\(\)",
    "InvalidJump": r"Jump to the invalid address",
    "InvalidMemPool": r"Illegal memory pool address",
    "MismatchedFree": r"Mismatched free\(\)",
    "MismatchedAllocateDeallocateSize": r"Mismatched .* size value",
    "MismatchedAllocateDeallocateAlignment": r"Mismatched .* alignment",
    "InvalidSizeAndAlignment": r"Invalid size value: \d+ alignment",
    "InvalidAlignment": r"Invalid alignment value",
    "InvalidSize": r"Unsafe allocation with size of zero|\w+\(\) invalid size value",
    "ReallocSizeZero": r"realloc\(\) with size 0",
    "UninitValue": r"Use of uninitialised value",
    "UninitCondition": r"Conditional jump or move depends",
    "SyscallParam": r"Syscall param ",
    "ClientCheck": r"\w+ byte\(s\) found during client check",
    "CoreMemError": r".* contains unaddressable byte",
    "Overlap": r"Source and destination overlap",
    "FishyValue": r"Argument '.*' of function .* has a fishy",
    "Leak_DefinitelyLost": r"[\d,]+ .*blocks are definitely lost in",
    "Leak_IndirectlyLost": r"[\d,]+ .*blocks are indirectly lost in",
    "Leak_PossiblyLost": r"[\d,]+ .*blocks are possibly lost in",
    "Leak_StillReachable": r"[\d,]+ .*blocks are still reachable in",
}
_HELGRIND = {
    "Race": r"Possible data race during",
    "LockOrder": r"Thread #\d+: lock order ",
    "UnlockUnlocked": r"Thread #\d+ unlocked a not-locked lock",
    "UnlockForeign": r"Thread #\d+ unlocked lock at \S+ currently held",
    "UnlockBogus": r"Thread #\d+ unlocked an invalid lock",
    "PthAPIerror": r"Thread #\d+'s call to \S+ failed",
    "Dubious": r"Thread #\d+: .*dubious",
    "Misc": r"Thread #\d+: ",
}
_DRD = {
    "ConflictingAccess": r"Conflicting (load|store) by thread",
    "CondDestrErr": r".*: cond \S+, mutex \S+ locked by thread",
    "CondRaceErr": r"Probably a race condition: condition variable",
    "CondWaitErr": r"Inconsistent association of condition variable",
    "HoldtimeErr": r"Acquired at:",
    "MutexErr": r".*: mutex 0x",
    "CondErr": r".*: cond 0x",
    "SemaphoreErr": r".*: semaphore 0x",
    "BarrierErr": r".*: barrier 0x",
    "RwlockErr": r".*: rwlock 0x",
    "InvalidThreadId": r".*invalid thread ID 0x",
    "GenericErr": r"The object at address \S+ is not an? ",
}
_TRACK_FDS = {
    "FdBadClose": r"File descriptor \d+: .* is already closed",
    "FdBadUse": r"File descriptor -?\d+ (was|Invalid)",
    "FdNotClosed": r"Open (file descriptor|\S+ socket) \d+",
}
_HEADLINES = _MEMCHECK | _HELGRIND | _DRD | _TRACK_FDS
_HEADLINE = re.compile("|".join(f"(?P<{kind}>{text})" for kind, text in _HEADLINES.items()))

# With --time-stamp, the time comes before the process id.
_PREFIX = re.compile(r"==(?:[\d:.]+ )?(\d{1,10})== ?")

_COLOUR = re.compile(r"\x1b\[[\d;]*[A-Za-z]")
_USED = re.compile(r"used_suppression: +(\d{1,20}) (.*?) \S*:\d+(?: suppressed: .*)?$")
# A paste may have lost its indentation.
_FRAME = re.compile(r"\s*(?:at|by) 0x[0-9A-Fa-f]+: (.*)")
_BANNER = re.compile(r"(Memcheck|Helgrind|drd|Cachegrind|Callgrind|Massif|DHAT), an? ")
_SIGNAL = re.compile(r"Process terminating with default action of signal \d+ \((\w+)\)")
_FAULT_ADDRESS = re.compile(r"at address (0x[0-9A-Fa-f]+)")
_LEAK = re.compile(r"(\d[\d,]{0,30}) (?:\(.*\) )?bytes in (\d[\d,]{0,30}) ")
_LEAK_TOTAL = re.compile(r"(definitely|possibly) lost: (\d[\d,]{0,30}) bytes in (\d[\d,]{0,30}) ")
_IN_USE = re.compile(r"in use at exit: (\d[\d,]{0,30}) bytes")
_ERROR_TOTAL = re.compile(r"ERROR SUMMARY: (\d[\d,]{0,30}) errors? from (\d[\d,]{0,30}) ")
_RECAP = re.compile(r"(\d{1,20}) errors in context \d+ of")
# Helgrind leaves blank lines inside an error; everywhere else a blank line ends one.
_CONTINUES = re.compile(
    r"This conflicts with|Observed \(incorrect\)|followed by|Required order|Lock at|Address 0x"
)
_SYMBOL_OF_LOCK = re.compile(r"Address 0x\w+ is \d+ bytes inside data symbol")


def kind_of(line: str) -> str | None:
    match = _HEADLINE.match(line)
    return match.lastgroup if match else None


def tool_of(kind: str) -> str:
    return "helgrind" if kind in _HELGRIND else "drd" if kind in _DRD else "memcheck"


def read_text_log(stream: BinaryIO) -> list[Report]:
    """One report for each process, in the order in which they first appear."""
    processes: dict[str, _Process] = {}
    last: _Process | None = None
    for line in lines_of(dropwhile(_lacks_a_prefix, blocks_of(stream))):
        line = _COLOUR.sub("", line) if "\x1b" in line else line
        if match := _PREFIX.search(line):
            if match[1] not in processes:
                processes[match[1]] = _Process(int(match[1]))
            last, text = processes[match[1]], line[match.end() :]
            if text.endswith("\n") or "ERROR SUMMARY" in text or not text:  # Else it may be cut.
                last.take(text.rstrip())
            else:
                last.is_cut = True
        elif last:
            last.take_unprefixed(line.strip())
    return [process.finish() for process in processes.values()]


def _lacks_a_prefix(block: bytes) -> bool:
    """Line by line, a large file that is no log would take minutes to refuse."""
    return not _PREFIX.search(_COLOUR.sub("", block.decode("latin-1")))


class _Process:
    def __init__(self, pid: int) -> None:
        self._report = Report(pid=pid)
        self._summary = Summary()
        self._bytes_in_use = 0
        self._inherited_descriptors = 0  # Valgrind counts these, but they are not the program's.
        self._errors: list[Error] = []
        self._counts: dict[tuple[object, ...], int] = {}
        self._kind: str | None = None  # Of the error being read.
        self._parts: list[tuple[str, list[Frame]]] = []  # Its sentences, each with its stack.
        self._introductions: list[tuple[str, list[Frame]]] = []
        self._after_blank = False
        self._recap_count: int | None = None
        self._suppression: list[str] | None = None  # The lines of one being read.
        self._is_last_suppressible = False
        self._has_heap_summary = False
        self._creations: dict[str, list[Frame]] = {}  # By the number of the thread.
        self.is_cut = False

    def take_unprefixed(self, line: str) -> None:
        """`--gen-suppressions` writes its entries bare, and `-s` its counts after `--PID--`."""
        if used := _USED.search(line):
            self._report.suppressed[used[2]] = int(used[1])
        elif line == "{":
            self._suppression = []
        elif self._suppression is not None and line != "}":
            self._suppression.append(line)
        elif self._suppression is not None:
            name, *lines = self._suppression or [""]
            self._suppression = None
            if name == "<insert_a_suppression_name_here>" and lines:
                self._end_error()
                if self._is_last_suppressible:
                    self._errors[-1] = structs.replace(
                        self._errors[-1], suppression=parse_suppression(lines)
                    )

    def take(self, line: str) -> None:
        text, self._suppression = line.strip(), None
        after_blank, self._after_blank = self._after_blank, not text
        if frame := _FRAME.match(line):
            if self._parts:
                self._parts[-1][1].append(parse_frame(frame[1]))
        elif not text:
            pass
        elif text.startswith("---"):
            self._end_error()
        elif self._kind and (not after_blank or _CONTINUES.match(text)) and not _starts(line):
            self._parts.append((text, []))
        else:
            self._start(line, text)

    def finish(self) -> Report:
        self._end_error()
        errors = (
            structs.replace(e, count=self._counts.get(_identity(e), e.count)) for e in self._errors
        )
        totals = self._summary.unlisted_leaks(self._errors)
        report = replace(self._report, errors=(*errors, *totals), summary=self._summary)
        if report.tool is None and report.complete and not self._has_heap_summary:
            report = replace(report, is_quiet=not any(error.leak for error in report.errors))
        if report.tool is None and report.errors:
            # Under -q, as CTest runs it, there is no banner or summary: a blank line ends the log.
            is_whole = report.complete or (self._after_blank and not self.is_cut)
            return replace(report, tool=tool_of(report.errors[0].kind), complete=is_whole)
        return report

    def _start(self, line: str, text: str) -> None:
        kind = _starts(line)
        # Helgrind introduces the locks of a race before the race itself.
        introductions = (
            [] if self._kind else [p for p in self._parts if not p[0].startswith("Thread")]
        )
        self._end_error()
        if kind:
            self._kind, self._parts = kind, [(text, [])]
            self._introductions = introductions
        elif text.startswith("Lock at") or (introductions and _SYMBOL_OF_LOCK.match(text)):
            self._parts = [*introductions, (text, [])]
        elif created := re.fullmatch(r"Thread #(\d+) was created", text):
            self._parts = [(text, self._creations.setdefault(created[1], []))]
        else:
            self._take_header(text)

    def _take_header(self, text: str) -> None:
        report = self._report
        if banner := _BANNER.match(text):
            self._report = replace(report, tool=banner[1].lower())
        elif version := re.match(r"Using Valgrind-(\S+)", text):
            self._report = replace(report, valgrind_version=version[1])
        elif text.startswith("Command: "):
            words = re.findall(r"(?:\\.|\S)+", text.removeprefix("Command: "))
            self._report = replace(report, command=tuple(re.sub(r"\\(.)", r"\1", w) for w in words))
        elif parent := re.match(r"Parent PID: (\d{1,10})", text):
            self._report = replace(report, parent_pid=int(parent[1]))
        elif recap := _RECAP.match(text):
            self._recap_count = int(recap[1])
        elif _USED.search(text):
            self.take_unprefixed(text)
        elif re.match(r"ERROR SUMMARY: .*\)|I +refs:", text):
            self._report = replace(report, complete=True)
        self._take_total(text)

    def _take_total(self, text: str) -> None:
        summary = self._summary
        if lost := _LEAK_TOTAL.match(text):
            summary.lost[f"Leak_{lost[1].title()}Lost"] = Leak(number(lost[2]), number(lost[3]))
        elif total := _ERROR_TOTAL.match(text):
            errors, contexts = (number(n) - self._inherited_descriptors for n in total.groups())
            self._summary = replace(summary, errors=errors, contexts=contexts)
        elif in_use := _IN_USE.match(text):
            self._bytes_in_use, self._has_heap_summary = number(in_use[1]), True
            self._report = replace(self._report, errors_before_exit=len(self._errors))
        elif text.startswith("For a detailed leak analysis"):
            self._summary = replace(summary, unchecked_bytes=self._bytes_in_use)

    def _end_error(self) -> None:
        kind, parts = self._kind, self._parts
        self._kind, self._parts = None, []
        if kind is None:
            return
        headline = parts[0][0]
        self._is_last_suppressible = False
        details = [Detail(text, tuple(stack)) for text, stack in parts]
        # The main stack may follow a second sentence, such as "Locks held: none".
        first = 1 if len(parts) > 1 and not parts[0][1] else 0
        stack = details[first].stack
        if kind == "FatalSignal":
            self._report = replace(self._report, signal=_signal(headline, details))
            return
        if kind == "LockOrder" and len(details) > 2 and details[2].text.startswith("followed by"):
            first, stack = 2, details[2].stack  # The second acquisition is the wrong one.
        details[first] = Detail(details[first].text)
        details += [Detail(text, tuple(frames)) for text, frames in self._introductions]
        size = _LEAK.match(headline) if kind.startswith("Leak_") else None
        leak = Leak(number(size[1]), number(size[2])) if size else None
        if exiting := re.match(r"Thread #(\d+): Exiting thread", headline):
            details.append(
                Detail("The thread was created", tuple(self._creations.get(exiting[1], ())))
            )
        is_late = self._report.signal is not None
        error = Error(kind, headline, stack, tuple(details[1:]), leak=leak, is_after_signal=is_late)
        if self._recap_count is not None:  # With -s, errors are listed again with their counts.
            self._counts[_identity(error)], self._recap_count = self._recap_count, None
        elif stack:
            self._errors.append(error)
            self._is_last_suppressible = True
        elif kind == "FdNotClosed" and _counts_descriptors(self._report.valgrind_version):
            self._inherited_descriptors += 1


def _counts_descriptors(version: str | None) -> bool:
    """An open descriptor has been an error since Valgrind 3.23."""
    release = re.match(r"3\.(\d{1,9})", version or "")
    return release is None or int(release[1]) >= 23


def _starts(line: str) -> str | None:
    if line.startswith(" "):
        return None
    return "FatalSignal" if _SIGNAL.match(line) else kind_of(line)


def _signal(headline: str, details: list[Detail]) -> FatalSignal:
    stack = next((detail.stack for detail in details if detail.stack), ())
    event = details[1].text if len(details) > 1 else ""
    address = _FAULT_ADDRESS.search(event)
    return FatalSignal(
        _SIGNAL.findall(headline)[0],
        stack,
        int(address[1], 16) if address else None,
        event.startswith("Bad permissions"),
    )


def _identity(error: Error) -> tuple[object, ...]:
    return error.kind, error.text, error.stack
