"""Which sites of a heap are the same in two runs, perhaps of two checkouts."""

from collections import defaultdict
from collections.abc import Iterator
from difflib import SequenceMatcher
from itertools import zip_longest
from pathlib import Path
from typing import NamedTuple

from valgrind_lsp.model.heap import Heap, Site
from valgrind_lsp.workspace.workspace import label


class Pair(NamedTuple):
    before: Site | None
    after: Site | None


def amount_of(site: Site | None) -> int:
    """What its call paths add up to: DHAT's bytes in all, or massif's bytes at the peak."""
    if site is None:
        return 0
    return site.usage.bytes if site.usage else site.bytes


def paired_by_function(now: Heap, root: Path, earlier: Heap, old_root: Path) -> list[list[Pair]]:
    """The sites of each function, beside what they were."""
    before, after = _by_function(earlier, old_root), _by_function(now, root)
    return [
        list(_paired(before[key], after[key], earlier, now))
        for key in dict.fromkeys([*after, *before])
    ]


def _by_function(heap: Heap, root: Path) -> dict[object, list[Site]]:
    groups: dict[object, list[Site]] = defaultdict(list)
    for site in sorted(heap.sites, key=_line):
        frame, at = site.frame, site.location
        name = (frame.function or frame.object) if frame else None
        groups[label(at.path, root) if at else None, name].append(site)
    return groups


def _paired(before: list[Site], after: list[Site], earlier: Heap, now: Heap) -> Iterator[Pair]:
    """A line is known by its text. Lines that gave way to as many others were edited in place."""
    matcher = SequenceMatcher(None, _keys(before, earlier), _keys(after, now), autojunk=False)
    for _, old_start, old_end, new_start, new_end in matcher.get_opcodes():
        old, new = before[old_start:old_end], after[new_start:new_end]
        if len(old) == len(new):
            yield from map(Pair, old, new)
            continue
        for line in sorted({*map(_line, old), *map(_line, new)}):
            on_line = ([site for site in side if _line(site) == line] for side in (old, new))
            yield from (Pair(*sites) for sites in zip_longest(*on_line))


def _keys(sites: list[Site], heap: Heap) -> list[str | int]:
    """Where the source was not known, a line has only its number."""
    return [heap.line_keys.get(s.location, _line(s)) if s.location else 0 for s in sites]


def _line(site: Site) -> int:
    return site.location.line if site.location else 0
