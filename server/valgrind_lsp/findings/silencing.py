"""Apply suppressions ourselves: for a sanitizer, and where Valgrind would confuse two files."""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from fnmatch import fnmatchcase
from pathlib import Path

from valgrind_lsp.findings.demangling import demangled
from valgrind_lsp.findings.noise import is_heap_overrun, is_of_a_damaged_block
from valgrind_lsp.findings.ownership import Ownership
from valgrind_lsp.formats.suppressions import Entry
from valgrind_lsp.model.names import short_name
from valgrind_lsp.model.report import Error, Report
from valgrind_lsp.model.stack import Frame, Location, Stack

# The kinds of memcheck's entries, by the start of what asan says of the same fault.
_AS_MEMCHECK = {
    r"heap-|SEGV|unknown-crash": r"Addr\d+|Param",
    r"attempting|alloc-dealloc|new-delete": r"Free|MismatchedAllocateDeallocate\w+",
    r"\w+-param-overlap": "Overlap",
    r"negative-size|requested allocation": "FishyValue",
}


class Silencer:
    def __init__(
        self, entries: Sequence[Entry], ownership: Ownership, *, follows_memcheck: bool
    ) -> None:
        self._entries, self._ownership = entries, ownership
        self._memchecks = [
            e for e in entries if follows_memcheck and "Memcheck" in e.suppression.kind
        ]
        symbols = (name for each in self._memchecks for name in each.suppression.frames)
        self._names = demangled(name.removeprefix("fun:") for name in symbols)

    def without_suppressed(self, report: Report) -> Report:
        used, gone = Counter(report.suppressed), set()
        for index, error in enumerate(report.errors):
            if entry := next((each for each in self._entries if self._silences(each, error)), None):
                used[entry.name] += 1
            if entry or any(self._silences_under_memcheck(each, error) for each in self._memchecks):
                gone.add(index)
        # What only follows from a silenced error would take its place.
        silenced = [report.errors[index] for index in gone]
        places, has_overrun = set(map(_place, silenced)), any(map(is_heap_overrun, silenced))
        kept = (
            error
            for index, error in enumerate(report.errors)
            if index not in gone
            if not (error.kind == "UndefinedBehavior" and _place(error) in places)
            if not (has_overrun and is_of_a_damaged_block(error))
        )
        before_exit = report.errors_before_exit - sum(at < report.errors_before_exit for at in gone)
        return replace(
            report, errors=tuple(kept), suppressed=dict(used), errors_before_exit=before_exit
        )

    def _silences(self, entry: Entry, error: Error) -> bool:
        own, wanted = error.suppression, entry.suppression
        if own is None or own.kind != wanted.kind or wanted.extras not in ((), own.extras):
            return False
        return any(
            _starts_with(
                self._named(stack, entry, own.frames if stack is error.stack else ()), wanted.frames
            )
            for stack in stacks_of(error)
            if stack
        )

    def _silences_under_memcheck(self, entry: Entry, error: Error) -> bool:
        """The two tools have their own frames inside a library, so only the user's count."""
        kinds = (kind for said, kind in _AS_MEMCHECK.items() if re.match(said, error.text))
        if not any(re.fullmatch(each, entry.suppression.kind.partition(":")[2]) for each in kinds):
            return False
        if (own := self._ownership.blamed_index(error.stack)) is None:
            return False
        patterns = [
            f"fun:{short_name(self._names[each[4:]])}" if each[4:] in self._names else each
            for each in entry.suppression.frames
        ]
        starts = range(len(patterns) if own else 1)
        named = self._named(error.stack[own:], entry)
        is_in_library = own > 0 and _starts_with(self._named(error.stack, entry), patterns)
        return is_in_library or any(
            _starts_with(named, patterns[at:]) for at in starts if patterns[at] != "..." or not at
        )

    def _named(self, stack: Stack, entry: Entry, symbols: Sequence[str] = ()) -> list[list[str]]:
        file = self._ownership.workspace.root / entry.anchor.file if entry.anchor else None
        return [[*names_of(frame, file), *symbols[at : at + 1]] for at, frame in enumerate(stack)]


def stacks_of(error: Error) -> list[Stack]:
    """Either access of a race may be reported first, and one error marks both."""
    return [error.stack, *(each.stack for each in error.details if error.kind == "Race")]


def names_of(frame: Frame, only_file: Path | None = None) -> list[str]:
    """The ways to name it, the best first."""
    names = [f"fun:{short_name(frame.function)}"] if frame.function else []
    names.append(f"obj:{frame.object or '*'}")
    if frame.path and only_file in (None, frame.path):
        names += [f"src:{frame.path.name}", f"src:{frame.path.name}:{frame.line}"]
    return names


def _starts_with(stack: Sequence[Sequence[str]], patterns: Sequence[str]) -> bool:
    """`stack` has the names of each frame."""
    positions = {0}  # How many frames the patterns so far may have covered.
    for pattern in patterns:
        if pattern == "...":
            positions = set(range(min(positions, default=len(stack) + 1), len(stack) + 1))
        else:
            glob = pattern.replace("[", "[[]")
            fitting = (at for at in positions if at < len(stack))
            positions = {at + 1 for at in fitting if any(fnmatchcase(n, glob) for n in stack[at])}
    return bool(positions)


def _place(error: Error) -> Location | None:
    return next((frame.location for frame in error.stack if frame.location), None)
