"""The `profile` section of a JSON result."""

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
from valgrind_lsp.tools.profile.table import FILE, LINE, Cost, Table

_CACHE = re.compile(r"\d{1,19},\d{1,19},\d{1,19}")


def write_profile(profile: Profile) -> schema.Profile:
    def place(file: int, line: int) -> dict[str, Any]:
        return write_place(profile.files[file], line)

    lines: list[schema.LineCost] = []
    indexes = {}
    for (file, line), row in profile.lines.by(FILE, LINE):
        indexes[file, line] = len(lines)
        location = profile.location(file, line)
        key = profile.line_keys.get(location, UNSET) if location else UNSET
        lines.append(schema.LineCost(self=profile.cost(row), key=key, **place(file, line)))
    document = schema.Profile(
        events=list(profile.events),
        totals=profile.totals,
        caches=dict(profile.caches),
        lines=lines,
        functions=[
            schema.FunctionCost(
                index, f.name, f.object, self=profile.cost(row), **write_place(f.path, f.line)
            )
            for index, (f, row) in enumerate(
                zip(profile.functions, profile.function_costs, strict=True)
            )
        ],
        rows=[
            schema.Row(indexes[file, line], f, row.tolist())
            for (file, line, f), row in profile.lines
        ],
        ranks=[schema.RankCost(*each) for each in profile.rank_totals.items()] or UNSET,
    )
    if (graph := profile.graph) is None:
        return document
    cycle_ids = {member: n for n, cycle in enumerate(graph.cycles, 1) for member in cycle.members}
    for function in document.functions:
        function.inclusive = profile.cost(graph.inclusive[function.id])
        function.calls, function.cycle = graph.call_counts[function.id], cycle_ids.get(function.id)
        levels = graph.levels.get(function.id, ())
        function.levels = [schema.Level(v.depth, v.calls, v.self) for v in levels] or UNSET
    document.calls = [
        schema.Call(
            caller=caller,
            callee=callee,
            count=int(row[0]),
            inclusive=profile.cost(row[1:]),
            **place(file, line),
        )
        for (file, line, caller, _, callee), row in graph.calls
    ]
    document.charged = [
        schema.Charge(function=function, cost=profile.cost(row), **place(file, line))
        for (file, line, function), row in graph.charged
    ]
    document.cycles = [
        schema.Cycle(n, list(each.members), each.inclusive, each.may_be_artefact)
        for n, each in enumerate(graph.cycles, 1)
    ]
    document.allocations = [
        schema.Allocation(calls=each.calls, estimate=each.estimate, **place(each.file, each.line))
        for each in graph.allocations
    ]
    document.loops = [
        schema.Loop(**place(loop.file, loop.line), **_loop_fields(loop)) for loop in graph.loops
    ]
    return document


def read_profile(document: schema.Profile) -> Profile:
    events = document.events
    for cost in _kept_costs(document):
        if missing := set(events) - cost.keys():
            raise ValueError(f"a cost lacks the event `{min(missing)}`")
    files: dict[Path | None, int] = {}
    ids = {function.id: index for index, function in enumerate(document.functions)}

    def place(item: schema.Placed) -> tuple[int, int]:
        path, line = read_place(item)
        return files.setdefault(path, len(files)), line or 0

    def counts(cost: Cost) -> list[int]:
        return [cost[event] for event in events]

    def table(rows: Sequence[tuple[Sequence[int], list[int]]], key_width: int, width: int) -> Table:
        keys = np.array([key for key, _ in rows], np.int64).reshape(len(rows), key_width)
        return Table(
            keys, np.array([v for _, v in rows], np.int64).reshape(len(rows), width)
        ).summed()

    places = [place(line) for line in document.lines]
    lines = table(
        [((*places[r.line], ids[r.function]), r.counts) for r in document.rows], 3, len(events)
    )
    graph = None
    if document.calls is not UNSET:
        calls = [
            ((*place(c), ids[c.caller], 0, ids[c.callee]), [c.count, *counts(c.inclusive)])
            for c in document.calls
        ]
        charged = [((*place(c), ids[c.function]), counts(c.cost)) for c in document.charged or ()]
        inclusive = [counts(function.inclusive or function.self) for function in document.functions]
        graph = Graph(
            inclusive=np.array(inclusive, np.int64).reshape(len(ids), len(events)),
            calls=table(calls, 5, 1 + len(events)),
            charged=table(charged, 3, len(events)),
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
                replace(Loop(*place(loop), **_loop_fields(loop)), function=ids[loop.function])
                for loop in document.loops or ()
            ),
        )
    return Profile(
        events=tuple(events),
        files=tuple(files),
        functions=tuple(Function(f.name, f.object, *read_place(f)) for f in document.functions),
        lines=lines,
        caches={name: shape for name, shape in document.caches.items() if _CACHE.fullmatch(shape)},
        graph=graph,
        line_keys={
            Location(Path(v.path), v.line): v.key
            for v in document.lines
            if v.path and v.line and v.key
        },
        rank_totals={each.rank: each.totals for each in document.ranks or ()},
    )


def _kept_costs(document: schema.Profile) -> Iterator[Cost]:
    """The costs that are kept as they are, rather than turned into table rows."""
    yield from (level.self for function in document.functions for level in function.levels or ())
    yield from (cycle.inclusive for cycle in document.cycles or ())
    yield from (cost for loop in document.loops or () for cost in (loop.self, loop.inclusive))
    yield from (rank.totals for rank in document.ranks or ())


def _loop_fields(loop: Loop | schema.Loop) -> dict[str, Any]:
    """Those that the two classes share."""
    return {each.name: getattr(loop, each.name) for each in fields(Loop)[2:]}
