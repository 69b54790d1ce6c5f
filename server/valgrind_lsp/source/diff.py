"""The lines that two texts have in common, in time and memory that stay near linear."""

from collections.abc import Iterator, Sequence
from itertools import islice
from typing import NamedTuple

from rapidfuzz.distance import Indel, Postfix, Prefix

MAX_EXACT_PAIRS = 10_000**2  # An exact diff keeps one bit for each pair of lines.

Lines = Sequence[str | bytes]

_SAMPLES = 12
_VOTES = 3


class Block(NamedTuple):
    old_start: int
    new_start: int
    size: int


def matching_blocks(old: Lines, new: Lines) -> list[Block]:
    """In order. The last is empty, and lies at the end of both."""
    found = (block for block in _blocks(old, new, 0, 0) if block.size)
    return [*found, Block(len(old), len(new), 0)]


def _blocks(old: Lines, new: Lines, old_at: int, new_at: int) -> Iterator[Block]:
    start = Prefix.similarity(old, new)
    yield Block(old_at, new_at, start)
    old, new, old_at, new_at = old[start:], new[start:], old_at + start, new_at + start
    end = Postfix.similarity(old, new)
    old, new = old[: len(old) - end], new[: len(new) - end]
    if len(old) * len(new) <= MAX_EXACT_PAIRS:
        for old_start, new_start, size in Indel.opcodes(old, new).as_matching_blocks():
            yield Block(old_at + old_start, new_at + new_start, size)
    else:
        old_cut, new_cut = _cut(old, new)
        yield from _blocks(old[:old_cut], new[:new_cut], old_at, new_at)
        yield from _blocks(old[old_cut:], new[new_cut:], old_at + old_cut, new_at + new_cut)
    yield Block(old_at + len(old), new_at + len(new), end)


def _cut(old: Lines, new: Lines) -> tuple[int, int]:
    """Where to divide both: at a line that the new text has just once, or else in the middle."""
    third = len(old) // 3
    samples = range(third + 1, 2 * third, third // _SAMPLES + 1)
    unique = ((at, new.index(old[at])) for at in samples if new.count(old[at]) == 1)
    # The median shift outvotes a line that was moved far away.
    cuts = sorted(islice(unique, _VOTES), key=lambda cut: cut[1] - cut[0])
    return cuts[len(cuts) // 2] if cuts else (len(old) // 2, len(new) // 2)
