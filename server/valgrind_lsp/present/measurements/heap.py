"""A heap profile in each front end."""

from collections.abc import Iterator
from functools import partial
from pathlib import Path

from rich.text import Text

from valgrind_lsp.model.heap import Heap
from valgrind_lsp.model.result import Result
from valgrind_lsp.model.words import rough_bytes
from valgrind_lsp.present.file_heap import FileHeap
from valgrind_lsp.present.heap_nodes import (
    held_then,
    moment_of,
    peak_in_words,
    site_nodes,
    snapshot_nodes,
)
from valgrind_lsp.present.heap_text import heap_lines
from valgrind_lsp.present.measurements import Presenter, Section, View
from valgrind_lsp.present.tree import Brief, Node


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
        from valgrind_lsp.present.report.heap import heap_section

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
