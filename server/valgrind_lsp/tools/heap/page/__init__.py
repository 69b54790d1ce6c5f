"""A heap profile: its sites at the peak, and massif's snapshots."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from valgrind_lsp.model.result import Result
from valgrind_lsp.tools.heap.model import Heap, Holder, Site, Snapshot
from valgrind_lsp.tools.heap.page.changes import Bar, HeapChanges, Pair, flame, heap_changes
from valgrind_lsp.tools.heap.page.plot import HeapPlot, heap_plot, peak_snapshot, time_unit_of
from valgrind_lsp.tools.heap.page.tables import MAX_SITES, notable_tables, site_table
from valgrind_lsp.tools.heap.sites import at_snapshot
from valgrind_lsp.views.html import (
    Listing,
    Place,
    SortableTable,
    TreeRow,
    annotated,
    frame_row,
    place_at,
)
from valgrind_lsp.views.stacks import without_start_up

_MAX_FRAMES = 12_000  # In all of the snapshots' trees together.
_DEEPEST = 16


@dataclass(frozen=True, slots=True)
class SnapshotView:
    snapshot: Snapshot
    tree: Sequence[TreeRow] | None
    left_out: int = 0  # Bytes, in call paths too small for the page.


@dataclass(frozen=True, slots=True)
class HeapSection:
    heap: Heap
    unit: str
    peak: int  # Which snapshot.
    plot: HeapPlot | None
    snapshots: Sequence[SnapshotView]
    sites: SortableTable
    notable: Sequence[SortableTable]
    flame: Bar
    changes: HeapChanges | None
    listings: Sequence[Listing]


def heap_section(result: Result, heap: Heap, earlier: Result | None) -> HeapSection:
    heap = _at_the_peak(heap)
    if earlier and earlier.heap:
        earlier = replace(earlier, measurement=_at_the_peak(earlier.heap))
    budget = _MAX_FRAMES // max(sum(bool(each.holders) for each in heap.snapshots), 1)
    return HeapSection(
        heap,
        time_unit_of(heap),
        peak_snapshot(heap),
        heap_plot(result, heap) if heap.snapshots else None,
        [_snapshot_view(result, snapshot, budget) for snapshot in heap.snapshots],
        site_table(result, heap),
        notable_tables(result, heap),
        flame(Pair(None, site) for site in heap.sites),
        heap_changes(result, heap, earlier),
        _listings(result, heap.sites[:MAX_SITES]),
    )


def _at_the_peak(heap: Heap) -> Heap:
    """An editor may have moved its sites to another snapshot."""
    if not heap.is_sampled:
        return heap
    peak = at_snapshot(heap, None)
    # In a stored result, only the sites have their stacks.
    return heap if peak.shown == heap.shown else peak


def _snapshot_view(result: Result, snapshot: Snapshot, budget: int) -> SnapshotView:
    if snapshot.holders is None:
        return SnapshotView(snapshot, None)
    root, left_out = TreeRow("", Place(), 0), 0
    for holder in sorted(snapshot.holders, key=lambda holder: -holder.bytes):
        if budget <= 0:
            left_out += holder.bytes
        elif holder.bytes:
            budget -= _add_path(root, _path(result, holder))
    return SnapshotView(snapshot, root.children, left_out)


def _path(result: Result, holder: Holder) -> list[TreeRow]:
    """From the line that is charged, outward."""
    stack = without_start_up(holder.stack)
    if not stack and holder.location:  # A stored result has only the line.
        return [TreeRow("", place_at(holder.location, result), holder.bytes)]
    start = stack.index(holder.frame) if holder.frame in stack else 0
    frames = [frame_row(each, result, holder.bytes) for each in stack[start:][:_DEEPEST]]
    return frames or [TreeRow("other places", Place(), holder.bytes, is_own=False)]


def _add_path(parent: TreeRow, path: Sequence[TreeRow]) -> int:
    """Gives the number of rows added."""
    added = 0
    for row in path:
        siblings = parent.children
        same = next((s for s in siblings if (s.name, s.place) == (row.name, row.place)), None)
        if same:
            same.amount += row.amount
        else:
            siblings.append(row)
            added += 1
        siblings.sort(key=lambda sibling: -sibling.amount)
        parent = same or row
    return added


def _listings(result: Result, sites: Sequence[Site]) -> list[Listing]:
    files: dict[Path, dict[int, list[int]]] = {}
    for site in sites:
        if site.location:
            usage = [site.usage.bytes, site.usage.blocks] if site.usage else []
            files.setdefault(site.location.path, {})[site.location.line] = [site.bytes, *usage]
    listings = (annotated(result, path, lines, lines) for path, lines in files.items())
    return [listing for listing in listings if listing]
