"""A heap profile on the page: its plot over time, its sites as tables, and massif's snapshots."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import TypedDict

from valgrind_lsp.model.result import Result
from valgrind_lsp.model.stack import Location
from valgrind_lsp.model.words import capitalised, readable_bytes
from valgrind_lsp.tools.heap.changes import Bar, HeapChanges, Pair, flame, heap_changes, site_entry
from valgrind_lsp.tools.heap.model import Heap, Holder, Site, Snapshot
from valgrind_lsp.tools.heap.nodes import NameOf, held_then, in_order, moment_of, names_of
from valgrind_lsp.tools.heap.sites import at_snapshot, is_short_lived, joined
from valgrind_lsp.tools.heap.tree import allocation_tree
from valgrind_lsp.views.html import (
    Entry,
    Head,
    Listing,
    Place,
    SortableTable,
    TreeRow,
    annotated_files,
    place_at,
)

MAX_LAYERS = 8
MAX_SITES = 300
MAX_NOTABLE = 10

_MAX_FRAMES = 12_000  # In all of the snapshots' trees together.
_TIME_UNITS = {"i": "instructions", "ms": "milliseconds", "B": "bytes allocated and freed"}
_IN_ALL = Head("In all", "ever allocated", shown=readable_bytes)
_BLOCKS = Head("Blocks", "allocations made")
_READ = Head("Read", "from the blocks", shown=readable_bytes)
_WRITTEN = Head("Written", "to the blocks", shown=readable_bytes)


class Layer(TypedDict):
    name: str
    kind: str  # `site`, `other`, `overhead` or `stack`.
    bytes: list[int]


class Label(TypedDict):
    time: int
    bytes: int
    text: str


class HeapPlot(TypedDict):
    times: list[int]
    totals: list[int]
    layers: list[Layer]
    labels: list[Label]
    is_estimate: bool  # Some snapshots have no call paths.


@dataclass(frozen=True, slots=True)
class SnapshotView:
    snapshot: Snapshot
    tree: Sequence[TreeRow] | None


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
    return HeapSection(
        heap,
        _time_unit_of(heap),
        _peak_snapshot(heap),
        _heap_plot(result, heap) if heap.snapshots else None,
        [
            SnapshotView(each, None if holders is None else allocation_tree(result, holders, room))
            for each, holders, room in _trees(heap)
        ],
        _site_table(result, heap),
        _notable_tables(result, heap),
        flame(Pair(None, site) for site in heap.sites),
        heap_changes(result, heap, earlier),
        annotated_files(result, _figures_by_line(heap.sites[:MAX_SITES])),
    )


def _at_the_peak(heap: Heap) -> Heap:
    """An editor may have moved its sites to another snapshot."""
    if not heap.is_sampled:
        return heap
    peak = at_snapshot(heap, None)
    # In a stored result, only the sites have their stacks.
    return heap if peak.shown == heap.shown else peak


def _trees(heap: Heap) -> Iterator[tuple[Snapshot, Sequence[Holder] | None, int]]:
    """Each snapshot with its call paths, and how many rows it may have."""
    room = _MAX_FRAMES // max(sum(bool(each.holders) for each in heap.snapshots), 1)
    for index, snapshot in enumerate(heap.snapshots):
        if index != heap.shown:
            yield snapshot, snapshot.holders, room
            continue
        # In a stored result, only the sites have their callers.
        holders = [holder for site in heap.sites for holder in site.holders]
        for site in heap.sites:
            if rest := site.bytes - sum(each.bytes for each in site.holders):
                holders.append(Holder(rest, (site.frame,) if site.frame else (), site.location))
        yield snapshot, holders, max(room, _MAX_FRAMES // 4)


def _figures_by_line(sites: Sequence[Site]) -> dict[Location, list[int]]:
    figures = {}
    for site in sites:
        if site.location:
            usage = [site.usage.bytes, site.usage.blocks] if site.usage else []
            figures[site.location] = [site.bytes, *usage]
    return figures


def _time_unit_of(heap: Heap) -> str:
    return _TIME_UNITS.get(heap.time_unit, heap.time_unit)


def _peak_snapshot(heap: Heap) -> int:
    """With no heap at all, it is the peak of the stack."""
    if heap.peak and heap.shown is not None and held_then(heap) == heap.peak:
        return heap.shown
    sizes = [(each.heap, each.stack) for each in heap.snapshots]
    return sizes.index(max(sizes)) if sizes else 0


def _heap_plot(result: Result, heap: Heap) -> HeapPlot:
    snapshots = heap.snapshots
    name_of = names_of(h.frame for each in snapshots for h in each.holders or ())
    known = {i: _by_site(result, each, name_of) for i, each in enumerate(snapshots) if each.holders}
    largest: Counter[str] = Counter()
    for sites in known.values():
        largest |= sites
    nearest = [min(known, key=lambda k: abs(k - i), default=i) for i in range(len(snapshots))]

    def held(name: str) -> list[int]:
        return [
            known[other][name] * snapshot.heap // max(snapshots[other].heap, 1)
            for snapshot, other in zip(snapshots, nearest, strict=True)
        ]

    layers = [Layer(name=n, kind="site", bytes=held(n)) for n, _ in largest.most_common(MAX_LAYERS)]
    rest = [
        max(each.heap - sum(layer["bytes"][index] for layer in layers), 0)
        for index, each in enumerate(snapshots)
    ]
    layers += [
        Layer(name="other sites" if layers else "heap", kind="other", bytes=rest),
        Layer(name="allocator overhead", kind="overhead", bytes=[s.extra for s in snapshots]),
        Layer(name="stack", kind="stack", bytes=[s.stack for s in snapshots]),
    ]
    totals = [each.total for each in snapshots]
    return HeapPlot(
        times=[each.time for each in snapshots],
        totals=totals,
        labels=_labels(heap, totals),
        layers=[layer for layer in layers if any(layer["bytes"])],
        is_estimate=bool(known) and any(each.heap and not each.holders for each in snapshots),
    )


def _labels(heap: Heap, totals: list[int]) -> list[Label]:
    """The peak, at its own height. The top of the plot is named too if it is visibly higher."""
    peak = heap.snapshots[_peak_snapshot(heap)]
    if peak.stack and not peak.heap:
        text = f"peak {readable_bytes(peak.stack)} of stack"
        return [Label(time=peak.time, bytes=peak.stack, text=text)]
    labels = [Label(time=peak.time, bytes=peak.heap, text=f"peak {readable_bytes(peak.heap)}")]
    if (most := max(totals)) > 1.02 * peak.heap:
        top = heap.snapshots[totals.index(most)]
        text = f"{readable_bytes(most)} with {'stack and ' if top.stack else ''}overhead"
        labels.append(Label(time=top.time, bytes=most, text=text))
    return labels


def _by_site(result: Result, snapshot: Snapshot, name_of: NameOf) -> Counter[str]:
    """By line, or by function where there is no source to read."""
    sites: Counter[str] = Counter()
    for holder in snapshot.holders or ():
        at, frame = holder.location, holder.frame
        if at and (at.path in result.texts or not (frame and frame.function)):
            sites[place_at(at, result).text] += holder.bytes
        elif frame:
            sites[name_of(frame)] += holder.bytes
    return sites


def _site_table(result: Result, heap: Heap) -> SortableTable:
    heads = [Head(capitalised(moment_of(heap)), "held", held_then(heap), readable_bytes)]
    if any(site.usage for site in heap.sites):
        heads += [_IN_ALL, _BLOCKS, _lifetime(heap)]
        if heap.counts_accesses:
            heads += [_READ, _WRITTEN]

    def figures(site: Site) -> list[int]:
        if not (use := site.usage):
            return [site.bytes]
        row = [site.bytes, use.bytes, use.blocks, use.mean_lifetime, use.read, use.written]
        return row[: len(heads)]

    sites, name_of = in_order(heap), names_of(site.frame for site in heap.sites)
    entries = [site_entry(result, site, figures(site), name_of) for site in sites[:MAX_SITES]]
    if rest := sites[MAX_SITES:]:
        entries.append(Entry(f"{len(rest):,} more", Place(), figures(joined(None, rest))))
    return SortableTable("Sites", "Line", heads, entries)


def _notable_tables(result: Result, heap: Heap) -> list[SortableTable]:
    # What the runtime allocates for itself is not the user's to mend.
    sites = [site for site in heap.sites if site.location] or heap.sites
    used = [(site, site.usage) for site in sites if site.usage]
    if not used:
        return []

    def table(title: str, heads: list[Head], rows: list[tuple[Site, list[int]]]) -> SortableTable:
        largest = sorted(rows, key=lambda row: -row[1][0])[:MAX_NOTABLE]
        name_of = names_of(site.frame for site, _ in largest)
        entries = [site_entry(result, site, figures, name_of) for site, figures in largest]
        return SortableTable(title, "Line", heads, entries)

    often = [(site, [use.blocks, use.bytes]) for site, use in used]
    brief = [(s, [use.blocks, use.mean_lifetime]) for s, use in used if is_short_lived(heap, use)]
    tables = [
        table("Most often allocated", [_BLOCKS, _IN_ALL], often),
        table("Short-lived", [_BLOCKS, _lifetime(heap)], brief),
    ]
    if heap.counts_accesses:
        unread = [(s, [use.bytes, use.written]) for s, use in used if use.bytes and not use.read]
        tables.append(table("Never read", [_IN_ALL, _WRITTEN], unread))
    return tables


def _lifetime(heap: Heap) -> Head:
    return Head("Lifetime", f"mean, in {_time_unit_of(heap)}")
