"""What got better and worse in a heap since an earlier run, as a table and as a flame graph."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from difflib import SequenceMatcher
from itertools import zip_longest
from pathlib import Path
from typing import NamedTuple

from valgrind_lsp.model.result import Result
from valgrind_lsp.tools.heap.model import Heap, Holder, Site
from valgrind_lsp.tools.heap.nodes import NameOf, names_of, origin_in_words
from valgrind_lsp.views.html import Entry, Place, code_at, place_at
from valgrind_lsp.views.stacks import without_start_up
from valgrind_lsp.workspace.workspace import label

_THINNEST = 0.002  # Of the whole width.
_DEEPEST = 40
_MANY_PATHS = "(many call paths)"

MAX_CHANGES = 100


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
        # A function whose signature changed is the same function.
        name = origin_in_words(frame) if at else frame and (frame.function or frame.object)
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


@dataclass(slots=True)
class Bar:
    name: str
    before: int = 0
    after: int = 0
    children: dict[str, "Bar"] = field(default_factory=dict)

    @property
    def weight(self) -> int:
        """With both runs' bytes, what is gone and what is new both have a bar."""
        return self.before + self.after


def flame(pairs: Iterable[Pair]) -> Bar:
    root = Bar("all")
    for pair in pairs:
        # A baseline keeps only a site's largest paths. The others must not look new.
        is_whole = all(_has_every_path(site) for site in pair if site)
        for names, size in _paths(pair.before, is_whole):
            for bar in _bars_along(root, names):
                bar.before += size
        for names, size in _paths(pair.after, is_whole):
            for bar in _bars_along(root, names):
                bar.after += size
    _prune(root, _THINNEST * root.weight)
    return root


def _has_every_path(site: Site) -> bool:
    return sum(holder.bytes for holder in site.holders) == amount_of(site)


def _paths(site: Site | None, is_whole: bool) -> Iterator[tuple[list[str], int]]:
    if site and is_whole:
        yield from ((_names(holder), holder.bytes) for holder in site.holders)
    elif site:
        yield [_MANY_PATHS, origin_in_words(site.frame)], amount_of(site)


def _names(holder: Holder) -> list[str]:
    """From the outermost caller to the function that is charged."""
    stack, charged = without_start_up(holder.stack), holder.frame
    frames = stack[stack.index(charged) :] if charged in stack else ()
    names = [origin_in_words(frame) for frame in reversed(frames)] or [origin_in_words(charged)]
    return names if len(names) <= _DEEPEST else [*names[: _DEEPEST - 2], "…", names[-1]]


def _bars_along(bar: Bar, names: list[str]) -> Iterator[Bar]:
    yield bar
    for name in names:
        bar = bar.children.setdefault(name, Bar(name))
        yield bar


def _prune(bar: Bar, least: float) -> None:
    widest = sorted(bar.children.values(), key=lambda child: -child.weight)
    bar.children = {child.name: child for child in widest if child.weight > least}
    for child in bar.children.values():
        _prune(child, least)


@dataclass(frozen=True, slots=True)
class Change:
    name: str
    place: Place
    before: int
    after: int


@dataclass(frozen=True, slots=True)
class HeapChanges:
    peak: Change
    total: Change | None  # DHAT's bytes in all.
    functions: Sequence[Change]  # The largest changes first.
    lines: Sequence[Change]
    flame: Bar


def heap_changes(result: Result, heap: Heap, earlier: Result | None) -> HeapChanges | None:
    if earlier is None or earlier.heap is None or earlier.tool != result.tool:
        return None
    groups = paired_by_function(heap, result.root, earlier.heap, earlier.root)
    pairs = [pair for group in groups for pair in group]

    name_of = names_of(site.frame for pair in pairs for site in pair if site)

    def of_line(pair: Pair) -> Change:
        before, after = map(amount_of, pair)
        if pair.after:
            entry = site_entry(result, pair.after, (), name_of)
            return Change(entry.name, entry.place, before, after)
        assert pair.before
        place = place_at(pair.before.location, earlier).text
        name = name_of(pair.before.frame)
        return Change(name, Place(f"was {place}" if place else ""), before, after)

    def of_function(group: list[Pair]) -> Change:
        site = next(site for pair in group for site in reversed(pair) if site)
        name = site.location.path.name if site.location else ""
        return _summed(name_of(site.frame), Place(name), group)

    return HeapChanges(
        Change("Peak", Place(), earlier.heap.peak, heap.peak),
        None if heap.is_sampled else _summed("Allocated in all", Place(), pairs),
        _largest(map(of_function, groups)),
        _largest(map(of_line, pairs)),
        flame(pairs),
    )


def _summed(name: str, place: Place, pairs: Sequence[Pair]) -> Change:
    before = sum(amount_of(pair.before) for pair in pairs)
    return Change(name, place, before, sum(amount_of(pair.after) for pair in pairs))


def _largest(changes: Iterable[Change]) -> list[Change]:
    moved = (change for change in changes if change.before != change.after)
    ordered = sorted(moved, key=lambda change: -abs(change.after - change.before))
    if rest := ordered[MAX_CHANGES:]:
        before, after = sum(each.before for each in rest), sum(each.after for each in rest)
        ordered[MAX_CHANGES:] = [Change(f"{len(rest):,} more", Place(), before, after)]
    return ordered


def site_entry(result: Result, site: Site, figures: Sequence[int], name_of: NameOf) -> Entry:
    """Named by its source line, or by its function if the source is not here."""
    frame, at = site.frame, site.location
    function = (frame.function or "") if frame else ""
    place = place_at(at, result)
    if not at and frame and frame.function:
        place = Place(Path(frame.object or frame.path or "").name)
    code = code_at(result, at) if at else ""
    return Entry(code or name_of(frame), place, figures, function)
