"""The `profile` section of a JSON result.

Its tables are as Valgrind counts: inlined code is its host's. `inlined` repeats that part.
"""

import re
from collections.abc import Iterator, Sequence
from dataclasses import fields, replace
from pathlib import Path
from typing import Any

import numpy as np
from msgspec import UNSET

from valgrind_lsp.formats import result_schema as schema
from valgrind_lsp.formats.result_json import read_place, write_place
from valgrind_lsp.model.stack import Location
from valgrind_lsp.tools.profile.graph import Allocation, Cycle, Graph, Level, Loop
from valgrind_lsp.tools.profile.model import Function, Profile
from valgrind_lsp.tools.profile.table import CALLEE, FILE, FUNCTION, LINE, Column, Cost, Table

_CACHE = re.compile(r"\d{1,19},\d{1,19},\d{1,19}")


class _Writer:
    def __init__(self, profile: Profile) -> None:
        self._profile, self._files = profile, np.arange(len(profile.files))
        self.is_copy = profile.hosts != np.arange(len(profile.functions))
        # The copies come last, so that an id is also an index of `functions`.
        self.ids = self.is_copy.argsort(kind="stable").argsort()
        self.hosts = self.ids[profile.hosts]
        self.lines = profile.lines.by(FILE, LINE)
        self._indexes = {(file, line): n for n, (file, line) in enumerate(self.lines.keys.tolist())}

    def place(self, file: int, line: int) -> dict[str, Any]:
        return write_place(self._profile.files[file], line)

    def rows(self, lines: Table, ids: Column) -> list[schema.Row]:
        return [
            schema.Row(self._indexes[file, line], function, row.tolist())
            for (file, line, function), row in lines.renumbered(self._files, ids)
        ]

    def calls(self, calls: Table, ids: Column) -> list[schema.Call]:
        return [
            schema.Call(
                caller=caller,
                callee=callee,
                count=int(row[0]),
                inclusive=self._profile.cost(row[1:]),
                **self.place(file, line),
            )
            for (file, line, caller, _, callee), row in calls.with_callees(ids).renumbered(
                self._files, ids
            )
        ]

    def charged(self, charged: Table, ids: Column) -> list[schema.Charge]:
        return [
            schema.Charge(function=function, cost=self._profile.cost(row), **self.place(file, line))
            for (file, line, function), row in charged.renumbered(self._files, ids)
        ]

    def inlined(self) -> schema.Inlined:
        profile, graph = self._profile, self._profile.graph

        def of_copies(table: Table, *columns: int) -> Table:
            return table.where(self.is_copy[table.keys[:, columns]].any(axis=1))

        functions = [
            schema.InlinedFunction(
                id=int(self.ids[index]),
                host=int(self.hosts[index]),
                name=each.name,
                self=profile.cost(profile.function_costs[index]),
                inclusive=profile.cost(graph.inclusive[index]) if graph else UNSET,
                **write_place(each.path, each.line),
            )
            for index, each in enumerate(profile.functions)
            if each.host
        ]
        return schema.Inlined(
            functions,
            self.rows(of_copies(profile.lines, FUNCTION), self.ids),
            self.calls(of_copies(graph.calls, FUNCTION, CALLEE), self.ids) if graph else [],
            self.charged(of_copies(graph.charged, FUNCTION), self.ids) if graph else [],
        )


