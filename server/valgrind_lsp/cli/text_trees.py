"""A result's trees, printed as far down as they matter."""

from collections.abc import Iterable, Iterator, Sequence
from itertools import islice

from rich.console import Console
from rich.text import Text

from valgrind_lsp.cli.terminal import plain
from valgrind_lsp.present.measurements import ONE_SCREEN, View
from valgrind_lsp.present.tree import ESTIMATE, Node

LINES_PER_ROW = 4  # A tree may have this many lines for each row of a table.
MAX_LOOKAHEAD = 80
LEAST_WEIGHT = 0.01

_STYLES = {"hot": "bold red", "loop": "yellow", "library": "dim"}


def print_trees(console: Console, views: Iterable[View], top: int) -> None:
    has_estimate = False
    for view in views:
        root = view.node
        if view.printed_depth and root.children and (top > ONE_SCREEN or not view.is_detail):
            console.print(
                Text.assemble(plain(root.label, "bold"), "  ", plain(root.description, "dim"))
            )
            rows = _rows(
                root.children(), 1, view.printed_depth, top, into_libraries=view.prints_libraries
            )
            for row in islice(rows, LINES_PER_ROW * top):
                has_estimate |= "≈" in row.plain
                console.print(row)
            console.print()
    if has_estimate:
        console.print(plain(ESTIMATE, "dim"))


def _rows(
    nodes: Sequence[Node], depth: int, deepest: int, top: int, *, into_libraries: bool
) -> Iterator[Text]:
    for node in [node for node in nodes if node.weight >= LEAST_WEIGHT][:top]:
        label = plain(node.label, _STYLES.get(node.icon, ""))
        yield Text.assemble("  " * depth, label, "  ", plain(node.description, "cyan"))
        # A library call matters for its total, unless it calls back into the user's code.
        if node.children and depth < deepest:
            below: Iterable[Text] = _rows(
                node.children(), depth + 1, deepest, top, into_libraries=into_libraries
            )
            if node.icon == "library" and not into_libraries:
                below = (
                    [] if all(map(_is_dim, below := list(islice(below, MAX_LOOKAHEAD)))) else below
                )
            yield from below


def _is_dim(row: Text) -> bool:
    return any(span.style == "dim" for span in row.spans)
