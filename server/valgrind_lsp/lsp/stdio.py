"""Serve on standard input and output."""

import asyncio
import gc
import os
import signal

from lsprotocol import types
from pygls.lsp.server import LanguageServer

from valgrind_lsp import __version__
from valgrind_lsp.lsp.handshake import Handshake


def serve_on_stdio() -> None:
    # The protocol moves to private descriptors, so that nothing else can read or write it.
    requests, replies = os.fdopen(os.dup(0), "rb"), os.fdopen(os.dup(1), "wb")
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    os.dup2(2, 1)
    # Dying is enough: each run's supervisor sees its socket close, and ends the run.
    signal.signal(signal.SIGINT, signal.SIG_DFL)

    # pygls misplaces incremental edits in a file that holds a form feed.
    whole_texts = types.TextDocumentSyncKind.Full
    lsp = LanguageServer("valgrind-lsp", __version__, whole_texts, protocol_cls=Handshake)

    @lsp.feature(types.INITIALIZE)
    def initialize(params: types.InitializeParams) -> None:
        # After the answer is sent, and before the next message is read.
        asyncio.get_running_loop().call_soon(_load, lsp, params)

    lsp.start_io(requests, replies)


def _load(lsp: LanguageServer, params: types.InitializeParams) -> None:
    from valgrind_lsp.lsp.features import register_all

    register_all(lsp, params)
    gc.freeze()  # Searching all this code for garbage would hold up a hover.
