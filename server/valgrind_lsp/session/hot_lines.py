"""Walk through the costliest lines of the newest profile."""

from typing import TYPE_CHECKING

from valgrind_lsp.model.problem import Problem
from valgrind_lsp.model.result import Result
from valgrind_lsp.present.counters import chosen_event
from valgrind_lsp.session.marks import Marks, Spot
from valgrind_lsp.session.results import Results

if TYPE_CHECKING:
    from valgrind_lsp.model.profile import Profile

MAX_HOT_LINES = 20


class HotLines:
    def __init__(self, results: Results, marks: Marks) -> None:
        self._results, self._marks = results, marks
        self._walk: tuple[int, str] | None = None  # The profile and event being walked.
        self._steps = 0

    def events(self) -> tuple[str, ...]:
        profiles = (entry.result.profile for _, entry in self._results.finished())
        return next((profile.events for profile in profiles if profile), ())

    def all(self, wanted_event: str) -> list[tuple[Spot, int]]:
        """Each with its cost, the hottest first."""
        from valgrind_lsp.analysis.costs import hottest_lines  # Imports NumPy.

        result, profile = self.newest()
        lines = hottest_lines(profile, chosen_event(wanted_event, profile.events), MAX_HOT_LINES)
        return [(self._marks.spot(result, hot.location), hot.cost) for hot in lines]

    def next(self, event: str) -> Spot:
        if not (lines := self.all(event)):
            raise Problem(f"None of your lines has any {event}. Choose another event.")
        walk = id(self.newest()[1]), event
        self._steps = self._steps + 1 if walk == self._walk else 0
        self._walk = walk
        return lines[self._steps % len(lines)][0]

    def newest(self) -> tuple[Result, "Profile"]:
        for _, entry in self._results.finished():
            if entry.result.profile:
                return entry.result, entry.result.profile
        raise Problem("There is no profile yet. Run Profile first.")
