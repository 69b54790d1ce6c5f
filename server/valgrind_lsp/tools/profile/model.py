"""Costs as NumPy columns, indexed by file so that an editor's question touches few rows."""

import re
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cache, cached_property
from itertools import chain
from pathlib import Path, PurePath
from typing import NamedTuple, TypeVar

import numpy as np

from valgrind_lsp.findings.ownership import is_library_frame
from valgrind_lsp.model.labels import Labels
from valgrind_lsp.model.measurement import Measurement, Move
from valgrind_lsp.model.names import is_runtime, short_name
from valgrind_lsp.model.notes import (
    ApparentCallCycle,
    CallCycle,
    CostByRank,
    CostOutsideOwnLines,
    LoopCountsEstimated,
    Note,
    ProfileIsDifference,
)
from valgrind_lsp.model.stack import Frame, Location, Stack
from valgrind_lsp.tools.profile.graph import HOT_SHARE, Bounds, Graph
from valgrind_lsp.tools.profile.table import (
    CALLEE,
    CALLEE_CHAIN,
    CALLER_CHAIN,
    FILE,
    FUNCTION,
    LINE,
    Column,
    Cost,
    Mask,
    Table,
)

T = TypeVar("T")

START_UP = "start-up (dynamic linker)"

_NOTABLE_SHARE = 0.05
_RUST_MAIN = re.compile(r"\w+::main")
_LINKER_OBJECT = re.compile(r"(^|/)ld(-[^/]*|64)?\.so")
# Cachegrind names no objects. These are the linker's sources, and its copies of string functions.
_LINKER_SOURCE = re.compile(r"(^|/)(dl-[\w-]+|rtld[\w-]*|do-rel|dynamic-link)\.[chS]$|^elf/")


