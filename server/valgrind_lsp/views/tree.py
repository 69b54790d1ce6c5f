"""Rows of a tree view, whose children are made only when someone looks."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace

from valgrind_lsp.model.stack import Location, Span
from valgrind_lsp.model.words import rough_percent
from valgrind_lsp.views import markdown

ESTIMATE = "≈ marks an estimate: a cost or count that is shared among call paths by proportion."
LINE = "\0"  # In a row's words, it stands for the number of its line, which edits may change.


@dataclass(frozen=True, slots=True)
class Brief:
    """What a row says in a side bar, which has room for about 35 characters."""

    label: str
    description: str = ""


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
    weight: float | None = None  # Its share of the whole, where a printed tree has to choose.
    change: int | None = None  # What it adds to a comparison, which has no shares.
    stands_for: int = 1  # How many rows.
    share: str = ""  # Such as "23%". A side bar puts it before the label, where it is never cut.
    brief: Brief | None = None
    has_estimate: bool = False  # Its description marks one, which `ESTIMATE` explains.

    def numbered(self, line: int | None = None) -> "Node":
        """With that line in its words, or else the one that it was measured on."""
        number = str(line or (self.location.line if self.location else "?"))

        def filled(words: str) -> str:
            return words.replace(LINE, number)

        brief = self.brief and Brief(filled(self.brief.label), filled(self.brief.description))
        return replace(
            self, label=filled(self.label), description=filled(self.description), brief=brief
        )

    def briefly(self) -> "Node":
        """For a side bar. The words that it has no room for move to the tooltip."""
        if self.brief is None:
            return self
        whole = f"**{markdown.escaped(self.label)}**: {markdown.escaped(self.description)}"
        return replace(
            self,
            label=self.brief.label,
            description=self.brief.description,
            tooltip=f"{whole}\n\n{self.tooltip}".rstrip(),
            brief=None,
        )


def rest_node(
    count: int, figures: str, part: int, whole: int, rows: Callable[[], Sequence[Node]]
) -> Node:
    """For the rows that a list has no room for, so that it still adds up."""
    name = f"{count:,} more"
    return Node(
        name,
        figures,
        icon="library",
        children=rows,
        weight=part / whole if whole else None,
        stands_for=count,
        share=rough_percent(part, whole) if whole else "",
        brief=Brief(name),
    )
