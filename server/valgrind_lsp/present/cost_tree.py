"""A profile's table as rows of a tree."""

from collections.abc import Sequence
from functools import partial

from valgrind_lsp.model.profile import Profile
from valgrind_lsp.model.result import Result
from valgrind_lsp.model.table import Cost
from valgrind_lsp.model.words import percent
from valgrind_lsp.present import counters, markdown
from valgrind_lsp.present.cost_table import CostRow, cost_table
from valgrind_lsp.present.tree import Node
from valgrind_lsp.source.text import line_at

_ICONS = ("file", "function", "line")


def cost_nodes(result: Result, profile: Profile, event: str) -> list[Node]:
    def nodes(rows: Sequence[CostRow], depth: int) -> list[Node]:
        return [
            Node(
                label(row, depth),
                figures(row.cost, profile, event),
                explained(row.cost, profile, event),
                _ICONS[depth] if row.is_own else "library",
                row.location,
                children=partial(nodes, row.children, depth + 1) if row.children else None,
                expanded=row.is_own and index == 0,
            )
            for index, row in enumerate(rows)
        ]

    def label(row: CostRow, depth: int) -> str:
        if depth < 2 or row.location is None:
            return row.label
        source = line_at(result.texts.get(row.location.path, ""), row.location.line)
        return f"{row.location.line}: {' '.join(source.split())[:32]}"

    return nodes(cost_table(profile, event, result.root), 0)


def figures(cost: Cost, profile: Profile, event: str) -> str:
    measures = counters.measures(event, profile.events)
    share = percent(cost[event], profile.totals[event])
    return " · ".join([share, *(f"{each.of(cost):,} {each.name}" for each in measures)])


def explained(cost: Cost, profile: Profile, event: str) -> str:
    rows = [
        [
            markdown.escaped(each.name),
            f"{each.of(cost):,}",
            percent(each.of(cost), each.of(profile.totals)),
            markdown.escaped(each.meaning),
        ]
        for each in counters.measures(event, profile.events)
    ]
    return markdown.table(["Column", "Count", "Of total", "Meaning"], "lrrl", rows)
