"""A heap's call paths as a flame graph, and as a differential one beside an earlier run."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field

from valgrind_lsp.analysis.heap_changes import Pair, amount_of
from valgrind_lsp.model.heap import Holder, Site
from valgrind_lsp.present.heap_nodes import origin_in_words
from valgrind_lsp.present.stacks import without_start_up

_THINNEST = 0.002  # Of the whole width.
_DEEPEST = 40
_MANY_PATHS = "(many call paths)"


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
