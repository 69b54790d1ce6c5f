"""A profile's table, call trees, loops, allocations and changes as rows of a tree."""

from collections.abc import Sequence
from functools import partial
from pathlib import Path, PurePath

from valgrind_lsp.model import counters
from valgrind_lsp.model.counters import amount, change, name_of
from valgrind_lsp.model.result import Result
from valgrind_lsp.model.stack import Location
from valgrind_lsp.model.words import counted, percent, rough_percent
from valgrind_lsp.source.text import line_at
from valgrind_lsp.tools.profile.call_tree import (
    Branch,
    CallTrees,
    iterations_in_words,
    loop_label,
    trips_in_words,
)
from valgrind_lsp.tools.profile.costs import Change, Changes, CostRow, cost_table
from valgrind_lsp.tools.profile.graph import Graph
from valgrind_lsp.tools.profile.hovers import counts_table
from valgrind_lsp.tools.profile.loops import THREAD_COUNTS, ranked
from valgrind_lsp.tools.profile.model import Profile
from valgrind_lsp.tools.profile.table import Cost
from valgrind_lsp.views import markdown
from valgrind_lsp.views.tree import ESTIMATE, Brief, Node
from valgrind_lsp.workspace.workspace import label

_ICONS = ("file", "function", "line")

MAX_ALLOCATIONS = 50

_OPEN_SHARE = 0.1


def cost_nodes(result: Result, profile: Profile, event: str) -> list[Node]:
    total = profile.totals[event]

    def nodes(rows: Sequence[CostRow], depth: int) -> list[Node]:
        return [
            Node(
                name_of_row(row, depth),
                f"{percent(row.cost[event], total)} · {amount(row.cost[event], event)}",
                _explained(row.cost, profile),
                _ICONS[depth] if row.is_own else "library",
                row.location,
                children=partial(nodes, row.children, depth + 1) if row.children else None,
                expanded=row.is_own and index == 0,
                share=rough_percent(row.cost[event], total),
                brief=Brief(name_of_row(row, depth) if depth else PurePath(row.label).name),
            )
            for index, row in enumerate(rows)
        ]

    def name_of_row(row: CostRow, depth: int) -> str:
        if depth < 2 or row.location is None:
            return row.label
        source = line_at(result.texts.get(row.location.path, ""), row.location.line)
        return f"{row.location.line}: {' '.join(source.split())[:32]}"

    return nodes(cost_table(profile, event, result.root), 0)


def _explained(cost: Cost, profile: Profile) -> str:
    table = counts_table("", cost)
    if caches := counters.caches_in_words(profile.caches):
        return f"{table}\n\nSimulated caches: {markdown.escaped(caches)}."
    return table


def top_down(profile: Profile, graph: Graph, event: str) -> list[Node]:
    trees = CallTrees(profile, graph, event)
    return _nodes(trees.tops(), trees, profile, event, opens=True)


def bottom_up(profile: Profile, graph: Graph, event: str) -> list[Node]:
    trees = CallTrees(profile, graph, event)
    return _nodes(trees.bottoms(), trees, profile, event, opens=False)


def parallel_candidates(profile: Profile, graph: Graph) -> list[Node]:
    event = profile.events[0]
    nodes = []
    for candidate in ranked(profile, graph):
        loop = candidate.loop
        bounds = ", ".join(
            f"{gain:.1f}× on {n}"
            for gain, n in zip(candidate.speed_ups, THREAD_COUNTS, strict=True)
        )
        share = percent(loop.inclusive[event], profile.totals[event])
        verdict = (
            f"but {candidate.objection}" if candidate.objection else f"at most {bounds} threads"
        )
        tooltip = (
            f"If its iterations are independent, the whole program can get at most {bounds} "
            "threads faster. That is Amdahl's bound, estimated from instruction counts."
        )
        location = profile.location(loop.file, loop.line)
        description = f"{share} · {trips_in_words(loop)} · {verdict}"
        best = f"up to {max(candidate.speed_ups):.1f}×"
        nodes.append(
            Node(
                loop_label(profile, loop),
                description,
                tooltip,
                "hot",
                location,
                share=rough_percent(loop.inclusive[event], profile.totals[event]),
                brief=Brief(_place(location), "unlikely" if candidate.objection else best),
                has_estimate=loop.has_estimated_counts,
            )
        )
    return nodes


