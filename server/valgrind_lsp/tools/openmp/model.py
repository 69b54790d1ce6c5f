"""Where an OpenMP program's threads spent their time. Times are in nanoseconds."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import zip_longest
from pathlib import Path
from typing import Literal, Self, TypeVar

from valgrind_lsp.formats.result_schema import Activity
from valgrind_lsp.model.measurement import Measurement, Move
from valgrind_lsp.model.notes import Note, TasksShowAsWaiting, TimelineCut, TimesVary
from valgrind_lsp.model.stack import Location


@dataclass(frozen=True, slots=True)
class Construct:
    """Something in a region at which threads may wait."""

    kind: str  # barrier, critical, lock, ordered or taskwait
    location: Location | None
    entries: int  # By all threads together.
    waited: tuple[int, ...]  # By thread.


@dataclass(frozen=True, slots=True)
class Solo:
    """A block that one thread of the team runs."""

    kind: str  # single, master or masked
    location: Location
    elapsed: int


@dataclass(frozen=True, slots=True)
class Region:
    location: Location | None  # Of its directive.
    entries: int
    elapsed: int
    work: tuple[int, ...]  # By thread, as are the next three.
    at_barriers: tuple[int, ...]
    at_locks: tuple[int, ...]
    instructions: tuple[int, ...] = ()  # Only for a static schedule.
    constructs: tuple[Construct, ...] = ()
    has_tasks: bool = False  # Those run inside barriers, so some of its waiting is work.
    solos: tuple[Solo, ...] = ()  # For the advice. A stored result has only that.

    @property
    def threads(self) -> int:
        return len(self.work)

    @property
    def thread_time(self) -> int:
        return sum(self.work) + sum(self.at_barriers) + sum(self.at_locks)

    @property
    def basis(self) -> Literal["instructions", "time"]:
        return "instructions" if self.instructions else "time"

    @property
    def imbalance(self) -> float:
        """The busiest thread over the mean."""
        parts = self.instructions or self.work
        return max(parts) * len(parts) / sum(parts) if sum(parts) > 0 else 1


@dataclass(frozen=True, slots=True)
class Stretch:
    """Waiting lies inside the work that it interrupts."""

    start: int
    end: int
    activity: Activity
    location: Location | None = None


@dataclass(frozen=True, slots=True)
class Lane:
    rank: int | None
    thread: int
    stretches: tuple[Stretch, ...]  # By start, the outer first.


@dataclass(frozen=True, slots=True)
class Parallelism(Measurement):
    kind = "timeline"

    duration: int  # Summed over processes, as every time of a region is.
    serial: int
    regions: tuple[Region, ...]  # The longest first.
    lanes: tuple[Lane, ...]
    is_cut: bool = False  # The lanes hold only the start of the run.

    @classmethod
    def merged(cls, parts: Sequence[Self]) -> Self:
        """One run after another. Times add up in a region that several of them entered."""
        alike: dict[Location | None, list[Region]] = {}
        lanes: dict[tuple[int | None, int], list[Stretch]] = {}
        start = 0
        for part in parts:
            for region in part.regions:
                alike.setdefault(region.location, []).append(region)
            for lane in part.lanes:
                later = (
                    replace(s, start=s.start + start, end=s.end + start) for s in lane.stretches
                )
                lanes.setdefault((lane.rank, lane.thread), []).extend(later)
            start += part.duration
        return cls(
            duration=start,
            serial=sum(part.serial for part in parts),
            regions=tuple(sorted(map(_added, alike.values()), key=lambda each: -each.elapsed)),
            lanes=tuple(Lane(*which, tuple(stretches)) for which, stretches in lanes.items()),
            is_cut=any(part.is_cut for part in parts),
        )

    def moved(self, move: Move) -> Self:
        def moved(items: Iterable[_Located]) -> tuple[_Located, ...]:
            return tuple(
                replace(i, location=i.location.moved(move)) if i.location else i for i in items
            )

        regions = moved(replace(each, constructs=moved(each.constructs)) for each in self.regions)
        lanes = tuple(replace(lane, stretches=moved(lane.stretches)) for lane in self.lanes)
        return replace(self, regions=regions, lanes=lanes)

    def paths(self) -> set[Path]:
        places = [region.location for region in self.regions]
        places += (each.location for region in self.regions for each in region.constructs)
        return {place.path for place in places if place}

    def notes(self) -> Iterator[Note]:
        yield TimesVary(has_instructions=any(region.instructions for region in self.regions))
        if any(region.has_tasks for region in self.regions):
            yield TasksShowAsWaiting()
        if self.is_cut:
            yield TimelineCut()


_Located = TypeVar("_Located", Construct, Region, Stretch)


def _added(regions: Sequence[Region]) -> Region:
    def by_thread(lists: Iterable[tuple[int, ...]]) -> tuple[int, ...]:
        return tuple(map(sum, zip_longest(*lists, fillvalue=0)))

    waits: dict[tuple[str, Location | None], list[Construct]] = {}
    for each in (each for region in regions for each in region.constructs):
        waits.setdefault((each.kind, each.location), []).append(each)
    is_counted = all(region.instructions for region in regions)
    return Region(
        location=regions[0].location,
        entries=sum(region.entries for region in regions),
        elapsed=sum(region.elapsed for region in regions),
        work=by_thread(region.work for region in regions),
        at_barriers=by_thread(region.at_barriers for region in regions),
        at_locks=by_thread(region.at_locks for region in regions),
        instructions=by_thread(region.instructions for region in regions) if is_counted else (),
        constructs=tuple(
            Construct(*which, sum(c.entries for c in alike), by_thread(c.waited for c in alike))
            for which, alike in waits.items()
        ),
        has_tasks=any(region.has_tasks for region in regions),
    )
