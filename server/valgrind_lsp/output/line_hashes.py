"""The fingerprint by which GitHub's code scanning follows a line from one commit to the next.

Its upload action computes the same one, and warns of each result in which the two differ.
"""

import re
from collections import Counter
from collections.abc import Collection
from functools import reduce

_WINDOW = 100  # UTF-16 units from the line's start, without blanks. They run on into later lines.
_BASE = 37
_END = "\uffff" + "\0" * _WINDOW


def line_hashes(text: str, lines: Collection[int]) -> dict[int, str]:
    """Lines with the same window are told apart by their order."""
    dense = re.sub(r"\r\n?", "\n", text).replace(" ", "").replace("\t", "")
    starts = [0, *(newline.end() for newline in re.finditer("\n", dense))]
    dense += _END
    seen, hashes = Counter[bytes](), {}
    for line, start in enumerate(starts[: max(lines, default=0)], 1):
        window = dense[start : start + _WINDOW].encode("utf-16-be")[: 2 * _WINDOW]
        seen[window] += 1
        if line in lines:
            units = (high << 8 | low for high, low in zip(window[::2], window[1::2], strict=True))
            value = reduce(lambda total, unit: (total * _BASE + unit) % 2**64, units)
            hashes[line] = f"{value:x}:{seen[window]}"
    return hashes