class Function(NamedTuple):
    name: str
    object: str | None = None
    path: Path | None = None
    line: int | None = None  # The first of its definition, where the source could be read.
    host: "Function | None" = None  # What this copy was inlined into, without its line.

    @property
    def location(self) -> Location | None:
        return Location(self.path, self.line) if self.path and self.line else None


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
    # The same profile with each inlined copy of a function apart, if there are any. Sums and JSON
    # are made from it, as it has what callgrind counted for each host.
    by_host: "Profile | None" = None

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
        if len(parts) == 1:
            return parts[0]
        return _sum_of([each.by_host or each for each in parts]).with_copies_united()

    def with_copies_united(self) -> "Profile":
        """With one function for each that the user wrote, wherever it was inlined."""
        if not any(each.host for each in self.functions):
            return self
        functions, ids = distinct(list(_originals(self.functions)))
        files = np.arange(len(self.files))
        lines = self.lines.renumbered(files, ids)
        united = replace(self, functions=functions, lines=lines, graph=None, by_host=self)
        if self.graph is None:
            return united
        graph = self.graph.renumbered(files, ids, len(functions))
        # One copy may run beneath another.
        most = Bounds.of(united.function_costs, graph.calls).most
        has_copies = np.bincount(ids)[:, None] > 1
        inclusive = np.where(has_copies, np.minimum(graph.inclusive, most), graph.inclusive)
        if chained := self.graph.chained:
            keys = chained.keys.copy()
            for end, way in ((FUNCTION, CALLER_CHAIN), (CALLEE, CALLEE_CHAIN)):
                keys[:, way] ^= keys[:, end] << 32  # So the trees still tell the copies apart.
                keys[:, end] = ids[keys[:, end]]
            chained = Table(keys, chained.values)
        return _with_graph(united, replace(graph, inclusive=inclusive, chained=chained))

    @cached_property
    def hosts(self) -> Column:
        """For each function, the one that it was inlined into, or else itself."""
        hosts = np.arange(len(self.functions))
        if copies := {i: each.host for i, each in enumerate(self.functions) if each.host}:
            ids = {each._replace(line=None): i for i, each in enumerate(self.functions)}
            hosts[list(copies)] = [ids[host] for host in copies.values()]
        return hosts

    @cached_property
    def inlined(self) -> frozenset[int]:
        """The functions that also ran without being called, so that their count says little."""
        if self.by_host is None:
            return frozenset()
        functions = self.by_host.functions
        copies = {f for f, copy in zip(_originals(functions), functions, strict=True) if copy.host}
        return frozenset(i for i, each in enumerate(self.functions) if each in copies)

    @cached_property
    def defined_at(self) -> dict[Location, list[int]]:
        found: dict[Location, list[int]] = {}
        for index, each in enumerate(self.functions):
            if each.line and each.location:
                found.setdefault(each.location, []).append(index)
        return found

    @cached_property
    def labels(self) -> Labels:
        return labels_of(self.functions)

    def with_functions(self, change: Callable[[Function], Function]) -> "Profile":
        functions = (
            change(f)._replace(host=change(f.host)) if f.host else change(f) for f in self.functions
        )
        by_host = self.by_host and self.by_host.with_functions(change)
        return replace(self, functions=tuple(functions), by_host=by_host)

    def paths(self) -> set[Path]:
        return set(filter(None, (*self.files, *(function.path for function in self.functions))))

    def stacks(self) -> Iterator[Stack]:
        return ((Frame(each.name, each.object, each.path),) for each in self.functions)

    def notes(self) -> Iterator[Note]:
        event, graph = self.events[0], self.graph
        total = self.totals[event]
        own = int(self.lines.values[self.in_own_lines(self.lines), 0].sum())
        if self.is_difference:
            yield ProfileIsDifference()
        elif self.own_files:
            yield CostOutsideOwnLines(event, total - own, total, bool(graph))
        for cycle in graph.cycles if graph else ():
            if cycle.inclusive[event] >= _NOTABLE_SHARE * total:
                names = tuple(self.functions[member].name for member in cycle.members)
                yield ApparentCallCycle(names) if cycle.may_be_artefact else CallCycle(names)
        if graph and any(loop.has_estimated_counts for loop in graph.loops):
            yield LoopCountsEstimated()
        if self.rank_totals:
            yield CostByRank(event, tuple((r, cost[event]) for r, cost in self.rank_totals.items()))

    def moved(self, move: Move) -> "Profile":
        def function(old: Function) -> Function:
            return old._replace(path=move(old.path)) if old.path else old

        moved = replace(
            replace(self, by_host=None).with_functions(function),
            files=tuple(move(path) if path else None for path in self.files),
            line_keys={at.moved(move): key for at, key in self.line_keys.items()},
            own_files=frozenset(map(move, self.own_files)),
            by_host=self.by_host and self.by_host.moved(move),
        )
        return moved if self.graph else moved.normalised()

    def owning(self, files: frozenset[Path]) -> "Profile":
        return replace(self, own_files=files, by_host=self.by_host and self.by_host.owning(files))

    @cached_property
    def is_difference(self) -> bool:
        """Whether it is one run less another, as `cg_diff` writes."""
        return bool((self.lines.values < 0).any())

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

    @cached_property
    def are_own(self) -> Mask:
        return np.array([each.path in self.own_files for each in self.functions], bool)

    @cached_property
    def are_programs(self) -> Mask:
        """The user's functions. With no sources at hand, those that are not the system's."""
        if self.own_files:
            return self.are_own
        found = np.fromiter(map(_is_programs, self.functions), bool, len(self.functions))
        if self.main is not None:  # Rust's own `main` only starts the runtime.
            found[[i for i, each in enumerate(self.functions) if each.name == "main"]] = False
            found[self.main] = True
        found[self.is_start_up] = False
        return found

    def in_programs(self, table: Table) -> Mask:
        """The rows that answer for the libraries which they call."""
        if self.own_files:
            return self.in_own_lines(table)
        return self.are_programs.take(table.keys[:, FUNCTION])

    @cached_property
    def main(self) -> int | None:
        names = [function.name for function in self.functions]
        mains = [index for index, name in enumerate(names) if name.endswith("main")]
        is_rust = "std::rt::lang_start_internal" in names
        in_rust = (index for index in mains if is_rust and _RUST_MAIN.fullmatch(names[index]))
        return next(chain(in_rust, (index for index in mains if names[index] == "main")), None)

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

    @cached_property
    def own_file_ids(self) -> list[int]:
        return [index for index, path in enumerate(self.files) if path in self.own_files]

    def in_own_lines(self, table: Table) -> Mask:
        return self._is_own_file[table.keys[:, FILE]] & (table.keys[:, LINE] > 0)

    @cached_property
    def _is_own_file(self) -> Mask:
        return np.array([path in self.own_files for path in self.files], bool)


def labels_of(functions: Sequence[Function]) -> Labels:
    def places(index: int) -> tuple[str, ...]:
        _, binary, path, line, _ = functions[index]
        file = path.name if path else ""
        return file, f"{file}:{line}" if line else "", PurePath(binary or "").name, str(path or "")

    def name(function: Function) -> str:
        if function.name != "???" and not function.name.startswith("0x"):
            return function.name
        address = function.name[2:].lstrip("0").removeprefix("?")
        binary = PurePath(function.object or "").name
        return f"unknown function{address and f' 0x{address}'}{binary and f' in {binary}'}"

    return Labels(list(map(name, functions)), places)


def _originals(functions: Sequence[Function]) -> Iterator[Function]:
    """A copy's name is bare if it has no linkage. Then the function at its line tells."""
    defined = defaultdict(list)
    for each in (each for each in functions if each.line and not each.host):
        defined[each.object, each.path, each.line].append(each)
    for each in functions:
        if each.host:
            there = defined[each.object, each.path, each.line]
            whole = [f for f in there if re.search(rf"\b{re.escape(each.name)}\(", f.name)]
            yield whole[0] if len(whole) == 1 else each._replace(host=None)
        else:
            yield each


def _is_programs(function: Function) -> bool:
    name, binary, path, _, _ = function
    if name.startswith(("0x", "???", "(below main)")):
        return False
    # Its first instruction, and so its file, may be of inlined code.
    is_library = is_library_frame(Frame(None, binary) if binary else Frame(name, None, path))
    return not (is_library or is_runtime(short_name(name) if " " in name else name))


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
