"""Where an OpenMP program's threads spent their time. Times are in nanoseconds."""

from dataclasses import dataclass
from typing import Literal

from valgrind_lsp.model.stack import Location

Activity = Literal["work", "barrier", "lock", "serial"]


@dataclass(frozen=True, slots=True)
class Construct:
    """Something in a region at which threads may wait."""

    kind: str  # barrier, critical, lock, ordered or taskwait
    location: Location | None
    entries: int  # By all threads together.
    waited: tuple[int, ...]  # By thread.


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

    @property
    def threads(self) -> int:
        return len(self.work)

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
class Parallelism:
    duration: int  # Summed over processes, as every time of a region is.
    serial: int
    regions: tuple[Region, ...]  # The longest first.
    lanes: tuple[Lane, ...]
    is_cut: bool = False  # The lanes hold only the start of the run.
