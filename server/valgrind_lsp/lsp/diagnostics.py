"""Marks as diagnostics, published again only for the files in which they changed."""

from collections import defaultdict
from collections.abc import Callable, Iterable

from lsprotocol import types

from valgrind_lsp.lsp.addresses import Addresses
from valgrind_lsp.model.finding import Severity
from valgrind_lsp.model.problem import Problem
from valgrind_lsp.model.words import encodable
from valgrind_lsp.session.marks import Mark

_SEVERITIES = {
    Severity.ERROR: types.DiagnosticSeverity.Error,
    Severity.WARNING: types.DiagnosticSeverity.Warning,
    Severity.INFORMATION: types.DiagnosticSeverity.Information,
    Severity.HINT: types.DiagnosticSeverity.Hint,
}


class Diagnostics:
    def __init__(
        self, addresses: Addresses, send: Callable[[types.PublishDiagnosticsParams], None]
    ) -> None:
        self._addresses, self._send = addresses, send
        self._published: dict[str, list[Mark | Problem]] = {}

    def publish(
        self, marks: Iterable[Mark], problems: Iterable[Problem], also: Iterable[str] = ()
    ) -> bool:
        """True if anything was sent. Files in `also` are, even if nothing in them changed."""
        by_uri: dict[str, list[Mark | Problem]] = defaultdict(list)
        for mark in marks:
            by_uri[self._addresses.uri(mark.spot.path)].append(mark)
        for problem in problems:
            if problem.location:
                by_uri[self._addresses.uri(problem.location.path)].append(problem)
        forced = set(also)
        for uri in {**self._published, **by_uri, **dict.fromkeys(forced)}:
            items = by_uri.get(uri, [])
            if uri in forced or items != self._published.get(uri):
                diagnostics = [self.diagnostic(item) for item in items]
                self._send(types.PublishDiagnosticsParams(uri=uri, diagnostics=diagnostics))
        before, self._published = self._published, dict(by_uri)
        return bool(forced) or before != self._published

    def diagnostic(self, item: Mark | Problem) -> types.Diagnostic:
        if isinstance(item, Problem):
            line = item.location.line if item.location else 1
            return types.Diagnostic(
                range=types.Range(types.Position(line - 1, 0), types.Position(line, 0)),
                message=encodable(item.message),
                severity=types.DiagnosticSeverity.Error,
                source="valgrind-lsp",
            )
        return types.Diagnostic(
            range=self._addresses.range(item.spot),
            message=encodable(item.message),
            severity=_SEVERITIES[item.severity],
            source=item.tool,
            code=item.finding.kind,
            related_information=[
                types.DiagnosticRelatedInformation(self._addresses.location(spot), message)
                for message, spot in item.related
            ],
        )