def allocation_nodes(profile: Profile, graph: Graph, root: Path) -> list[Node]:
    total = graph.allocation_count
    return [
        Node(
            f"{label(at.path, root)}:{at.line}",
            ("≈" if each.estimate else "") + counted(each.calls, "allocation"),
            ESTIMATE if each.estimate else "",
            "line",
            at,
            share=rough_percent(each.calls, total),
            brief=Brief(_place(at), f"{'≈' if each.estimate else ''}{each.calls:,}"),
            has_estimate=each.estimate,
        )
        for each in graph.allocations[:MAX_ALLOCATIONS]
        if (at := profile.location(each.file, each.line))
    ]


def change_nodes(changes: Changes) -> list[Node]:
    def node(each: Change, icon: str) -> Node:
        difference, trend = f"{each.after - each.before:+,}", change(each.after, each.before)
        figures = f"{difference} {name_of(changes.event)} {trend}"
        return Node(
            each.name,
            figures.strip(),
            f"From {each.before:,} to {each.after:,}",
            icon,
            each.location,
            share=trend,
            brief=Brief(
                _place(each.location) if icon == "line" and each.location else each.name, difference
            ),
        )

    def group(name: str, found: list[Change], icon: str) -> Node:
        return Node(name, children=lambda: [node(each, icon) for each in found], expanded=True)

    groups = [
        ("Functions, by self cost", changes.functions, "function"),
        ("Lines", changes.lines, "line"),
    ]
    return [node(changes.total, ""), *(group(*each) for each in groups if each[1])]


def _nodes(
    branches: Sequence[Branch], trees: CallTrees, profile: Profile, event: str, *, opens: bool
) -> list[Node]:
    total = profile.totals[event]

    expand, has_more = (
        (trees.below, trees.has_below) if opens else (trees.callers, trees.has_callers)
    )

    def children(branch: Branch) -> list[Node]:
        return _nodes(expand(branch), trees, profile, event, opens=opens)

    return [
        Node(
            branch.label,
            _figures(branch, total, event),
            _tooltip(branch, profile),
            _icon(branch),
            branch.location,
            children=partial(children, branch) if has_more(branch) else None,
            expanded=opens and branch.is_own and branch.cost >= _OPEN_SHARE * total,
            weight=branch.cost / total if total else 0,
            share=_share(branch, total),
            brief=_brief(branch),
            has_estimate=_has_estimate(branch),
        )
        for branch in branches
    ]


def _share(branch: Branch, total: int) -> str:
    if branch.closes_a_cycle:
        return ""
    share = rough_percent(branch.cost, total)
    is_under_one_percent = 0 < 100 * branch.cost < total
    return f"≈{share}" if branch.is_estimate and not is_under_one_percent else share


def _has_estimate(branch: Branch) -> bool:
    if branch.loop and branch.loop.has_estimated_counts:
        return True
    return branch.is_estimate and not branch.closes_a_cycle


def _brief(branch: Branch) -> Brief:
    if branch.loop:
        return Brief(f"loop, line {branch.loop.line}", iterations_in_words(branch.loop))
    if branch.closes_a_cycle:
        return Brief(branch.label, "counted above")
    about = "≈" if branch.is_estimate else ""
    return Brief(branch.label, about + counted(branch.calls, "call") if branch.calls else "")


def _place(at: Location | None) -> str:
    return f"{at.path.name}:{at.line}" if at else "unknown line"


def _figures(branch: Branch, total: int, event: str) -> str:
    about = "≈" if branch.is_estimate else ""
    parts = [f"{about}{percent(branch.cost, total)}", about + amount(branch.cost, event)]
    if branch.closes_a_cycle:
        parts = ["counted above"]
    elif 0 < branch.own != branch.cost:
        parts.append(f"self {percent(branch.own, total)}")
    if branch.calls:
        parts.append(("" if branch.closes_a_cycle else about) + counted(branch.calls, "call"))
    if branch.loop:
        parts.append(trips_in_words(branch.loop) + (" · hot" if branch.loop.hot else ""))
    return " · ".join(parts)


def _tooltip(branch: Branch, profile: Profile) -> str:
    if branch.kind == "start-up":
        return "Loading the program and its libraries. It does not grow with the program's work."
    meaning = "The first figures include everything that it calls; *self* does not."
    name = markdown.code(profile.functions[branch.function].name)
    return "\n\n".join([name, meaning, ESTIMATE] if branch.is_estimate else [name, meaning])


def _icon(branch: Branch) -> str:
    if branch.loop:
        return "hot" if branch.loop.hot else "loop"
    return "function" if branch.is_own else "library"
