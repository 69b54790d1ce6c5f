"""Where a profile's cost is, with each unit in exactly one place.

That is the user's line that caused it, where the calls tell; with no sources, the program's
function. The rest stays the library's. A library may call the user's code back, as `qsort` does.
That cost has lines of its own, so the line that calls the library is charged only with the rest.
"""

from functools import lru_cache

import numpy as np
from numpy.typing import NDArray

from valgrind_lsp.tools.profile.graph import Graph, reached
from valgrind_lsp.tools.profile.model import Profile
from valgrind_lsp.tools.profile.table import CALLEE, FILE, FUNCTION, LINE, Column, Mask, Table

ANY_FUNCTION = -1
MAX_DEPTH = 200  # Of library calls.

Shares = NDArray[np.float64]  # A row for each function, and a column for each event.


def charged(profile: Profile, instructions: Table, calls: Table) -> Table:
    """By the user's file, line and function: its instructions, and the libraries that it calls."""
    is_own = profile.in_own_lines(instructions) & instructions.values.any(axis=1)
    parts = [instructions.where(is_own), *([_caused(profile, calls)] if profile.own_files else [])]
    return Table.joined([each.by(FILE, LINE, FUNCTION) for each in parts]).summed()


def _caused(profile: Profile, calls: Table) -> Table:
    """The libraries' own work beneath each call from one of the user's lines."""
    costs = Table(calls.keys, calls.values[:, 1:])
    costs = costs.where(costs.keys[:, FUNCTION] != costs.keys[:, CALLEE])
    is_own, lines = profile.are_programs, profile.lines.where(profile.in_programs(profile.lines))
    holds_own_code = is_own.copy()
    holds_own_code[lines.keys[:, FUNCTION]] = True
    calls_back = reached(holds_own_code, costs.keys[:, CALLEE], costs.keys[:, FUNCTION]) & ~is_own
    beyond = profile.function_costs - lines.spread(FUNCTION, len(is_own))
    caused = _without_callbacks(
        profile, costs.where(~is_own[costs.keys[:, CALLEE]]), calls_back, beyond
    )
    return caused.where(profile.in_programs(caused))


def _without_callbacks(profile: Profile, calls: Table, calls_back: Mask, own: Column) -> Table:
    """Each function that calls back divides its library's work among its calls, by their cost."""
    count, is_divided = len(calls_back), calls_back[calls.keys[:, CALLEE]]
    plain, divided = calls.where(~is_divided), calls.where(is_divided)
    callers, callees = divided.keys[:, FUNCTION], divided.keys[:, CALLEE]
    shares = divided.values / np.maximum(divided.spread(CALLEE, count), 1)[callees]
    is_passed_up = ~profile.in_programs(divided) & calls_back[callers]

    direct = own + plain.where(~profile.in_programs(plain)).spread(FUNCTION, count)
    amounts = np.zeros_like(divided.values)
    for _ in range(MAX_DEPTH):  # Each pass reaches one caller further up.
        work = direct + Table(divided.keys, amounts).where(is_passed_up).spread(FUNCTION, count)
        before, amounts = amounts, (shares * work[callees]).astype(np.int64)
        if np.array_equal(amounts, before):
            break
    return Table.joined([plain, Table(divided.keys, np.minimum(amounts, divided.values))])


def is_charged(profile: Profile) -> bool:
    return bool(profile.graph and profile.are_programs.any() and not profile.is_difference)


@lru_cache(maxsize=2)
def places(profile: Profile) -> Table:
    """By file, line and function. The rows add up to the profile's totals."""
    graph, lines = profile.graph, profile.lines
    if graph is None or not is_charged(profile):
        return lines
    others = lines.where(~profile.in_programs(lines))
    if profile.own_files:
        own, costs = graph.charged, _not_rolled_up(profile, graph, others)
    else:
        parts = lines.where(profile.in_programs(lines)), _caused(profile, graph.calls)
        own, costs = Table.joined([each.by(FILE, LINE, FUNCTION) for each in parts]), others.values
    shares = _shares_outside(profile, graph, profile.in_programs(graph.calls), profile.are_programs)
    rest = lines.values.sum(axis=0) - own.values.sum(axis=0)
    left = _divided(rest, costs, shares[others.keys[:, FUNCTION]])
    kept = Table(others.keys, left).where(np.flatnonzero(left.any(axis=1)))
    return Table.joined([own, kept]).summed()


