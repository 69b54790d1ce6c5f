"""From callgrind's trace to a graph in which libraries' work is on the user's lines."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Protocol

import numpy as np

from valgrind_lsp.analysis.allocations import allocations
from valgrind_lsp.analysis.costs import with_definitions
from valgrind_lsp.analysis.loops import survey
from valgrind_lsp.analysis.placing import Texts
from valgrind_lsp.analysis.recursion import folded
from valgrind_lsp.model.graph import Graph
from valgrind_lsp.model.profile import Profile, Trace
from valgrind_lsp.model.stack import Location
from valgrind_lsp.model.table import ADDRESS, CALLEE, FILE, FUNCTION, LINE, Table


class Binaries(Protocol):
    """What the programs that ran can add, where they are at hand."""

    def is_unoptimised(self, binary: str | None) -> bool: ...

    def inlined_at(self, binary: str | None, addresses: Sequence[int]) -> dict[int, list[Location]]:
        """For each address, its line and then the lines into which it was inlined."""


def with_graph(
    profile: Profile,
    trace: Trace,
    texts: Texts,
    binaries: Binaries,
    owned: Callable[[Location], Location | None],
    *,
    keeps_levels: bool,
) -> Profile:
    profile, trace = _with_inlined_code_rolled_up(profile, trace, binaries, owned)
    parts = folded(profile, trace, keeps_levels=keeps_levels)
    profile = with_definitions(parts.profile, texts)
    calls = parts.trace.calls
    is_own = np.array([profile.is_own(index) for index in range(len(profile.functions))], bool)
    to_libraries = calls.where(~is_own[calls.keys[:, CALLEE]])
    direct = parts.trace.instructions.by(FILE, LINE, FUNCTION)
    caused = Table(to_libraries.keys, to_libraries.values[:, 1:]).by(FILE, LINE, FUNCTION)
    charged = Table.joined([direct, caused]).summed()
    charged = Table(
        charged.keys, np.minimum(charged.values, parts.inclusive[charged.keys[:, FUNCTION]])
    )

    keys = calls.keys.copy()
    keys[:, ADDRESS] = 0
    by_line = Table(keys, calls.values).summed()
    by_line.values[:, 1:] = np.minimum(
        by_line.values[:, 1:], parts.inclusive[by_line.keys[:, CALLEE]]
    )
    graph = Graph(
        inclusive=parts.inclusive,
        calls=by_line,
        charged=charged.where(profile.in_own_lines(charged)),
        levels=parts.levels,
        cycles=parts.cycles,
        loops=tuple(survey(profile, parts, texts, binaries.is_unoptimised)),
    )
    return replace(profile, graph=replace(graph, allocations=allocations(profile, graph)))


def _with_inlined_code_rolled_up(
    profile: Profile, trace: Trace, binaries: Binaries, owned: Callable[[Location], Location | None]
) -> tuple[Profile, Trace]:
    """Callgrind bills inlined code to its header; the debug information knows who called it."""
    objects = [f.object if profile.is_own(i) else None for i, f in enumerate(profile.functions)]
    files = {path: index for index, path in enumerate(profile.files)}
    tables = [Table(table.keys.copy(), table.values) for table in trace.tables]
    for binary in set(objects) - {None}:
        is_in_it = np.array([each == binary for each in objects])
        masks = [
            is_in_it[t.keys[:, FUNCTION]] & ~profile.in_own_lines(t) & (t.keys[:, ADDRESS] > 0)
            for t in tables
        ]
        addresses = np.unique(
            np.concatenate([t.keys[mask, ADDRESS] for t, mask in zip(tables, masks, strict=True)])
        )
        places = {}
        for address, chain in binaries.inlined_at(binary, addresses.tolist()).items():
            if caller := next(filter(None, map(owned, chain)), None):
                places[address] = files.setdefault(caller.path, len(files)), caller.line
        for table, mask in zip(tables, masks, strict=True):
            rows = table.keys[mask].tolist()
            moved = [places.get(row[ADDRESS], row[:FUNCTION]) for row in rows]
            table.keys[mask, :FUNCTION] = np.array(moved, np.int64).reshape(-1, 2)
    added = tuple(files)[len(profile.files) :]
    own_files = profile.own_files.union(filter(None, added))
    return replace(profile, files=tuple(files), own_files=own_files), Trace.of(tables, trace.links)
