"""Follow lines from one version of a text to another."""

import re
from bisect import bisect_right
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import lru_cache
from itertools import compress, count
from operator import ne
from typing import NamedTuple

from valgrind_lsp.source.text import split_lines, with_newlines

MAX_EXACT_PAIRS = 10_000**2  # An exact diff keeps one bit for each pair of lines.

Lines = Sequence[str | bytes]

_SAMPLES = 16

UNDECODED = "\ufffd"  # Stands for bytes that are not UTF-8.

# In Shift JIS, GBK and Big5, the second byte of a character may look like an ASCII one.
_FOREIGN = re.compile(r"[^\0-\x7f\ufeff][0-9@-~]*")


class Block(NamedTuple):
    old_start: int
    new_start: int
    size: int


def matching_blocks(old: Lines, new: Lines) -> list[Block]:
    """In order. The last is empty, and lies at the end of both."""
    found = (block for block in _blocks(old, new, 0, 0) if block.size)
    return [*found, Block(len(old), len(new), 0)]


def _blocks(old: Lines, new: Lines, old_at: int, new_at: int) -> Iterator[Block]:
    from rapidfuzz.distance import Indel  # Slow to load, and `show` compares nothing.

    start = _equal_at_start(old, new, min(len(old), len(new)))
    yield Block(old_at, new_at, start)
    old, new, old_at, new_at = old[start:], new[start:], old_at + start, new_at + start
    end = _equal_at_start(reversed(old), reversed(new), min(len(old), len(new)))
    old, new = old[: len(old) - end], new[: len(new) - end]
    if len(old) * len(new) <= MAX_EXACT_PAIRS:
        for old_start, new_start, size in Indel.opcodes(old, new).as_matching_blocks():
            yield Block(old_at + old_start, new_at + new_start, size)
    else:
        old_cut, new_cut = _cut(old, new)
        yield from _blocks(old[:old_cut], new[:new_cut], old_at, new_at)
        yield from _blocks(old[old_cut:], new[new_cut:], old_at + old_cut, new_at + new_cut)
    yield Block(old_at + len(old), new_at + len(new), end)


def _equal_at_start(old: Iterable[object], new: Iterable[object], most: int) -> int:
    return next(compress(count(), map(ne, old, new)), most)


def _cut(old: Lines, new: Lines) -> tuple[int, int]:
    """Where to divide both: at a line that the new text has just once, or else in the middle."""
    third = len(old) // 3
    samples = {old[at]: at for at in range(third + 1, 2 * third, third // _SAMPLES + 1)}
    found = list(compress(count(), map(samples.__contains__, new)))
    times = Counter(new[at] for at in found)
    cuts = [(samples[new[at]], at) for at in found if times[new[at]] == 1]
    cuts.sort(key=lambda cut: cut[1] - cut[0])  # The median outvotes a line that moved far away.
    return cuts[len(cuts) // 2] if cuts else (len(old) // 2, len(new) // 2)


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
