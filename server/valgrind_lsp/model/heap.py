"""Heap use: massif's samples over time, and DHAT's exact account of each allocation site."""

from dataclasses import dataclass

from msgspec import Struct

from valgrind_lsp.model.stack import Location, Stack


class Holder(Struct, frozen=True):
    """Bytes that one call path holds."""

    bytes: int
    stack: Stack  # Innermost first. Empty for places below massif's threshold.
    location: Location | None = None  # The user's line that is charged.


@dataclass(frozen=True, slots=True)
class Snapshot:
    time: int
    heap: int
    extra: int  # The allocator's own overhead.
    stack: int
    holders: tuple[Holder, ...] | None = None  # None if massif recorded no call paths for it.


@dataclass(frozen=True, slots=True)
class Usage:
    """DHAT's account of the blocks from one place."""

    blocks: int
    bytes: int
    peak_bytes: int  # When the whole heap was largest.
    lifetime: int  # Summed over the blocks.
    read: int
    written: int

    def __add__(self, other: "Usage") -> "Usage":
        return Usage(*(getattr(self, name) + getattr(other, name) for name in self.__slots__))


@dataclass(frozen=True, slots=True)
class Site:
    """A line that allocates."""

    location: Location | None  # None for what no line of the user's caused.
    bytes: int  # Held at one moment: the peak, or a chosen snapshot.
    holders: tuple[Holder, ...] = ()  # The largest first.
    usage: Usage | None = None


@dataclass(frozen=True, slots=True)
class Heap:
    time_unit: str  # `i` for instructions, `ms`, or `B` for bytes allocated and freed.
    peak: int
    sites: tuple[Site, ...]  # At the peak, the largest first.
    snapshots: tuple[Snapshot, ...] = ()  # Massif's; DHAT has none, and its peak is exact.
    shown: int | None = None  # The snapshot that `sites` comes from.
    duration: int = 0

    @property
    def is_sampled(self) -> bool:
        return bool(self.snapshots)


@dataclass(frozen=True, slots=True)
class HeapFile:
    tool: str
    command: tuple[str, ...]
    heap: Heap  # No holder has its location yet.
    complete: bool
    trees_left_out: int = 0


def sites_of(holders: tuple[Holder, ...]) -> tuple[Site, ...]:
    by_line: dict[Location | None, list[Holder]] = {}
    for holder in sorted(holders, key=lambda holder: -holder.bytes):
        by_line.setdefault(holder.location, []).append(holder)
    sites = (Site(at, sum(h.bytes for h in held), tuple(held)) for at, held in by_line.items())
    return tuple(sorted((site for site in sites if site.bytes), key=lambda site: -site.bytes))
