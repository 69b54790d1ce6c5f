"""Code lenses: each function's share of the cost, and the ways to run `main`."""

from collections.abc import Iterator
from pathlib import Path

from lsprotocol import types

from valgrind_lsp.lsp.addresses import line_start
from valgrind_lsp.lsp.commands import NEXT_HOT_LINE, RUN, run_commands
from valgrind_lsp.lsp.server import Server
from valgrind_lsp.source.syntax import may_define_main, syntax_of
from valgrind_lsp.testing.frameworks import declarations
from valgrind_lsp.views.file_view import Label


def register(server: Server) -> None:
    session = server.session

    @server.lsp.feature(types.TEXT_DOCUMENT_CODE_LENS)
    def lenses(params: types.CodeLensParams) -> list[types.CodeLens]:
        uri = params.text_document.uri
        path = server.addresses.path(uri)
        if path is None or not session.settings.show_lenses:
            return []
        costs = cost_commands(server, path, uri)
        commands = [
            *((label.line, command) for label, command in costs if label.is_lens),
            *starting(path, uri),
        ]
        return [types.CodeLens(line_start(line), command) for line, command in commands]

    def starting(path: Path, uri: str) -> Iterator[tuple[int, types.Command]]:
        text = session.documents.current(path) or ""
        syntax = syntax_of(path, text) if may_define_main(path, text) else None
        if syntax and syntax.main:
            yield from ((syntax.main.first_line, command) for command in run_commands(uri))
        for case in declarations(path, text):
            arguments = [{"uri": uri, "test": case.name}]
            yield (
                case.line,
                types.Command(title="Check this test", command=RUN, arguments=arguments),
            )


def cost_commands(server: Server, path: Path, uri: str) -> Iterator[tuple[Label, types.Command]]:
    for view in server.session.views(path):
        again = {"uri": uri, "tool": view.result.tool}
        if not view.result.run.tests:
            again["target"] = view.result.run.target or ""
        for lens in view.lenses():
            name, argument = (
                (lens.command, {**again, **lens.run}) if lens.run else (NEXT_HOT_LINE, {})
            )
            yield lens, types.Command(title=lens.text, command=name, arguments=[argument])
