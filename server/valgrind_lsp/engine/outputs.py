"""Which differences between two runs' output mean nothing."""

import math
import re

TOLERANCE = 1e-4  # A reduction adds in another order, which rounds differently.

_FRACTION = re.compile(r"(\d+\.\d+(?:[eE][-+]?\d+)?)")
_CLOCK = re.compile(r"(?i)time|elapsed|\d\s*([mnuµ]?s|sec(ond)?s?)\b|/s\b|flop")


def is_about_time(line: str) -> bool:
    return bool(_CLOCK.search(line))


def is_close(one: str, other: str) -> bool:
    these, those = _FRACTION.split(one), _FRACTION.split(other)
    return these[::2] == those[::2] and all(
        math.isclose(float(this), float(that), rel_tol=TOLERANCE, abs_tol=TOLERANCE**2)
        for this, that in zip(these[1::2], those[1::2], strict=True)
    )