def _not_rolled_up(profile: Profile, graph: Graph, rows: Table) -> Column:
    """These costs, less the inlined library code that is on the user's lines already."""
    count, functions = len(profile.functions), rows.keys[:, FUNCTION]
    caused = _caused(profile, graph.calls).spread(FUNCTION, count)
    left = np.maximum(profile.function_costs + caused - graph.charged.spread(FUNCTION, count), 0)
    costs, has_line = rows.values.copy(), rows.keys[:, LINE] > 0
    for is_next in (~has_line, has_line):  # What is on no line is the last to find one.
        whole = rows.where(is_next).spread(FUNCTION, count)
        shares = np.minimum(left / np.maximum(whole, 1), 1)
        scaled = is_next & profile.are_own[functions]
        costs[scaled] = (costs[scaled] * shares[functions[scaled]]).round()
        left = np.maximum(left - whole, 0)
    return costs


def by_place(profile: Profile) -> Table:
    """A row for each line, one for each function's cost on no line, and one for start-up."""
    table = places(profile)
    keys = table.keys.copy()
    is_start_up = profile.is_start_up[keys[:, FUNCTION]]
    keys[keys[:, FILE] == profile.file_id(None), LINE] = 0  # A line of no file is no place.
    keys[keys[:, LINE] > 0, FUNCTION] = ANY_FUNCTION
    if is_start_up.any():
        file, _, function = table.keys[is_start_up.argmax()]
        keys[is_start_up] = file, 0, function
    return Table(keys, table.values).summed()


def costs_outside(profile: Profile, graph: Graph, tops: list[int], amounts: Column) -> Column:
    """The part of each function's self cost that is beneath none of `tops`: `amounts` in all."""
    is_top = np.isin(np.arange(len(profile.functions)), tops)
    shares = _shares_outside(profile, graph, is_top[graph.calls.keys[:, FUNCTION]], is_top)
    shares[is_top] = 0
    return _divided(amounts, profile.function_costs, shares)


def _shares_outside(profile: Profile, graph: Graph, stops: Mask, is_whole: Mask) -> Shares:
    """How much of each function runs beneath none of the calls that `stops` marks.

    A function's calls are taken to be alike. Those that `is_whole` marks keep a share of 1.
    """
    calls, count = graph.calls, len(profile.functions)
    is_apart = calls.keys[:, FUNCTION] != calls.keys[:, CALLEE]
    costs = Table(calls.keys, np.maximum(calls.values[:, 1:], 0))
    entering = costs.where(is_apart).spread(CALLEE, count)
    uncalled = np.maximum(graph.inclusive - entering, 0)
    whole = entering + uncalled
    passing = costs.where(is_apart & ~stops & ~is_whole[calls.keys[:, CALLEE]])
    callers, callees = passing.keys[:, FUNCTION], passing.keys[:, CALLEE]
    shares = np.zeros(whole.shape)
    for column, cost in enumerate(passing.values.T):
        is_fixed, share = is_whole | (whole[:, column] == 0), shares[:, column]
        for _ in range(MAX_DEPTH):  # Each pass reaches one callee further down.
            arriving = uncalled[:, column] + np.bincount(callees, cost * share[callers], count)
            before, share = share, np.where(is_fixed, 1, arriving / np.maximum(whole[:, column], 1))
            if np.allclose(share, before, rtol=0, atol=1e-9):
                break
        shares[:, column] = share
    return shares


def _divided(amounts: Column, costs: Column, shares: Shares) -> Column:
    """Those shares of the costs, with the estimates among them made to fit the known sums."""
    parts = np.zeros_like(costs)
    for column, amount in enumerate(amounts.tolist() if len(costs) else ()):
        cost, share = costs[:, column], shares[:, column]
        exact = np.where(share > 1 - 1e-6, cost, 0)
        weights = np.where(exact, 0, np.abs(cost) * share)
        if exact.sum() > amount or not weights.any():  # The calls do not quite add up.
            exact, weights = np.zeros_like(cost), np.abs(cost) * (share + 1e-12) + 1e-30
        rest = amount - int(exact.sum())
        # Each is rounded by itself, so that a change in one place moves no other.
        rounded = (rest * (weights / weights.sum())).round().astype(np.int64)
        rounded[weights.argmax()] += rest - rounded.sum()
        parts[:, column] = exact + rounded
    return parts
