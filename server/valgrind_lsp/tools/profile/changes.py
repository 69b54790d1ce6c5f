"""What got cheaper and what got dearer between two profiles."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from valgrind_lsp.model.result import Result
from valgrind_lsp.model.stack import Location
from valgrind_lsp.tools.profile.costs import heaviest
from valgrind_lsp.tools.profile.matching import Numbered, Numbering, line_moves, on_present_lines
from valgrind_lsp.tools.profile.model import Profile, labels_of
from valgrind_lsp.tools.profile.table import Table


@dataclass(frozen=True, slots=True)
class Change:
    name: str
    location: Location | None  # None if it is gone, or not the user's.
    before: int
    after: int


@dataclass(frozen=True, slots=True)
class Changes:
    """The largest first. They add up to the change of the whole program."""

    table: Table  # Values: the change, then the cost before and after.
    describe: Callable[[list[int]], tuple[str, Location | None]]

    def __len__(self) -> int:
        return len(self.table.keys)

    def first(self, count: int) -> list[Change]:
        return [
            Change(*self.describe(key), before, after)
            for key, (_, before, after) in zip(
                self.table.keys[:count].tolist(), self.table.values[:count].tolist(), strict=True
            )
        ]

    def after(self, count: int) -> "Changes":
        return replace(self, table=self.table.where(slice(count, None)))

    @property
    def sum(self) -> Change:
        _, before, after = self.table.values.sum(axis=0).tolist()
        return Change(f"{len(self):,} more", None, before, after)


class Comparison:
    """The terminal, the editor and the page all take their changes from this."""

    def __init__(self, result: Result, now: Profile, earlier: Result, before: Profile) -> None:
        # A baseline is not fitted to this workspace, but it has digests of its user's lines.
        if not (own := {at.path for at in before.line_keys}) <= before.own_files:
            before = replace(before, own_files=before.own_files | own)
        self.numbering = Numbering()
        self.now = self.numbering.add(now, result.root)
        self.before = self.numbering.add(before, earlier.root)
        self._moves = line_moves(now, result.root, before, earlier.root, result.texts)
        self._labels = labels_of(self.numbering.functions)

    def on_present_lines(self, rows: Table) -> Table:
        return on_present_lines(rows, self.before, self.now, self._moves)

    def by_function(self, event: str) -> Changes:
        """Of self cost."""
        present = int(self.now.functions.max(initial=0))

        def describe(key: list[int]) -> tuple[str, Location | None]:
            name, function = self._labels[key[0]], self.numbering.functions[key[0]]
            return (name, function.location) if key[0] <= present else (f"{name} (gone)", None)

        def costs(side: Numbered) -> Table:
            return Table(side.functions[:, None], side.profile.function_costs)

        return Changes(self._beside(costs(self.before), costs(self.now), event), describe)

    def by_place(self, event: str) -> Changes:
        numbering = self.numbering

        def describe(key: list[int]) -> tuple[str, Location | None]:
            file, line, function = key
            if not line:
                return self._labels[function], None
            path = numbering.files[file]
            is_own = path in self.now.profile.own_files or line < 0
            name = numbering.file_names[file] if is_own or not path else path.name
            if line < 0:
                return f"{name}:{-line} (gone)", None
            return f"{name}:{line}", Location(path, line) if path and is_own else None

        before = self.on_present_lines(self.before.places())
        return Changes(self._beside(before, self.now.places(), event), describe)

    def _beside(self, before: Table, now: Table, event: str) -> Table:
        old = before.values[:, self.before.profile.events.index(event)]
        new = now.values[:, self.now.profile.events.index(event)]
        sides = [
            Table(before.keys, np.column_stack([-old, old, 0 * old])),
            Table(now.keys, np.column_stack([new, 0 * new, new])),
        ]
        return heaviest(Table.joined(sides).summed(), 0)
