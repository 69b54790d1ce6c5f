"""Charge each allocation to the user's line, and find the lines that deserve a remark."""

from collections.abc import Iterator
from dataclasses import replace
from functools import reduce
from operator import add

from valgrind_lsp.findings.ownership import Ownership, is_library_frame
from valgrind_lsp.findings.placing import Texts
from valgrind_lsp.findings.wrappers import frames_to_skip
from valgrind_lsp.model.finding import Fault, Focus, Severity, Shape
from valgrind_lsp.model.stack import Frame, Location, Stack
from valgrind_lsp.model.words import counted
from valgrind_lsp.source.text import line_at
from valgrind_lsp.tools.heap.model import Heap, Holder, Site, Usage, sites_of
from valgrind_lsp.workspace.folders import digest

MANY_BLOCKS = 100
SHORT_LIFE = 2000  # Instructions; allocating and freeing a block takes about 150.
SHORT_MICROSECONDS = 10  # The threshold that Rust's `dhat` crate gives its own viewer.
_SHORT_SHARE = 0.01  # Of the whole run.


def charged(heap: Heap, ownership: Ownership, texts: Texts) -> Heap:
    raw = heap.stacks()
    stacks = list(map(ownership.resolved_stack, raw))
    is_foreign = not any(ownership.owns(frame) for stack in stacks for frame in stack)
    places: dict[Stack, tuple[Stack, Location | None]] = {}
    for before, stack, skip in zip(
        raw, stacks, frames_to_skip(stacks, ownership, texts), strict=True
    ):
        is_own = is_foreign or any(map(ownership.owns, stack))
        places[before] = stack, ownership.location(stack, skip) if is_own else None

    lines = {at for _, at in places.values() if at and ownership.owns_path(at.path)}
    codes = {at: line_at(texts.get(at.path) or "", at.line).split() for at in lines}
    heap = replace(heap, line_keys={at: digest(*code) for at, code in codes.items() if code})

    def placed(holders: tuple[Holder, ...]) -> tuple[Holder, ...]:
        return tuple(Holder(holder.bytes, *places[holder.stack]) for holder in holders)

    if heap.is_sampled:
        snapshots = (
            s if s.holders is None else replace(s, holders=placed(s.holders))
            for s in heap.snapshots
        )
        return at_snapshot(replace(heap, snapshots=tuple(snapshots)), None)
    by_origin: dict[object, list[Site]] = {}
    for site in (replace(site, holders=placed(site.holders)) for site in heap.sites):
        by_origin.setdefault(site.holders[0].origin, []).append(site)
    sites = [joined(alike[0].holders[0].location, alike) for alike in by_origin.values()]
    sites.sort(key=lambda site: (-site.bytes, -site.usage.bytes if site.usage else 0))
    return replace(heap, sites=tuple(sites))


def at_snapshot(heap: Heap, index: int | None) -> Heap:
    """With no index, the largest that has call paths. Massif marks a peak only on a `free`."""
    detailed = [i for i, each in enumerate(heap.snapshots) if each.holders is not None]
    if index is None:
        index = max(detailed, key=lambda i: heap.snapshots[i].heap, default=None)
    holders = None if index is None else heap.snapshots[index].holders
    return replace(heap, shown=index, sites=sites_of(holders or ()))


def advice(heap: Heap, ownership: Ownership) -> Iterator[Fault]:
    for site in heap.sites:
        usage, location = site.usage, site.location
        if not (usage and usage.blocks and location and ownership.owns_path(location.path)):
            continue
        amount = f"{counted(usage.bytes, 'byte')} in {counted(usage.blocks, 'block')}"
        if heap.counts_accesses and usage.bytes and not usage.read and not usage.written:
            yield _hint(
                "HeapNeverUsed", f"Allocates {amount}, and never reads or writes them", site
            )
        elif usage.blocks >= MANY_BLOCKS and is_short_lived(heap, usage):
            each = f"each lives about {lifetime_in_words(heap, usage.mean_lifetime)}"
            yield _hint("HeapShortLived", f"Allocates {amount}, and {each}", site)


def is_short_lived(heap: Heap, usage: Usage) -> bool:
    limit = SHORT_LIFE if heap.time_unit == "i" else SHORT_MICROSECONDS
    return usage.mean_lifetime <= min(limit, _SHORT_SHARE * heap.duration)


def lifetime_in_words(heap: Heap, time: int) -> str:
    return counted(time, "instruction") if heap.time_unit == "i" else f"{time:,} {heap.time_unit}"


def joined(location: Location | None, sites: list[Site]) -> Site:
    holders = sorted((holder for site in sites for holder in site.holders), key=lambda h: -h.bytes)
    usages = [site.usage for site in sites if site.usage]
    usage = reduce(add, usages) if usages else None
    return Site(location, sum(site.bytes for site in sites), tuple(holders), usage)


def _hint(kind: str, message: str, site: Site) -> Fault:
    stack = site.holders[0].stack
    if stack and not is_library_frame(stack[0]):  # Newer versions leave the allocator out.
        stack = (Frame("malloc"), *stack)
    skip = next((i for i, frame in enumerate(stack) if frame.location == site.location), 0)
    return Fault(kind, Severity.HINT, message, stack, focus=Focus(Shape.CALL), skip=skip)
