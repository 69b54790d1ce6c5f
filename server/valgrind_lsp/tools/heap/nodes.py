"""A heap profile in words, and as rows of a tree."""

from collections.abc import Callable, Iterable
from functools import partial
from pathlib import Path

from valgrind_lsp.findings.story import frame_nodes
from valgrind_lsp.model.labels import Labels
from valgrind_lsp.model.result import Result
from valgrind_lsp.model.stack import Frame
from valgrind_lsp.model.words import counted, percent, rough_bytes, rough_percent
from valgrind_lsp.tools.heap.model import Heap, Holder, Site, Usage
from valgrind_lsp.tools.heap.sites import lifetime_in_words
from valgrind_lsp.views.stacks import function_of, without_start_up
from valgrind_lsp.views.tree import LINE, Brief, Node, rest_node
from valgrind_lsp.workspace.workspace import label

MAX_SITES = 100
MAX_PATHS = 20
UNTRACED = "below massif's threshold"
SET_SNAPSHOT = "valgrind-lsp.setSnapshot"

NameOf = Callable[[Frame | None], str]

_BAR_WIDTH = 10
_UNITS = {"i": "instructions", "ms": "ms", "B": "bytes allocated and freed"}


def peak_in_words(heap: Heap) -> str:
    return f"{'largest sampled' if heap.is_sampled else 'peak'} {counted(heap.peak, 'byte')}"


def moment_of(heap: Heap, *, briefly: bool = False) -> str:
    if heap.shown is None or heap.snapshots[heap.shown].heap == heap.peak:
        return "at peak" if briefly else "at the peak"
    return f"at snapshot {heap.shown}"


def held_then(heap: Heap) -> int:
    return heap.peak if heap.shown is None else heap.snapshots[heap.shown].heap


def time_in_words(heap: Heap, time: int) -> str:
    return f"{time:,} {_UNITS.get(heap.time_unit, heap.time_unit)}"


def usage_in_words(heap: Heap, usage: Usage) -> str:
    life = lifetime_in_words(heap, usage.mean_lifetime)
    words = f"{usage.bytes:,} B in {counted(usage.blocks, 'block')} in all · each lives {life}"
    if heap.counts_accesses:
        words += f" · {usage.read:,} B read, {usage.written:,} B written"
    return words


def origin_in_words(frame: Frame | None) -> str:
    """The name of a site that has no line."""
    if frame and frame.function:
        return function_of(frame)
    return Path(frame.object).name if frame and frame.object else UNTRACED


def names_of(frames: Iterable[Frame | None]) -> NameOf:
    """As `origin_in_words`, but no two of these functions get the same name."""
    functions = list(dict.fromkeys(f.function for f in frames if f and f.function))
    labels = dict(zip(functions, Labels(functions).all(), strict=True))
    return lambda f: labels[f.function] if f and f.function in labels else origin_in_words(f)


def in_order(heap: Heap) -> list[Site]:
    """What massif did not trace is no one place, so it never leads."""
    return sorted(heap.sites, key=lambda site: not (site.location or site.frame))


def site_nodes(result: Result, heap: Heap, most: int = MAX_SITES) -> list[Node]:
    root, whole, name_of = result.root, held_then(heap), names_of(s.frame for s in heap.sites)

    def node(site: Site) -> Node:
        place, name = site.location, name_of(site.frame)
        figures = [f"{site.bytes:,} B", percent(site.bytes, whole)]
        figures += [usage_in_words(heap, site.usage)] if site.usage else []
        brief = name
        if place and (place.path in result.texts or not site.frame):
            name, brief = f"{label(place.path, root)}:{LINE}", f"{place.path.name}:{LINE}"
        elif place:  # With no source to read, the function says more than the line.
            name += f" at {place.path.name}:{LINE}"
        return Node(
            name,
            " · ".join(figures),
            f"The bytes held {moment_of(heap)}, and their share of the heap then.",
            "line" if place else "library",
            place,
            children=partial(_path_nodes, site.holders, root) if site.holders else None,
            share=rough_percent(site.bytes, whole),
            brief=Brief(brief, rough_bytes(site.bytes)),
        )

    def nodes(sites: list[Site]) -> list[Node]:
        found = list(map(node, sites[:most]))
        if rest := sites[most:]:
            held = sum(site.bytes for site in rest)
            figures = f"{held:,} B · {percent(held, whole)}"
            found.append(rest_node(len(rest), figures, held, whole, partial(nodes, rest)))
        return found

    return nodes(in_order(heap))


def snapshot_nodes(heap: Heap) -> list[Node]:
    """The heap over time, as a bar a row."""
    top = max(each.total for each in heap.snapshots) or 1
    nodes = []
    for index, each in enumerate(heap.snapshots):
        filled = round(_BAR_WIDTH * each.total / top)
        bar = "█" * filled + "▁" * (_BAR_WIDTH - filled)
        parts, remarks = [f"{each.heap:,} B"], []
        if each.stack:
            parts.append(f"stack {each.stack:,} B")
        if 0 < each.heap == heap.peak:
            remarks.append("peak")
        if index == heap.shown:
            remarks.append("shown")
        biggest = max(
            (h for h in each.holders or () if h.location), key=lambda h: h.bytes, default=None
        )
        nodes.append(
            Node(
                bar,
                " · ".join([*parts, *remarks, f"#{index} at {time_in_words(heap, each.time)}"]),
                f"The allocator's own overhead was {each.extra:,} B more.",
                location=biggest.location if biggest else None,
                command=(SET_SNAPSHOT, {"index": index}) if each.holders is not None else None,
                brief=Brief(bar, " · ".join([rough_bytes(each.heap), *remarks, f"#{index}"])),
            )
        )
    return nodes


def _path_nodes(holders: tuple[Holder, ...], root: Path) -> list[Node]:
    def name(holder: Holder) -> str:
        stack = without_start_up(holder.stack)
        own = [frame for frame in stack if frame.path and frame.path.is_relative_to(root)]
        return " ← ".join(map(function_of, (own or stack)[:4])) or UNTRACED

    nodes = [
        Node(
            name(holder),
            f"{holder.bytes:,} B",
            icon="stack",
            children=partial(frame_nodes, holder.stack, root) if holder.stack else None,
        )
        for holder in holders[:MAX_PATHS]
    ]
    if rest := holders[MAX_PATHS:]:
        figures, rows = f"{sum(each.bytes for each in rest):,} B", partial(_path_nodes, rest, root)
        nodes.append(rest_node(len(rest), figures, 0, 0, rows))
    return nodes
