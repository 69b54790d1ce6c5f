"""Hovers: the story of each finding on a line, and the line's counters."""

from lsprotocol import types

from valgrind_lsp.lsp.server import Server
from valgrind_lsp.model.words import encodable
from valgrind_lsp.session.marks import Mark
from valgrind_lsp.views.markdown import as_plain_text, prose, with_column_gaps

MAX_FINDINGS = 4


def register(server: Server) -> None:
    marks = server.session.marks

    def story(mark: Mark) -> str:
        fixes = (f"**Quick fix:** {prose(fix.title)}." for fix in server.session.fixes.of(mark))
        return "\n\n".join([marks.hover(mark), *fixes])

    @server.lsp.feature(types.TEXT_DOCUMENT_HOVER)
    def hover(params: types.HoverParams) -> types.Hover | None:
        if (path := server.addresses.path(params.text_document.uri)) is None:
            return None
        line = params.position.line + 1
        parts = list(map(story, marks.on_lines(path, range(line, line + 1))[:MAX_FINDINGS]))
        parts += filter(None, (view.hover(line) for view in server.session.views(path)))
        if tests := server.session.reached_lines.hover(path, line):
            parts.append(tests)
        if not parts:
            return None
        text = encodable("\n\n---\n\n".join(parts))
        if server.client.renders_markdown:
            text = with_column_gaps(text) if server.client.draws_tables else text
            return types.Hover(types.MarkupContent(types.MarkupKind.Markdown, text))
        return types.Hover(types.MarkupContent(types.MarkupKind.PlainText, as_plain_text(text)))
