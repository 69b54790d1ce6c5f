"""Places in a program. Lines count from 1, as in Valgrind's reports."""

import re
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from msgspec import Struct

_VALGRIND_SOURCE = re.compile(r"vg_(replace_\w+|preloaded)\.c|(hg|drd)_\w*intercepts\.c")


class Location(Struct, frozen=True, order=True, cache_hash=True):
    path: Path
    line: int

    def moved(self, move: Callable[[Path], Path]) -> "Location":
        return Location(move(self.path), self.line)


@dataclass(frozen=True, slots=True)
class Span:
    """Part of one line, in characters from 0."""

    start: int
    end: int


class Frame(Struct, frozen=True, cache_hash=True):
    function: str | None = None
    object: str | None = None
    path: Path | None = None  # Relative where the debug information is, as in glibc.
    line: int | None = None

    @property
    def location(self) -> Location | None:
        return Location(self.path, self.line) if self.path and self.line else None

    def at(self, location: Location) -> "Frame":
        return Frame(self.function, self.object, location.path, location.line)

    @property
    def is_valgrind(self) -> bool:
        """Whether this is Valgrind's stand-in for `malloc`, `memcpy`, `pthread_create` or such."""
        if self.object:
            return "vgpreload_" in self.object
        return bool(self.path and _VALGRIND_SOURCE.fullmatch(self.path.name))


Stack = tuple[Frame, ...]  # Innermost first.


def moved_stack(stack: Stack, move: Callable[[Location], Location]) -> Stack:
    return tuple(frame.at(move(frame.location)) if frame.location else frame for frame in stack)
