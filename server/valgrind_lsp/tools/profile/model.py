"""Costs as NumPy columns, indexed by file so that an editor's question touches few rows."""

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cache, cached_property
from pathlib import Path
from typing import NamedTuple, TypeVar

import numpy as np

from valgrind_lsp.model.measurement import Measurement, Move
from valgrind_lsp.model.names import short_name
from valgrind_lsp.model.notes import (
    ApparentCallCycle,
    CallCycle,
    CostByRank,
    CostOutsideOwnLines,
    LoopCountsEstimated,
    Note,
)
from valgrind_lsp.model.stack import Frame, Location, Stack
from valgrind_lsp.tools.profile.graph import HOT_SHARE, Graph
from valgrind_lsp.tools.profile.table import FILE, FUNCTION, LINE, Column, Cost, Mask, Table

T = TypeVar("T")

START_UP = "start-up (dynamic linker)"

_NOTABLE_SHARE = 0.05
_LINKER_OBJECT = re.compile(r"(^|/)ld(-[^/]*|64)?\.so")
# Cachegrind names no objects. These are the linker's sources, and its copies of string functions.
_LINKER_SOURCE = re.compile(r"(^|/)(dl-[\w-]+|rtld[\w-]*|do-rel|dynamic-link)\.[chS]$|^elf/")


class Function(NamedTuple):
    name: str
    object: str | None = None
    path: Path | None = None
    line: int | None = None  # The first of its definition, where the source could be read.

    @property
    def location(self) -> Location | None:
        return Location(self.path, self.line) if self.path and self.line else None

    @property
    def label(self) -> str:
        return "unknown function" if self.name == "???" else short_name(self.name)


@dataclass(frozen=True, slots=True)
class Trace:
    """What callgrind records beyond lines. After file, line and function, each key has more."""

    instructions: Table  # Address, in the user's code only. Values: the costs.
    calls: Table  # Address, callee. Values: the count, then the inclusive costs.
    jumps: Table  # Address, target address. Value: how often it was taken.
    chained: Table  # As `calls`, and by both chains of callers. Empty if there are too many.
    links: Column  # Each distinct call: the caller, its chain of callers, the callee, its chain.

    @property
    def tables(self) -> tuple[Table, Table, Table, Table]:
        return self.instructions, self.calls, self.jumps, self.chained

    def renumbered(self, files: Column, functions: Column) -> "Trace":
        calls, chained = (each.with_callees(functions) for each in (self.calls, self.chained))
        tables = (self.instructions, calls, self.jumps, chained)
        links = self.links.copy()
        links[:, ::2] = functions[links[:, ::2]]
        return self.of([table.renumbered(files, functions) for table in tables], links)

    @classmethod
    def of(cls, tables: Sequence[Table], links: Column) -> "Trace":
        instructions, calls, jumps, chained = tables
        return cls(instructions, calls, jumps, chained, links)

    @classmethod
    def joined(cls, traces: Sequence["Trace"]) -> "Trace":
        tables = zip(*(each.tables for each in traces), strict=True)
        return cls.of(list(map(Table.joined, tables)), np.vstack([each.links for each in traces]))


