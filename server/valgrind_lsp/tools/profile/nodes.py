"""A profile's table, call trees, loops, allocations and changes as rows of a tree."""

from collections.abc import Sequence
from dataclasses import replace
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
    name_of_group,
    trips_in_words,
)
from valgrind_lsp.tools.profile.changes import Change, Changes, Comparison
from valgrind_lsp.tools.profile.costs import CostRow, CostRows, cost_table
from valgrind_lsp.tools.profile.graph import Allocation, Graph, Loop
from valgrind_lsp.tools.profile.hovers import counts_table
from valgrind_lsp.tools.profile.loops import THREAD_COUNTS, ranked
from valgrind_lsp.tools.profile.model import Profile
from valgrind_lsp.tools.profile.table import Cost
from valgrind_lsp.views import markdown
from valgrind_lsp.views.tree import ESTIMATE, LINE, Brief, Node, rest_node
from valgrind_lsp.workspace.workspace import label

_ICONS = ("file", "function", "line")

MAX_ROWS = 25  # Under any one row, before that of the rest.

_OPEN_SHARE = 0.1


def cost_nodes(result: Result, profile: Profile, event: str) -> list[Node]:
    # A share of a difference says nothing: it may be over 100%, or below 0.
    total = 0 if profile.is_difference else profile.totals[event]

    def figures(count: int) -> str:
        words = amount(count, event, is_signed=profile.is_difference)
        return f"{percent(count, total)} · {words}" if total else words

    def nodes(rows: CostRows, depth: int) -> list[Node]:
        shown, rest = rows.first(MAX_ROWS), rows.after(MAX_ROWS)
        opened = next((row for row in shown if row.is_own), None)
        found = [node(row, depth, is_open=row is opened) for row in shown]
        if len(rest):
            cost = profile.cost(rest.costs)[event]
            found.append(
                rest_node(len(rest), figures(cost), cost, total, partial(nodes, rest, depth))
            )
        return found

    def node(row: CostRow, depth: int, *, is_open: bool) -> Node:
        name, count, below = name_of_row(row, depth), row.cost[event], row.children
        return Node(
            name,
            figures(count),
            _explained(row.cost, profile),
            _ICONS[depth] if row.is_own else "library",
            row.location,
            children=(lambda: nodes(below(), depth + 1)) if below else None,
            expanded=is_open,
            weight=count / total if total else None,
            share=rough_percent(count, total) if total else f"{count:+,}",
            brief=Brief(name if depth else PurePath(name).name),
        )

    def name_of_row(row: CostRow, depth: int) -> str:
        if depth < 2 or row.location is None or not row.is_own:
            return row.label
        source = line_at(result.texts.get(row.location.path, ""), row.location.line)
        return f"{LINE}: {' '.join(source.split())[:32]}"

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
                _loop_label(profile, loop),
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


def allocation_nodes(
    profile: Profile, allocations: Sequence[Allocation], total: int, root: Path
) -> list[Node]:
    nodes = [
        Node(
            f"{label(at.path, root)}:{LINE}",
            ("≈" if each.estimate else "") + counted(each.calls, "allocation"),
            ESTIMATE if each.estimate else "",
            "line",
            at,
            weight=each.calls / max(total, 1),
            share=rough_percent(each.calls, total),
            brief=Brief(_place(at), f"{'≈' if each.estimate else ''}{each.calls:,}"),
            has_estimate=each.estimate,
        )
        for each in allocations[:MAX_ROWS]
        if (at := profile.location(each.file, each.line))
    ]
    if rest := allocations[MAX_ROWS:]:
        calls, rows = (
            sum(e.calls for e in rest),
            partial(allocation_nodes, profile, rest, total, root),
        )
        nodes.append(rest_node(len(rest), counted(calls, "allocation"), calls, total, rows))
    return nodes


