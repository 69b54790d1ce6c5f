"""Rows of a tree view, whose children are made only when someone looks."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass

from valgrind_lsp.model.finding import Span
from valgrind_lsp.model.stack import Location

ESTIMATE = "≈ marks an estimate: a cost or count that is shared among call paths by proportion."


@dataclass(frozen=True, slots=True)
class Node:
    label: str
    description: str = ""
    tooltip: str = ""  # Markdown.
    icon: str = ""  # A severity, or one of: file, function, line, library, loop, hot, stack.
    location: Location | None = None
    span: Span | None = None
    children: Callable[[], Sequence["Node"]] | None = None
    command: tuple[str, Mapping[str, object]] | None = None  # What choosing it asks the server.
    expanded: bool = False
    weight: float = 1  # Its share of the whole, where a printed tree has to choose.
