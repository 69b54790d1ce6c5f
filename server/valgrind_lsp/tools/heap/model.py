"""Heap use: massif's samples over time, and DHAT's exact account of each allocation site."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Self

from msgspec import Struct

from valgrind_lsp.model.measurement import Measurement, Move
from valgrind_lsp.model.names import is_runtime
from valgrind_lsp.model.notes import LargestTest, LinesNotAtPeak, NoCallPaths, Note, PeakIsSampled
from valgrind_lsp.model.stack import Frame, Location, Stack, moved_stack


class Holder(Struct, frozen=True):
    """Bytes that one call path holds."""

    bytes: int
    stack: Stack  # Innermost first. Empty for places below massif's threshold.
    location: Location | None = None  # The user's line that is charged.

    @property
    def frame(self) -> Frame | None:
        """The one that is charged: that of its line, or else the first with a telling name."""
        if at := self.location:  # A report from elsewhere may name its file by a relative path.
            there = (f for f in self.stack if f.path and f.line == at.line)
            return next((f for f in there if f.path and f.path.name == at.path.name), None)
        callers = [frame for frame in self.stack if not frame.is_valgrind]
        # A container allocates for its caller, so its name says little.
        named = (f for f in callers if f.function and not is_runtime(f.function))
        return next(named, callers[0] if callers else None)

    @property
    def origin(self) -> Location | str | None:
        """Holders with the same origin make one site."""
        if self.location:
            return self.location
        frame = self.frame
        return (frame.function or frame.object) if frame else None


@dataclass(frozen=True, slots=True)
class Snapshot:
    time: int
    heap: int
    extra: int  # The allocator's own overhead.
    stack: int
    holders: tuple[Holder, ...] | None = None  # None if massif recorded no call paths for it.

    @property
    def total(self) -> int:
        return self.heap + self.extra + self.stack


@dataclass(frozen=True, slots=True)
class Usage:
    """DHAT's account of the blocks from one place."""

    blocks: int
    bytes: int
    peak_bytes: int  # When the whole heap was largest.
    lifetime: int  # Summed over the blocks.
    read: int
    written: int

    @property
    def mean_lifetime(self) -> int:
        return self.lifetime // max(self.blocks, 1)

    def __add__(self, other: "Usage") -> "Usage":
        return Usage(*(getattr(self, name) + getattr(other, name) for name in self.__slots__))


@dataclass(frozen=True, slots=True)
class Site:
    """A line that allocates, or a function if no line of the user's did."""

    location: Location | None  # None for what no line of the user's caused.
    bytes: int  # Held at one moment: the peak, or a chosen snapshot.
    holders: tuple[Holder, ...] = ()  # The largest first.
    usage: Usage | None = None

    @property
    def frame(self) -> Frame | None:
        return self.holders[0].frame if self.holders else None


@dataclass(frozen=True, slots=True)
class Heap(Measurement):
    kind = "heap"

    time_unit: str  # `i` for instructions, `ms`, `µs`, or `B` for bytes allocated and freed.
    peak: int
    sites: tuple[Site, ...]  # At the peak, the largest first.
    snapshots: tuple[Snapshot, ...] = ()  # Massif's; DHAT has none, and its peak is exact.
    shown: int | None = None  # The snapshot that `sites` comes from.
    duration: int = 0
    target: str = ""  # Whose heap it is.
    largest_of: int = 1  # How many tests' heaps it was chosen from.
    counts_accesses: bool = True  # Rust's `dhat` crate sees no reads or writes.
    # A digest of each allocating line's text, by which a later run finds the line again.
    line_keys: Mapping[Location, str] = field(default_factory=dict)

    @property
    def is_sampled(self) -> bool:
        return bool(self.snapshots)

    @classmethod
    def merged(cls, parts: Sequence[Self]) -> Self:
        """Heaps of separate runs never coexist, so the largest stands for them all."""
        largest = max(parts, key=lambda heap: heap.peak)
        return replace(largest, largest_of=sum(heap.largest_of for heap in parts))

    def moved(self, move: Move) -> Self:
        def place(at: Location | None) -> Location | None:
            return at.moved(move) if at else None

        heap = self.with_stacks(lambda stack: moved_stack(stack, lambda at: at.moved(move)), place)
        return replace(heap, line_keys={at.moved(move): key for at, key in self.line_keys.items()})

    def with_stacks(
        self,
        change: Callable[[Stack], Stack],
        place: Callable[[Location | None], Location | None] = lambda at: at,
    ) -> Self:
        def held(holders: tuple[Holder, ...]) -> tuple[Holder, ...]:
            return tuple(Holder(h.bytes, change(h.stack), place(h.location)) for h in holders)

        sites = (
            replace(s, location=place(s.location), holders=held(s.holders)) for s in self.sites
        )
        snapshots = (
            replace(s, holders=held(s.holders)) if s.holders else s for s in self.snapshots
        )
        return replace(self, sites=tuple(sites), snapshots=tuple(snapshots))

    def stacks(self) -> list[Stack]:
        groups = (*(s.holders or () for s in self.snapshots), *(s.holders for s in self.sites))
        return list(dict.fromkeys(holder.stack for holders in groups for holder in holders))

    def paths(self) -> set[Path]:
        return {site.location.path for site in self.sites if site.location}

    def notes(self) -> Iterator[Note]:
        if self.largest_of > 1:
            yield LargestTest(self.target, self.largest_of)
        if not self.is_sampled:
            return
        yield PeakIsSampled()
        if self.shown is None:
            yield NoCallPaths()
        elif (held := self.snapshots[self.shown].heap) < self.peak:
            yield LinesNotAtPeak(held)


def sites_of(holders: tuple[Holder, ...]) -> tuple[Site, ...]:
    by_origin: dict[object, list[Holder]] = {}
    for holder in sorted(holders, key=lambda holder: -holder.bytes):
        by_origin.setdefault(holder.origin, []).append(holder)
    sites = (
        Site(held[0].location, sum(h.bytes for h in held), tuple(held))
        for held in by_origin.values()
    )
    return tuple(sorted((site for site in sites if site.bytes), key=lambda site: -site.bytes))
