"""Follow lines from one version of a text to another."""

import re
from dataclasses import dataclass
from functools import lru_cache

from rapidfuzz.distance import Indel

from valgrind_lsp.source.text import split_lines

UNDECODED = "\ufffd"  # Stands for bytes that are not UTF-8.

# In Shift JIS, GBK and Big5, the second byte of a character may look like an ASCII one.
_FOREIGN = re.compile(r"[^\0-\x7f\ufeff][0-9@-~]*")


@dataclass(frozen=True, slots=True)
class MovedLine:
    line: int
    changed: bool  # Edited or deleted; `line` is then the nearest to where it was.


class LineMap:
    def __init__(self, before: str, after: str) -> None:
        is_garbled = UNDECODED in before or UNDECODED in after
        old, new = _comparable(before, is_garbled), _comparable(after, is_garbled)
        self._last = len(new)
        self._moved: list[MovedLine] = []
        resume = 0  # Where the new text goes on after the last matching block.
        for old_start, new_start, size in Indel.opcodes(old, new).as_matching_blocks():
            for offset in range(old_start - len(self._moved)):
                line = min(resume + offset, max(new_start - 1, resume), self._last - 1)
                self._moved.append(MovedLine(line + 1, changed=True))
            self._moved += [MovedLine(new_start + i + 1, changed=False) for i in range(size)]
            resume = new_start + size
        self.is_identity = old == new

    def __getitem__(self, line: int) -> MovedLine:
        if 0 < line <= len(self._moved):
            return self._moved[line - 1]
        return MovedLine(self._last, changed=True)


@lru_cache(maxsize=64)
def line_map(before: str, after: str) -> LineMap:
    return LineMap(before, after)


def _comparable(text: str, is_garbled: bool) -> list[bytes]:
    if is_garbled:
        text = _FOREIGN.sub("", text)
    # An editor may decode a Latin-1 comment better than we did, or keep a byte-order mark.
    return [line.encode("ascii", "ignore") for line in split_lines(text)]
