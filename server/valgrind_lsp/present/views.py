"""The trees that a result's costs can be browsed as."""

from collections.abc import Iterator
from functools import partial

from valgrind_lsp.analysis.cost_changes import cost_changes
from valgrind_lsp.model.profile import Profile
from valgrind_lsp.model.result import Result
from valgrind_lsp.present import call_nodes, counters, heap_nodes, markdown
from valgrind_lsp.present.cost_tree import cost_nodes
from valgrind_lsp.present.region_nodes import region_nodes
from valgrind_lsp.present.summary import summary
from valgrind_lsp.present.tree import Node

Views = Iterator[tuple[str, Node]]  # Each with the name by which it is asked for.


def views_of(result: Result, wanted_event: str, earlier: Result | None) -> Views:
    about = "\n\n".join(map(markdown.prose, (summary(result), *result.notes)))
    if run := result.parallelism:
        regions = partial(region_nodes, run, result.root)
        yield (
            "regions",
            Node("OpenMP regions", result.target or "", about, children=regions, expanded=True),
        )
    if heap := result.heap:
        sites = partial(heap_nodes.site_nodes, heap, result.root)
        what = f"{heap_nodes.peak_in_words(heap)}; lines {heap_nodes.moment_of(heap)}"
        yield "heap", Node("Heap", what, about, children=sites, expanded=True)
        if heap.is_sampled:
            bars = partial(heap_nodes.snapshot_nodes, heap)
            yield "snapshots", Node("Heap over time", "choose one to move the hints", children=bars)
    if profile := result.profile:
        event = counters.chosen_event(wanted_event, profile.events)
        subject = f"{result.target or result.tool}, by {event}"
        rows = partial(cost_nodes, result, profile, event)
        yield "profile", Node("Profile", subject, about, children=rows, expanded=not profile.graph)
        yield from _call_views(result, profile, event)
        if (
            earlier
            and earlier.profile
            and (
                changes := cost_changes(profile, result.root, earlier.profile, earlier.root, event)
            )
        ):
            trend = counters.change(changes.total.after, changes.total.before) or "none"
            yield (
                "changes",
                Node("Changes", trend, children=partial(call_nodes.change_nodes, changes)),
            )


def _call_views(result: Result, profile: Profile, event: str) -> Views:
    if (graph := profile.graph) is None:
        return
    down, up = (
        partial(tree, profile, graph, event) for tree in (call_nodes.top_down, call_nodes.bottom_up)
    )
    yield (
        "calls",
        Node("Top-down", "functions and loops, with what they call", children=down, expanded=True),
    )
    yield "callers", Node("Bottom-up", "self cost, and the callers it comes through", children=up)
    if any(loop.hot for loop in graph.loops):
        loops = partial(call_nodes.parallel_candidates, profile, graph)
        yield "loops", Node("Where to add parallelism", "speed-ups are estimates", children=loops)
    if graph.allocations:
        lines = partial(call_nodes.allocation_nodes, profile, graph, result.root)
        total = f"{sum(each.calls for each in graph.allocations):,} from your lines"
        yield "allocations", Node("Allocations", total, children=lines)
