"""Code actions: quick fixes, and the run commands for clients that show no lenses."""

from collections.abc import Iterator
from pathlib import Path

from lsprotocol import types

from valgrind_lsp.findings.suppressions import can_silence
from valgrind_lsp.lsp.addresses import lines_in
from valgrind_lsp.lsp.commands import ALLOW_RUN_ON_SAVE, APPLY_FIX, RUN, SUPPRESS, run_commands
from valgrind_lsp.lsp.handshake import FIX_KIND, REWRITE_KIND, RUN_KIND
from valgrind_lsp.lsp.lenses import cost_commands
from valgrind_lsp.lsp.quick_fixes import quick_fixes
from valgrind_lsp.lsp.server import Server
from valgrind_lsp.session.consent import ALLOW_ACTION
from valgrind_lsp.session.fixes import MAX_FIXED_MARKS
from valgrind_lsp.session.marks import Mark
from valgrind_lsp.source.languages import is_code
from valgrind_lsp.views.file_view import TRY_PARALLEL

Action = types.CodeAction | types.Command


def register(server: Server) -> None:
    marks, addresses = server.session.marks, server.addresses

    @server.lsp.feature(types.TEXT_DOCUMENT_CODE_ACTION)
    async def actions(params: types.CodeActionParams) -> list[Action]:
        uri = params.text_document.uri
        if (path := addresses.path(uri)) is None:
            return []
        wanted = tuple(params.context.only or [""])
        offered: list[Action] = []
        if FIX_KIND.startswith(wanted):
            await server.session.fixes.wait_for(path, lines_in(params.range))
            offered += fixing(path, lines_in(params.range), uri)
            for mark in marks.on_lines(path, lines_in(params.range))[:MAX_FIXED_MARKS]:
                offered += suppressing(mark, uri)
        if RUN_KIND.startswith(wanted) and is_code(path):
            commands = (*starting(uri), *consenting(path, uri))
            offered += (as_action(command, RUN_KIND) for command in commands)
            for label, command in cost_commands(server, path, uri):
                if (
                    label.line in lines_in(params.range)
                    and not label.is_lens
                    and command.command == RUN
                ):
                    offered.append(as_action(command, RUN_KIND))
        if REWRITE_KIND.startswith(wanted):
            for label, command in cost_commands(server, path, uri):
                if label.line in lines_in(params.range) and command.command == TRY_PARALLEL:
                    offered.append(as_action(command, REWRITE_KIND))
        return offered

    def as_action(command: types.Command, kind: str) -> Action:
        """Every client reads a bare command, but VS Code would light its bulb on every line."""
        if server.client.is_plug_in:
            return types.CodeAction(command.title, kind, command=command)
        return command

    def starting(uri: str) -> Iterator[types.Command]:
        yield from run_commands(uri, "Valgrind: ")
        if server.has_terminal:
            typed = [{"uri": uri, "terminal": True, "keep": True}]
            yield types.Command(title="Valgrind: Run in a terminal", command=RUN, arguments=typed)
            debugged = [{"uri": uri, "gdb": True}]
            yield types.Command(title="Valgrind: Run under gdb", command=RUN, arguments=debugged)

    def consenting(path: Path, uri: str) -> Iterator[types.Command]:
        """Our plug-ins can show the question, but Helix, for one, cannot."""
        folder = None if server.client.is_plug_in else server.session.workspaces.folder_of(path)
        if folder and server.session.consent.known(folder) is None:
            yield types.Command(
                title=ALLOW_ACTION, command=ALLOW_RUN_ON_SAVE, arguments=[{"uri": uri}]
            )

    def fixing(path: Path, lines: range, uri: str) -> Iterator[Action]:
        for mark, fix in quick_fixes(server, path, lines, uri):
            if server.client.reads_action_literals:
                yield fix
            elif server.client.applies_edits:
                marked = addresses.uri(mark.place.path)
                which = [{"uri": marked, "line": mark.place.line - 1, "title": fix.title}]
                yield types.Command(title=fix.title, command=APPLY_FIX, arguments=which)

    def suppressing(mark: Mark, uri: str) -> Iterator[Action]:
        # Without the other findings, of which there may be 100,000 to look through.
        if can_silence(mark.finding, mark.result.with_findings([mark.finding])):
            which = [{"uri": uri, "line": mark.place.line - 1, "id": mark.finding.id}]
            title = f"Suppress this {mark.finding.kind}"
            yield as_action(types.Command(title=title, command=SUPPRESS, arguments=which), FIX_KIND)
