"""A fault in the program: as a tool words it, with its cause, and then as placed on a line."""

import re
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from enum import Enum, StrEnum, auto
from itertools import chain
from pathlib import Path
from typing import TypeVar

from msgspec import Struct

from valgrind_lsp.model.measurement import Move
from valgrind_lsp.model.notes import UnusedSuppression
from valgrind_lsp.model.report import Detail, Error
from valgrind_lsp.model.stack import Frame, Location, Span, Stack, moved_stack
from valgrind_lsp.model.words import counted, ranks_in_words

T = TypeVar("T")

MAX_RELATED = 24
AMOUNT = "{amount}"  # In a leak's message, stands for its size until repeats have been added up.
FILES = "{files}"  # The same, where each block is an open file.
ENDINGS = ("FatalSignal", "NonZeroExit")  # The kinds that say only how a program ended.
GROWTH = "HeapGrowth"
RACES = ("Race", "ConflictingAccess")

_SAME_FAULT = {
    "ConflictingAccess": "Race",
    "MismatchedFree": "InvalidFree",
    "MismatchedAllocateDeallocateSize": "InvalidFree",
    "MismatchedAllocateDeallocateAlignment": "InvalidFree",
}
_CONSEQUENCES = ("Leak_IndirectlyLost", "NonZeroExit")
_FATAL = ("InvalidRead", "InvalidWrite", "FatalSignal")


class Step(Struct, frozen=True):
    """One event in the story of a fault."""

    text: str
    stack: Stack
    span: Span | None = None
    is_later: bool = False  # It happens after the marked line.


class Replacement(Struct, frozen=True):
    start: int  # In characters of the repair's `excerpt`.
    end: int
    text: str


class Repair(Struct, frozen=True):
    """An edit of one function or class. It holds for as long as that text is unchanged."""

    title: str
    path: Path
    excerpt: str
    replacements: tuple[Replacement, ...]
    header: str | None = None  # One that the new code needs, such as `string.h`.


class Cause(Struct, frozen=True):
    sentence: str = ""  # Empty if the fault's own message says it all.
    advice: str = ""
    steps: tuple[Step, ...] = ()  # In order. Each replaces the fault's detail with the same stack.
    repair: Repair | None = None
    mark: Step | None = None  # Where the finding belongs, if the fault only surfaced elsewhere.


def place_in_words(location: Location) -> str:
    """As a message names one of its finding's related places."""
    return f"{location.path.name}:{location.line}"


class Severity(StrEnum):
    ERROR = "error"
    WARNING = "warning"
    INFORMATION = "information"
    HINT = "hint"

    @property
    def rank(self) -> int:
        """0 for the worst."""
        return _RANKS[self]

    @property
    def fails_the_run(self) -> bool:
        return self in (Severity.ERROR, Severity.WARNING)


_RANKS = {severity: rank for rank, severity in enumerate(Severity)}


class Shape(Enum):
    """The sort of expression that can cause a fault."""

    STATEMENT = auto()
    CALL = auto()
    READ = auto()
    WRITE = auto()
    ACCESS = auto()  # A read or a write.
    CONDITION = auto()
    DIVISION = auto()
    DEFINITION = auto()  # The name of the function defined on the line.


class Focus(Struct, frozen=True):
    """What to underline. Valgrind gives no column, so it is found in the source."""

    shape: Shape = Shape.STATEMENT
    name: str | None = None  # The function called, or the variable accessed.


class Fault(Struct, frozen=True):
    """An error in plain words, not yet placed."""

    kind: str
    severity: Severity
    message: str
    stack: Stack
    related: tuple[Detail, ...] = ()
    focus: Focus = Focus()
    count: int = 1  # Occurrences, or blocks for a leak.
    bytes: int | None = None
    rank: int | None = None
    skip: int = 0  # Innermost frames that are not to blame, such as an allocator's wrapper.
    cause: Cause | None = None
    variable: str | None = None  # What a race is on, as the source spells it.
    lacks_origin: bool = False  # It uses an undefined value, and the tool did not say whose.
    fatal_signal: str | None = None  # The program died of this access.
    cases: tuple[str, ...] = ()  # As in a `Finding`.
    suspects: tuple[str, ...] = ()
    case_frame: Frame | None = None  # The body of its case.
    nature: str = ""  # What tells two faults of one kind apart, such as where the address lies.


