"""Look ahead in the editor's messages, so that a request which it has cancelled is never started.

pygls reads a message only after it has answered the one before, and so would see each
cancellation too late.
"""

import io
import json
import os
import re
import select
from contextlib import suppress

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
        taken = bytes(self._waiting[:size])
        del self._waiting[:size]
        self._searched = max(self._searched - size, 0)
        return taken