@dataclass(frozen=True, eq=False)
class Profile(Measurement):
    kind = "profile"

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
            trace=self.trace.renumbered(file_ids, function_ids) if self.trace else None,
        )

    @classmethod
    def merged(cls, parts: Sequence["Profile"]) -> "Profile":
        """The sum of profiles that count the same events."""
        return parts[0] if len(parts) == 1 else _sum_of(parts)

    def paths(self) -> set[Path]:
        return set(filter(None, (*self.files, *(function.path for function in self.functions))))

    def stacks(self) -> Iterator[Stack]:
        return ((Frame(each.name, each.object, each.path),) for each in self.functions)

    def notes(self) -> Iterator[Note]:
        event, graph = self.events[0], self.graph
        total = self.totals[event]
        own = int(self.lines.values[self.in_own_lines(self.lines), 0].sum())
        yield CostOutsideOwnLines(event, total - own, total, bool(graph and self.own_files))
        for cycle in graph.cycles if graph else ():
            if cycle.inclusive[event] >= _NOTABLE_SHARE * total:
                names = tuple(self.functions[member].name for member in cycle.members)
                yield ApparentCallCycle(names) if cycle.may_be_artefact else CallCycle(names)
        if graph and any(loop.has_estimated_counts for loop in graph.loops):
            yield LoopCountsEstimated()
        if self.rank_totals:
            yield CostByRank(event, tuple((r, cost[event]) for r, cost in self.rank_totals.items()))

    def moved(self, move: Move) -> "Profile":
        moved = replace(
            self,
            files=tuple(move(path) if path else None for path in self.files),
            functions=tuple(f._replace(path=move(f.path)) if f.path else f for f in self.functions),
            line_keys={at.moved(move): key for at, key in self.line_keys.items()},
            own_files=frozenset(map(move, self.own_files)),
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
    def is_start_up(self) -> Mask:
        """For each function, whether it is the dynamic linker's."""
        in_linker = cache(_is_in_linker)
        found = (
            in_linker(each.object, each.path) and each.path not in self.own_files
            for each in self.functions
        )
        return np.fromiter(found, bool, len(self.functions))

    @property
    def start_up_cost(self) -> Cost:
        return self.cost(self.function_costs[self.is_start_up].sum(axis=0))

    @cached_property
    def own_file_ids(self) -> list[int]:
        return [index for index, path in enumerate(self.files) if path in self.own_files]

    def in_own_lines(self, table: Table) -> Mask:
        return self._is_own_file[table.keys[:, FILE]] & (table.keys[:, LINE] > 0)

    @cached_property
    def _is_own_file(self) -> Mask:
        return np.array([path in self.own_files for path in self.files], bool)


def _is_in_linker(binary: str | None, source: Path | None) -> bool:
    if binary:
        return bool(_LINKER_OBJECT.search(binary))
    return bool(source and _LINKER_SOURCE.search(str(source)))


def _sum_of(profiles: Sequence[Profile]) -> Profile:
    first = profiles[0]
    files, file_ids = distinct([path for each in profiles for path in each.files])
    functions, function_ids = distinct([f for each in profiles for f in each.functions])
    lines, traces, graphs = [], [], []
    for each in profiles:
        own_files, file_ids = np.split(file_ids, [len(each.files)])
        own_functions, function_ids = np.split(function_ids, [len(each.functions)])
        order = [each.events.index(event) for event in first.events]
        costs = Table(each.lines.keys, each.lines.values[:, order])
        lines.append(costs.renumbered(own_files, own_functions))
        if each.trace and each.events == first.events:
            traces.append(each.trace.renumbered(own_files, own_functions))
        if each.graph and each.events == first.events:
            graphs.append(each.graph.renumbered(own_files, own_functions, len(functions)))
    ranks = sorted({rank for each in profiles for rank in each.rank_totals})
    costs_of = {
        r: [each.rank_totals[r] for each in profiles if r in each.rank_totals] for r in ranks
    }
    lines_of = {r: [each.by_rank[r] for each in profiles if r in each.by_rank] for r in ranks}
    total = replace(
        first,
        files=files,
        functions=functions,
        lines=Table.joined(lines).summed(),
        trace=Trace.joined(traces) if traces else None,
        own_files=frozenset[Path]().union(*(each.own_files for each in profiles)),
        line_keys={at: key for each in profiles for at, key in each.line_keys.items()},
        rank_totals={r: {e: sum(c[e] for c in costs_of[r]) for e in first.events} for r in ranks},
        by_rank={rank: Profile.merged(parts) for rank, parts in lines_of.items() if parts},
    )
    return _with_graph(total, sum(graphs[1:], graphs[0])) if graphs else total.normalised()


def _with_graph(profile: Profile, graph: Graph) -> Profile:
    """Attach a merged graph, and decide again which loops are hot in the total."""
    event = profile.events[0]
    mains = [index for index, each in enumerate(profile.functions) if each.name == "main"]
    least = HOT_SHARE * (int(graph.inclusive[mains, 0].sum()) or profile.totals[event])
    loops = tuple(replace(loop, hot=loop.inclusive[event] >= least) for loop in graph.loops)
    return replace(profile, graph=replace(graph, loops=loops))


def distinct(items: Sequence[T]) -> tuple[tuple[T, ...], Column]:
    """Each item once, and where each of `items` is among them."""
    ids: dict[T, int] = {}
    mapping = [ids.setdefault(item, len(ids)) for item in items]
    return tuple(ids), np.array(mapping, np.int64)
