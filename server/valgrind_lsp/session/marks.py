"""Findings and costs on the text as it is now.

Invariant: a mark whose line changed, or whose program is older than its source, is stale.
"""

import heapq
import os
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import cache, partial
from itertools import chain
from pathlib import Path
from typing import TYPE_CHECKING

from valgrind_lsp.model.finding import Finding, Related, Severity, Span
from valgrind_lsp.model.result import Result
from valgrind_lsp.model.stack import Frame, Location
from valgrind_lsp.model.words import counted
from valgrind_lsp.session.documents import Documents
from valgrind_lsp.session.results import Entry, Results
from valgrind_lsp.source.line_map import line_map
from valgrind_lsp.source.text import line_at, trimmed

if TYPE_CHECKING:
    from valgrind_lsp.present.file_view import FileView

MAX_MARKS = 1000  # For one result.

_BYTE_ORDER_MARK = "\ufeff"
_RANKS = {severity: severity.rank for severity in Severity}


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
    related: tuple[tuple[Related, Spot], ...]
    result: Result = field(compare=False)
    stands_for: int = 1  # How many findings.

    @property
    def severity(self) -> Severity:
        is_milder = self.finding.severity is Severity.HINT
        return Severity.INFORMATION if self.stale and not is_milder else self.finding.severity

    @property
    def message(self) -> str:
        return "Stale: " * self.stale + self.finding.message


@dataclass(slots=True)
class _Memo:
    """What is worked out once for a result, and again only when what it rests on changes."""

    result: Result
    worst: Sequence[Finding]
    files: list[Path]  # Those that exist, of all that the worst findings name.
    writes: int = -1
    rewritten: Sequence[Path] = ()  # Its sources that were different on disk at that many writes.
    basis: object = None
    marks: Sequence[Mark] = ()
    views: dict[Path, "FileView"] = field(default_factory=dict)


class Marks:
    def __init__(
        self, results: Results, documents: Documents, awaits_run: Callable[[Path], bool]
    ) -> None:
        self._results, self._documents, self._awaits_run = results, documents, awaits_run
        self._memos: dict[int, _Memo] = {}  # By the identity of the result.
        self._parts: list[Sequence[Mark]] = []
        self._all: list[Mark] = []

    def all(self) -> list[Mark]:
        """The same list as last time, if nothing changed."""
        entries = self._results.shown()
        self._memos = {id(entry.result): self._memo(entry.result) for entry in entries}
        parts = [self._marks(entry) for entry in entries]
        if list(map(id, parts)) != list(map(id, self._parts)):
            self._parts, self._all = parts, _distinct(chain.from_iterable(parts))
        return self._all

    def on_lines(self, path: Path, lines: range) -> list[Mark]:
        return [mark for mark in self.all() if mark.spot.line in lines and mark.spot.path == path]

    def views(self, path: Path, event: str) -> list["FileView"]:
        """The newest profile that covers the file, and the newest heap profile."""
        found: dict[type, FileView] = {}
        for _, entry in self._results.finished():
            if (result := entry.result).has_costs:
                from valgrind_lsp.present.file_views import file_view_for  # Imports NumPy.

                if (kind := file_view_for(result, path)) and kind not in found:
                    found[kind] = self._view(kind, entry, path, event)
        return list(found.values())

    def _view(self, kind: type["FileView"], entry: Entry, path: Path, event: str) -> "FileView":
        result, views = entry.result, self._memo(entry.result).views
        text, stale = partial(self.text_of, path, result), self.is_stale(result)
        built = result.texts.get(path, text())
        view = views.get(path)
        if not view or (view.built_text, view.stale, view.wanted_event) != (built, stale, event):
            follow = partial(self._where_now, result)
            views[path] = kind(path, built, result, entry.previous, stale, event, text, follow)
        return views[path]

    def _where_now(self, result: Result, location: Location) -> Location:
        return Location(location.path, self.spot(result, location).line)

    def is_stale(self, result: Result) -> bool:
        """A save that is about to be run does not count, so that marks do not flicker."""
        memo, documents = self._memo(result), self._documents
        if memo.writes != documents.writes:
            memo.writes = documents.writes
            memo.rewritten = [
                path
                for path, built in result.texts.items()
                if (saved := documents.on_disk(path)) not in (None, built)
                and not line_map(built, saved).is_identity
            ]
        return result.outdated or not all(map(self._awaits_run, memo.rewritten))

    def text_of(self, path: Path, result: Result) -> str:
        current = self._documents.current(path)
        return result.texts.get(path, "") if current is None else current

    def followed(self, result: Result, frame: Frame) -> Frame:
        return frame.at(self._where_now(result, frame.location)) if frame.location else frame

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

    def _memo(self, result: Result) -> _Memo:
        if id(result) not in self._memos:
            worst: Sequence[Finding] = result.findings
            if len(worst) > MAX_MARKS:
                worst = heapq.nsmallest(MAX_MARKS, worst, key=_mildness)
            places = [f.location for f in worst] + [r.location for f in worst for r in f.related]
            files = [path for path in {at.path for at in places if at} if is_here(path, result)]
            self._memos[id(result)] = _Memo(result, worst, files)
        return self._memos[id(result)]

    def _marks(self, entry: Entry) -> Sequence[Mark]:
        result = entry.result
        memo, stale = self._memo(result), self.is_stale(result)
        anchor = result.entry or Location(entry.anchor, 1)
        basis = stale, anchor, [self.text_of(path, result) for path in (anchor.path, *memo.files)]
        if basis != memo.basis:
            memo.basis, memo.marks = basis, list(self._placed(memo, anchor, stale=stale))
        return memo.marks

    def _placed(self, memo: _Memo, anchor: Location, *, stale: bool) -> Iterator[Mark]:
        result, files = memo.result, set(memo.files)
        spot_of = cache(partial(self.spot, result))  # Findings share their callers and blocks.
        for finding in memo.worst:
            is_placed = finding.path in files
            spot = spot_of(finding.location, finding.span) if is_placed else spot_of(anchor)
            related = tuple(
                (each, spot_of(each.location, each.span))
                for each in finding.related
                if each.location and each.location.path in files
            )
            yield Mark(finding, result.tool, spot, stale or spot.changed, related, result)
        if rest := len(result.findings) - len(memo.worst):
            yield Mark(
                _the_rest(result, rest), result.tool, spot_of(anchor), stale, (), result, rest
            )


def is_here(path: Path, result: Result) -> bool:
    return path in result.texts or (path.is_absolute() and os.path.isfile(path))  # noqa: PTH113


def _mildness(finding: Finding) -> tuple[int, bool, int]:
    """A bad access is worse than a leak, and a large leak worse than a small one."""
    size = finding.bytes
    return _RANKS[finding.severity], size is not None, -(finding.count if size is None else size)


def _the_rest(result: Result, count: int) -> Finding:
    message = (
        f"{counted(count, 'more finding')} not shown: these are the worst {MAX_MARKS:,} of "
        f"{len(result.findings):,}. The command line lists them all"
    )
    name = f"{result.root} {result.target}"
    return Finding(name, "MoreFindings", Severity.INFORMATION, message, None, None, ())


def _distinct(marks: Iterable[Mark]) -> list[Mark]:
    """Two programs that share a source, or two runs of one, may report the same fault."""
    distinct: dict[object, Mark] = {}
    for mark in marks:
        finding, spot = mark.finding, mark.spot
        where = (spot.path, spot.line) if finding.path == spot.path else finding.id
        distinct.setdefault((mark.tool, finding.kind, where), mark)
    return list(distinct.values())
