"""The trees that a result's costs can be browsed as."""

from collections.abc import Iterator
from functools import partial

from valgrind_lsp.model.result import Result
from valgrind_lsp.present import counters, markdown
from valgrind_lsp.present.cost_tree import cost_nodes
from valgrind_lsp.present.summary import summary
from valgrind_lsp.present.tree import Node


def views_of(result: Result, wanted_event: str) -> Iterator[tuple[str, Node]]:
    """Each with the name by which a plug-in asks for it."""
    about = "\n\n".join(map(markdown.prose, (summary(result), *result.notes)))
    if profile := result.profile:
        event = counters.chosen_event(wanted_event, profile.events)
        subject = f"{result.target or result.tool}, by {event}"
        rows = partial(cost_nodes, result, profile, event)
        yield "profile", Node("Profile", subject, about, children=rows, expanded=True)
