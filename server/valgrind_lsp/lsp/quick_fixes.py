"""The fixes for a mark, as edits to the editor's buffer."""

from collections.abc import Iterator

from lsprotocol import types

from valgrind_lsp.lsp.handshake import FIX_KIND
from valgrind_lsp.lsp.server import Server
from valgrind_lsp.present.fixes import fixes_for
from valgrind_lsp.present.plain_text import with_quotes
from valgrind_lsp.present.schedule_fix import schedule_fixes
from valgrind_lsp.session.marks import BufferRange, Mark
from valgrind_lsp.source.text import line_at


def quick_fixes(server: Server, mark: Mark, uri: str) -> Iterator[types.CodeAction]:
    if mark.place.changed:
        return
    path, line = mark.place.path, mark.place.line
    text = server.session.marks.text_of(path, mark.result)
    for fix in (
        *fixes_for(mark.finding, path, text, line),
        *schedule_fixes(mark.finding, path, text, line),
    ):
        place = BufferRange(path, fix.line, fix.span, line_at(text, fix.line))
        edit = types.TextEdit(server.addresses.range(place), fix.replacement)
        yield types.CodeAction(
            title=with_quotes(fix.title),
            kind=FIX_KIND,
            diagnostics=[server.diagnostics.diagnostic(mark)],
            is_preferred=True if server.client.reads_preferred_actions else None,
            edit=types.WorkspaceEdit(changes={uri: [edit]}),
        )
