"""Code actions: quick fixes, and the run commands for clients that show no lenses."""

from collections.abc import Iterator

from lsprotocol import types

from valgrind_lsp.lsp.addresses import lines_in
from valgrind_lsp.lsp.commands import run_command
from valgrind_lsp.lsp.server import Server
from valgrind_lsp.present.fixes import fixes_for
from valgrind_lsp.session.marks import Mark, Spot
from valgrind_lsp.source.languages import is_code
from valgrind_lsp.source.text import line_at
from valgrind_lsp.tools import MEMORY, PROFILE, THREADS

# Editors keep source actions out of the light bulb, which would otherwise show on every line.
RUN_KIND = "source.valgrind"
_KINDS = [types.CodeActionKind.QuickFix.value, RUN_KIND]


def register(server: Server) -> None:
    marks, addresses = server.session.marks, server.addresses

    @server.feature(types.TEXT_DOCUMENT_CODE_ACTION, types.CodeActionOptions(_KINDS))
    def actions(params: types.CodeActionParams) -> list[types.CodeAction]:
        uri = params.text_document.uri
        if (path := addresses.path(uri)) is None:
            return []
        here = marks.on_lines(path, lines_in(params.range))
        offered = [fix for mark in here if not mark.spot.changed for fix in quick_fixes(mark, uri)]
        offered += [
            types.CodeAction(f"Valgrind: {tool.action}", RUN_KIND, command=run_command(tool, uri))
            for tool in (MEMORY, THREADS, PROFILE)
            if is_code(path)
        ]
        wanted = tuple(params.context.only or [""])
        return [action for action in offered if (action.kind or "").startswith(wanted)]

    def quick_fixes(mark: Mark, uri: str) -> Iterator[types.CodeAction]:
        path = mark.spot.path
        text = marks.text_of(path, mark.result)
        for fix in fixes_for(mark.finding, path, text, mark.spot.line):
            spot = Spot(path, fix.line, fix.span, line_at(text, fix.line))
            edit = types.TextEdit(addresses.range(spot), fix.replacement)
            yield types.CodeAction(
                title=fix.title,
                kind=types.CodeActionKind.QuickFix,
                diagnostics=[server.diagnostics.diagnostic(mark)],
                is_preferred=True,
                edit=types.WorkspaceEdit(changes={uri: [edit]}),
            )
