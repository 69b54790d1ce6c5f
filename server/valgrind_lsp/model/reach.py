"""Which of the user's lines a run executed, and which of their changes it left out."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

from valgrind_lsp.model.measurement import Move
from valgrind_lsp.model.stack import Location

NOT_REACHED = "NotReached"  # The kind of the finding that marks a `Stretch`.

Lines = Mapping[Path, frozenset[int]]


@dataclass(frozen=True, slots=True)
class Change:
    """Two versions of a file. Line numbers refer to `after`."""

    path: Path
    before: str  # Empty for a new file.
    after: str
    uses: frozenset[int] = frozenset()  # The lines that use a macro or type which has changed.


@dataclass(frozen=True, slots=True)
class Stretch:
    """Changed lines of one function that did not run, with no other statement between them."""

    path: Path
    lines: tuple[int, ...]
    function: str | None
    is_indirect: bool = False  # The lines are as they were, but what they use is not.


@dataclass(frozen=True, slots=True)
class Reach:
    """A line that is in neither set has no code in the programs that ran, or is in doubt."""

    reached: Lines
    unreached: Lines
    by_test: Mapping[str, Lines] = field(default_factory=dict)  # What each test reached.
    without_lines: frozenset[str] = (
        frozenset()
    )  # By base name: sources that were built with no `-g`.

    @classmethod
    def merged(cls, parts: Sequence["Reach"]) -> "Reach":
        reached = _united(part.reached for part in parts)
        unreached = _united(part.unreached for part in parts)
        by_test: dict[str, list[Lines]] = {}
        for test, lines in (item for part in parts for item in part.by_test.items()):
            by_test.setdefault(test, []).append(lines)
        return cls(
            reached,
            {path: lines.difference(reached.get(path, ())) for path, lines in unreached.items()},
            {test: each[0] if len(each) == 1 else _united(each) for test, each in by_test.items()},
            frozenset[str]().union(*(part.without_lines for part in parts)),
        )

    def moved(self, move: Move) -> "Reach":
        def moved(lines: Lines) -> Lines:
            return _united({move(path): numbers} for path, numbers in lines.items())

        by_test = {test: moved(lines) for test, lines in self.by_test.items()}
        return Reach(moved(self.reached), moved(self.unreached), by_test, self.without_lines)

    def of_test(self, name: str) -> "Reach":
        return replace(self, by_test={name: self.reached})

    def within(self, path: Path) -> "Reach":
        def within(lines: Lines) -> Lines:
            return {path: lines[path]} if path in lines else {}

        by_test = {test: within(lines) for test, lines in self.by_test.items()}
        return Reach(within(self.reached), within(self.unreached), by_test, self.without_lines)

    def paths(self) -> list[Path]:
        return sorted({*self.reached, *self.unreached})

    def tests_at(self, at: Location) -> list[str]:
        return [test for test, lines in self.by_test.items() if at.line in lines.get(at.path, ())]

    @property
    def counts(self) -> tuple[int, int]:
        """How many lines were reached, and how many have code."""
        reached = sum(map(len, self.reached.values()))
        return reached, reached + sum(map(len, self.unreached.values()))


def _united(parts: Iterable[Lines]) -> dict[Path, frozenset[int]]:
    united: dict[Path, frozenset[int]] = {}
    for part in parts:
        for path, lines in part.items():
            united[path] = lines.union(united.get(path, ()))
    return united
