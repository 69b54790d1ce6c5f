"""Assemble the server: each feature's handlers, on one session."""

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
from valgrind_lsp.lsp.log import EditorLog
from valgrind_lsp.lsp.server import Server
from valgrind_lsp.run.log import log_to


def register_all(lsp: LanguageServer, params: types.InitializeParams) -> None:
    server = Server(lsp)
    log_to(EditorLog(server))
    configuration = lifecycle.Configuration(server, params.initialization_options)
    for feature in (lifecycle, synchronisation, commands):
        feature.register(server, configuration)
    for view in (hints, lenses, hovers, actions, plug_ins):
        view.register(server)
