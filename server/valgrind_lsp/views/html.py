"""What every section of the page is made of: places, tables, trees and listings, as plain text."""

from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from valgrind_lsp.model.result import Result
from valgrind_lsp.model.stack import Frame, Location, Span
from valgrind_lsp.source.text import line_at, split_lines
from valgrind_lsp.views.stacks import function_of, place_of
from valgrind_lsp.workspace.workspace import label

_CONTEXT = 2
_WHOLE_FILE = 400  # A longer one is shown only around its figures.
_WIDEST = 300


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
    is_exact: bool = True  # Otherwise a figure is only for sorting.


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


@dataclass(slots=True)
class TreeRow:
    name: str
    place: Place
    amount: int
    full_name: str = ""
    is_own: bool = True
    is_wrapper: bool = False  # It only allocates for its callers, so they are shown at once.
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


@dataclass(frozen=True, slots=True)
class Line:
    number: int
    pieces: tuple[str, str, str]  # The middle one is underlined.
    figures: Sequence[int] = ()
    is_marked: bool = False
    follows_gap: bool = False


@dataclass(frozen=True, slots=True)
class Listing:
    path: str
    name: str
    lines: Sequence[Line]


def excerpt(
    result: Result, at: Location | None, span: Span | None, context: int = _CONTEXT
) -> Listing | None:
    if at is None or not line_at(text := result.texts.get(at.path, ""), at.line):
        return None
    lines = [
        Line(n, _pieces(line_at(text, n), span if n == at.line else None), is_marked=n == at.line)
        for n in _around([at.line], text, context)
    ]
    return Listing(str(at.path), label(at.path, result.root), lines)


def annotated(
    result: Result, path: Path, figures: Mapping[int, Sequence[int]], wanted: Collection[int]
) -> Listing | None:
    """All of a short file, and the `wanted` lines of a long one."""
    text = result.texts.get(path, "").rstrip()
    if not text:
        return None
    length = len(split_lines(text))
    numbers = list(range(1, length + 1)) if length <= _WHOLE_FILE else _around(wanted, text)
    lines = [
        Line(n, _pieces(line_at(text, n)), figures.get(n, ()), follows_gap=n > before + 1)
        for before, n in zip([0, *numbers], numbers, strict=False)
    ]
    return Listing(str(path), label(path, result.root), lines) if lines else None


def annotated_files(result: Result, figures: Mapping[Location, Sequence[int]]) -> list[Listing]:
    files: dict[Path, dict[int, Sequence[int]]] = {}
    for at, row in figures.items():
        files.setdefault(at.path, {})[at.line] = row
    listings = (annotated(result, path, lines, lines) for path, lines in files.items())
    return list(filter(None, listings))


def code_at(result: Result, at: Location) -> str:
    return line_at(result.texts.get(at.path, ""), at.line).strip()[:_WIDEST]


def _around(lines: Collection[int], text: str, context: int = _CONTEXT) -> list[int]:
    near = {n for line in lines for n in range(line - context, line + context + 1)}
    length = len(split_lines(text))
    return sorted(n for n in near if 1 <= n <= length)


def _pieces(line: str, span: Span | None = None) -> tuple[str, str, str]:
    line = line if len(line) <= _WIDEST else f"{line[:_WIDEST]}…"
    return (
        (line[: span.start], line[span.start : span.end], line[span.end :])
        if span
        else (line, "", "")
    )


def frame_row(frame: Frame, result: Result, amount: int = 0) -> TreeRow:
    place = place_at(frame.location, result)
    if not place.path:
        place = Place(place_of(frame, result.root))
    return TreeRow(function_of(frame), place, amount, frame.function or "", is_own=bool(place.path))
