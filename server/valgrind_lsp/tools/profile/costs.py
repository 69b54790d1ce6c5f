"""The questions that front ends ask of a profile's lines and files."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np

from valgrind_lsp.model.stack import Location
from valgrind_lsp.tools.profile.graph import ALLOCATIONS
from valgrind_lsp.tools.profile.model import START_UP, Profile
from valgrind_lsp.tools.profile.places import places
from valgrind_lsp.tools.profile.table import FILE, FUNCTION, LINE, Column, Cost, Table
from valgrind_lsp.workspace.workspace import label


@dataclass(frozen=True, slots=True)
class HotLine:
    location: Location
    cost: int


def counts_by_line(profile: Profile, path: Path, event: str) -> dict[int, int]:
    if profile.graph and event == ALLOCATIONS:
        file = profile.file_id(path)
        return {each.line: each.calls for each in profile.graph.allocations if each.file == file}
    return {line: cost[event] for line, cost in profile.charged_costs(path).items() if line}


def hottest_lines(profile: Profile, event: str, most: int) -> list[HotLine]:
    lines = [
        HotLine(Location(path, line), count)
        for path in profile.own_files
        for line, count in counts_by_line(profile, path, event).items()
        if count
    ]
    return sorted(lines, key=lambda hot: (-abs(hot.cost), hot.location))[:most]


def heaviest(table: Table, column: int) -> Table:
    """Its rows that have any of that event. In a difference, the largest either way come first."""
    sizes = np.abs(table.values[:, column])
    return table.where((-sizes).argsort(kind="stable")[: np.count_nonzero(sizes)])


@dataclass(frozen=True, slots=True)
class CostRow:
    label: str
    cost: Cost
    is_own: bool
    location: Location | None = None
    children: Callable[[], "CostRows"] | None = None


@dataclass(frozen=True, slots=True)
class CostRows:
    """The costliest first. There may be very many, so a row is made only when it is shown."""

    table: Table
    row: Callable[[list[int], Column], CostRow]

    def __len__(self) -> int:
        return len(self.table.keys)

    def first(self, count: int) -> Sequence[CostRow]:
        return [self.row(key, values) for key, values in self.table.where(slice(count))]

    def after(self, count: int) -> "CostRows":
        return CostRows(self.table.where(slice(count, None)), self.row)

    @property
    def costs(self) -> Column:
        sums: Column = self.table.values.sum(axis=0)
        return sums


def cost_table(profile: Profile, event: str, root: Path) -> CostRows:
    """A tree of file, function and line. Each level adds up to the one above."""
    column, table = profile.events.index(event), places(profile)
    is_start_up = profile.is_start_up[table.keys[:, FUNCTION]]
    table = table.with_column(FILE, np.where(is_start_up, -1, table.keys[:, FILE]))

    def below(rows: Table, by: int, make: Callable[[Table, int, Cost], CostRow]) -> CostRows:
        def row(key: list[int], values: Column) -> CostRow:
            return make(rows.where(rows.keys[:, by] == key[0]), key[0], profile.cost(values))

        return CostRows(heaviest(rows.by(by), column), row)

    def place(rows: Table, line: int) -> tuple[bool, Location | None]:
        path = profile.files[file] if (file := rows.keys[0, FILE]) >= 0 else None
        is_here = path and line and path.is_absolute()
        return path in profile.own_files, Location(path, line) if path and is_here else None

    def of_line(rows: Table, line: int, cost: Cost) -> CostRow:
        return CostRow(f"line {line}" if line else "no line", cost, *place(rows, line))

    def of_function(rows: Table, index: int, cost: Cost) -> CostRow:
        function, lines = profile.functions[index], rows.keys[rows.keys[:, LINE] > 0, LINE]
        is_home = profile.file_id(function.path) == rows.keys[0, FILE]
        first = (function.line if is_home else None) or int(min(lines, default=0))
        children = partial(below, rows, LINE, of_line) if len(lines) else None
        return CostRow(profile.labels[index], cost, *place(rows, first), children)

    def of_file(rows: Table, file: int, cost: Cost) -> CostRow:
        path = profile.files[file]
        name = START_UP if file < 0 else label(path, root) if path else "no debug information"
        return CostRow(name, cost, *place(rows, 1), partial(below, rows, FUNCTION, of_function))

    return below(table, FILE, of_file)
