"""The lines that did not run, on the text as it is now.

Invariant: a line counts as reached if any program reached it in the same version of its file.
"""

import asyncio
from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import groupby, islice
from pathlib import Path

from valgrind_lsp.engine.history import was_only_slow
from valgrind_lsp.model.notes import STALE
from valgrind_lsp.model.problem import Problem
from valgrind_lsp.model.reach import Change, Reach
from valgrind_lsp.model.result import Result
from valgrind_lsp.model.stack import Location
from valgrind_lsp.reach.unreached import lines_not_run, stretches_not_run
from valgrind_lsp.reach.views import not_reached, tests_hover
from valgrind_lsp.session.documents import Documents
from valgrind_lsp.session.marks import BufferRange, Mark, Marks
from valgrind_lsp.session.results import Results
from valgrind_lsp.source.changes import with_uses
from valgrind_lsp.source.languages import is_code
from valgrind_lsp.source.line_map import line_map
from valgrind_lsp.workspace.git import last_committed
from valgrind_lsp.workspace.workspace import Workspace

MAX_CLOSED_FILES = 50  # The others get their marks when they are opened.


@dataclass(frozen=True, slots=True)
class Dimmed:
    """Adjacent lines that did not run."""

    place: BufferRange  # The first of them.
    last: BufferRange
    tool: str
    stale: bool


class ReachedLines:
    def __init__(self, results: Results, documents: Documents, marks: Marks) -> None:
        self._results, self._documents, self._marks = results, documents, marks
        self._changes: dict[Path, Change] = {}  # As they were at the last run.
        self._dims = False

    async def with_missed_changes(self, result: Result, workspace: Workspace) -> Result:
        """Find what has changed in the result's files, and in open ones that no program has."""
        if (reach := result.run.reach) is None or result.run.outdated:
            return result
        if was_only_slow(result):  # It might have come to those lines, and asan may yet do so.
            return result
        opened = self._documents.when_opened.copy()
        strays = (path for path in opened if not self._results_with(path))
        texts = {path: self._documents.on_disk(path) or "" for path in strays} | {**result.texts}

        def compare() -> tuple[list[Change], Result]:
            own = [path for path in sorted(texts) if is_code(path) and workspace.owns(path)]
            before = opened | last_committed(workspace.root, own)
            changes = [Change(path, before.get(path, texts[path]), texts[path]) for path in own]
            changes = [change for change in changes if change.before != change.after]
            changes = with_uses(
                changes, {path: texts[path] for path in own if path in result.texts}
            )
            run = replace(result.run, missed=stretches_not_run(reach, changes))
            return changes, replace(result, run=run)

        changes, result = await asyncio.to_thread(compare)
        for path in filter(workspace.holds, texts):
            self._changes.pop(path, None)
        self._changes |= {change.path: change for change in changes}
        return result

    def toggle_dimming(self) -> None:
        if not self._dims and not any(s.result.run.reach for s in self._results.newest_first()):
            raise Problem("It is not known which lines ran. Check the program's memory first.")
        self._dims = not self._dims

    def marks(self) -> Iterator[Mark]:
        """One on the first line of each stretch that changed and did not run."""
        is_open = self._documents.is_open
        closed = islice((path for path in self._changes if not is_open(path)), MAX_CLOSED_FILES)
        for path in (*filter(is_open, self._changes), *closed):
            change = self._changes[path]
            if known := self._known(path, change.after):
                result, reach = known
                stale = self._marks.is_stale(result)
                result = result.with_texts({path: change.after})  # It may be in no program.
                for stretch in stretches_not_run(reach, [change]):
                    finding = not_reached(stretch, change.after, result.root)
                    place = self._marks.locate(result, Location(path, stretch.lines[0]))
                    yield Mark(finding, result.tool, place, stale or place.changed, (), result)

    def dimmed(self) -> Iterator[Dimmed]:
        """In the open files. A line that has been edited since the run is left as it is."""
        for path in self._documents.when_opened if self._dims else ():
            if known := self._known(path):
                result, reach = known
                stale = self._marks.is_stale(result)
                lines = sorted(lines_not_run(reach, path, result.texts[path]))
                places = (self._marks.locate(result, Location(path, line)) for line in lines)
                unedited = enumerate(place for place in places if not place.changed)
                for _, run in groupby(unedited, lambda each: each[1].line - each[0]):
                    adjacent = [place for _, place in run]
                    yield Dimmed(adjacent[0], adjacent[-1], result.tool, stale)

    def hover(self, path: Path, line: int) -> str | None:
        """Which tests reach the line."""
        if (known := self._known(path)) is None or not known[1].by_test:
            return None
        result, reach = known
        built = line_map(self._marks.text_of(path, result), result.texts[path])[line]
        tests = reach.tests_at(Location(path, built.line))
        if built.changed:
            return None
        if not tests and built.line not in lines_not_run(reach, path, result.texts[path]):
            return None
        stale = f"*{STALE}*\n\n" if self._marks.is_stale(result) else ""
        return stale + tests_hover(tests)

    def _results_with(self, path: Path) -> list[Result]:
        return [s.result for s in self._results.newest_first() if path in s.result.texts]

    def _known(self, path: Path, text: str | None = None) -> tuple[Result, Reach] | None:
        """The newest result about this text of the file, and what all such results reached in it.

        With no text, it is the one that ran last.
        """
        results = self._results_with(path)
        if not results and text is not None:
            newest = (stored.result for stored in self._results.newest_first())
            results = [result for result in newest if path.is_relative_to(result.root)]
        results = [result for result in results if result.run.reach]
        if results and text is None:
            text = results[0].texts[path]
        results = [result for result in results if result.texts.get(path, text) == text]
        parts = [result.run.reach.within(path) for result in results if result.run.reach]
        return (results[0], Reach.merged(parts)) if results else None
