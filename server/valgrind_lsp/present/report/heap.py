"""A heap profile: its sites at the peak, and massif's snapshots."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from valgrind_lsp.analysis.heaps import at_snapshot
from valgrind_lsp.model.heap import Heap, Holder, Site, Snapshot
from valgrind_lsp.model.result import Result
from valgrind_lsp.model.words import capitalised
from valgrind_lsp.present.heap_nodes import held_then, moment_of
from valgrind_lsp.present.report.findings import frame_row
from valgrind_lsp.present.report.heap_plot import TIME_UNITS, HeapPlot, heap_plot
from valgrind_lsp.present.report.listings import Listing, annotated, code_at
from valgrind_lsp.present.report.parts import Entry, Head, Place, SortableTable, TreeRow, place_at
from valgrind_lsp.present.stacks import without_start_up

MAX_SITES = 300

_MAX_FRAMES = 12_000  # In all of the snapshots' trees together.
_DEEPEST = 16


@dataclass(frozen=True, slots=True)
class SnapshotView:
    snapshot: Snapshot
    tree: Sequence[TreeRow] | None
    left_out: int = 0  # Bytes, in call paths too small for the page.


@dataclass(frozen=True, slots=True)
class HeapSection:
    result: Result
    heap: Heap
    unit: str
    peak: int  # Which snapshot.
    plot: HeapPlot | None
    snapshots: Sequence[SnapshotView]
    sites: SortableTable
    listings: Sequence[Listing]


def heap_section(result: Result, heap: Heap) -> HeapSection:
    if heap.is_sampled:  # An editor may have moved its sites to another snapshot.
        heap = at_snapshot(heap, None)
    sizes = [each.heap for each in heap.snapshots]
    peak = heap.shown if held_then(heap) == heap.peak else sizes.index(max(sizes))
    budget = _MAX_FRAMES // max(sum(bool(each.holders) for each in heap.snapshots), 1)
    unit = TIME_UNITS.get(heap.time_unit, heap.time_unit)
    return HeapSection(
        result,
        heap,
        unit,
        peak or 0,
        heap_plot(result, heap) if heap.snapshots else None,
        [_snapshot_view(result, snapshot, budget) for snapshot in heap.snapshots],
        _table(result, heap, unit),
        _listings(result, heap.sites[:MAX_SITES]),
    )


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
    at = holder.location
    start = next((i for i, frame in enumerate(stack) if at and frame.location == at), 0)
    frames = [frame_row(each, result, holder.bytes) for each in stack[start:][:_DEEPEST]]
    return frames or [TreeRow("below massif's threshold", Place(), holder.bytes, is_own=False)]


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


def _table(result: Result, heap: Heap, unit: str) -> SortableTable:
    sites, moment = heap.sites, capitalised(moment_of(heap))
    heads = [Head(moment, "bytes held, and their share of the heap", held_then(heap))]
    if any(site.usage for site in sites):
        heads += [
            Head("In all", "bytes ever allocated"),
            Head("Blocks", "allocations made"),
            Head("Lifetime", f"a block's average, in {unit}"),
            Head("Read", "bytes read from the blocks"),
            Head("Written", "bytes written to them"),
        ]

    def entry(site: Site) -> Entry:
        figures = [site.bytes]
        if use := site.usage:
            lifetime = use.lifetime // max(use.blocks, 1)
            figures += [use.bytes, use.blocks, lifetime, use.read, use.written]
        code = code_at(result, site.location) if site.location else "not from a line of yours"
        return Entry(code, place_at(site.location, result), figures)

    return SortableTable(
        "Sites", "Line", heads, [entry(each) for each in sites[:MAX_SITES]], len(sites)
    )


def _listings(result: Result, sites: Sequence[Site]) -> list[Listing]:
    files: dict[Path, dict[int, list[int]]] = {}
    for site in sites:
        if site.location:
            files.setdefault(site.location.path, {})[site.location.line] = [site.bytes]
    listings = (annotated(result, path, lines, lines) for path, lines in files.items())
    return [listing for listing in listings if listing]
