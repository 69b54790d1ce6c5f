"""Costs as NumPy columns, indexed by file so that an editor's question touches few rows."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import TypeVar

import numpy as np
from numpy.typing import NDArray

T = TypeVar("T")
Column = NDArray[np.int64]
Cost = dict[str, int]  # By event name.

FILE, LINE, FUNCTION = range(3)


@dataclass(frozen=True, slots=True)
class Function:
    name: str
    object: str | None = None
    path: Path | None = None
    line: int | None = None  # The first of its definition, where the source could be read.


@dataclass(frozen=True, eq=False)
class Profile:
    """Self costs, one row for each file, line and function, sorted in that order."""

    events: tuple[str, ...]
    files: tuple[Path | None, ...]
    functions: tuple[Function, ...]
    places: Column  # The columns FILE, LINE and FUNCTION. Line 0 means unknown.
    costs: Column  # One column an event.
    caches: Mapping[str, str] = field(default_factory=dict)  # "size,ways,line" by cache name.
    own_files: frozenset[Path] = frozenset()
    rank_totals: Mapping[int, Cost] = field(default_factory=dict)
    by_rank: Mapping[int, "Profile"] = field(default_factory=dict)  # Not kept in a JSON result.

    def normalised(self) -> "Profile":
        """Restore the invariant: no file or function twice, no place twice, rows in order."""
        files, file_ids = _distinct(self.files)
        functions, function_ids = _distinct(self.functions)
        places = self.places.copy()
        places[:, FILE] = file_ids[places[:, FILE]]
        places[:, FUNCTION] = function_ids[places[:, FUNCTION]]
        places, costs = sum_by(places, self.costs)
        return replace(self, files=files, functions=functions, places=places, costs=costs)

    def with_paths(self, resolve: Callable[[Path], Path]) -> "Profile":
        return replace(
            self,
            files=tuple(path and resolve(path) for path in self.files),
            functions=tuple(
                replace(function, path=function.path and resolve(function.path))
                for function in self.functions
            ),
        ).normalised()

    def cost(self, row: Column) -> Cost:
        return dict(zip(self.events, row.tolist(), strict=True))

    @cached_property
    def totals(self) -> Cost:
        return self.cost(self.costs.sum(axis=0))

    @cached_property
    def _file_ids(self) -> dict[Path | None, int]:
        return {path: index for index, path in enumerate(self.files)}

    def rows_of(self, path: Path | None) -> slice:
        index = self._file_ids.get(path, -1)
        return slice(*np.searchsorted(self.places[:, FILE], [index, index + 1]).tolist())

    def line_costs(self, path: Path | None) -> dict[int, Cost]:
        """A file's costs by line, summed over the functions that each line is part of."""
        rows = self.rows_of(path)
        lines, costs = sum_by(self.places[rows][:, [LINE]], self.costs[rows])
        return {int(line): self.cost(row) for (line,), row in zip(lines, costs, strict=True)}

    @cached_property
    def function_costs(self) -> Column:
        """One row for each of `functions`."""
        costs = np.zeros((len(self.functions), len(self.events)), np.int64)
        np.add.at(costs, self.places[:, FUNCTION], self.costs)
        return costs


def sum_by(keys: Column, values: Column) -> tuple[Column, Column]:
    """The distinct rows of `keys`, sorted, and the sum of `values` for each."""
    if not len(keys):
        return keys, values
    order = np.lexsort(keys.T[::-1])
    keys = keys[order]
    starts = np.flatnonzero(np.r_[True, (keys[1:] != keys[:-1]).any(axis=1)])
    return keys[starts], np.add.reduceat(values[order], starts)


def add_profiles(profiles: Sequence[Profile]) -> Profile:
    """The sum of profiles that count the same events."""
    first, *rest = profiles
    for other in rest:
        offsets = np.array([len(first.files), 0, len(first.functions)])
        columns = [other.events.index(event) for event in first.events]
        first = replace(
            first,
            files=first.files + other.files,
            functions=first.functions + other.functions,
            places=np.vstack([first.places, other.places + offsets]),
            costs=np.vstack([first.costs, other.costs[:, columns]]),
        ).normalised()
    return first


def _distinct(items: Sequence[T]) -> tuple[tuple[T, ...], Column]:
    ids: dict[T, int] = {}
    mapping = [ids.setdefault(item, len(ids)) for item in items]
    return tuple(ids), np.array(mapping, np.int64)
