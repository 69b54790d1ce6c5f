"""What the user changed, and how much of it a run left out."""

from dataclasses import dataclass
from pathlib import Path

NOT_REACHED = "NotReached"  # The kind of the finding that marks a `Stretch`.


@dataclass(frozen=True, slots=True)
class Change:
    """Two versions of a file. Line numbers refer to `after`."""

    path: Path
    before: str  # Empty for a new file.
    after: str


@dataclass(frozen=True, slots=True)
class Stretch:
    """Changed lines of one function that did not run, with no other statement between them."""

    path: Path
    lines: tuple[int, ...]
    function: str | None