def write_profile(profile: Profile) -> schema.Profile:
    profile = profile.by_host or profile
    writer, keys = _Writer(profile), dict(profile.line_keys)
    place, hosts, ids = writer.place, writer.hosts, writer.ids.tolist()
    lines = []
    for (file, line), row in writer.lines:
        key = keys.pop(at, UNSET) if (at := profile.location(file, line)) else UNSET
        lines.append(schema.LineCost(self=profile.cost(row), key=key, **place(file, line)))
    measured = np.flatnonzero(~writer.is_copy).tolist()
    costs = Table(hosts[:, None], profile.function_costs).spread(0, len(measured))
    functions = (profile.functions[index] for index in measured)
    document = schema.Profile(
        events=list(profile.events),
        totals=profile.totals,
        caches=dict(profile.caches),
        lines=lines,
        functions=[
            schema.FunctionCost(
                index, f.name, f.object, self=profile.cost(row), **write_place(f.path, f.line)
            )
            for index, (f, row) in enumerate(zip(functions, costs, strict=True))
        ],
        rows=writer.rows(profile.lines, hosts),
        ranks=[schema.RankCost(*each) for each in profile.rank_totals.items()] or UNSET,
        inlined=writer.inlined() if writer.is_copy.any() else UNSET,
        line_keys=[
            schema.LineKey(key=key, **write_place(at.path, at.line))
            for at, key in sorted(keys.items())
        ]
        or UNSET,
    )
    if (graph := profile.graph) is None:
        return document
    cycle_ids = {member: n for n, cycle in enumerate(graph.cycles, 1) for member in cycle.members}
    for index, function in zip(measured, document.functions, strict=True):
        function.inclusive = profile.cost(graph.inclusive[index])
        function.calls, function.cycle = graph.call_counts[index], cycle_ids.get(index)
        levels = graph.levels.get(index, ())
        function.levels = [schema.Level(v.depth, v.calls, v.self) for v in levels] or UNSET
    calls = graph.calls.where(~writer.is_copy[graph.calls.keys[:, CALLEE]])
    document.calls = writer.calls(calls, hosts)
    document.charged = writer.charged(graph.charged, hosts)
    document.cycles = [
        schema.Cycle(n, [ids[m] for m in each.members], each.inclusive, each.may_be_artefact)
        for n, each in enumerate(graph.cycles, 1)
    ]
    document.allocations = [
        schema.Allocation(calls=each.calls, estimate=each.estimate, **place(each.file, each.line))
        for each in graph.allocations
    ]
    document.loops = [
        schema.Loop(
            **place(loop.file, loop.line),
            **_loop_fields(replace(loop, function=int(hosts[loop.function]))),
            inlined=ids[loop.function] if writer.is_copy[loop.function] else UNSET,
        )
        for loop in graph.loops
    ]
    return document


class _Reader:
    def __init__(self, document: schema.Profile) -> None:
        self._events, self.inlined = document.events, document.inlined or schema.Inlined([], [])
        self.files: dict[Path | None, int] = {}
        self._places = [self.place(line) for line in document.lines]
        self.ids = {function.id: index for index, function in enumerate(document.functions)}
        self.functions = [Function(f.name, f.object, *read_place(f)) for f in document.functions]
        hosts = [self.ids[each.host] for each in self.inlined.functions]
        self._hosts = np.array([*range(len(self.functions)), *hosts], np.int64)
        for each, index in zip(self.inlined.functions, hosts, strict=True):
            host = self.functions[index]._replace(line=None)
            self.ids[each.id] = len(self.functions)
            self.functions.append(Function(each.name, host.object, *read_place(each), host))

    def place(self, item: schema.Placed) -> tuple[int, int]:
        path, line = read_place(item)
        return self.files.setdefault(path, len(self.files)), line or 0

    def counts(self, cost: Cost) -> list[int]:
        return [cost[event] for event in self._events]

    def rows(self, rows: Sequence[schema.Row]) -> Table:
        found = [((*self._places[r.line], self.ids[r.function]), r.counts) for r in rows]
        return _table(found, 3, len(self._events))

    def calls(self, calls: Sequence[schema.Call]) -> Table:
        ids = self.ids
        found = [
            (
                (*self.place(c), ids[c.caller], 0, ids[c.callee]),
                [c.count, *self.counts(c.inclusive)],
            )
            for c in calls
        ]
        return _table(found, 5, 1 + len(self._events))

    def charged(self, charged: Sequence[schema.Charge]) -> Table:
        found = [((*self.place(c), self.ids[c.function]), self.counts(c.cost)) for c in charged]
        return _table(found, 3, len(self._events))

    def apart(self, whole: Table, inlined: Table) -> Table:
        """With the copies' rows taken out of their hosts'."""
        if not len(inlined.keys):
            return whole
        counted = inlined.with_column(FUNCTION, self._hosts[inlined.keys[:, FUNCTION]])
        if counted.keys.shape[1] > CALLEE:
            callees = counted.keys[:, CALLEE]
            counted = counted.where(self._hosts[callees] == callees)
        return Table.joined([whole.without(counted), inlined]).summed()


