"""A profile's table as rows of a tree."""

from collections.abc import Sequence
from functools import partial
from pathlib import PurePath

from valgrind_lsp.model.profile import Profile
from valgrind_lsp.model.result import Result
from valgrind_lsp.model.table import Cost
from valgrind_lsp.model.words import percent, rough_percent
from valgrind_lsp.present import counters, markdown
from valgrind_lsp.present.cost_hover import counts_table
from valgrind_lsp.present.cost_table import CostRow, cost_table
from valgrind_lsp.present.tree import Brief, Node
from valgrind_lsp.source.text import line_at

_ICONS = ("file", "function", "line")


def cost_nodes(result: Result, profile: Profile, event: str) -> list[Node]:
    def nodes(rows: Sequence[CostRow], depth: int) -> list[Node]:
        return [
            Node(
                label(row, depth),
                figures(row.cost, profile, event),
                explained(row.cost, profile),
                _ICONS[depth] if row.is_own else "library",
                row.location,
                children=partial(nodes, row.children, depth + 1) if row.children else None,
                expanded=row.is_own and index == 0,
                share=rough_percent(row.cost[event], profile.totals[event]),
                brief=Brief(label(row, depth) if depth else PurePath(row.label).name),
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
    return f"{percent(cost[event], profile.totals[event])} · {counters.amount(cost[event], event)}"


def explained(cost: Cost, profile: Profile) -> str:
    table = counts_table("", cost)
    if caches := counters.caches_in_words(profile.caches):
        return f"{table}\n\nSimulated caches: {markdown.escaped(caches)}."
    return table
