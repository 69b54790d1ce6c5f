"""Findings and costs on the text as it is now.

Invariant: a mark whose line changed, or whose program is older than its source, is stale.
"""

import heapq
import os
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import cache, partial
from itertools import chain
from pathlib import Path
from typing import TYPE_CHECKING

from valgrind_lsp.findings.comparing import links_for
from valgrind_lsp.findings.story import Source, finding_hover
from valgrind_lsp.model.finding import (
    Finding,
    Related,
    Severity,
    distinct,
    gravity,
    with_places_moved,
)
from valgrind_lsp.model.problem import Problem
from valgrind_lsp.model.result import Result
from valgrind_lsp.model.stack import Frame, Location, Span
from valgrind_lsp.model.words import counted
from valgrind_lsp.session.documents import Documents
from valgrind_lsp.session.results import Results, StoredResult
from valgrind_lsp.source.line_map import UNDECODED, line_map
from valgrind_lsp.source.text import line_at, trimmed
from valgrind_lsp.views import markdown
from valgrind_lsp.views.presenter import file_view_for
from valgrind_lsp.workspace.workspace import Workspace

if TYPE_CHECKING:
    from valgrind_lsp.views.file_view import FileView

MAX_MARKS = 1000  # For one result.

_BYTE_ORDER_MARK = "\ufeff"
_MORE_FINDINGS = "MoreFindings"


@dataclass(frozen=True, slots=True)
class BufferRange:
    """Where a location of a result is in the text that the user sees now."""

    path: Path
    line: int
    span: Span
    text: str  # Of the line, to convert columns.
    changed: bool = False  # The line has been edited since the build.


@dataclass(frozen=True, slots=True)
class Mark:
    """A finding as the editor shows it: one squiggle."""

    finding: Finding
    tool: str
    place: BufferRange
    stale: bool
    related: tuple[tuple[Related, BufferRange], ...]
    result: Result = field(compare=False)
    stands_for: int = 1  # How many findings; over 1 for the note that counts those not shown.
    changes: tuple[Related, ...] = ()  # For a new finding. They are also among `related`.

    @property
    def severity(self) -> Severity:
        is_milder = self.finding.severity is Severity.HINT
        return Severity.INFORMATION if self.stale and not is_milder else self.finding.severity

    @property
    def message(self) -> str:
        moves = (
            (each.location, Location(place.path, place.line))
            for each, place in self.related
            if each.location
        )
        message = with_places_moved(self.finding.message, moves)
        if self.stale:
            return f"Stale: {message}"
        return f"New: {message}" if self.finding.is_new else message


@dataclass(slots=True)
class _Cache:
    """The marks and views of one result, so that a keystroke does not recompute them all."""

    result: Result
    worst: Sequence[Finding]
    files: list[Path]  # The files that those findings name, if they exist here.
    writes: int = -1  # `Documents.writes` when `rewritten` was computed.
    rewritten: Sequence[Path] = ()  # Sources that have changed on disk since the build.
    placed_on: object = None  # The texts and staleness for which `marks` holds.
    marks: Sequence[Mark] = ()
    views: dict[Path, "FileView"] = field(default_factory=dict)


