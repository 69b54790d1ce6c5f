"""Give the cost of an OpenMP region, in every thread, to the function that holds the region.

GCC makes each region a function. A worker thread calls it from libgomp, with none of the user's
frames beneath. We replace all its calls by one from the line of its directive.
"""

from collections import defaultdict
from dataclasses import replace

import numpy as np

from valgrind_lsp.model.names import base_name, outlined_from
from valgrind_lsp.tools.profile.graph import reached
from valgrind_lsp.tools.profile.model import Profile, Trace
from valgrind_lsp.tools.profile.recursion import split_name
from valgrind_lsp.tools.profile.table import ADDRESS, CALLEE, FILE, FUNCTION, LINE, Column, Table

_STARTERS = ("GOMP_parallel", "GOMP_task", "GOMP_teams")
_MAX_INLINED = 20  # Functions within one another.
_LEAST_PART = 1e-4  # Of a region's cost. A smaller part is not followed to further callers.


def with_workers_attached(profile: Profile, trace: Trace) -> Trace:
    if not (directives := _directives(profile, trace.instructions)):
        return trace
    starters = [i for i, each in enumerate(profile.functions) if each.name.startswith(_STARTERS)]
    keys, values = trace.calls.keys, trace.calls.values.copy()
    unclaimed = starting = np.flatnonzero(np.isin(keys[:, CALLEE], starters))
    added: list[Table] = []
    changes: list[tuple[int, Column]] = []  # By how much a function's calls now cost more.

    # A call may have the line of the directive before its own, so the last region chooses first.
    for file, line, region, is_recursive in sorted(directives, reverse=True):
        incoming = np.flatnonzero(keys[:, CALLEE] == region)
        if is_recursive:
            # What its own thread runs is beneath the holder already, at some level.
            incoming = incoming[~np.isin(keys[incoming, FUNCTION], starters)]
            sites = _outermost_call(
                profile, trace.calls, starting[keys[starting, FILE] == file], line
            )
        else:
            is_near = (keys[unclaimed, FILE] == file) & (keys[unclaimed, FUNCTION] != region)
            sites = _starting_calls(trace.calls, unclaimed[is_near], incoming, line)
            unclaimed = np.setdiff1d(unclaimed, sites)
        if not len(sites) or not len(incoming):
            continue
        is_direct = np.isin(keys[incoming, FUNCTION], keys[sites, CALLEE])
        whole, direct = values[incoming].sum(axis=0), values[incoming[is_direct], 1:].sum(axis=0)
        changes += [(keys[row, FUNCTION], -values[row, 1:]) for row in incoming[~is_direct]]
        values[incoming] = 0
        shares = values[sites, :2] / np.maximum(values[sites, :2].sum(axis=0), 1)
        for site, (of_calls, share) in zip(sites, shares, strict=True):
            caller = keys[site, FUNCTION]
            holder = _holder(profile, trace.calls, caller, region)
            part = np.r_[round(whole[0] * of_calls), whole[1:] * share].astype(np.int64)
            inside = np.minimum((direct * share).astype(np.int64), values[site, 1:])
            values[site, 1:] -= inside
            if holder == caller:
                changes.append((holder, part[1:] - inside))
            else:
                changes += [(caller, -inside), (holder, part[1:])]
            added.append(Table(np.array([[file, line, holder, 0, region]]), part[None, :]))

    if not added:
        return trace
    calls = Table.joined([Table(keys, values).where(np.flatnonzero(values.any(axis=1))), *added])
    before, after = (t.spread(FUNCTION, len(profile.functions))[:, 1] for t in (trace.calls, calls))
    _pass_to_callers(calls, changes, np.minimum(before, after))
    return replace(trace, calls=calls.summed(), chained=trace.chained.where(slice(0)))


def _directives(profile: Profile, instructions: Table) -> list[tuple[int, int, int, bool]]:
    """Each region's file and line, its function, and whether it runs within itself.

    The file and line are those of its first instruction.
    """
    levels = {
        index: split_name(each.name)
        for index, each in enumerate(profile.functions)
        if "._omp_fn." in each.name
    }
    recursive = {name for name, depth in levels.values() if depth > 1}
    found = []
    for region, (name, depth) in levels.items():
        rows = instructions.keys[instructions.keys[:, FUNCTION] == region]
        if len(rows) and depth == 1:
            first = rows[np.lexsort((rows[:, LINE], rows[:, ADDRESS]))[0]]
            found.append((int(first[FILE]), int(first[LINE]), region, name in recursive))
    return found


