"""Rows of integers: a key, and values that add up when keys are equal."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

Column = NDArray[np.int64]
Cost = dict[str, int]  # By event name.

FILE, LINE, FUNCTION, ADDRESS, CALLEE = range(5)  # The columns of a key, as far as it has them.
TARGET = CALLEE  # A jump's address, where a call has its callee.


@dataclass(frozen=True, eq=False)
class Table:
    keys: Column
    values: Column

    @classmethod
    def joined(cls, tables: Sequence["Table"]) -> "Table":
        return cls(np.vstack([t.keys for t in tables]), np.vstack([t.values for t in tables]))

    def __iter__(self) -> Iterator[tuple[list[int], Column]]:
        return zip(self.keys.tolist(), self.values, strict=True)

    def where(self, rows: NDArray[Any] | slice) -> "Table":
        return Table(self.keys[rows], self.values[rows])

    def by(self, *columns: int) -> "Table":
        """Keyed by just these columns, and sorted."""
        return Table(self.keys[:, columns], self.values).summed()

    def summed(self) -> "Table":
        if not len(self.keys):
            return self
        order = np.lexsort(self.keys.T[::-1])
        keys = self.keys[order]
        starts = np.flatnonzero(np.r_[True, (keys[1:] != keys[:-1]).any(axis=1)])
        return Table(keys[starts], np.add.reduceat(self.values[order], starts))

    def spread(self, column: int, count: int) -> Column:
        """The sum of the values for each number below `count` in that column."""
        sums = np.zeros((count, self.values.shape[1]), np.int64)
        np.add.at(sums, self.keys[:, column], self.values)
        return sums

    def of_file(self, file: int) -> "Table":
        """The table must be sorted."""
        return self.where(slice(*np.searchsorted(self.keys[:, FILE], [file, file + 1]).tolist()))

    def renumbered(self, files: Column, functions: Column) -> "Table":
        keys = self.keys.copy()
        keys[:, FILE], keys[:, FUNCTION] = files[keys[:, FILE]], functions[keys[:, FUNCTION]]
        return Table(keys, self.values).summed()
