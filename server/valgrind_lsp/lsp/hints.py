"""Inlay hints: the cost of each line that matters."""

from lsprotocol import types

from valgrind_lsp.lsp.addresses import lines_in
from valgrind_lsp.lsp.server import Server
from valgrind_lsp.source.text import line_at
from valgrind_lsp.views.file_view import hints_of


def register(server: Server) -> None:
    session, addresses = server.session, server.addresses

    @server.lsp.feature(types.TEXT_DOCUMENT_INLAY_HINT)
    def hints(params: types.InlayHintParams) -> list[types.InlayHint]:
        settings, path = session.settings, addresses.path(params.text_document.uri)
        views = session.views(path) if settings.show_hints else []
        if not views:
            return []
        source = views[0].current_text()
        return [
            types.InlayHint(
                position=addresses.position(hint.line, text, len(text)),
                label=hint.text,
                padding_left=True,
            )
            for hint in hints_of(views, settings.hint_threshold)
            if hint.line in lines_in(params.range)
            for text in [line_at(source, hint.line)]
        ]
