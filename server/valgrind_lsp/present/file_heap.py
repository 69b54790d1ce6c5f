"""A heap profile on the lines of one file."""

from collections.abc import Iterator
from functools import cached_property

from valgrind_lsp.model.heap import Heap, Site
from valgrind_lsp.model.stack import Frame
from valgrind_lsp.model.words import counted, percent
from valgrind_lsp.present import counters, markdown
from valgrind_lsp.present.file_view import FileView, Label
from valgrind_lsp.present.finding_hover import frames_in_markdown
from valgrind_lsp.present.heap_nodes import held_then, moment_of

MAX_PATHS = 3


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
        earlier = self.previous.heap if self.previous and held_then(heap) == heap.peak else None
        for line, site in self._sites(heap).items():
            # DHAT's lines matter even where they hold nothing at the peak.
            if site.usage is None and 100 * site.bytes < threshold_percent * whole:
                continue
            was = self._line_before(line)
            before = (
                self._sites(earlier).get(was, Site(None, 0)).bytes
                if earlier and was is not None
                else None
            )
            parts = [
                f"{site.bytes:,} B {moment_of(heap).replace(' the', '')}",
                counted(site.usage.blocks, "block") if site.usage else percent(site.bytes, whole),
                "stale" if self.stale else counters.change(site.bytes, before),
            ]
            yield Label(line, " · ".join(filter(None, parts)), site.bytes / whole)

    def _lenses(self) -> Iterator[Label]:
        heap = self._heap
        holders = [holder for site in heap.sites for holder in site.holders if heap.is_sampled]
        for definition in self._definitions:
            lines = range(definition.first_line, definition.last_line + 1)
            own = sum(site.bytes for line, site in self._sites(heap).items() if line in lines)
            through = sum(
                holder.bytes
                for holder in holders
                if any(frame.path == self.path and frame.line in lines for frame in holder.stack)
            )
            if held := max(own, through):
                text = f"Heap {moment_of(heap)}: {held:,} B ({percent(held, held_then(heap))})"
                if own != held:
                    text += f" · {own:,} B by its own lines"
                yield Label(definition.first_line, text)

    def _hover(self, line: int) -> Iterator[str]:
        heap = self._heap
        if (site := self._sites(heap).get(line)) is None:
            return
        is_sampled_peak = heap.is_sampled and held_then(heap) == heap.peak
        sampled = ", the largest that massif sampled" if is_sampled_peak else ""
        yield (
            f"**Heap** ({markdown.escaped(self.result.tool)}): this line holds {site.bytes:,} "
            f"bytes {moment_of(heap)}, of {held_then(heap):,}{sampled}."
        )
        if usage := site.usage:
            rows = {
                "Blocks": usage.blocks,
                "Bytes in all": usage.bytes,
                "Bytes at the peak": usage.peak_bytes,
                "Average lifetime, in instructions": usage.lifetime // max(usage.blocks, 1),
                "Bytes read": usage.read,
                "Bytes written": usage.written,
            }
            yield markdown.table(
                ["", "Count"], "lr", ([name, f"{n:,}"] for name, n in rows.items())
            )
        for holder in (holder for holder in site.holders[:MAX_PATHS] if holder.stack):
            yield f"**{holder.bytes:,} bytes{' in all' if site.usage else ''} through**"
            yield frames_in_markdown(holder.stack, self.result.root, self._followed)

    def _followed(self, frame: Frame) -> Frame:
        return frame.at(self.follow(frame.location)) if frame.location else frame
