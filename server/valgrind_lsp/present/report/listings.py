"""Source text with figures beside its lines."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from valgrind_lsp.model.finding import Span
from valgrind_lsp.model.result import Result
from valgrind_lsp.model.stack import Location
from valgrind_lsp.source.text import line_at, split_lines
from valgrind_lsp.workspace.workspace import label

_CONTEXT = 2
_WHOLE_FILE = 400  # A longer one is shown only around its figures.
_WIDEST = 300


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
