"""Serve on standard input and output.

pygls reads a message only after it has answered the one before, and so would see each
cancellation too late.
"""

import asyncio
import gc
import io
import json
import os
import re
import select
import signal
import sys
from concurrent.futures import Future
from contextlib import suppress
from enum import Enum, EnumType
from typing import Any

from cattrs import Converter
from lsprotocol import types
from pygls.exceptions import (
    FeatureNotificationError,
    FeatureRequestError,
    JsonRpcException,
    JsonRpcRequestCancelled,
)
from pygls.lsp.server import LanguageServer
from pygls.protocol import default_converter

from valgrind_lsp import __version__
from valgrind_lsp.lsp.handshake import Handshake
from valgrind_lsp.model.problem import IN_THE_LOG, as_problem

_HEADER = re.compile(rb"Content-Length: (\d{1,12})\r\n(?:[^\r\n]+\r\n)*\r\n")
_CHUNK_BYTES = 64 * 1024
_MAX_AHEAD_BYTES = 64 * 1024**2
_MAX_CANCELLATION_BYTES = 512


class Inbox(io.BytesIO):
    """The stream that pygls reads. It is never read and looked into at the same time."""

    def __init__(self, descriptor: int) -> None:
        self._descriptor = descriptor
        self._waiting = bytearray()
        self._searched = 0  # How much of what is waiting has been searched for cancellations.
        self._cancelled: set[object] = set()
        self._poll = select.poll()
        self._poll.register(descriptor, select.POLLIN)

    def readline(self, _size: int | None = -1, /) -> bytes:
        while b"\n" not in self._waiting and self._receive():
            pass
        return self._take(self._waiting.find(b"\n") + 1 or len(self._waiting))

    def read(self, size: int | None = -1, /) -> bytes:
        assert size is not None
        while len(self._waiting) < size and self._receive():
            pass
        return self._take(size)

    def is_cancelled(self, request: object) -> bool:
        while len(self._waiting) < _MAX_AHEAD_BYTES and self._poll.poll(0) and self._receive():
            pass
        while header := _HEADER.search(self._waiting, self._searched):
            start, end = header.end(), header.end() + int(header[1])
            if end > len(self._waiting):
                break
            if end - start <= _MAX_CANCELLATION_BYTES:
                self._note(self._waiting[start:end])
            self._searched = end
        return request in self._cancelled

    def forget(self, request: object) -> None:
        self._cancelled.discard(request)

    def _note(self, body: bytearray) -> None:
        with suppress(ValueError):  # pygls reports a broken message when its turn comes.
            match json.loads(body):
                case {"method": "$/cancelRequest", "params": {"id": int() | str() as request}}:
                    self._cancelled.add(request)

    def _receive(self) -> bool:
        data = os.read(self._descriptor, _CHUNK_BYTES)
        self._waiting += data
        return bool(data)

    def _take(self, size: int) -> bytes:
        with memoryview(self._waiting) as waiting:
            taken = bytes(waiting[:size])
        del self._waiting[:size]
        self._searched = max(self._searched - size, 0)
        return taken


class _LanguageServer(LanguageServer):
    def report_server_error(self, error: Exception, source: Any) -> None:
        """Log the traceback of a handler that failed. pygls shows the error in one line."""
        cause = sys.exception()  # `error` may be only a wrapper of it.
        is_ours = source in (FeatureRequestError, FeatureNotificationError)
        if is_ours and isinstance(cause, Exception) and not isinstance(cause, JsonRpcException):
            error = as_problem(cause, IN_THE_LOG)
        super().report_server_error(error, source)


class _Protocol(Handshake):
    inbox: Inbox

    def _handle_request(self, msg_id: int | str, method_name: str, params: Any) -> None:
        if self.inbox.is_cancelled(msg_id):
            self._send_response(msg_id, error=JsonRpcRequestCancelled().to_response_error())
        else:
            super()._handle_request(msg_id, method_name, params)

    def _check_handler_result(self, future: Future[Any]) -> None:
        """pygls would keep a future for every notification, and so for every keystroke."""
        super()._check_handler_result(future)
        for key in [key for key, each in self._request_futures.items() if each is future]:
            del self._request_futures[key]

    def _handle_cancel_notification(self, msg_id: int | str) -> None:
        self.inbox.forget(msg_id)
        if msg_id in self._request_futures:  # Or pygls would warn of a request that it answered.
            super()._handle_cancel_notification(msg_id)


def _lenient_converter() -> Converter:
    """LSP requires that an unknown value of an enumeration is accepted. We keep it as it came."""

    def member_or_value(value: object, kind: type[Enum]) -> object:
        return next((member for member in kind if member.value == value), value)

    converter: Converter = default_converter()  # type: ignore[no-untyped-call]
    for kind in vars(types).values():
        if isinstance(kind, EnumType):
            converter.register_structure_hook(kind, member_or_value)
    return converter


def serve_on_stdio() -> None:
    # The protocol moves to private descriptors, so that nothing else can read or write it.
    requests, replies = Inbox(os.dup(0)), os.fdopen(os.dup(1), "wb")
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    os.dup2(2, 1)
    # We need no clean-up: each run's supervisor sees its socket close, and ends the run.
    signal.signal(signal.SIGINT, signal.SIG_DFL)

    # pygls misplaces incremental edits in a file that holds a form feed.
    whole_texts = types.TextDocumentSyncKind.Full
    lsp = _LanguageServer(
        "valgrind-lsp",
        __version__,
        whole_texts,
        protocol_cls=_Protocol,
        converter_factory=_lenient_converter,
    )
    assert isinstance(lsp.protocol, _Protocol)
    lsp.protocol.inbox = requests

    @lsp.feature(types.INITIALIZE)
    def initialize(params: types.InitializeParams) -> None:
        # After the answer is sent, and before the next message is read.
        asyncio.get_running_loop().call_soon(_load, lsp, params)

    lsp.start_io(requests, replies)


def _load(lsp: LanguageServer, params: types.InitializeParams) -> None:
    from valgrind_lsp.lsp.features import register_all

    register_all(lsp, params)
    _return_freed_memory()
    gc.freeze()  # Or a garbage collection over all this code could hold up a hover.


def _return_freed_memory() -> None:
    """By default glibc keeps a heap for each thread, and every large table that Python outgrows."""
    import ctypes

    mmap_threshold, arena_max = -3, -8  # From malloc.h.
    if mallopt := getattr(ctypes.CDLL(None), "mallopt", None):
        mallopt(mmap_threshold, 1_500_000)  # Above the size of one read of Valgrind's log.
        mallopt(arena_max, 1)
