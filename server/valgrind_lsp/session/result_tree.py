"""The results as one tree, and as flat lists, for an editor's own views."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial

from valgrind_lsp.findings.story import story_nodes
from valgrind_lsp.model.notes import FrontEnd
from valgrind_lsp.model.result import Result
from valgrind_lsp.output.summary import summary
from valgrind_lsp.session.marks import BufferRange, Mark, Marks, exists_here
from valgrind_lsp.session.notifier import Notifier
from valgrind_lsp.session.results import Results
from valgrind_lsp.session.settings import Settings
from valgrind_lsp.views import markdown
from valgrind_lsp.views.presenter import views_of
from valgrind_lsp.views.tree import Node
from valgrind_lsp.workspace.workspace import label

FINDINGS = "findings"


@dataclass(frozen=True, slots=True)
class Row:
    id: str  # Its path from the root: a view's name, then indexes, joined by slashes.
    node: Node
    place: BufferRange | None


@dataclass
class ResultTree:
    settings: Callable[[], Settings]
    results: Results
    marks: Marks
    notifier: Notifier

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
        rows = [Row("", self._finding(mark), mark.place)]
        for row in self._below("", rows[0].node, [], mark.result):
            rows += [row, *self._below("", row.node, [], mark.result)]
        return rows

    def _views(self) -> Iterator[tuple[str, Node, Result | None]]:
        all_stored = list(self.results.newest_first())
        marks = self.marks.all()
        if marks or any(not stored.result.measurement for stored in all_stored):
            about = "\n\n".join(map(markdown.prose, self.notifier.outcome.lines))
            count = f"{sum(mark.stands_for for mark in marks):,}" if marks else "none"
            rows = list if marks else None
            yield FINDINGS, Node("Findings", count, about, children=rows, expanded=True), None
        shown = {FINDINGS}
        for stored in (each for each in all_stored if each.result.measurement):
            result = stored.result
            stale = "Stale: " if self.marks.is_stale(result) else ""
            lines = [summary(result), *result.remarks(FrontEnd.EDITOR)]
            about = "\n\n".join(map(markdown.prose, lines))
            for view in views_of(result, self.settings().event, stored.previous):
                if view.name not in shown:  # Only the newest result of each kind is shown.
                    shown.add(view.name)
                    node = replace(view.node, tooltip=about).briefly()
                    description = (stale + node.description).removesuffix(": ")
                    yield view.name, replace(node, description=description), result

    def _under_findings(self, parent: str, indexes: list[int]) -> list[Row]:
        marks = self.marks.all()
        if not indexes:
            return [
                Row(
                    f"{parent}/{index}",
                    replace(self._finding(mark), expanded=not index),
                    mark.place,
                )
                for index, mark in enumerate(marks)
            ]
        mark = marks[indexes[0]]
        return self._below(parent, self._finding(mark), indexes[1:], mark.result)

    def _finding(self, mark: Mark) -> Node:
        root = mark.result.root
        where = f"{label(mark.place.path, root)}:{mark.place.line}"
        return Node(
            mark.message,
            f"{where} · new" if mark.finding.is_new else where,
            markdown.prose(f"{mark.message} ({mark.tool}, `{mark.finding.kind}`)"),
            mark.severity,
            children=partial(story_nodes, mark.finding, root) if mark.finding.stack else None,
        )

    def _below(
        self, parent: str, node: Node, indexes: list[int], result: Result | None
    ) -> list[Row]:
        for index in indexes:
            node = _children(node)[index]
        places = ((child, self._place(child, result)) for child in _children(node))
        return [
            Row(f"{parent}/{index}", child.numbered(place.line if place else None), place)
            for index, (child, place) in enumerate(places)
        ]

    def _place(self, node: Node, result: Result | None) -> BufferRange | None:
        if (location := node.location) and result and exists_here(location.path, result):
            return self.marks.locate(result, location, node.span)
        return None


def _children(node: Node) -> Sequence[Node]:
    return node.children() if node.children else ()
