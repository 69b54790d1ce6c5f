"""What every section is made of: places, tables and trees. All their text is plain."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from valgrind_lsp.model.result import Result
from valgrind_lsp.model.stack import Location
from valgrind_lsp.workspace.workspace import label


@dataclass(frozen=True, slots=True)
class Place:
    text: str = ""
    path: str | None = None  # Only for the user's files, which are links.
    line: int | None = None


@dataclass(frozen=True, slots=True)
class Head:
    name: str
    meaning: str
    whole: int = 0  # If given, each figure is shown with its share of this.
    shown: Callable[[int], str] = "{:,}".format


@dataclass(frozen=True, slots=True)
class Entry:
    name: str
    place: Place
    figures: Sequence[int]
    full_name: str = ""


@dataclass(frozen=True, slots=True)
class SortableTable:
    """Initially sorted by its first numeric column."""

    title: str
    subject: str
    heads: Sequence[Head]
    entries: Sequence[Entry]
    count: int  # Before pruning.


@dataclass(slots=True)
class TreeRow:
    name: str
    place: Place
    amount: int
    full_name: str = ""
    is_own: bool = True
    children: list["TreeRow"] = field(default_factory=list)


def is_users(path: Path, result: Result) -> bool:
    return path in result.texts or path.is_relative_to(result.root)


def place_at(location: Location | None, result: Result) -> Place:
    return place_in(location.path, location.line, result) if location else Place()


def place_in(path: Path | None, line: int | None, result: Result) -> Place:
    if path is None:
        return Place()
    suffix = f":{line}" if line else ""
    if not is_users(path, result):
        return Place(path.name + suffix)
    return Place(label(path, result.root) + suffix, str(path), line or 1)
