"""Fold callgrind's recursion levels and caller chains into functions, counting no cost twice.

Callgrind calls a function `f` while it is on the stack once, and `f'2` when it is there again. No
two calls of the first level overlap, so that level alone gives an exact inclusive cost.
"""

import re
from collections import defaultdict
from dataclasses import dataclass, replace

import numpy as np

from valgrind_lsp.model.graph import Cycle, Level
from valgrind_lsp.model.profile import Profile, Trace, distinct
from valgrind_lsp.model.table import CALLEE, FUNCTION, Column, Table

_SEPARATOR = re.compile(r"(?<![<&,:(\s])'")  # Not the tick of a Rust lifetime.


@dataclass(frozen=True, slots=True)
class Folded:
    profile: Profile  # With one function for each name, and no trace.
    trace: Trace  # Its calls hold the cost of their outermost activations.
    outermost: Trace  # Only what ran at the first level.
    inclusive: Column
    levels: dict[int, tuple[Level, ...]]
    cycles: tuple[Cycle, ...]


def split_name(name: str) -> tuple[str, int, str]:
    """`f'2'g'main` is the second level of `f`, called through `g'main`."""
    base, *rest = _SEPARATOR.split(name) if "'" in name else [name]
    if rest and rest[0].isdecimal():
        return base, int(rest[0]), "'".join(rest[1:])
    return base, 1, "'".join(rest)


def folded(raw: Profile, trace: Trace, *, keeps_levels: bool) -> Folded:
    """`keeps_levels` says that callgrind is known to have told the levels apart."""
    names = [split_name(function.name) for function in raw.functions]
    plain = [replace(f, name=name) for f, (name, _, _) in zip(raw.functions, names, strict=True)]
    functions, ids = distinct(plain)
    depths = np.array([depth for _, depth, _ in names], np.int64)
    is_first = depths == 1
    files = np.arange(len(raw.files))
    profile = replace(raw, functions=functions, lines=raw.lines.renumbered(files, ids), trace=None)

    inclusive = _inclusive(raw, trace.calls, ids, is_first, profile)
    callers, callees = trace.calls.keys[:, FUNCTION], trace.calls.keys[:, CALLEE]
    values = trace.calls.values.copy()
    values[~(is_first[callers] | is_first[callees]), 1:] = 0
    whole = replace(trace, calls=Table(trace.calls.keys, values)).renumbered(files, ids)
    capped = whole.calls.values.copy()
    capped[:, 1:] = np.minimum(capped[:, 1:], inclusive[whole.calls.keys[:, CALLEE]])
    first = Trace(*(table.where(is_first[table.keys[:, FUNCTION]]) for table in trace.tables))

    levels = _levels(raw, trace.calls, ids, depths)
    contexts = distinct([(int(id_), chain) for id_, (_, _, chain) in zip(ids, names, strict=True)])
    has_levels = keeps_levels or not is_first.all()
    groups = _cycles(trace.calls, contexts, set(levels) if has_levels else None)
    return Folded(
        profile,
        replace(whole, calls=Table(whole.calls.keys, capped)),
        first.renumbered(files, ids),
        inclusive,
        levels,
        tuple(_cycle(g, profile, whole.calls, inclusive, has_levels=has_levels) for g in groups),
    )


def components(edges: Column, count: int) -> list[list[int]]:
    """The sets of two or more nodes that can all reach one another."""
    import rustworkx

    graph: rustworkx.PyDiGraph[None, None] = rustworkx.PyDiGraph()
    graph.add_nodes_from([None] * count)
    graph.add_edges_from_no_data(list(map(tuple, edges.tolist())))
    return [sorted(c) for c in rustworkx.strongly_connected_components(graph) if len(c) > 1]


def _inclusive(
    raw: Profile, calls: Table, ids: Column, is_first: Column, profile: Profile
) -> Column:
    count = len(raw.functions)
    callers, callees = calls.keys[:, FUNCTION], calls.keys[:, CALLEE]
    # In a file without levels, a cycle's members hold no more than the whole cycle does.
    group = np.arange(count)
    for members in components(calls.keys[:, [FUNCTION, CALLEE]], count):
        group[members] = members[0]
    bound = (
        raw.function_costs
        + calls.where(group[callers] != group[callees]).spread(FUNCTION, count)[:, 1:]
    )
    bound = Table(group[:, None], bound).spread(0, count)[group]
    own = raw.function_costs + calls.where(callers != callees).spread(FUNCTION, count)[:, 1:]
    by_level = Table(ids[:, None], np.minimum(own, bound))
    first = by_level.where(is_first).spread(0, len(profile.functions))
    # Where collection began in the middle of a recursion, the first level has seen nothing.
    leaving = calls.where(
        (group[callers] != group[callees]) & (ids[callers] != ids[callees]) & is_first[callees]
    )
    deeper = Table(ids[leaving.keys[:, [FUNCTION]]], leaving.values[:, 1:]).spread(0, len(first))
    has_seen = first.any(axis=1, keepdims=True)
    least = profile.function_costs + np.where(has_seen, 0, deeper)
    total = np.maximum(profile.function_costs.sum(axis=0), 0)
    inclusive: Column = np.minimum(np.maximum(first, least), total)
    return inclusive


def _levels(
    raw: Profile, calls: Table, ids: Column, depths: Column
) -> dict[int, tuple[Level, ...]]:
    counts = calls.spread(CALLEE, len(ids))[:, :1]
    rows = Table(np.c_[ids, depths], np.c_[counts, raw.function_costs]).summed()
    calls_itself = ids[calls.keys[:, FUNCTION]] == ids[calls.keys[:, CALLEE]]
    recursive = {*ids[depths > 1].tolist(), *ids[calls.keys[calls_itself, CALLEE]].tolist()}
    levels = defaultdict(list)
    for (function, depth), row in rows.where(np.isin(rows.keys[:, 0], list(recursive))):
        levels[function].append(Level(depth, int(row[0]), raw.cost(row[1:])))
    return {function: tuple(found) for function, found in levels.items()}


def _cycles(
    calls: Table, contexts: tuple[tuple[tuple[int, str], ...], Column], recursive: set[int] | None
) -> list[tuple[int, ...]]:
    """A function that is never on the stack twice is in no real cycle, whatever the graph says."""
    nodes, node_of = contexts
    edges = node_of[calls.keys[:, [FUNCTION, CALLEE]]]
    if recursive is not None:
        eligible = np.array([function in recursive for function, _ in nodes], bool)
        edges = edges[eligible[edges].all(axis=1)]
    groups = ({nodes[node][0] for node in found} for found in components(edges, len(nodes)))
    apart: list[set[int]] = []
    for group in (group for group in groups if len(group) > 1):
        overlapping = [other for other in apart if other & group]
        apart = [other for other in apart if not other & group] + [group.union(*overlapping)]
    return sorted(tuple(sorted(group)) for group in apart)


def _cycle(
    members: tuple[int, ...], profile: Profile, calls: Table, inclusive: Column, *, has_levels: bool
) -> Cycle:
    inside = np.isin(calls.keys[:, [FUNCTION, CALLEE]], members)
    entering = calls.values[~inside[:, 0] & inside[:, 1], 1:].sum(axis=0)
    total = profile.function_costs.sum(axis=0)
    cost = np.minimum(np.maximum(entering, inclusive[list(members)].max(axis=0)), total)
    # A library function that both sides happen to use is the usual way to a false cycle.
    is_mixed = len({profile.functions[member].object for member in members}) > 1
    return Cycle(members, profile.cost(cost), may_be_artefact=is_mixed or not has_levels)
