"""The layers of the stacked plot of a heap over time."""

from collections import Counter
from typing import TypedDict

from valgrind_lsp.model.heap import Heap, Holder, Snapshot
from valgrind_lsp.model.result import Result
from valgrind_lsp.present.report.parts import place_at
from valgrind_lsp.present.stacks import function_of, place_of

TIME_UNITS = {"i": "instructions", "ms": "milliseconds", "B": "bytes allocated and freed"}
MAX_LAYERS = 8


class Layer(TypedDict):
    name: str
    kind: str  # `site`, `other`, `overhead` or `stack`.
    bytes: list[int]


class HeapPlot(TypedDict):
    times: list[int]
    totals: list[int]
    layers: list[Layer]
    is_estimate: bool  # Some snapshots have no call paths.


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
    return HeapPlot(
        times=[each.time for each in snapshots],
        totals=[each.heap + each.extra + each.stack for each in snapshots],
        layers=[layer for layer in layers if any(layer["bytes"])],
        is_estimate=bool(known) and any(each.heap and not each.holders for each in snapshots),
    )


def _by_site(result: Result, snapshot: Snapshot) -> Counter[str]:
    sites: Counter[str] = Counter()
    for holder in snapshot.holders or ():
        if holder.stack or holder.location:
            sites[_name(result, holder)] += holder.bytes
    return sites


def _name(result: Result, holder: Holder) -> str:
    if holder.location:
        return place_at(holder.location, result).text
    frame = holder.stack[0]
    return (not frame.function and place_of(frame, result.root)) or function_of(frame)
