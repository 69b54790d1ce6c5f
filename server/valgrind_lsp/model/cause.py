"""Why a fault happened, where the source and the report together prove it."""

from pathlib import Path

from msgspec import Struct

from valgrind_lsp.model.stack import Location, Span, Stack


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
