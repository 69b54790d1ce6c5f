"""Follow lines from one version of a text to another."""

import re
from bisect import bisect_right
from dataclasses import dataclass
from functools import lru_cache

from valgrind_lsp.source.diff import Block, matching_blocks
from valgrind_lsp.source.text import split_lines, with_newlines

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
        self._old_lines, self._last = len(old), len(new)
        self._blocks = [Block(0, 0, 0), *matching_blocks(old, new)]
        self.is_identity = old == new

    def __getitem__(self, line: int) -> MovedLine:
        if not 0 < line <= self._old_lines:
            return MovedLine(self._last, changed=True)
        after = bisect_right(self._blocks, line - 1, key=lambda block: block.old_start)
        block, following = self._blocks[after - 1 : after + 1]
        moved = block.new_start + line - block.old_start
        if line <= block.old_start + block.size:
            return MovedLine(moved, changed=False)
        gap_end = max(following.new_start, block.new_start + block.size + 1)
        return MovedLine(min(moved, gap_end, self._last), changed=True)


@lru_cache(maxsize=64)
def line_map(before: str, after: str) -> LineMap:
    return LineMap(before, after)


def _comparable(text: str, is_garbled: bool) -> tuple[str, ...]:
    if text.isascii():
        return split_lines(text)
    text = with_newlines(text)
    if is_garbled:
        text = _FOREIGN.sub("", text)
    # An editor may decode a Latin-1 comment better than we did, or keep a byte-order mark.
    return tuple(text.encode("ascii", "ignore").decode().split("\n"))
