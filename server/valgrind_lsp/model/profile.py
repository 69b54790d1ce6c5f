"""Costs as NumPy columns, indexed by file so that an editor's question touches few rows."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import NamedTuple, TypeVar

import numpy as np

from valgrind_lsp.model.graph import Graph
from valgrind_lsp.model.stack import Location
from valgrind_lsp.model.table import CALLEE, FILE, FUNCTION, LINE, Column, Cost, Mask, Table

T = TypeVar("T")


class Function(NamedTuple):
    name: str
    object: str | None = None
    path: Path | None = None
    line: int | None = None  # The first of its definition, where the source could be read.


@dataclass(frozen=True, slots=True)
class Trace:
    """What callgrind records beyond lines. After file, line and function, each key has more."""

    instructions: Table  # Address, in the user's code only. Values: the costs.
    calls: Table  # Address, callee. Values: the count, then the inclusive costs.
    jumps: Table  # Address, target address. Value: how often it was taken.
    links: Column  # Each distinct call: the caller, its chain of callers, the callee, its chain.

    @property
    def tables(self) -> tuple[Table, Table, Table]:
        return self.instructions, self.calls, self.jumps

    def renumbered(self, files: Column, functions: Column) -> "Trace":
        calls = self.calls.keys.copy()
        calls[:, CALLEE] = functions[calls[:, CALLEE]]
        tables = (self.instructions, Table(calls, self.calls.values), self.jumps)
        links = self.links.copy()
        links[:, ::2] = functions[links[:, ::2]]
        return self.of([table.renumbered(files, functions) for table in tables], links)

    @classmethod
    def of(cls, tables: Sequence[Table], links: Column) -> "Trace":
        instructions, calls, jumps = tables
        return cls(instructions, calls, jumps, links)

    @classmethod
    def joined(cls, traces: Sequence["Trace"]) -> "Trace":
        tables = zip(*(each.tables for each in traces), strict=True)
        return cls.of(list(map(Table.joined, tables)), np.vstack([each.links for each in traces]))


@dataclass(frozen=True, eq=False)
class Profile:
    events: tuple[str, ...]
    files: tuple[Path | None, ...]
    functions: tuple[Function, ...]
    lines: Table  # Self costs by file, line and function. Line 0 means unknown.
    caches: Mapping[str, str] = field(default_factory=dict)  # "size,ways,line" by cache name.
    trace: Trace | None = None  # Until it is made into a graph.
    graph: Graph | None = None
    own_files: frozenset[Path] = frozenset()
    line_keys: Mapping[Location, str] = field(default_factory=dict)  # Digests of the user's lines.
    rank_totals: Mapping[int, Cost] = field(default_factory=dict)
    by_rank: Mapping[int, "Profile"] = field(default_factory=dict)  # Not kept in a JSON result.

    def normalised(self) -> "Profile":
        """Restore the invariant: no file or function twice, no key twice, rows in order."""
        assert self.graph is None, "a graph's numbers are final"
        files, file_ids = distinct(self.files)
        functions, function_ids = distinct(self.functions)
        return replace(
            self,
            files=files,
            functions=functions,
            lines=self.lines.renumbered(file_ids, function_ids),
            trace=self.trace and self.trace.renumbered(file_ids, function_ids),
        )

    def with_paths(self, resolve: Callable[[Path], Path]) -> "Profile":
        moved = replace(
            self,
            files=tuple(path and resolve(path) for path in self.files),
            functions=tuple(f._replace(path=f.path and resolve(f.path)) for f in self.functions),
            line_keys={Location(resolve(at.path), at.line): k for at, k in self.line_keys.items()},
        )
        return moved if self.graph else moved.normalised()

    def cost(self, row: Column) -> Cost:
        return dict(zip(self.events, row.tolist(), strict=True))

    @cached_property
    def totals(self) -> Cost:
        return self.cost(self.lines.values.sum(axis=0))

    @cached_property
    def _file_ids(self) -> dict[Path | None, int]:
        return {path: index for index, path in enumerate(self.files)}

    def file_id(self, path: Path | None) -> int:
        return self._file_ids.get(path, -1)

    def location(self, file: int, line: int) -> Location | None:
        path = self.files[file]
        return Location(path, line) if path and line else None

    def is_own(self, function: int) -> bool:
        return self.functions[function].path in self.own_files

    def line_costs(self, path: Path | None, table: Table | None = None) -> dict[int, Cost]:
        """A file's costs by line, summed over the functions that each line is part of."""
        rows = (table or self.lines).of_file(self.file_id(path)).by(LINE)
        return {line: self.cost(row) for (line,), row in rows}

    def line_cost(self, path: Path, line: int, table: Table | None = None) -> Cost:
        """Empty for a line that did not run."""
        rows = (table or self.lines).of_file(self.file_id(path))
        values = rows.values[rows.keys[:, LINE] == line]
        return self.cost(values.sum(axis=0)) if len(values) else {}

    @property
    def charged(self) -> Table:
        """With the libraries' work on the user's line that causes it, where that is known."""
        return self.graph.charged if self.graph else self.lines

    def charged_costs(self, path: Path) -> dict[int, Cost]:
        return self.line_costs(path, self.charged)

    @cached_property
    def function_costs(self) -> Column:
        """One row for each of `functions`."""
        return self.lines.spread(FUNCTION, len(self.functions))

    @cached_property
    def own_file_ids(self) -> list[int]:
        return [index for index, path in enumerate(self.files) if path in self.own_files]

    def in_own_lines(self, table: Table) -> Mask:
        return self._is_own_file[table.keys[:, FILE]] & (table.keys[:, LINE] > 0)

    @cached_property
    def _is_own_file(self) -> Mask:
        return np.array([path in self.own_files for path in self.files], bool)


def add_profiles(profiles: Sequence[Profile]) -> Profile:
    """The sum of profiles that count the same events."""
    first = profiles[0]
    if len(profiles) == 1:
        return first
    lines, traces, files, functions = [], [], 0, 0
    for each in profiles:
        ids = np.arange(len(each.files)) + files, np.arange(len(each.functions)) + functions
        files, functions = files + len(each.files), functions + len(each.functions)
        order = [each.events.index(event) for event in first.events]
        lines.append(Table(each.lines.keys, each.lines.values[:, order]).renumbered(*ids))
        if each.trace and each.events == first.events:
            traces.append(each.trace.renumbered(*ids))
    return replace(
        first,
        files=tuple(path for each in profiles for path in each.files),
        functions=tuple(function for each in profiles for function in each.functions),
        lines=Table.joined(lines),
        trace=Trace.joined(traces) if traces else None,
    ).normalised()


def distinct(items: Sequence[T]) -> tuple[tuple[T, ...], Column]:
    """Each item once, and where each of `items` is among them."""
    ids: dict[T, int] = {}
    mapping = [ids.setdefault(item, len(ids)) for item in items]
    return tuple(ids), np.array(mapping, np.int64)
