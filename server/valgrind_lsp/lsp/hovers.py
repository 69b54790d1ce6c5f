"""Hovers: the story of each finding on a line, and the line's counters."""

from functools import partial

from lsprotocol import types

from valgrind_lsp.lsp.server import Server
from valgrind_lsp.model.words import encodable
from valgrind_lsp.present.finding_hover import finding_hover

MAX_FINDINGS = 4


def register(server: Server) -> None:
    marks = server.session.marks

    @server.feature(types.TEXT_DOCUMENT_HOVER)
    def hover(params: types.HoverParams) -> types.Hover | None:
        if (path := server.addresses.path(params.text_document.uri)) is None:
            return None
        line = params.position.line + 1
        parts = [
            finding_hover(
                mark.finding,
                mark.tool,
                mark.result.root,
                partial(marks.followed, mark.result),
                stale=mark.stale,
            )
            for mark in marks.on_lines(path, range(line, line + 1))[:MAX_FINDINGS]
        ]
        parts += filter(None, (view.hover(line) for view in server.session.views(path)))
        if not parts:
            return None
        markdown = server.client.renders_markdown
        kind = types.MarkupKind.Markdown if markdown else types.MarkupKind.PlainText
        return types.Hover(types.MarkupContent(kind, encodable("\n\n---\n\n".join(parts))))
