"""Whether a changed program still prints the same."""

import math
import re
from itertools import zip_longest

TOLERANCE = 1e-4  # A reduction adds in another order, which rounds differently.

_FRACTION = re.compile(r"(\d+\.\d+(?:[eE][-+]?\d+)?)")
_CLOCK = re.compile(r"(?i)time|elapsed|\d\s*([mnuµ]?s|sec(ond)?s?)\b|/s\b|flop")


def first_change(original: str, again: str, changed: str) -> str | None:
    """The first line of `original` that `changed` lacks, among those that `again` repeats."""
    outputs = (output.splitlines() for output in (original, again, changed))
    for line, repeat, other in zip_longest(*outputs, fillvalue=""):
        if line == repeat and not _CLOCK.search(line) and not _is_close(line, other):
            return line.strip()[:80] or "nothing more"
    return None


def _is_close(one: str, other: str) -> bool:
    these, those = _FRACTION.split(one), _FRACTION.split(other)
    return these[::2] == those[::2] and all(
        math.isclose(float(this), float(that), rel_tol=TOLERANCE, abs_tol=TOLERANCE**2)
        for this, that in zip(these[1::2], those[1::2], strict=True)
    )
