"""A profile of costs in each front end."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from pathlib import Path

from rich.text import Text

from valgrind_lsp.analysis.cost_changes import cost_changes
from valgrind_lsp.model.graph import Graph
from valgrind_lsp.model.profile import Profile
from valgrind_lsp.model.result import Result
from valgrind_lsp.present import call_nodes, counters
from valgrind_lsp.present.cost_tree import cost_nodes
from valgrind_lsp.present.file_view import FileView
from valgrind_lsp.present.measurements import Presenter, Section, View
from valgrind_lsp.present.profile_text import profile_lines
from valgrind_lsp.present.tree import Brief, Node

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
            node = Node("Changes", trend, children=partial(call_nodes.change_nodes, changes))
            yield View("changes", node, printed_depth=2)

    def file_view(self, result: Result, profile: Profile, path: Path) -> type[FileView] | None:
        from valgrind_lsp.present.file_costs import FileCosts

        return FileCosts if path in profile.own_files else None

    def text(self, result: Result, profile: Profile, event: str, top: int) -> Iterator[Text]:
        return profile_lines(result, profile, event, top)

    def section(
        self, result: Result, profile: Profile, event: str, earlier: Result | None
    ) -> Section:
        from valgrind_lsp.present.report.profile import profile_section

        content = profile_section(result, profile, event, earlier)
        return Section("Profile", "profile.html", content, result, scripts=_SCRIPTS)


def _call_views(result: Result, profile: Profile, graph: Graph, event: str) -> Iterator[View]:
    down = partial(call_nodes.top_down, profile, graph, event)
    node = _heading("Top-down", "functions and loops, with what they call", down, expanded=True)
    yield View("calls", node, printed_depth=30, prints_libraries=not profile.own_files)
    up = partial(call_nodes.bottom_up, profile, graph, event)
    node = _heading("Bottom-up", "self cost, and the callers it comes through", up)
    yield View("callers", node, printed_depth=3)
    if any(loop.hot for loop in graph.loops):
        loops = partial(call_nodes.parallel_candidates, profile, graph)
        node = _heading("Where to add parallelism", "speed-ups are estimates", loops)
        yield View("loops", node, printed_depth=1)
    if graph.allocations:
        lines = partial(call_nodes.allocation_nodes, profile, graph, result.root)
        total = f"{sum(each.calls for each in graph.allocations):,} from your lines"
        yield View("allocations", Node("Allocations", total, children=lines), printed_depth=1)


def _heading(
    name: str, about: str, rows: Callable[[], list[Node]], *, expanded: bool = False
) -> Node:
    return Node(name, about, children=rows, expanded=expanded, brief=Brief(name))


PRESENTER = ProfilePresenter()