def change_nodes(comparison: Comparison, event: str) -> list[Node]:
    def node(each: Change, icon: str) -> Node:
        difference, trend = f"{each.after - each.before:+,}", change(each.after, each.before)
        name = brief = each.name
        if icon == "line" and each.location:
            name, brief = f"{name.rpartition(':')[0]}:{LINE}", _place(each.location)
        return Node(
            name,
            f"{difference} {name_of(event)} {trend}".strip(),
            f"From {each.before:,} to {each.after:,}",
            icon,
            each.location,
            change=each.after - each.before,
            share=trend,
            brief=Brief(brief, difference),
        )

    def nodes(changes: Changes, icon: str) -> list[Node]:
        found = [node(each, icon) for each in changes.first(MAX_ROWS)]
        if len(rest := changes.after(MAX_ROWS)):
            more = partial(nodes, rest, icon)
            found.append(replace(node(rest.sum, "library"), children=more, stands_for=len(rest)))
        return found

    before, now = (side.profile.totals[event] for side in (comparison.before, comparison.now))
    groups = [
        ("Functions, by self cost", comparison.by_function(event), "function"),
        ("Lines", comparison.by_place(event), "line"),
    ]
    return [
        node(Change("whole program", None, before, now), ""),
        *(
            Node(name, children=partial(nodes, found, icon), expanded=True)
            for name, found, icon in groups
            if len(found)
        ),
    ]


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
            _label(branch, profile),
            _figures(replace(branch, own=trees.unlisted(branch)), profile, event),
            _tooltip(branch, profile),
            _icon(branch),
            branch.location,
            children=partial(children, branch) if has_more(branch) else None,
            expanded=opens and branch.is_own and branch.cost >= _OPEN_SHARE * total,
            weight=branch.cost / total if total else 0,
            stands_for=branch.count,
            share=_share(branch, total),
            brief=_brief(branch, profile),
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


def _label(branch: Branch, profile: Profile) -> str:
    if branch.loop:
        return _loop_label(profile, branch.loop)
    is_recursive = profile.graph and branch.function in profile.graph.levels
    return name_of_group(branch, profile) or (
        profile.labels[branch.function] + (" (recursive)" if is_recursive else "")
    )


def _loop_label(profile: Profile, loop: Loop) -> str:
    path = profile.files[loop.file]
    return f"loop at {path.name if path else '?'}:{LINE} in {profile.labels[loop.function]}"


def _calls(branch: Branch, profile: Profile) -> str:
    if branch.calls:
        about = "≈" if branch.is_estimate and not branch.closes_a_cycle else ""
        return about + counted(branch.calls, "call")
    # Bottom-up, a row's calls are those that it makes of the row above.
    called = branch.above[-1] if branch.above and not branch.position else branch.function
    return "inlined" if branch.calls == 0 and called in profile.inlined else ""


def _brief(branch: Branch, profile: Profile) -> Brief:
    if branch.loop:
        return Brief(f"loop, line {LINE}", iterations_in_words(branch.loop, branch.part))
    detail = "counted above" if branch.closes_a_cycle else _calls(branch, profile)
    return Brief(_label(branch, profile), detail)


def _place(at: Location | None) -> str:
    return f"{at.path.name}:{LINE}" if at else "unknown line"


def _figures(branch: Branch, profile: Profile, event: str) -> str:
    about, total = "≈" if branch.is_estimate else "", profile.totals[event]
    parts = [f"{about}{percent(branch.cost, total)}", about + amount(branch.cost, event)]
    if branch.closes_a_cycle:
        parts = ["counted above"]
    elif 0 < branch.own != branch.cost:
        parts.append(f"self {percent(branch.own, total)}")
    parts.append(_calls(branch, profile))
    if branch.loop:
        parts += [trips_in_words(branch.loop, branch.part), "hot" if branch.loop.hot else ""]
    return " · ".join(filter(None, parts))


def _tooltip(branch: Branch, profile: Profile) -> str:
    if branch.kind == "start-up":
        return "Loading the program and its libraries. It does not grow with the program's work."
    if branch.more:
        return "What the rows above leave of the whole."
    meaning = "The first figures include all that it calls; *self* is what the rows below leave."
    name = markdown.code(profile.functions[branch.function].name)
    return "\n\n".join([name, meaning, ESTIMATE] if branch.is_estimate else [name, meaning])


def _icon(branch: Branch) -> str:
    if branch.loop:
        return "hot" if branch.loop.hot else "loop"
    return "function" if branch.is_own else "library"
