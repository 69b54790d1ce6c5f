"""A profile of costs in each front end."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path

from rich.text import Text

from valgrind_lsp.model import counters
from valgrind_lsp.model.result import Result
from valgrind_lsp.model.stack import Location
from valgrind_lsp.model.words import capitalised, percent
from valgrind_lsp.source.text import line_at
from valgrind_lsp.tools.profile.costs import CostRow, cost_changes, cost_table, hottest_lines
from valgrind_lsp.tools.profile.graph import Graph
from valgrind_lsp.tools.profile.model import START_UP, Profile
from valgrind_lsp.tools.profile.nodes import (
    allocation_nodes,
    bottom_up,
    change_nodes,
    cost_nodes,
    parallel_candidates,
    top_down,
)
from valgrind_lsp.tools.profile.table import Cost
from valgrind_lsp.views.file_view import FileView
from valgrind_lsp.views.presenter import ONE_SCREEN, Presenter, Section, View
from valgrind_lsp.views.terminal import plain
from valgrind_lsp.views.tree import Brief, Node
from valgrind_lsp.workspace.workspace import label

MAX_SOURCE_WIDTH = 60
LEAST_SHARE = 0.001  # A row with less is shown only on request.

_PARTS = (
    "elements",
    "model",
    "trail",
    "rows",
    "costs",
    "source",
    "sites",
    "tree",
    "flame",
    "graph",
)
_SCRIPTS = tuple(f"explorer/{part}.js" for part in _PARTS)


class _Table:
    def __init__(self, result: Result, profile: Profile, event: str) -> None:
        self._result, self._profile, self._event = result, profile, event
        self._measures = counters.measures(event, profile.events)
        self._widths = [max(len(f"{m.of(profile.totals):,}"), len(m.name)) for m in self._measures]

    def heading(self, subject: str) -> Text:
        names = (capitalised(each.name) for each in self._measures)
        return self._line(names, "Share", Text(subject), "bold")

    def row(self, cost: Cost, subject: Text, *, is_own: bool = True) -> Text:
        cells = (f"{each.of(cost):,}" for each in self._measures)
        return self._line(cells, self.share(cost[self._event]), subject, "" if is_own else "dim")

    def share(self, count: int) -> str:
        return percent(count, self._profile.totals[self._event])

    def source(self, at: Location) -> Text:
        code = " ".join(line_at(self._result.texts.get(at.path, ""), at.line).split())
        return plain(f": {code[:MAX_SOURCE_WIDTH]}" if code else "", "cyan")

    def _line(self, cells: Iterable[str], share: str, subject: Text, style: str) -> Text:
        first, *rest = (cell.rjust(width) for cell, width in zip(cells, self._widths, strict=True))
        figures = plain("  ".join([first, share.rjust(6), *rest, ""]))
        return Text.assemble(figures, subject, style=style)


def _functions(
    table: _Table, profile: Profile, event: str, top: int, least: float
) -> Iterator[Text]:
    column, costs = profile.events.index(event), profile.function_costs
    linking = profile.start_up_cost
    rows = [(linking[event], table.row(linking, plain(START_UP), is_own=False))]
    others = costs[:, column] * ~profile.is_start_up
    for index in (-others).argsort(kind="stable")[:top].tolist():
        subject = plain(profile.functions[index].label)
        whole = table.share(int(profile.graph.inclusive[index, column])) if profile.graph else None
        if whole and whole != table.share(int(others[index])):
            subject += plain(f"  {whole} with its calls", "cyan")
        row = table.row(profile.cost(costs[index]), subject, is_own=profile.is_own(index))
        rows.append((int(others[index]), row))
    rows.sort(key=lambda each: -each[0])
    return (row for cost, row in rows[:top] if cost >= least)


def _files(table: _Table, rows: Sequence[CostRow], top: int, depth: int = 0) -> Iterator[Text]:
    for row in rows[:top] if depth else rows:
        subject = plain("  " * depth + row.label, "" if depth else "bold")
        if depth == 2 and row.location:
            subject += table.source(row.location)
        yield table.row(row.cost, subject, is_own=row.is_own)
        yield from _files(table, row.children, top, depth + 1)


class ProfilePresenter(Presenter[Profile]):
    def headline(self, profile: Profile) -> str:
        event = profile.events[0]
        return counters.amount(profile.totals[event], event)

    def views(
        self, result: Result, profile: Profile, event: str, earlier: Result | None
    ) -> Iterator[View]:
        event = counters.chosen_event(event, profile.events)
        by = f"by {counters.name_of(event)}"
        subject = f"{result.run.target or result.tool}, {by}"
        rows = partial(cost_nodes, result, profile, event)
        brief = Brief("Profile", by)
        node = Node("Profile", subject, children=rows, expanded=not profile.graph, brief=brief)
        yield View("profile", node)
        if profile.graph:
            views = _call_views(result, profile, profile.graph, event)
            yield from (replace(view, is_detail=True) for view in views)
        if earlier is None or earlier.profile is None:
            return
        if changes := cost_changes(profile, result.root, earlier.profile, earlier.root, event):
            trend = counters.change(changes.total.after, changes.total.before) or "none"
            if earlier.run.pinned:
                trend += " since the pin"
            node = Node("Changes", trend, children=partial(change_nodes, changes))
            yield View("changes", node, printed_depth=2)

    def file_view(self, result: Result, profile: Profile, path: Path) -> type[FileView] | None:
        from valgrind_lsp.tools.profile.file_view import FileCosts

        return FileCosts if path in profile.own_files else None

    def text(self, result: Result, profile: Profile, event: str, top: int) -> Iterator[Text]:
        event = counters.chosen_event(event, profile.events)
        table = _Table(result, profile, event)
        least = max(profile.totals[event] * LEAST_SHARE, 1) if top <= ONE_SCREEN else 1
        yield table.heading("Function, by self cost")
        yield table.row(profile.totals, plain("whole program", "bold"))
        yield from _functions(table, profile, event, top, least)
        yield Text()
        if hot := [each for each in hottest_lines(profile, event, top) if each.cost >= least]:
            yield table.heading(
                "Line, with the libraries that it calls" if profile.graph else "Line"
            )
            for at in (each.location for each in hot):
                place = plain(f"{label(at.path, result.root)}:{at.line}")
                cost = profile.line_cost(at.path, at.line, profile.charged)
                yield table.row(cost, place + table.source(at))
            yield Text()
        if top <= ONE_SCREEN:
            more = "files and call trees" if profile.graph else "files"
            yield plain(f"--top 25 shows more rows, and the {more}.", "dim")
            return
        yield table.heading("File, function, line")
        yield from _files(table, cost_table(profile, event, result.root), top)
        yield Text()
        if profile.caches:
            yield plain(f"Caches: {counters.caches_in_words(profile.caches)}.", "dim")
            yield Text()

    def section(
        self, result: Result, profile: Profile, event: str, earlier: Result | None
    ) -> Section:
        from valgrind_lsp.tools.profile.page import profile_section

        content = profile_section(result, profile, event, earlier)
        return Section("Profile", "profile.html", content, result, scripts=_SCRIPTS)


def _call_views(result: Result, profile: Profile, graph: Graph, event: str) -> Iterator[View]:
    down = partial(top_down, profile, graph, event)
    node = _heading("Top-down", "functions and loops, with what they call", down, expanded=True)
    yield View("calls", node, printed_depth=30, prints_libraries=not profile.own_files)
    up = partial(bottom_up, profile, graph, event)
    node = _heading("Bottom-up", "self cost, and the callers it comes through", up)
    yield View("callers", node, printed_depth=3)
    if any(loop.hot for loop in graph.loops):
        loops = partial(parallel_candidates, profile, graph)
        node = _heading("Where to add parallelism", "speed-ups are estimates", loops)
        yield View("loops", node, printed_depth=1)
    if graph.allocations:
        lines = partial(allocation_nodes, profile, graph, result.root)
        total = f"{graph.allocation_count:,} from your lines"
        yield View("allocations", Node("Allocations", total, children=lines), printed_depth=1)


def _heading(
    name: str, about: str, rows: Callable[[], list[Node]], *, expanded: bool = False
) -> Node:
    return Node(name, about, children=rows, expanded=expanded, brief=Brief(name))


PRESENTER = ProfilePresenter()
