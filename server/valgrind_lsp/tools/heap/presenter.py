"""A heap profile in each front end."""

from bisect import bisect_left
from collections.abc import Iterator
from functools import partial
from itertools import pairwise
from pathlib import Path

from rich.text import Text

from valgrind_lsp.model.result import Result
from valgrind_lsp.model.words import capitalised, rough_bytes
from valgrind_lsp.source.text import line_at
from valgrind_lsp.tools.heap.file_view import FileHeap
from valgrind_lsp.tools.heap.model import Heap
from valgrind_lsp.tools.heap.nodes import (
    held_then,
    moment_of,
    peak_in_words,
    site_nodes,
    snapshot_nodes,
    time_in_words,
)
from valgrind_lsp.views.presenter import Presenter, Section, View
from valgrind_lsp.views.terminal import plain
from valgrind_lsp.views.tree import Brief, Node

WIDTH, HEIGHT = 64, 10

_EIGHTHS = " ▁▂▃▄▅▆▇█"


def heap_lines(result: Result, heap: Heap, top: int) -> Iterator[Text]:
    if heap.is_sampled:
        yield from _chart(heap)
    yield (plain(f"{capitalised(peak_in_words(heap))}. Held {moment_of(heap)}:", "bold"))
    for node in site_nodes(heap, result.root)[:top]:
        yield (Text.assemble("  ", plain(node.label, "bold"), "  ", plain(node.description)))
        if node.location and node.location.path in result.texts:
            source = line_at(result.texts[node.location.path], node.location.line)
            yield (plain(f"      {' '.join(source.split())[:100]}", "cyan"))
    yield Text()


def _chart(heap: Heap) -> Iterator[Text]:
    times = [each.time for each in heap.snapshots]
    sizes = [each.heap + each.stack for each in heap.snapshots]
    edges = [bisect_left(times, (heap.duration + 1) * n / WIDTH) for n in range(WIDTH + 1)]
    # A column shows the most in its stretch of time, so that no peak falls between two.
    columns = [max(sizes[max(a - 1, 0) : max(b, 1)], default=0) for a, b in pairwise(edges)]
    top = max(columns) or 1
    labels = {HEIGHT - 1: f"{max(columns):,} B", 0: "0"}
    margin = len(labels[HEIGHT - 1])
    for row in reversed(range(HEIGHT)):
        eighths = (-(-size * HEIGHT * 8 // top) - 8 * row for size in columns)
        cells = "".join(_EIGHTHS[min(max(level, 0), 8)] for level in eighths)
        yield (Text.assemble((f"{labels.get(row, ''):>{margin}} │", "dim"), (cells, "green")))
    yield (Text(f"{'':>{margin}} └{'─' * WIDTH}", "dim"))
    what = "heap and stack" if any(each.stack for each in heap.snapshots) else "heap"
    end = time_in_words(heap, heap.duration)
    yield (plain(f"{'':>{margin}}  {what}{end:>{WIDTH - len(what)}}", "dim"))
    yield Text()


class HeapPresenter(Presenter[Heap]):
    def headline(self, heap: Heap) -> str:
        return peak_in_words(heap)

    def views(
        self, result: Result, heap: Heap, event: str, earlier: Result | None
    ) -> Iterator[View]:
        sites = partial(site_nodes, heap, result.root)
        what = f"{peak_in_words(heap)}; lines {moment_of(heap)}"
        brief = Brief("Heap", f"{rough_bytes(held_then(heap))} {moment_of(heap)}")
        yield View("heap", Node("Heap", what, children=sites, expanded=True, brief=brief))
        if heap.is_sampled:
            bars = partial(snapshot_nodes, heap)
            name, about = "Heap over time", "choose one to move the hints"
            yield View("snapshots", Node(name, about, children=bars, brief=Brief(name)))

    def file_view(self, result: Result, heap: Heap, path: Path) -> type[FileHeap] | None:
        return FileHeap if path in result.texts else None

    def text(self, result: Result, heap: Heap, event: str, top: int) -> Iterator[Text]:
        return heap_lines(result, heap, top)

    def section(self, result: Result, heap: Heap, event: str, earlier: Result | None) -> Section:
        from valgrind_lsp.tools.heap.page import heap_section

        content = heap_section(result, heap, earlier)
        return Section(
            "Heap",
            "heap.html",
            content,
            result,
            has_plot=bool(content.plot),
            scripts=("heap-flame.js",),
        )


PRESENTER = HeapPresenter()
