"""A heap profile in each front end."""

from bisect import bisect_left
from collections import Counter
from collections.abc import Iterator
from functools import cached_property, partial
from itertools import pairwise
from pathlib import Path

from rich.text import Text

from valgrind_lsp.model.result import Result
from valgrind_lsp.model.words import capitalised, counted, percent, rough_bytes, rough_percent
from valgrind_lsp.source.syntax import Definition
from valgrind_lsp.source.text import line_at
from valgrind_lsp.tools.heap.model import Heap, Holder, Site
from valgrind_lsp.tools.heap.nodes import (
    held_then,
    in_order,
    moment_of,
    peak_in_words,
    site_nodes,
    snapshot_nodes,
    time_in_words,
)
from valgrind_lsp.tools.heap.sites import lifetime_in_words
from valgrind_lsp.views import markdown
from valgrind_lsp.views.file_view import FileView, Label, arrow, clause
from valgrind_lsp.views.presenter import Presenter, Section, View
from valgrind_lsp.views.stacks import function_of, without_start_up
from valgrind_lsp.views.terminal import plain
from valgrind_lsp.views.tree import Brief, Node

MAX_PATHS = 3
MAX_CALLERS = 4
WIDTH, HEIGHT = 64, 10

_EIGHTHS = " ▁▂▃▄▅▆▇█"


class FileHeap(FileView):
    @cached_property
    def _heap(self) -> Heap:
        assert self.result.heap
        return self.result.heap

    def _sites(self, heap: Heap) -> dict[int, Site]:
        return {
            s.location.line: s for s in heap.sites if s.location and s.location.path == self.path
        }

    def _hints(self, threshold_percent: float) -> Iterator[Label]:
        heap, whole = self._heap, max(held_then(self._heap), 1)
        for line, site in self._sites(heap).items():
            # DHAT's lines matter even where they hold nothing at the peak.
            if site.usage is None and 100 * site.bytes < threshold_percent * whole:
                continue
            parts = [
                counted(site.usage.blocks, "block")
                if site.usage
                else rough_percent(site.bytes, whole),
                f"{rough_bytes(site.bytes)} {moment_of(heap, briefly=True)}",
                "stale" if self.stale else arrow(site.bytes, self._bytes_before(line)),
            ]
            yield Label(line, " · ".join(filter(None, parts)), site.bytes / whole)

    def _lenses(self) -> Iterator[Label]:
        for definition in self._definitions:
            if held := self._held_by(definition):
                share = rough_percent(held, held_then(self._heap))
                yield Label(definition.first_line, f"{share} of the heap · {rough_bytes(held)}")

    def _hover(self, line: int) -> Iterator[str]:
        if site := self._sites(self._heap).get(line):
            yield from self._site_hover(line, site)
            return
        for definition in (each for each in self._definitions if each.name_line == line):
            if held := self._held_by(definition):
                yield f"{self._lead(held)}, allocated in this function and what it calls."

    def _site_hover(self, line: int, site: Site) -> Iterator[str]:
        trend = clause(site.bytes, self._bytes_before(line), self.previous)
        yield f"{self._lead(site.bytes)}{trend}."
        if usage := site.usage:
            life = lifetime_in_words(self._heap, usage.mean_lifetime)
            accesses = f" {usage.read:,} bytes were read and {usage.written:,} written."
            yield (
                f"In the whole run it allocated {counted(usage.bytes, 'byte')} in "
                f"{counted(usage.blocks, 'block')}, which lived for {life} on average."
                f"{accesses if self._heap.counts_accesses else ''}"
            )
        by_callers: Counter[tuple[str, ...]] = Counter()
        for holder in site.holders:
            by_callers[self._callers(holder)] += holder.bytes
        paths = [
            f"- {counted(held, 'byte')}{' in all' if site.usage else ''} from {' ← '.join(callers)}"
            for callers, held in by_callers.most_common(MAX_PATHS)
            if callers
        ]
        if paths:
            yield "\n".join(paths)

    def _lead(self, held: int) -> str:
        heap = self._heap
        share = rough_percent(held, held_then(heap))
        return f"**{share} of the heap {moment_of(heap)}** ({held:,} of {held_then(heap):,} bytes)"

    def _callers(self, holder: Holder) -> tuple[str, ...]:
        """The user's functions that led to the line, the innermost first."""
        own = [
            (function_of(frame), frame.location)
            for frame in without_start_up(holder.stack)
            if frame.location and frame.location.path.is_relative_to(self.result.root)
        ]
        places = [place for _, place in own]
        start = places.index(holder.location) + 1 if holder.location in places else 0
        return tuple(
            markdown.link(markdown.code(name), self.follow(place))
            for name, place in own[start : start + MAX_CALLERS]
        )

    def _bytes_before(self, line: int) -> int | None:
        earlier, was = self.previous.heap if self.previous else None, self._line_before(line)
        if earlier is None or was is None or held_then(self._heap) != self._heap.peak:
            return None
        return self._sites(earlier).get(was, Site(None, 0)).bytes

    def _held_by(self, definition: Definition) -> int:
        heap, lines = self._heap, definition.lines
        own = sum(site.bytes for line, site in self._sites(heap).items() if line in lines)
        # DHAT's call paths count the bytes of the whole run, not those held at the peak.
        through = sum(
            holder.bytes
            for site in (heap.sites if heap.is_sampled else ())
            for holder in site.holders
            if any(frame.path == self.path and frame.line in lines for frame in holder.stack)
        )
        return max(own, through)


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
        yield Text.assemble((f"{labels.get(row, ''):>{margin}} │", "dim"), (cells, "green"))
    yield Text(f"{'':>{margin}} └{'─' * WIDTH}", "dim")
    what = "heap and stack" if any(each.stack for each in heap.snapshots) else "heap"
    end = time_in_words(heap, heap.duration)
    yield plain(f"{'':>{margin}}  {what}{end:>{WIDTH - len(what)}}", "dim")
    yield Text()


class HeapPresenter(Presenter[Heap]):
    def headline(self, heap: Heap) -> str:
        return peak_in_words(heap)

    def views(
        self, result: Result, heap: Heap, event: str, earlier: Result | None
    ) -> Iterator[View]:
        sites = partial(site_nodes, result, heap)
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
        if heap.is_sampled:
            yield from _chart(heap)
        yield plain(f"{capitalised(peak_in_words(heap))}. Held {moment_of(heap)}:", "bold")
        sites = in_order(heap)
        for node in map(Node.numbered, site_nodes(result, heap, top)[:top]):
            yield Text.assemble("  ", plain(node.label, "bold"), "  ", plain(node.description))
            if node.location and node.location.path in result.texts:
                source = line_at(result.texts[node.location.path], node.location.line)
                yield plain(f"      {' '.join(source.split())[:100]}", "cyan")
        if rest := sites[top:]:
            held = sum(site.bytes for site in rest)
            yield plain(
                f"  {len(rest):,} more  {held:,} B · {percent(held, held_then(heap))}", "dim"
            )
        yield Text()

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
