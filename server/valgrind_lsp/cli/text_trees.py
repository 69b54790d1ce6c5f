"""A result's trees, printed as far down as they matter."""

from collections.abc import Iterable, Iterator, Sequence
from itertools import islice

from rich.console import Console
from rich.text import Text

from valgrind_lsp.cli.terminal import plain
from valgrind_lsp.model.result import Result
from valgrind_lsp.present.call_nodes import ESTIMATE
from valgrind_lsp.present.tree import Node
from valgrind_lsp.present.views import views_of

MAX_SIBLINGS = 12
MAX_LINES = 80
LEAST_WEIGHT = 0.01

_DEPTHS = {"calls": 30, "callers": 3, "loops": 1, "allocations": 1, "changes": 2, "regions": 2}
_STYLES = {"hot": "bold red", "loop": "yellow", "library": "dim"}


def print_trees(
    console: Console, result: Result, event: str | None, earlier: Result | None
) -> None:
    has_estimate = False
    for name, view in views_of(result, event or "Ir", earlier):
        if name in _DEPTHS and view.children:
            console.print(
                Text.assemble(plain(view.label, "bold"), "  ", plain(view.description, "dim"))
            )
            rows = _rows(
                view.children(),
                1,
                _DEPTHS[name],
                into_libraries=name == "callers"
                or not (result.profile and result.profile.own_files),
            )
            for row in islice(rows, MAX_LINES):
                has_estimate |= "≈" in row.plain
                console.print(row)
            console.print()
    if has_estimate:
        console.print(plain(ESTIMATE, "dim"))


def _rows(
    nodes: Sequence[Node], depth: int, deepest: int, *, into_libraries: bool
) -> Iterator[Text]:
    for node in [node for node in nodes if node.weight >= LEAST_WEIGHT][:MAX_SIBLINGS]:
        label = plain(node.label, _STYLES.get(node.icon, ""))
        yield Text.assemble("  " * depth, label, "  ", plain(node.description, "cyan"))
        # A library call matters for its total, unless it calls back into the user's code.
        if node.children and depth < deepest:
            below: Iterable[Text] = _rows(
                node.children(), depth + 1, deepest, into_libraries=into_libraries
            )
            if node.icon == "library" and not into_libraries:
                below = [] if all(map(_is_dim, below := list(islice(below, MAX_LINES)))) else below
            yield from below


def _is_dim(row: Text) -> bool:
    return any(span.style == "dim" for span in row.spans)
