"""Assemble the server: each feature's handlers, on one session."""

import asyncio
import logging

from lsprotocol import types
from pygls.lsp.server import LanguageServer

from valgrind_lsp.lsp import (
    actions,
    commands,
    hints,
    hovers,
    lenses,
    lifecycle,
    plug_ins,
    synchronisation,
)
from valgrind_lsp.lsp.server import Server
from valgrind_lsp.model.finding import Severity
from valgrind_lsp.session.editor import Editor
from valgrind_lsp.system.log import log_to


class EditorLog(logging.Handler):
    def __init__(self, editor: Editor) -> None:
        super().__init__()
        self._editor, self._loop = editor, asyncio.get_running_loop()

    def emit(self, record: logging.LogRecord) -> None:
        """Any thread may log, but only the event loop's may write to the editor."""
        severity = Severity.WARNING if record.levelno >= logging.WARNING else Severity.INFORMATION
        if not self._loop.is_closed():
            self._loop.call_soon_threadsafe(self._editor.log, self.format(record), severity)


def register_all(lsp: LanguageServer, params: types.InitializeParams) -> None:
    server = Server(lsp)
    log_to(EditorLog(server))
    configuration = lifecycle.Configuration(server, params.initialization_options)
    for feature in (lifecycle, synchronisation, commands):
        feature.register(server, configuration)
    for view in (hints, lenses, hovers, actions, plug_ins):
        view.register(server)
