"""A fault in the program, first as a tool words it and then as placed on a line."""

import re
from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from enum import Enum, StrEnum, auto
from pathlib import Path

from msgspec import Struct

from valgrind_lsp.model.cause import Cause, Repair, place_in_words
from valgrind_lsp.model.report import Detail
from valgrind_lsp.model.stack import Location, Stack, moved_stack
from valgrind_lsp.model.stack import Span as Span
from valgrind_lsp.model.words import counted, ranks_in_words

MAX_RELATED = 24
AMOUNT = "{amount}"  # In a leak's message, stands for its size until repeats have been added up.


class Severity(StrEnum):
    ERROR = "error"
    WARNING = "warning"
    INFORMATION = "information"
    HINT = "hint"

    @property
    def rank(self) -> int:
        """0 for the worst."""
        return list(Severity).index(self)

    @property
    def fails_the_run(self) -> bool:
        return self in (Severity.ERROR, Severity.WARNING)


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


def sentence(wording: str, count: int, size: int | None, ranks: tuple[int, ...]) -> str:
    asides = [ranks_in_words(ranks)] if ranks else []
    if size is not None:
        wording = wording.replace(
            AMOUNT, f"{counted(size, 'byte')} in {counted(count, 'block')}", 1
        )
    elif count != 1:
        asides.insert(0, f"{count:,} times")
    return f"{wording} ({', '.join(asides)})" if asides else wording


def wording_of(message: str, count: int, size: int | None, ranks: tuple[int, ...]) -> str:
    """The reverse of `sentence`, so that stored findings can be added up."""
    wording = message.removesuffix(sentence("", count, size, ranks))
    if size is None:
        return wording
    return wording.replace(sentence(AMOUNT, count, size, ()), AMOUNT, 1)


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
    paths: tuple[str, ...] = ()  # For a leak, the id of each call path that leads to it.
    tests: tuple[str, ...] = ()  # Those in which it was seen.
    is_new: bool | None = None  # None if there is no earlier result to compare with.
    wording: str = ""  # The message, before its count is put in.
    advice: str = ""  # What to change, if the cause is known.
    repair: Repair | None = None
    reported_at: Location | None = None  # Where the tool saw it, if the mark is on its cause.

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
