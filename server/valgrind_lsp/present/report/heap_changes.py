"""What got better and worse in a heap since an earlier run."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from valgrind_lsp.analysis.heap_changes import Pair, amount_of, paired_by_function
from valgrind_lsp.model.heap import Heap
from valgrind_lsp.model.result import Result
from valgrind_lsp.present.heap_nodes import origin_in_words
from valgrind_lsp.present.report.heap_flame import Bar, flame
from valgrind_lsp.present.report.heap_tables import site_entry
from valgrind_lsp.present.report.parts import Place, place_at

MAX_CHANGES = 100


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

    def of_line(pair: Pair) -> Change:
        before, after = map(amount_of, pair)
        if pair.after:
            entry = site_entry(result, pair.after, ())
            return Change(entry.name, entry.place, before, after)
        assert pair.before
        place = place_at(pair.before.location, earlier).text
        name = origin_in_words(pair.before.frame)
        return Change(name, Place(f"was {place}" if place else ""), before, after)

    def of_function(group: list[Pair]) -> Change:
        site = next(site for pair in group for site in reversed(pair) if site)
        name = site.location.path.name if site.location else ""
        return _summed(origin_in_words(site.frame), Place(name), group)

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
    return sorted(moved, key=lambda change: -abs(change.after - change.before))[:MAX_CHANGES]
