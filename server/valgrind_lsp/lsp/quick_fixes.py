"""The fixes for some lines, as edits to the editor's buffer."""

from collections.abc import Iterator
from pathlib import Path

from lsprotocol import types

from valgrind_lsp.lsp.handshake import FIX_KIND
from valgrind_lsp.lsp.server import Server
from valgrind_lsp.session.marks import BufferRange, Mark
from valgrind_lsp.source.text import line_at
from valgrind_lsp.views.markdown import with_quotes


def quick_fixes(
    server: Server, path: Path, lines: range, uri: str
) -> Iterator[tuple[Mark, types.CodeAction]]:
    marks, addresses = server.session.marks, server.addresses
    for fix, mark in server.session.fixes.on(path, lines).items():
        text = marks.text_of(fix.path, mark.result)
        edits = []
        for edit in fix.edits:
            place = BufferRange(fix.path, edit.line, edit.span, line_at(text, edit.line))
            span = addresses.range(place)
            end = types.Position(edit.line, 0) if edit.takes_newline else span.end
            edits.append(types.TextEdit(types.Range(span.start, end), edit.replacement))
        edited = uri if fix.path == path else addresses.uri(fix.path)
        action = types.CodeAction(
            title=with_quotes(fix.title),
            kind=FIX_KIND,
            diagnostics=[server.diagnostics.diagnostic(mark)],
            is_preferred=True if server.client.reads_preferred_actions else None,
            edit=types.WorkspaceEdit(changes={edited: edits}),
        )
        yield mark, action
