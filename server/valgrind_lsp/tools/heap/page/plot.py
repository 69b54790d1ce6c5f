"""The layers of the stacked plot of a heap over time."""

from collections import Counter
from typing import TypedDict

from valgrind_lsp.model.result import Result
from valgrind_lsp.model.words import readable_bytes
from valgrind_lsp.tools.heap.model import Heap, Holder, Snapshot
from valgrind_lsp.tools.heap.nodes import held_then, origin_in_words
from valgrind_lsp.views.html import place_at

_TIME_UNITS = {"i": "instructions", "ms": "milliseconds", "B": "bytes allocated and freed"}
MAX_LAYERS = 8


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


def time_unit_of(heap: Heap) -> str:
    return _TIME_UNITS.get(heap.time_unit, heap.time_unit)


def peak_snapshot(heap: Heap) -> int:
    """With no heap at all, it is the peak of the stack."""
    if heap.peak and heap.shown is not None and held_then(heap) == heap.peak:
        return heap.shown
    sizes = [(each.heap, each.stack) for each in heap.snapshots]
    return sizes.index(max(sizes)) if sizes else 0


def heap_plot(result: Result, heap: Heap) -> HeapPlot:
    snapshots = heap.snapshots
    known = {i: _by_site(result, each) for i, each in enumerate(snapshots) if each.holders}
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
    totals = [each.heap + each.extra + each.stack for each in snapshots]
    return HeapPlot(
        times=[each.time for each in snapshots],
        totals=totals,
        labels=_labels(heap, totals),
        layers=[layer for layer in layers if any(layer["bytes"])],
        is_estimate=bool(known) and any(each.heap and not each.holders for each in snapshots),
    )


def _labels(heap: Heap, totals: list[int]) -> list[Label]:
    """The peak, at its own height. The top of the plot is named too if it is visibly higher."""
    peak = heap.snapshots[peak_snapshot(heap)]
    if peak.stack and not peak.heap:
        text = f"peak {readable_bytes(peak.stack)} of stack"
        return [Label(time=peak.time, bytes=peak.stack, text=text)]
    labels = [Label(time=peak.time, bytes=peak.heap, text=f"peak {readable_bytes(peak.heap)}")]
    if (most := max(totals)) > 1.02 * peak.heap:
        top = heap.snapshots[totals.index(most)]
        text = f"{readable_bytes(most)} with {'stack and ' if top.stack else ''}overhead"
        labels.append(Label(time=top.time, bytes=most, text=text))
    return labels


def _by_site(result: Result, snapshot: Snapshot) -> Counter[str]:
    sites: Counter[str] = Counter()
    for holder in snapshot.holders or ():
        if holder.stack or holder.location:
            sites[_name(result, holder)] += holder.bytes
    return sites


def _name(result: Result, holder: Holder) -> str:
    if holder.location:
        return place_at(holder.location, result).text
    return origin_in_words(holder.frame)
