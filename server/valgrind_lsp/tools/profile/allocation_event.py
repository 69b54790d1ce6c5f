"""Allocations as one more event of a profile, so that every view of costs can show them.

A line's count is the graph's. Callgrind does not say which calls led to it, so a function's
allocations are divided among its callers by proportion, and that is an estimate.
"""

from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from valgrind_lsp.tools.profile.graph import ALLOCATIONS, Graph, Loop, components
from valgrind_lsp.tools.profile.model import Profile
from valgrind_lsp.tools.profile.table import (
    CALLEE,
    CALLEE_CHAIN,
    CALLER_CHAIN,
    FUNCTION,
    Column,
    Mask,
    Table,
    groups,
)

MAX_CYCLE = 2000  # Members that are solved together. The passes take care of the rest.
MAX_DEPTH = 500


def with_allocations(profile: Profile) -> Profile:
    graph = profile.graph
    if graph is None or not profile.line_keys or ALLOCATIONS in profile.events:
        return profile
    made, count = _by_line(graph), len(profile.functions)
    own = made.spread(FUNCTION, count)[:, 0]
    is_regular = (own > 0) & (own % np.maximum(graph.call_counts, 1) == 0)
    is_regular[list(profile.inlined)] = False
    keys, weights = graph.calls.keys, _weights(graph.calls, is_regular)
    inclusive, flows = _handed_up(keys[:, FUNCTION], keys[:, CALLEE], weights, own)
    of_calls = np.minimum(flows, inclusive[keys[:, CALLEE]])
    graph = replace(
        graph,
        inclusive=np.c_[graph.inclusive, inclusive],
        calls=Table(graph.calls.keys, np.c_[graph.calls.values, of_calls]),
        charged=_beside(graph.charged, made),
        loops=tuple(_loop_with(loop, made) for loop in graph.loops),
        chained=graph.chained and _chained_with(graph.chained, own, is_regular),
    )
    events = (*profile.events, ALLOCATIONS)
    return replace(profile, events=events, lines=_beside(profile.lines, made), graph=graph)


def _by_line(graph: Graph) -> Table:
    """A line that is part of several functions counts for the one that calls most from it."""
    rows = []
    for each in graph.allocations:
        calls = graph.calls_on(each.file, each.line)
        if len(calls.keys):
            function = calls.keys[calls.values[:, 0].argmax(), FUNCTION]
            rows.append((each.file, each.line, function, each.calls))
    table = np.array(rows, np.int64).reshape(-1, 4)
    return Table(table[:, :3], table[:, 3:])


def _weights(calls: Table, is_regular: Mask) -> Column:
    """A regular function allocates as often in every call. Of others, dear calls allocate more."""
    counts, costs = calls.values[:, 0], np.maximum(calls.values[:, 1], 0)
    return np.where(is_regular[calls.keys[:, CALLEE]], counts, counts + costs)


def _chained_with(calls: Table, own: Column, is_regular: Mask) -> Table:
    """The chains of callers that reach a function share its allocations in the same way."""
    keys, weights = calls.keys, _weights(calls, is_regular)
    ends = np.vstack([keys[:, [FUNCTION, CALLER_CHAIN]], keys[:, [CALLEE, CALLEE_CHAIN]]])
    contexts, numbers = groups(list(ends.T))
    callers, callees = numbers.reshape(2, -1)
    functions, entries = contexts[:, 0], np.bincount(callees, weights, len(contexts))
    shares = entries / np.maximum(np.bincount(functions, entries), 1)[functions]
    _, flows = _handed_up(callers, callees, weights, own[functions] * shares)
    return Table(keys, np.c_[calls.values, flows])


def _handed_up(
    callers: Column, callees: Column, weights: Column, own: NDArray[np.float64] | Column
) -> tuple[Column, Column]:
    """The allocations beneath each function, and how often one passes through each call.

    Each allocation walks up from callee to caller, as in a Markov chain. In a cycle it may pass a
    function many times, and counts there once.
    """
    count, weights = len(own), weights * (callers != callees)
    shares = weights / np.maximum(np.bincount(callees, weights, count), 1)[callees]
    cycles, is_inner, returns = [], np.zeros(len(shares), bool), np.ones(count)
    for found in components(np.c_[callers, callees], count):
        members = found[:MAX_CYCLE]
        inner = np.isin(callers, members) & np.isin(callees, members)
        steps = np.zeros((len(members), len(members)))
        ends = tuple(np.searchsorted(members, end[inner]) for end in (callees, callers))
        np.add.at(steps, ends, shares[inner])
        # The tiny loss keeps this solvable for a cycle that nothing calls.
        visits = np.linalg.inv(np.eye(len(members)) - steps * (1 - 1e-12))
        cycles.append((members, visits))
        is_inner |= inner
        returns[members] = visits.diagonal()

    amounts = np.zeros(len(shares))
    for _ in range(MAX_DEPTH):  # Each pass reaches one caller further up.
        passing = own + np.bincount(callers, amounts, count)
        for members, visits in cycles:
            passing[members] = passing[members] @ visits
        before, amounts = amounts, np.where(is_inner, 0, shares * passing[callees])
        if np.allclose(amounts, before, rtol=0, atol=0.01):
            break
    beneath, flows = passing / returns, shares * passing[callees]
    return beneath.round().astype(np.int64), flows.round().astype(np.int64)


def _beside(table: Table, made: Table) -> Table:
    old = Table(table.keys, _padded(table.values, 0, 1))
    new = Table(made.keys, _padded(made.values, table.values.shape[1], 0))
    return Table.joined([old, new]).summed()


def _padded(values: Column, left: int, right: int) -> Column:
    return np.pad(values, ((0, 0), (left, right)))


def _loop_with(loop: Loop, made: Table) -> Loop:
    is_here = made.keys[:, FUNCTION] == loop.function
    is_inside = is_here & made.on_lines(loop.file, loop.line, loop.last_line)
    return replace(loop, self={**loop.self, ALLOCATIONS: int(made.values[is_inside].sum())})
