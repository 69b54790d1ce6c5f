"""A heap profile in words, and as rows of a tree."""

from functools import partial
from pathlib import Path

from valgrind_lsp.findings.story import frame_nodes
from valgrind_lsp.model.stack import Frame
from valgrind_lsp.model.words import counted, percent, rough_bytes, rough_percent
from valgrind_lsp.tools.heap.model import Heap, Holder, Site, Usage
from valgrind_lsp.tools.heap.sites import lifetime_in_words
from valgrind_lsp.views.stacks import function_of, without_start_up
from valgrind_lsp.views.tree import Brief, Node
from valgrind_lsp.workspace.workspace import label

MAX_SITES = 100
MAX_PATHS = 20
SET_SNAPSHOT = "valgrind-lsp.setSnapshot"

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
    return Path(frame.object).name if frame and frame.object else "other places"


def site_nodes(heap: Heap, root: Path) -> list[Node]:
    def node(site: Site) -> Node:
        place = site.location
        figures = [f"{site.bytes:,} B", percent(site.bytes, held_then(heap))]
        figures += [usage_in_words(heap, site.usage)] if site.usage else []
        return Node(
            f"{label(place.path, root)}:{place.line}" if place else origin_in_words(site.frame),
            " · ".join(figures),
            f"The bytes held {moment_of(heap)}, and their share of the heap then.",
            "line" if place else "library",
            place,
            children=partial(_path_nodes, site.holders, root) if site.holders else None,
            share=rough_percent(site.bytes, held_then(heap)),
            brief=Brief(
                f"{place.path.name}:{place.line}" if place else origin_in_words(site.frame),
                rough_bytes(site.bytes),
            ),
        )

    return [node(site) for site in heap.sites[:MAX_SITES]]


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
        return " ← ".join(map(function_of, (own or stack)[:4])) or "below massif's threshold"

    return [
        Node(
            name(holder),
            f"{holder.bytes:,} B",
            icon="stack",
            children=partial(frame_nodes, holder.stack, root) if holder.stack else None,
        )
        for holder in holders[:MAX_PATHS]
    ]
