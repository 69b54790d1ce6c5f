"""Walk through the costliest lines of the newest profile."""

from typing import TYPE_CHECKING

from valgrind_lsp.model.counters import amount, chosen_event, name_of
from valgrind_lsp.model.problem import Problem
from valgrind_lsp.model.result import Result
from valgrind_lsp.model.words import percent
from valgrind_lsp.session.marks import BufferRange, Marks
from valgrind_lsp.session.results import Results

if TYPE_CHECKING:
    from valgrind_lsp.tools.profile.model import Profile

MAX_HOT_LINES = 20


class HotLines:
    def __init__(self, results: Results, marks: Marks) -> None:
        self._results, self._marks = results, marks
        self._walk: tuple[int, str] | None = None  # The profile and event being walked.
        self._steps = 0

    def events(self) -> tuple[str, ...]:
        for stored in self._results.newest_first():
            if stored.result.profile:
                from valgrind_lsp.tools.profile.events import events_of  # Imports NumPy.

                return events_of(stored.result.profile)
        return ()

    def all(self, wanted_event: str) -> list[tuple[BufferRange, str]]:
        """Each with its cost in words, the hottest first."""
        from valgrind_lsp.tools.profile.costs import hottest_lines  # Imports NumPy.
        from valgrind_lsp.tools.profile.events import showing, total_of

        result, profile = self.newest()
        event = chosen_event(wanted_event, self.events())
        profile, _ = showing(profile, event)
        total = total_of(profile, event)
        return [
            (
                self._marks.locate(result, hot.location),
                f"{percent(hot.cost, total)} · {amount(hot.cost, event)}",
            )
            for hot in hottest_lines(profile, event, MAX_HOT_LINES)
        ]

    def next(self, event: str) -> BufferRange:
        if not (lines := self.all(event)):
            raise Problem(f"None of your lines has any {name_of(event)}. Choose another event.")
        walk = id(self.newest()[1]), event
        self._steps = self._steps + 1 if walk == self._walk else 0
        self._walk = walk
        return lines[self._steps % len(lines)][0]

    def newest(self) -> tuple[Result, "Profile"]:
        for stored in self._results.newest_first():
            if stored.result.profile:
                return stored.result, stored.result.profile
        raise Problem("There is no profile yet. Run Profile first.")
