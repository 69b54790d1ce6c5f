"""Findings and costs on the text as it is now.

Invariant: a mark whose line changed, or whose program is older than its source, is stale.
"""

import os
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from functools import lru_cache, partial
from pathlib import Path
from typing import TYPE_CHECKING

from valgrind_lsp.model.finding import Finding, Severity, Span
from valgrind_lsp.model.result import Result
from valgrind_lsp.model.stack import Frame, Location
from valgrind_lsp.session.documents import Documents
from valgrind_lsp.session.results import Entry, Results
from valgrind_lsp.source.line_map import line_map
from valgrind_lsp.source.text import line_at, trimmed

if TYPE_CHECKING:
    from valgrind_lsp.present.file_view import FileView

MAX_MARKS = 1000  # For one result, whose worst findings come first.

_BYTE_ORDER_MARK = "\ufeff"
_exists = lru_cache(maxsize=4096)(os.path.isfile)


@dataclass(frozen=True, slots=True)
class Spot:
    path: Path
    line: int
    span: Span
    text: str  # Of the line, to convert columns.
    changed: bool = False


@dataclass(frozen=True, slots=True)
class Mark:
    finding: Finding
    tool: str
    spot: Spot
    stale: bool
    related: tuple[tuple[str, Spot], ...]
    result: Result = field(compare=False)

    @property
    def severity(self) -> Severity:
        is_milder = self.finding.severity is Severity.HINT
        return Severity.INFORMATION if self.stale and not is_milder else self.finding.severity

    @property
    def message(self) -> str:
        return "Stale: " * self.stale + self.finding.message


class Marks:
    def __init__(
        self, results: Results, documents: Documents, awaits_run: Callable[[Path], bool]
    ) -> None:
        self._results, self._documents, self._awaits_run = results, documents, awaits_run

    def all(self) -> list[Mark]:
        """Two programs that share a source, or two runs of one, may report the same fault."""
        distinct: dict[object, Mark] = {}
        for entry in self._results.shown():
            for mark in self._marks(entry):
                finding = mark.finding
                is_placed = finding.path == mark.spot.path
                where = (mark.spot.path, mark.spot.line) if is_placed else finding.id
                distinct.setdefault((mark.tool, finding.kind, where), mark)
        return list(distinct.values())

    def on_lines(self, path: Path, lines: range) -> list[Mark]:
        return [mark for mark in self.all() if mark.spot.path == path and mark.spot.line in lines]

    def views(self, path: Path, event: str) -> list["FileView"]:
        """The newest profile that covers the file, and the newest heap profile."""
        found: dict[type, FileView] = {}
        for _, entry in self._results.finished():
            if (result := entry.result).has_costs:
                from valgrind_lsp.present.views import file_view_for  # Imports NumPy.

                if (view := file_view_for(result, path)) and view not in found:
                    text, follow = self.text_of(path, result), partial(self._where_now, result)
                    stale = self.is_stale(result)
                    found[view] = view(path, text, result, entry.previous, stale, follow, event)
        return list(found.values())

    def _where_now(self, result: Result, location: Location) -> Location:
        return Location(location.path, self.spot(result, location).line)

    def is_stale(self, result: Result) -> bool:
        """A save that is about to be run does not count, so that marks do not flicker."""
        return result.outdated or any(
            not line_map(built, saved).is_identity and not self._awaits_run(path)
            for path, built in result.texts.items()
            if (saved := self._documents.on_disk(path)) is not None
        )

    def text_of(self, path: Path, result: Result) -> str:
        current = self._documents.current(path)
        return result.texts.get(path, "") if current is None else current

    def followed(self, result: Result, frame: Frame) -> Frame:
        return (
            replace(frame, line=self.spot(result, frame.location).line) if frame.location else frame
        )

    def spot(self, result: Result, location: Location, span: Span | None = None) -> Spot:
        path, text = location.path, self.text_of(location.path, result)
        built = result.texts.get(path)
        if built is None:
            now = line_at(text, location.line)
            return Spot(path, location.line, trimmed(now), now)
        moved = line_map(built, text)[location.line]
        now = line_at(text, moved.line)
        shift = len(now) - len(line_at(built, location.line))
        changed = moved.changed or shift != now.startswith(_BYTE_ORDER_MARK)
        if changed or span is None:
            return Spot(path, moved.line, trimmed(now), now, changed)
        return Spot(path, moved.line, Span(span.start + shift, span.end + shift), now)

    def _marks(self, entry: Entry) -> Iterator[Mark]:
        result = entry.result
        stale = self.is_stale(result)
        anchor = result.entry or Location(entry.anchor, 1)
        for finding in result.findings[:MAX_MARKS]:
            if finding.location and self.is_here(finding.location, result):
                spot = self.spot(result, finding.location, finding.span)
            else:
                spot = self.spot(result, anchor)
            related = tuple(
                (each.message, self.spot(result, each.location, each.span))
                for each in finding.related
                if each.location and self.is_here(each.location, result)
            )
            yield Mark(finding, result.tool, spot, stale or spot.changed, related, result)

    def is_here(self, location: Location, result: Result) -> bool:
        return location.path in result.texts or (
            location.path.is_absolute() and _exists(location.path)
        )
