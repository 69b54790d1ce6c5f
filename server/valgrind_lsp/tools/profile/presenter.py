"""A profile of costs in each front end."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

from valgrind_lsp.model import counters
from valgrind_lsp.model.result import Result
from valgrind_lsp.tools.profile.changes import Comparison
from valgrind_lsp.tools.profile.events import showing
from valgrind_lsp.tools.profile.graph import Graph
from valgrind_lsp.tools.profile.model import Profile
from valgrind_lsp.tools.profile.nodes import (
    allocation_nodes,
    bottom_up,
    change_nodes,
    cost_nodes,
    parallel_candidates,
    top_down,
)
from valgrind_lsp.views.file_view import FileView
from valgrind_lsp.views.presenter import Presenter, Section, View
from valgrind_lsp.views.tree import Brief, Node

if TYPE_CHECKING:
    from rich.text import Text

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


class ProfilePresenter(Presenter[Profile]):
    def headline(self, profile: Profile) -> str:
        event = profile.events[0]
        return counters.amount(profile.totals[event], event, is_signed=profile.is_difference)

    def views(
        self, result: Result, profile: Profile, event: str, earlier: Result | None
    ) -> Iterator[View]:
        profile, event = showing(profile, event)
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
        before, _ = showing(earlier.profile, event)
        if event in before.events:
            trend = counters.change(profile.totals[event], before.totals[event]) or "none"
            if earlier.run.pinned:
                trend += " since the pin"

            def changes() -> list[Node]:
                return change_nodes(Comparison(result, profile, earlier, before), event)

            yield View("changes", Node("Changes", trend, children=changes), printed_depth=2)

    def file_view(self, result: Result, profile: Profile, path: Path) -> type[FileView] | None:
        from valgrind_lsp.tools.profile.file_view import FileCosts

        return FileCosts if path in profile.own_files else None

    def text(self, result: Result, profile: Profile, event: str, top: int) -> "Iterator[Text]":
        from valgrind_lsp.tools.profile.text import tables

        return tables(result, *showing(profile, event), top)

    def section(
        self, result: Result, profile: Profile, event: str, earlier: Result | None
    ) -> Section:
        from valgrind_lsp.tools.profile.page import profile_section

        content = profile_section(result, profile, event, earlier)
        return Section("Profile", "profile.html", content, result, scripts=_SCRIPTS)


def _call_views(result: Result, profile: Profile, graph: Graph, event: str) -> Iterator[View]:
    down = partial(top_down, profile, graph, event)
    node = _heading("Top-down", "functions and loops, with what they call", down, expanded=True)
    yield View("calls", node, printed_depth=30, prints_libraries=not profile.are_programs.any())
    up = partial(bottom_up, profile, graph, event)
    node = _heading("Bottom-up", "self cost, and the callers it comes through", up)
    yield View("callers", node, printed_depth=3)
    if any(loop.hot for loop in graph.loops):
        loops = partial(parallel_candidates, profile, graph)
        node = _heading("Where to add parallelism", "speed-ups are estimates", loops)
        yield View("loops", node, printed_depth=1)
    if ordered := sorted(graph.allocations, key=lambda each: -each.calls):
        lines = partial(allocation_nodes, profile, ordered, graph.allocation_count, result.root)
        total = f"{graph.allocation_count:,} from your lines"
        yield View("allocations", Node("Allocations", total, children=lines), printed_depth=1)


def _heading(
    name: str, about: str, rows: Callable[[], list[Node]], *, expanded: bool = False
) -> Node:
    return Node(name, about, children=rows, expanded=expanded, brief=Brief(name))


PRESENTER = ProfilePresenter()
