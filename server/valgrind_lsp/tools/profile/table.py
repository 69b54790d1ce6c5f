"""Rows of integers: a key, and values that add up when keys are equal."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import reduce
from operator import or_
from typing import Any

import numpy as np
from numpy.typing import NDArray

Column = NDArray[np.int64]
Mask = NDArray[np.bool_]
Cost = dict[str, int]  # By event name.

FILE, LINE, FUNCTION, ADDRESS, CALLEE = range(5)  # The columns of a key, as far as it has them.
CALLER_CHAIN, CALLEE_CHAIN = 5, 6  # Numbers that stand for the calls that led to each.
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
        keys, group = groups(list(self.keys.T))
        return Table(keys, _sums(group, self.values, len(keys)))

    def without(self, part: "Table") -> "Table":
        """Less the values of `part`. Its keys go if nothing is left of them."""
        marked = Table(part.keys, np.pad(-part.values, ((0, 0), (0, 1)), constant_values=1))
        rest = Table.joined([Table(self.keys, np.pad(self.values, ((0, 0), (0, 1)))), marked])
        rest = rest.summed()
        values = rest.values[:, :-1]
        return Table(rest.keys, values).where(values.any(axis=1) | (rest.values[:, -1] == 0))

    def with_column(self, column: int, keys: Column | int) -> "Table":
        changed = self.keys.copy()
        changed[:, column] = keys
        return Table(changed, self.values)

    def spread(self, column: int, count: int) -> Column:
        """The sum of the values for each number below `count` in that column."""
        return _sums(self.keys[:, column], self.values, count)

    def of_file(self, file: int) -> "Table":
        """The table must be sorted."""
        return self.where(slice(*np.searchsorted(self.keys[:, FILE], [file, file + 1]).tolist()))

    def on_lines(self, file: int, first: int, last: int) -> Mask:
        lines = self.keys[:, LINE]
        mask: Mask = (self.keys[:, FILE] == file) & (first <= lines) & (lines <= last)
        return mask

    def renumbered(self, files: Column, functions: Column) -> "Table":
        keys = self.keys.copy()
        keys[:, FILE], keys[:, FUNCTION] = files[keys[:, FILE]], functions[keys[:, FUNCTION]]
        return Table(keys, self.values).summed()

    def with_callees(self, functions: Column) -> "Table":
        """A table of calls, with its callees renumbered."""
        return self.with_column(CALLEE, functions[self.keys[:, CALLEE]])


def groups(columns: Sequence[Column]) -> tuple[Column, Column]:
    """The distinct rows in order, and which of them each row is."""
    if not len(columns[0]):
        return np.zeros((0, len(columns)), np.int64), np.zeros(0, np.int64)
    is_new = np.ones(len(columns[0]), bool)  # Neighbours are often equal, and need no sorting.
    is_new[1:] = reduce(or_, (column[1:] != column[:-1] for column in columns))
    firsts = np.flatnonzero(is_new)
    columns = [column.take(firsts) for column in columns]
    group = _ranks(_packed(columns))
    examples = np.empty(group.max() + 1, np.int64)
    examples[group] = np.arange(len(group))
    keys = np.column_stack([column.take(examples) for column in columns])
    return keys, group.repeat(np.diff(firsts, append=len(is_new)))


def _packed(columns: Sequence[Column]) -> Column:
    """A number for each row that sorts as the row does, and many times faster."""
    packed, span = np.zeros(len(columns[0]), np.int64), 1
    for column in columns:
        least = int(column.min())
        width = int(column.max()) - least + 1
        if span * width >= 2**63:
            packed, column, least = _ranks(packed), _ranks(column), 0
            span, width = int(packed.max()) + 1, int(column.max()) + 1
        packed = packed * width + (column - least)
        span *= width
    return packed


def _ranks(column: Column) -> Column:
    return np.unique(column, return_inverse=True)[1]


def _sums(group: Column, values: Column, count: int) -> Column:
    sums = np.zeros((values.shape[1], count), np.int64)
    for total, column in zip(sums, values.T, strict=True):
        np.add.at(total, group, column)  # It is quick in one dimension only.
    return sums.T