class Marks:
    def __init__(
        self, results: Results, documents: Documents, will_check: Callable[[Path], bool]
    ) -> None:
        self._results, self._documents, self._will_check = results, documents, will_check
        self._caches: dict[int, _Cache] = {}  # By the identity of the result.
        self._parts: list[Sequence[Mark]] = []
        self._all: list[Mark] = []

    def all(self) -> list[Mark]:
        """The same list as last time, if nothing changed."""
        all_stored = self._results.shown()
        self._caches = {id(stored.result): self._cache(stored.result) for stored in all_stored}
        parts = [self._marks(stored) for stored in all_stored]
        if list(map(id, parts)) != list(map(id, self._parts)):
            every = list(chain.from_iterable(parts))
            kept = set(map(id, distinct(sorted(every, key=lambda mark: mark.stale), _seen)))
            shown = (mark for mark in every if id(mark) in kept)
            self._parts, self._all = parts, sorted(shown, key=lambda mark: gravity(mark.finding))
        return self._all

    def on_lines(self, path: Path, lines: range) -> list[Mark]:
        return [mark for mark in self.all() if mark.place.line in lines and mark.place.path == path]

    def views(self, path: Path, event: str) -> list["FileView"]:
        """The newest profile that covers the file, and the newest heap profile."""
        found: dict[type, FileView] = {}
        for stored in self._results.newest_first():
            if (kind := file_view_for(stored.result, path)) and kind not in found:
                found[kind] = self._view(kind, stored, path, event)
        return list(found.values())

    def _view(
        self, kind: type["FileView"], stored: StoredResult, path: Path, event: str
    ) -> "FileView":
        result, views = stored.result, self._cache(stored.result).views
        text, stale = partial(self.text_of, path, result), self.is_stale(result)
        built = result.texts.get(path, text())
        view = views.get(path)
        if not view or (view.built_text, view.stale, view.wanted_event) != (built, stale, event):
            follow = partial(self._where_now, result)
            views[path] = kind(path, built, result, stored.previous, stale, event, text, follow)
        return views[path]

    def _where_now(self, result: Result, location: Location) -> Location:
        return Location(location.path, self.locate(result, location).line)

    def is_stale(self, result: Result) -> bool:
        """A saved file whose check is queued does not count, so that marks do not flicker."""
        cached, documents = self._cache(result), self._documents
        if cached.writes != documents.writes:
            cached.writes = documents.writes
            cached.rewritten = [
                path
                for path, built in result.texts.items()
                if (saved := documents.on_disk(path)) not in (None, built)
                and not line_map(built, saved).is_identity
            ]
        return result.run.outdated or not all(map(self._will_check, cached.rewritten))

    def text_of(self, path: Path, result: Result) -> str:
        current = self._documents.current(path)
        return result.texts.get(path, "") if current is None else current

    def hover(self, mark: Mark) -> str:
        result = mark.result
        if mark.finding.kind == _MORE_FINDINGS:
            return markdown.prose(f"{mark.message}.")

        def line(at: Location) -> str:
            return self.locate(result, at).text if at.path in result.texts else ""

        source = Source(result.root, partial(self.followed, result), line)
        return finding_hover(mark.finding, mark.tool, source, mark.changes, stale=mark.stale)

    def followed(self, result: Result, frame: Frame) -> Frame:
        return frame.at(self._where_now(result, frame.location)) if frame.location else frame

    def locate(self, result: Result, location: Location, span: Span | None = None) -> BufferRange:
        path, text = location.path, self.text_of(location.path, result)
        built = result.texts.get(path)
        if built is None:
            now = line_at(text, location.line)
            return BufferRange(path, location.line, trimmed(now), now)
        moved = line_map(built, text)[location.line]
        now = line_at(text, moved.line)
        shift = len(now) - len(line_at(built, location.line))
        is_resized = shift != now.startswith(_BYTE_ORDER_MARK)
        # The editor may count the characters of another encoding differently.
        changed = moved.changed or (is_resized and UNDECODED not in built)
        if changed or is_resized or span is None:
            return BufferRange(path, moved.line, trimmed(now), now, changed)
        return BufferRange(path, moved.line, Span(span.start + shift, span.end + shift), now)

    def _cache(self, result: Result) -> _Cache:
        if id(result) not in self._caches:
            worst: Sequence[Finding] = result.findings.items
            if len(worst) > MAX_MARKS:
                worst = _most_pressing(result)
            places = [f.location for f in worst] + [r.location for f in worst for r in f.related]
            files = [path for path in {at.path for at in places if at} if exists_here(path, result)]
            self._caches[id(result)] = _Cache(result, worst, files)
        return self._caches[id(result)]

    def _marks(self, stored: StoredResult) -> Sequence[Mark]:
        result = stored.result
        cached, stale = self._cache(result), self.is_stale(result)
        anchor = result.run.entry or Location(stored.anchor, 1)
        edited = {each.link.location.path for each in stored.suspects if each.link.location}
        placed_on = (
            stale,
            anchor,
            [self.text_of(path, result) for path in (anchor.path, *cached.files, *sorted(edited))],
        )
        if placed_on != cached.placed_on:
            cached.placed_on, cached.marks = (
                placed_on,
                list(self._placed(cached, stored, anchor, stale=stale)),
            )
        return cached.marks

    def _placed(
        self, cached: _Cache, stored: StoredResult, anchor: Location, *, stale: bool
    ) -> Iterator[Mark]:
        result, files = cached.result, set(cached.files)
        locate = cache(partial(self.locate, result))  # Findings share their callers and blocks.
        for finding in cached.worst:
            is_placed = finding.path in files
            place = locate(finding.location, finding.span) if is_placed else locate(anchor)
            related = tuple(
                (each, locate(each.location, each.span))
                for each in finding.related
                if each.location and each.location.path in files
            )
            changes = tuple(links_for(finding, stored.suspects)) if finding.is_new else ()
            related += tuple((each, locate(each.location)) for each in changes if each.location)
            is_stale = stale or place.changed
            tool = finding.tool or result.tool
            yield Mark(finding, tool, place, is_stale, related, result, changes=changes)
        if rest := len(result.findings) - len(cached.worst):
            yield Mark(
                _more_findings(result, rest), result.tool, locate(anchor), stale, (), result, rest
            )


def exists_here(path: Path, result: Result) -> bool:
    return path in result.texts or (path.is_absolute() and os.path.isfile(path))  # noqa: PTH113


def _most_pressing(result: Result) -> list[Finding]:
    """The user's own come first, so that a library's flood cannot hide them."""
    try:
        workspace = Workspace.at(result.root)
    except Problem:  # The configuration has been broken since the run.
        workspace = Workspace(result.root)
    own = set(filter(workspace.owns, {f.path for f in result.findings if f.path}))
    return heapq.nsmallest(
        MAX_MARKS, result.findings, key=lambda f: (f.path not in own, _mildness(f))
    )


def _mildness(finding: Finding) -> tuple[tuple[int, int], int]:
    """Among its like, a large leak is worse than a small one."""
    return gravity(finding), -(finding.count if finding.bytes is None else finding.bytes)


def _more_findings(result: Result, count: int) -> Finding:
    message = (
        f"{counted(count, 'more finding')} not shown: these are the worst {MAX_MARKS:,} of "
        f"{len(result.findings):,}. The command line lists them all"
    )
    name = f"{result.root} {result.run.target}"
    return Finding(name, _MORE_FINDINGS, Severity.INFORMATION, message, None, None, ())


def _seen(mark: Mark) -> tuple[Finding, object]:
    finding, place = mark.finding, mark.place
    return finding, (place.path, place.line) if finding.path == place.path else None
