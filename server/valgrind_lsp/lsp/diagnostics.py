"""Marks as diagnostics, published again only for the files in which they changed."""

from collections import defaultdict
from collections.abc import Callable, Collection, Iterable
from pathlib import Path

from lsprotocol import types

from valgrind_lsp.lsp.addresses import Addresses
from valgrind_lsp.model.finding import Severity
from valgrind_lsp.model.problem import Problem
from valgrind_lsp.model.reach import NOT_REACHED
from valgrind_lsp.model.words import encodable
from valgrind_lsp.session.marks import Mark
from valgrind_lsp.session.reached_lines import Dimmed
from valgrind_lsp.views.markdown import with_quotes
from valgrind_lsp.workspace.workspace import label

Item = Mark | Dimmed | Problem

MAX_STORY = 4

_SEVERITIES = {
    Severity.ERROR: types.DiagnosticSeverity.Error,
    Severity.WARNING: types.DiagnosticSeverity.Warning,
    Severity.INFORMATION: types.DiagnosticSeverity.Information,
    Severity.HINT: types.DiagnosticSeverity.Hint,
}


class Diagnostics:
    def __init__(
        self,
        addresses: Addresses,
        send: Callable[[types.PublishDiagnosticsParams], None],
        *,
        shows_related: bool,
    ) -> None:
        self._addresses, self._send = addresses, send
        self._published: dict[str, list[Item]] = {}
        self._shows_related = shows_related

    def publish(
        self,
        marks: Iterable[Mark | Dimmed],
        problems: Iterable[Problem],
        also: Collection[Path] = (),
    ) -> bool:
        """True if anything was sent. Files in `also` are, even if nothing in them changed."""
        by_path: dict[Path, list[Item]] = defaultdict(list)
        for mark in marks:
            by_path[mark.place.path].append(mark)
        for problem in problems:
            if problem.location:
                by_path[problem.location.path].append(problem)
        new = {self._addresses.uri(path): items for path, items in by_path.items()}
        old, self._published = self._published, new
        forced = [self._addresses.uri(path) for path in also]
        changed = [uri for uri in old | new if old.get(uri) != new.get(uri)]
        for uri in dict.fromkeys(changed + forced):
            diagnostics = [self.diagnostic(item) for item in new.get(uri, ())]
            self._send(types.PublishDiagnosticsParams(uri=uri, diagnostics=diagnostics))
        return bool(changed or forced)

    def diagnostic(self, item: Item) -> types.Diagnostic:
        if isinstance(item, Dimmed):
            first, last = self._addresses.range(item.place), self._addresses.range(item.last)
            return types.Diagnostic(
                range=types.Range(first.start, last.end),
                message="Stale: Did not run" if item.stale else "Did not run",
                severity=types.DiagnosticSeverity.Hint,
                source=item.tool,
                code=NOT_REACHED,
                tags=[types.DiagnosticTag.Unnecessary],
            )
        if isinstance(item, Problem):
            line = item.location.line if item.location else 1
            return types.Diagnostic(
                range=types.Range(types.Position(line - 1, 0), types.Position(line, 0)),
                message=_as_text(item.message),
                severity=types.DiagnosticSeverity.Error,
                source="valgrind-lsp",
            )
        return types.Diagnostic(
            range=self._addresses.range(item.place),
            message=_as_text(item.message if self._shows_related else _with_story(item)),
            severity=_SEVERITIES[item.severity],
            source=item.tool,
            code=item.finding.kind,
            related_information=[
                types.DiagnosticRelatedInformation(
                    self._addresses.location(place), _as_text(each.message)
                )
                for each, place in item.related
            ],
        )


def _as_text(message: str) -> str:
    return with_quotes(encodable(message))


def _with_story(mark: Mark) -> str:
    """The other stacks, without the chain of callers, which the hover gives."""
    story = [
        f"{each.message} ({label(place.path, mark.result.root)}:{place.line})"
        for each, place in mark.related
        if each.stack or each in mark.changes
    ]
    return "; ".join([mark.message, *story[:MAX_STORY]])
