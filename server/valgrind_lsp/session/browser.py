"""The results as one tree, and as flat lists, for an editor's own views."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial

from valgrind_lsp.model.result import Result
from valgrind_lsp.present import markdown
from valgrind_lsp.present.finding_tree import story_nodes
from valgrind_lsp.present.tree import Node
from valgrind_lsp.session.marks import Mark, Spot, is_here
from valgrind_lsp.session.session import Session
from valgrind_lsp.workspace.workspace import label

FINDINGS = "findings"


@dataclass(frozen=True, slots=True)
class Row:
    id: str  # The way to it from the root: a view's name, then indexes, joined by slashes.
    node: Node
    spot: Spot | None


class Browser:
    def __init__(self, session: Session) -> None:
        self._session = session

    def children(self, parent: str | None) -> list[Row]:
        if not parent:
            return [Row(name, node, None) for name, node, _ in self._views()]
        view, *indexes = parent.split("/")
        try:
            if view == FINDINGS:
                return self._under_findings(parent, [int(index) for index in indexes])
            node, result = next((n, result) for name, n, result in self._views() if name == view)
            return self._below(parent, node, [int(index) for index in indexes], result)
        except (StopIteration, IndexError, ValueError):
            return []  # The results changed after the editor drew this row.

    def story(self, mark: Mark) -> list[Row]:
        """A finding and all its stacks, flat."""
        rows = [Row("", self._finding(mark), mark.spot)]
        for row in self._below("", rows[0].node, [], mark.result):
            rows += [row, *self._below("", row.node, [], mark.result)]
        return rows

    def _views(self) -> Iterator[tuple[str, Node, Result | None]]:
        session = self._session
        entries = [entry for _, entry in session.results.finished()]
        marks = session.marks.all()
        if marks or any(not entry.result.has_costs for entry in entries):
            about = "\n\n".join(map(markdown.prose, session.reporter.outcome.lines))
            count = f"{sum(mark.stands_for for mark in marks):,}" if marks else "none"
            rows = list if marks else None
            yield FINDINGS, Node("Findings", count, about, children=rows, expanded=True), None
        shown = {FINDINGS}
        for result, previous in ((e.result, e.previous) for e in entries if e.result.has_costs):
            from valgrind_lsp.present.views import views_of  # Imports NumPy.

            stale = "Stale: " * session.marks.is_stale(result)
            for name, node in views_of(result, session.settings.event, previous):
                if name not in shown:  # The newest result of each sort.
                    shown.add(name)
                    yield name, replace(node, description=stale + node.description), result

    def _under_findings(self, parent: str, indexes: list[int]) -> list[Row]:
        marks = self._session.marks.all()
        if not indexes:
            return [
                Row(
                    f"{parent}/{index}", replace(self._finding(mark), expanded=not index), mark.spot
                )
                for index, mark in enumerate(marks)
            ]
        mark = marks[indexes[0]]
        return self._below(parent, self._finding(mark), indexes[1:], mark.result)

    def _finding(self, mark: Mark) -> Node:
        root = mark.result.root
        return Node(
            mark.message.replace("`", ""),
            f"{label(mark.spot.path, root)}:{mark.spot.line}"
            + " · new" * bool(mark.finding.is_new),
            markdown.prose(f"{mark.message} ({mark.tool}, `{mark.finding.kind}`)"),
            mark.severity,
            children=partial(story_nodes, mark.finding, root) if mark.finding.stack else None,
        )

    def _below(self, parent: str, node: Node, way: list[int], result: Result | None) -> list[Row]:
        for index in way:
            node = _children(node)[index]
        return [
            Row(f"{parent}/{index}", child, self._spot(child, result))
            for index, child in enumerate(_children(node))
        ]

    def _spot(self, node: Node, result: Result | None) -> Spot | None:
        if (location := node.location) and result and is_here(location.path, result):
            return self._session.marks.spot(result, location, node.span)
        return None


def _children(node: Node) -> Sequence[Node]:
    return node.children() if node.children else ()