def _holder(profile: Profile, calls: Table, caller: int, region: int) -> int:
    """GCC may count the call that starts a region as part of the function inlined before it."""
    parent, function = base_name(outlined_from(profile.functions[region].name) or ""), caller
    for _ in range(_MAX_INLINED):
        each = profile.functions[function]
        if base_name(split_name(each.name)[0]) == parent:
            return function
        if not each.host:
            break
        function = calls.keys[(calls.keys[:, CALLEE] == function).argmax(), FUNCTION]
    return caller


def _distance(calls: Table, row: int, line: int) -> tuple[bool, int]:
    there = int(calls.keys[row, LINE])
    return there > line, abs(there - line)


def _outermost_call(profile: Profile, calls: Table, candidates: Column, line: int) -> Column:
    """The nearest call of libgomp at the first level of a recursion, and the dearest of those."""
    first = [
        row
        for row in candidates.tolist()
        if split_name(profile.functions[calls.keys[row, FUNCTION]].name)[1] == 1
    ]
    first.sort(key=lambda row: (_distance(calls, row, line), -calls.values[row, 1]))
    return np.array(first[:1], np.int64)


def _starting_calls(calls: Table, candidates: Column, incoming: Column, line: int) -> Column:
    """The nearest call of libgomp, at or before the directive, whose count and cost fit.

    Of two that fit on one line, it is the cheaper. It is several calls together if the function
    that holds the region was inlined.
    """
    lines = calls.keys[candidates, LINE]
    choices = [*candidates[:, None], *(candidates[lines == each] for each in np.unique(lines))]

    def fits(rows: Column) -> bool:
        is_direct = np.isin(calls.keys[incoming, FUNCTION], calls.keys[rows, CALLEE])
        count, cost = calls.values[rows, :2].sum(axis=0)
        direct_count, direct_cost = calls.values[incoming[is_direct], :2].sum(axis=0)
        # The thread that starts a region runs it once. Any one thread runs a task.
        runs = (direct_count, calls.values[incoming, 0].sum())
        return bool(count and count in runs and cost >= direct_cost)

    def distance(rows: Column) -> tuple[bool, int, int]:
        return *_distance(calls, rows[0], line), int(calls.values[rows, 1].sum())

    return min(filter(fits, choices), key=distance, default=candidates[:0])


def _pass_to_callers(calls: Table, changes: list[tuple[int, Column]], called: Column) -> None:
    """Divide each change among the calls that lead to its function, by their instructions.

    `called` is what each function's own calls cost, without the regions that were moved.
    """
    rows_to = defaultdict(list)
    for row, (_, _, caller, _, callee) in enumerate(calls.keys.tolist()):
        rows_to[callee].append((row, caller, max(int(calls.values[row, 1]), 1)))
    for start, change in changes:
        # A worker enters a recursion in the middle. The change is for the calls from outside it.
        waiting = [(start, 1.0, _only_beneath(calls, start, len(called)))]
        while waiting:
            function, part, below = waiting.pop()
            rows = [each for each in rows_to[function] if each[1] not in below]
            within = sum(weight for _, caller, weight in rows_to[function] if caller in below)
            # A thread starts in `clone`, whose callers have none of the thread's cost.
            whole = max(sum(weight for _, _, weight in rows), int(called[function]) - within)
            for row, caller, weight in rows:
                if (share := part * weight / whole) >= _LEAST_PART:
                    calls.values[row, 1:] += (change * share).astype(np.int64)
                    waiting.append((caller, share, below | {caller}))
    np.maximum(calls.values, 0, out=calls.values)


def _only_beneath(calls: Table, function: int, count: int) -> set[int]:
    """It, and the functions that no thread reaches without passing through it."""
    callers, callees = calls.keys[:, FUNCTION], calls.keys[:, CALLEE]
    is_root = np.bincount(callees, minlength=count) == 0
    around = callers != function
    return {function, *np.flatnonzero(~reached(is_root, callers[around], callees[around])).tolist()}