def _table(rows: Sequence[tuple[Sequence[int], list[int]]], key_width: int, width: int) -> Table:
    keys = np.array([key for key, _ in rows], np.int64).reshape(len(rows), key_width)
    return Table(keys, np.array([v for _, v in rows], np.int64).reshape(len(rows), width)).summed()


def read_profile(document: schema.Profile) -> Profile:
    events = document.events
    for cost in _kept_costs(document):
        if missing := set(events) - cost.keys():
            raise ValueError(f"a cost lacks the event `{min(missing)}`")
    reader = _Reader(document)
    place, ids, inlined = reader.place, reader.ids, reader.inlined
    lines = reader.apart(reader.rows(document.rows), reader.rows(inlined.rows))
    graph = None
    if document.calls is not UNSET:
        costs = [f.inclusive or f.self for f in document.functions]
        costs += (f.inclusive or f.self for f in inlined.functions)
        inclusive = np.array(list(map(reader.counts, costs)), np.int64)
        graph = Graph(
            inclusive=inclusive.reshape(len(ids), len(events)),
            calls=reader.apart(reader.calls(document.calls), reader.calls(inlined.calls)),
            charged=reader.apart(
                reader.charged(document.charged or ()), reader.charged(inlined.charged)
            ),
            levels={
                ids[f.id]: tuple(Level(v.depth, v.calls, v.self) for v in f.levels)
                for f in document.functions
                if f.levels
            },
            cycles=tuple(
                Cycle(tuple(ids[m] for m in c.members), c.inclusive, c.may_be_artefact)
                for c in document.cycles or ()
            ),
            allocations=tuple(
                Allocation(*place(a), a.calls, a.estimate) for a in document.allocations or ()
            ),
            loops=tuple(
                replace(
                    Loop(*place(loop), **_loop_fields(loop)),
                    function=ids[loop.function if loop.inlined is UNSET else loop.inlined],
                )
                for loop in document.loops or ()
            ),
        )
    keyed: list[schema.LineCost | schema.LineKey] = [*document.lines, *(document.line_keys or ())]
    return Profile(
        events=tuple(events),
        files=tuple(reader.files),
        functions=tuple(reader.functions),
        lines=lines,
        caches={name: shape for name, shape in document.caches.items() if _CACHE.fullmatch(shape)},
        graph=graph,
        line_keys={
            Location(Path(v.path), v.line): v.key for v in keyed if v.path and v.line and v.key
        },
        rank_totals={each.rank: each.totals for each in document.ranks or ()},
    ).with_copies_united()


def _kept_costs(document: schema.Profile) -> Iterator[Cost]:
    """The costs that are kept as they are, rather than turned into table rows."""
    yield from (level.self for function in document.functions for level in function.levels or ())
    yield from (cycle.inclusive for cycle in document.cycles or ())
    yield from (cost for loop in document.loops or () for cost in (loop.self, loop.inclusive))
    yield from (rank.totals for rank in document.ranks or ())


def _loop_fields(loop: Loop | schema.Loop) -> dict[str, Any]:
    """Those that the two classes share."""
    return {each.name: getattr(loop, each.name) for each in fields(Loop)[2:]}
