"""Assemble the server, and serve on standard input and output."""

import os
import signal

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


def serve_on_stdio() -> None:
    # The protocol moves to private descriptors, so that nothing else can read or write it.
    requests, replies = os.fdopen(os.dup(0), "rb"), os.fdopen(os.dup(1), "wb")
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    os.dup2(2, 1)
    # Dying is enough: each run's supervisor sees its pipe close, and ends the run.
    signal.signal(signal.SIGINT, signal.SIG_DFL)

    server = Server()
    configuration = lifecycle.Configuration(server)
    for feature in (lifecycle, synchronisation, commands):
        feature.register(server, configuration)
    for view in (hints, lenses, hovers, actions, plug_ins):
        view.register(server)
    server.start_io(requests, replies)
