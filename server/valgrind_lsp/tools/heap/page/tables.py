"""A heap's sites as tables: all of them, and those that DHAT shows to be wasteful."""

from collections.abc import Sequence
from pathlib import Path

from valgrind_lsp.model.result import Result
from valgrind_lsp.model.words import capitalised, readable_bytes
from valgrind_lsp.tools.heap.model import Heap, Site
from valgrind_lsp.tools.heap.nodes import held_then, moment_of, origin_in_words
from valgrind_lsp.tools.heap.page.plot import time_unit_of
from valgrind_lsp.tools.heap.sites import is_short_lived
from valgrind_lsp.views.html import Entry, Head, Place, SortableTable, code_at, place_at

MAX_SITES = 300
MAX_NOTABLE = 10


def site_table(result: Result, heap: Heap) -> SortableTable:
    heads = [Head(capitalised(moment_of(heap)), "held", held_then(heap), readable_bytes)]
    if any(site.usage for site in heap.sites):
        heads += [
            Head("In all", "ever allocated", shown=readable_bytes),
            Head("Blocks", "allocations made"),
            Head("Lifetime", f"mean, in {time_unit_of(heap)}"),
        ]
        if heap.counts_accesses:
            heads.append(Head("Read", "from the blocks", shown=readable_bytes))
            heads.append(Head("Written", "to the blocks", shown=readable_bytes))

    def figures(site: Site) -> list[int]:
        if not (use := site.usage):
            return [site.bytes]
        row = [site.bytes, use.bytes, use.blocks, use.mean_lifetime, use.read, use.written]
        return row[: len(heads)]

    entries = [site_entry(result, site, figures(site)) for site in heap.sites[:MAX_SITES]]
    return SortableTable("Sites", "Line", heads, entries, len(heap.sites))


def notable_tables(result: Result, heap: Heap) -> list[SortableTable]:
    # What the runtime allocates for itself is not the user's to mend.
    sites = [site for site in heap.sites if site.location] or heap.sites
    used = [(site, site.usage) for site in sites if site.usage]
    if not used:
        return []

    def table(title: str, heads: list[Head], rows: list[tuple[Site, list[int]]]) -> SortableTable:
        largest = sorted(rows, key=lambda row: -row[1][0])[:MAX_NOTABLE]
        entries = [site_entry(result, site, figures) for site, figures in largest]
        return SortableTable(title, "Line", heads, entries, len(entries))

    blocks = Head("Blocks", "allocations made")
    in_all = Head("In all", "ever allocated", shown=readable_bytes)
    often = [(site, [use.blocks, use.bytes]) for site, use in used]
    brief = [(s, [use.blocks, use.mean_lifetime]) for s, use in used if is_short_lived(heap, use)]
    tables = [
        table("Most often allocated", [blocks, in_all], often),
        table("Short-lived", [blocks, Head("Lifetime", f"mean, in {time_unit_of(heap)}")], brief),
    ]
    if heap.counts_accesses:
        unread = [(s, [use.bytes, use.written]) for s, use in used if use.bytes and not use.read]
        written = Head("Written", "to the blocks", shown=readable_bytes)
        tables.append(table("Never read", [in_all, written], unread))
    return tables


def site_entry(result: Result, site: Site, figures: Sequence[int]) -> Entry:
    """Named by its source line, or by its function if the source is not here."""
    frame, at = site.frame, site.location
    function = (frame.function or "") if frame else ""
    place = place_at(at, result)
    if not at and frame and frame.function:
        place = Place(Path(frame.object or frame.path or "").name)
    code = code_at(result, at) if at else ""
    return Entry(code or origin_in_words(frame), place, figures, function)
