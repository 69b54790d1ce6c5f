"""The lines that two texts have in common, in time and memory that stay near linear."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from itertools import compress, count, takewhile
from operator import eq
from typing import NamedTuple

MAX_EXACT_PAIRS = 10_000**2  # An exact diff keeps one bit for each pair of lines.

Lines = Sequence[str | bytes]

_SAMPLES = 16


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

    start = _equal_at_start(old, new)
    yield Block(old_at, new_at, start)
    old, new, old_at, new_at = old[start:], new[start:], old_at + start, new_at + start
    end = _equal_at_start(reversed(old), reversed(new))
    old, new = old[: len(old) - end], new[: len(new) - end]
    if len(old) * len(new) <= MAX_EXACT_PAIRS:
        for old_start, new_start, size in Indel.opcodes(old, new).as_matching_blocks():
            yield Block(old_at + old_start, new_at + new_start, size)
    else:
        old_cut, new_cut = _cut(old, new)
        yield from _blocks(old[:old_cut], new[:new_cut], old_at, new_at)
        yield from _blocks(old[old_cut:], new[new_cut:], old_at + old_cut, new_at + new_cut)
    yield Block(old_at + len(old), new_at + len(new), end)


def _equal_at_start(old: Iterable[object], new: Iterable[object]) -> int:
    return sum(takewhile(bool, map(eq, old, new)))


def _cut(old: Lines, new: Lines) -> tuple[int, int]:
    """Where to divide both: at a line that the new text has just once, or else in the middle."""
    third = len(old) // 3
    samples = {old[at]: at for at in range(third + 1, 2 * third, third // _SAMPLES + 1)}
    found = list(compress(count(), map(samples.__contains__, new)))
    times = Counter(new[at] for at in found)
    cuts = [(samples[new[at]], at) for at in found if times[new[at]] == 1]
    cuts.sort(key=lambda cut: cut[1] - cut[0])  # The median outvotes a line that moved far away.
    return cuts[len(cuts) // 2] if cuts else (len(old) // 2, len(new) // 2)