def sentence(wording: str, count: int, size: int | None, ranks: tuple[int, ...]) -> str:
    asides = [ranks_in_words(ranks)] if ranks else []
    if size is not None:
        wording = wording.replace(
            AMOUNT, f"{counted(size, 'byte')} in {counted(count, 'block')}", 1
        ).replace(FILES, counted(count, "file"), 1)
    elif count != 1:
        asides.insert(0, f"{count:,} times")
    return f"{wording} ({', '.join(asides)})" if asides else wording


def wording_of(message: str, count: int, size: int | None, ranks: tuple[int, ...]) -> str:
    """The reverse of `sentence`, so that stored findings can be added up."""
    wording = message.removesuffix(sentence("", count, size, ranks))
    if size is None:
        return wording
    stand_in = AMOUNT if sentence(AMOUNT, count, size, ()) in wording else FILES
    return wording.replace(sentence(stand_in, count, size, ()), stand_in, 1)


@dataclass(frozen=True, slots=True)
class Related:
    message: str
    location: Location | None
    stack: Stack = ()
    span: Span | None = None
    is_later: bool = False  # It happens after the marked line.


@dataclass(frozen=True, slots=True)
class Finding:
    id: str
    kind: str
    severity: Severity
    message: str
    location: Location | None
    span: Span | None
    stack: Stack
    related: tuple[Related, ...] = ()
    count: int = 1
    bytes: int | None = None
    ranks: tuple[int, ...] = ()
    paths: tuple[str, ...] = ()  # For a leak or a bad address, an id for each way to it.
    shape: str | None = None  # A digest of the marked code, whatever its variables are called.
    tests: tuple[str, ...] = ()  # Those in which it was seen.
    cases: tuple[str, ...] = ()  # Those of their cases in which it arose.
    suspects: tuple[str, ...] = ()  # It may have arisen in these too. Only another run can tell.
    is_new: bool | None = None  # None if there is no earlier result to compare with.
    wording: str = ""  # The message, before its count is put in.
    advice: str = ""  # What to change, if the cause is known.
    repair: Repair | None = None
    reported_at: Location | None = None  # Where the tool saw it, if the mark is on its cause.
    variable: str | None = None
    lacks_origin: bool = False
    is_fatal: bool = False  # The program died of it.
    tool: str | None = None  # Only in a result of several tools.
    accepted_as: Severity | None = None  # What it is, while a baseline makes it a hint.

    @property
    def path(self) -> Path | None:
        return self.location.path if self.location else None

    def moved(self, move: Callable[[Location], Location]) -> "Finding":
        """A copy with every location, including related ones, passed through `move`."""

        def moved(at: Location | None) -> Location | None:
            return move(at) if at else None

        related = tuple(
            replace(each, location=moved(each.location), stack=moved_stack(each.stack, move))
            for each in self.related
        )
        stack = moved_stack(self.stack, move)
        places = [(each.location, move(each.location)) for each in self.related if each.location]
        return replace(
            self,
            message=with_places_moved(self.message, places),
            wording=with_places_moved(self.wording, places),
            location=moved(self.location),
            reported_at=moved(self.reported_at),
            stack=stack,
            related=related,
        )


def with_places_moved(message: str, moves: Iterable[tuple[Location, Location]]) -> str:
    """Keep a `list.c:30` in a message true when that line moves."""
    renamed = {place_in_words(old): place_in_words(new) for old, new in moves if old != new}
    if not renamed or ":" not in message:
        return message
    places = "|".join(map(re.escape, renamed))
    return re.sub(rf"(?<= )({places})(?!\d)", lambda place: renamed[place[1]], message)


