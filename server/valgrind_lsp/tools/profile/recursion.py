"""Fold callgrind's recursion levels into functions, counting no cost twice.

Callgrind calls a function `f` while it is on the stack once, and `f'2` when it is there again. No
two calls of the first level overlap, so that level alone gives an exact inclusive cost.
"""

import re
from collections import defaultdict
from dataclasses import dataclass, replace

import numpy as np

from valgrind_lsp.tools.profile.graph import Bounds, Cycle, Level, components
from valgrind_lsp.tools.profile.model import Profile, Trace, distinct
from valgrind_lsp.tools.profile.table import (
    ADDRESS,
    CALLEE,
    CALLEE_CHAIN,
    CALLER_CHAIN,
    FUNCTION,
    Column,
    Mask,
    Table,
    groups,
)

_LEVEL = re.compile(r"(.*[^<&,:(\s])'(\d{1,9})")


@dataclass(frozen=True, slots=True)
class Folded:
    profile: Profile  # With one function for each name, and no trace.
    trace: Trace  # Its calls hold the cost of their outermost activations.
    outermost: Trace  # Only what ran at the first level.
    inclusive: Column
    levels: dict[int, tuple[Level, ...]]
    is_recursive: Mask
    cycles: tuple[Cycle, ...]
    chained: Table  # The calls as callgrind told them apart, with the levels among the chains.


def split_name(name: str) -> tuple[str, int]:
    level = _LEVEL.fullmatch(name) if "'" in name else None
    return (level[1], int(level[2])) if level else (name, 1)


def folded(raw: Profile, trace: Trace, *, keeps_levels: bool) -> Folded:
    """`keeps_levels` says that callgrind is known to have told the levels apart."""
    names = [split_name(function.name) for function in raw.functions]
    plain = [f._replace(name=name) for f, (name, _) in zip(raw.functions, names, strict=True)]
    functions, ids = distinct(plain)
    depths = np.array([depth for _, depth in names], np.int64)
    files = np.arange(len(raw.files))
    profile = replace(raw, functions=functions, lines=raw.lines.renumbered(files, ids), trace=None)

    joined = trace.calls.with_callees(ids).with_column(FUNCTION, ids[trace.calls.keys[:, FUNCTION]])
    bounds, hosts = Bounds.of(profile.function_costs, joined), profile.hosts
    # An inlined copy has the levels of its host, but overlaps itself only if it leads back there.
    is_copy = hosts != np.arange(len(hosts))
    is_beside = is_copy & (bounds.leaders != bounds.leaders[hosts])
    is_first = (depths == 1) | is_beside[ids]

    inclusive = _inclusive(raw, trace.calls, ids, is_first, profile)
    least = np.minimum(bounds.least, inclusive.max(axis=0, initial=0))
    inclusive[is_copy] = np.maximum(inclusive, least)[is_copy]
    callers, callees = trace.calls.keys[:, FUNCTION], trace.calls.keys[:, CALLEE]
    values = trace.calls.values.copy()
    values[~(is_first[callers] | is_first[callees]), 1:] = 0
    whole = replace(trace, calls=Table(trace.calls.keys, values)).renumbered(files, ids)
    capped = whole.calls.values.copy()
    capped[:, 1:] = np.minimum(capped[:, 1:], inclusive[whole.calls.keys[:, CALLEE]])
    first = Trace.of(
        [t.where(is_first[t.keys[:, FUNCTION]]) for t in trace.tables], trace.links[:0]
    )

    levels = _levels(raw, trace.calls, hosts[ids], depths)
    has_levels = keeps_levels or bool((depths > 1).any())
    cycles = _cycles(whole.links, list(levels) if has_levels else None)
    return Folded(
        profile,
        replace(whole, calls=Table(whole.calls.keys, capped)),
        first.renumbered(files, ids),
        inclusive,
        levels,
        np.isin(hosts, list(levels)) & ~is_beside,
        tuple(_cycle(g, profile, whole.calls, inclusive, has_levels=has_levels) for g in cycles),
        _chained(trace, ids, depths),
    )


def _chained(trace: Trace, ids: Column, depths: Column) -> Table:
    calls = trace.chained
    # In a sum of profiles, only some may have chains.
    if len(calls.keys) and calls.values[:, 0].sum() == trace.calls.values[:, 0].sum():
        keys = calls.keys.copy()
    else:
        calls = trace.calls
        keys = np.pad(calls.keys, ((0, 0), (0, 2)))
    keys[:, ADDRESS] = 0
    for function, chain in ((FUNCTION, CALLER_CHAIN), (CALLEE, CALLEE_CHAIN)):
        keys[:, chain] ^= depths[keys[:, function]]  # A chain is a hash, and this keeps it one.
        keys[:, function] = ids[keys[:, function]]
    return Table(keys, calls.values)


def _inclusive(raw: Profile, calls: Table, ids: Column, is_first: Mask, profile: Profile) -> Column:
    count = len(raw.functions)
    callers, callees = calls.keys[:, FUNCTION], calls.keys[:, CALLEE]
    # In a file without levels, a cycle's members hold no more than the whole cycle does.
    group, _, bound = Bounds.of(raw.function_costs, calls)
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
    is_copy = np.array([bool(each.host) for each in raw.functions], bool)
    calls_itself = ids[calls.keys[:, FUNCTION]] == ids[calls.keys[:, CALLEE]]
    calls_itself &= ~is_copy[calls.keys[:, CALLEE]]
    recursive = {*ids[depths > 1].tolist(), *ids[calls.keys[calls_itself, CALLEE]].tolist()}
    levels = defaultdict(list)
    for (function, depth), row in rows.where(np.isin(rows.keys[:, 0], list(recursive))):
        levels[function].append(Level(depth, int(row[0]), raw.cost(row[1:])))
    return {function: tuple(found) for function, found in levels.items()}


def _cycles(links: Column, recursive: list[int] | None) -> list[tuple[int, ...]]:
    """A function that is never on the stack twice is in no real cycle, whatever the graph says."""
    if recursive is not None:
        links = links[np.isin(links[:, ::2], recursive).all(axis=1)]
    nodes, ends = groups(list(links.reshape(-1, 2).T))
    found = (set(nodes[each, 0].tolist()) for each in components(ends.reshape(-1, 2), len(nodes)))
    apart: list[set[int]] = []
    for group in (group for group in found if len(group) > 1):
        overlapping = [other for other in apart if other & group]
        apart = [other for other in apart if not other & group] + [group.union(*overlapping)]
    return sorted(tuple(sorted(group)) for group in apart)


def _cycle(
    members: tuple[int, ...], profile: Profile, calls: Table, inclusive: Column, *, has_levels: bool
) -> Cycle:
    inside = np.isin(profile.hosts[calls.keys[:, [FUNCTION, CALLEE]]], members)
    entering = calls.values[~inside[:, 0] & inside[:, 1], 1:].sum(axis=0)
    total = profile.function_costs.sum(axis=0)
    # No call enters a cycle in which a thread, or collection, began.
    own = profile.function_costs[list(members)].sum(axis=0)
    cost = np.minimum(np.max([entering, own, *inclusive[list(members)]], axis=0), total)
    # A library function that both sides happen to use is the usual way to a false cycle.
    is_mixed = len({profile.functions[member].object for member in members}) > 1
    return Cycle(members, profile.cost(cost), may_be_artefact=is_mixed or not has_levels)
