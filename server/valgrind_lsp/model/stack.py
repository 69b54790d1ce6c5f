"""Places in a program. Lines count from 1, as in Valgrind's reports."""

import re
from dataclasses import dataclass
from pathlib import Path

_VALGRIND_SOURCE = re.compile(r"vg_(replace_\w+|preloaded)\.c|(hg|drd)_\w*intercepts\.c")


@dataclass(frozen=True, slots=True, order=True)
class Location:
    path: Path
    line: int


@dataclass(frozen=True, slots=True)
class Frame:
    function: str | None = None
    object: str | None = None
    path: Path | None = None  # Relative where the debug information is, as in glibc.
    line: int | None = None

    @property
    def location(self) -> Location | None:
        return Location(self.path, self.line) if self.path and self.line else None

    @property
    def is_valgrind(self) -> bool:
        """Whether this is Valgrind's stand-in for `malloc`, `memcpy`, `pthread_create` or such."""
        if self.object:
            return "vgpreload_" in self.object
        return bool(self.path and _VALGRIND_SOURCE.fullmatch(self.path.name))


Stack = tuple[Frame, ...]  # Innermost first.
