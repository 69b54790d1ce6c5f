"""The events that a user can choose, which are more than Valgrind counts."""

from dataclasses import replace
from functools import lru_cache

import numpy as np

from valgrind_lsp.model.counters import LAST_LEVEL, LAST_LEVEL_PARTS, chosen_event
from valgrind_lsp.tools.profile.graph import ALLOCATIONS
from valgrind_lsp.tools.profile.model import Profile
from valgrind_lsp.tools.profile.table import Column, Cost, Table


def events_of(profile: Profile) -> tuple[str, ...]:
    events = (*profile.events, LAST_LEVEL) if _lacks_the_sum(profile) else profile.events
    return (*events, ALLOCATIONS) if profile.graph else events


def total_of(profile: Profile, event: str) -> int:
    if profile.graph and event == ALLOCATIONS:
        return profile.graph.allocation_count
    return profile.totals[event]


def showing(profile: Profile, wanted: str) -> tuple[Profile, str]:
    """The profile with that event among its columns if it can be, and the event to show."""
    profile = with_last_level(profile) if wanted == LAST_LEVEL else profile
    return profile, chosen_event(wanted, profile.events)


def _lacks_the_sum(profile: Profile) -> bool:
    return LAST_LEVEL not in profile.events and set(LAST_LEVEL_PARTS) <= set(profile.events)


@lru_cache(maxsize=2)  # A run, and the one that it is compared with.
def with_last_level(profile: Profile) -> Profile:
    """With the sum of all misses of the last-level cache as one more event."""
    if not _lacks_the_sum(profile):
        return profile
    # From the right, since a table of calls starts with their count.
    parts = [profile.events.index(each) - len(profile.events) for each in LAST_LEVEL_PARTS]

    def widened(costs: Column) -> Column:
        return np.column_stack([costs, costs[:, parts].sum(axis=1)])

    def table(rows: Table) -> Table:
        return Table(rows.keys, widened(rows.values))

    def cost(counts: Cost) -> Cost:
        return {**counts, LAST_LEVEL: sum(counts[each] for each in LAST_LEVEL_PARTS)}

    if graph := profile.graph:
        graph = replace(
            graph,
            inclusive=widened(graph.inclusive),
            calls=table(graph.calls),
            charged=table(graph.charged),
            chained=graph.chained and table(graph.chained),
            levels={
                function: tuple(replace(each, self=cost(each.self)) for each in levels)
                for function, levels in graph.levels.items()
            },
            cycles=tuple(replace(each, inclusive=cost(each.inclusive)) for each in graph.cycles),
            loops=tuple(
                replace(each, self=cost(each.self), inclusive=cost(each.inclusive))
                for each in graph.loops
            ),
        )
    return replace(
        profile,
        events=(*profile.events, LAST_LEVEL),
        lines=table(profile.lines),
        graph=graph,
        by_rank={rank: with_last_level.__wrapped__(part) for rank, part in profile.by_rank.items()},
    )