@dataclass(frozen=True, slots=True)
class Findings:
    items: tuple[Finding, ...] = ()  # The worst first, then by file and line.
    fixed: tuple[Finding, ...] | None = None  # None if there is no earlier result to compare with.
    errors: tuple[Error, ...] = ()  # Valgrind's own, from which a suppression can be written.
    suppressed: int = 0
    unused: tuple[UnusedSuppression, ...] = ()

    def __iter__(self) -> Iterator[Finding]:
        return iter(self.items)

    def __len__(self) -> int:
        return len(self.items)

    @classmethod
    def merged(cls, parts: Sequence["Findings"]) -> "Findings":
        alike: dict[object, Finding] = {}
        for finding in chain.from_iterable(parts):
            key: tuple[object, ...] = finding.kind, finding.location or finding.id
            if finding.kind == "NonZeroExit":  # Two failed tests may share their `main`.
                key += (finding.message,)
            alike[key] = _added(alike[key], finding) if key in alike else finding
        return cls(
            tuple(sorted(alike.values(), key=worst_first)),
            errors=tuple(error for part in parts for error in part.errors),
            suppressed=sum(part.suppressed for part in parts),
            unused=tuple(u for u in parts[0].unused if all(u in part.unused for part in parts)),
        )

    def moved(self, move: Move) -> "Findings":
        def moved(findings: Sequence[Finding]) -> tuple[Finding, ...]:
            return tuple(finding.moved(lambda at: at.moved(move)) for finding in findings)

        return replace(
            self,
            items=moved(self.items),
            fixed=None if self.fixed is None else moved(self.fixed),
            unused=tuple(UnusedSuppression(u.name, u.location.moved(move)) for u in self.unused),
        )

    def stacks(self) -> Iterator[Stack]:
        for finding in self:
            yield finding.stack
            yield from (each.stack for each in finding.related)

    def paths(self) -> set[Path]:
        places = [finding.location for finding in self]
        places += (each.location for finding in self for each in finding.related)
        return {place.path for place in places if place}


def gravity(finding: Finding) -> tuple[int, int]:
    """Lowest for a crash. Then come bad accesses, leaks, and what merely follows from them."""
    if finding.is_fatal or finding.kind == "FatalSignal":
        harm = 0
    elif finding.kind in _CONSEQUENCES:
        harm = 4
    elif finding.bytes is not None:
        harm = 3
    else:  # An undefined value is often what a bad read gave.
        harm = 2 if finding.kind.startswith("Uninit") else 1
    return finding.severity.rank, harm


def worst_first(finding: Finding) -> tuple[tuple[int, int], bool, Location | None, str]:
    return gravity(finding), finding.location is None, finding.location, finding.kind


def _added(first: Finding, other: Finding) -> Finding:
    count = first.count + other.count
    size = None if first.bytes is None else first.bytes + (other.bytes or 0)
    ranks = tuple(sorted({*first.ranks, *other.ranks}))
    related = {(each.message, each.location): each for each in (*first.related, *other.related)}
    return replace(
        first,
        id=min(first.id, other.id),
        message=sentence(first.wording, count, size, ranks) if first.wording else first.message,
        ranks=ranks,
        tests=tuple(sorted({*first.tests, *other.tests})),
        cases=tuple(sorted({*first.cases, *other.cases})),
        related=tuple(related.values())[:MAX_RELATED],
        paths=tuple(sorted((Counter(first.paths) | Counter(other.paths)).elements())),
        count=count,
        bytes=size,
        repair=first.repair if first.repair == other.repair else None,
        is_fatal=first.is_fatal or other.is_fatal,
        is_new=first.is_new if other.is_new is False else other.is_new,
    )


def fault_of(kind: str) -> str:
    """Two tools may have two kinds for one fault."""
    return _SAME_FAULT.get(kind, kind)


def not_among(findings: Iterable[Finding], others: Iterable[Finding]) -> list[Finding]:
    """Those that another tool has not seen, though it may have marked their cause."""

    def faults(finding: Finding) -> set[tuple[str, object]]:
        is_access = finding.kind in ("InvalidRead", "InvalidWrite", "SyscallParam")
        kind = "access" if is_access else fault_of(finding.kind)
        return {(kind, at) for at in (finding.location or finding.id, finding.reported_at) if at}

    seen = {fault for other in others for fault in faults(other)}
    return [finding for finding in findings if seen.isdisjoint(faults(finding))]


def distinct(items: Iterable[T], seen: Callable[[T], tuple[Finding, object]]) -> list[T]:
    """Two programs, two runs or two tools may see one fault. `seen` gives it, and its place."""
    first: dict[tuple[str, object], T] = {}
    for item in items:
        finding, place = seen(item)
        first.setdefault((fault_of(finding.kind), place or finding.id), item)
    # Undefined behaviour on the line of a bad access or a crash is that same fault.
    fatal = {("UndefinedBehavior", place) for kind, place in first if kind in _FATAL}
    return [item for key, item in first.items() if key not in fatal]
