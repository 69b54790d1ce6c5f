"""How much a reader takes before it refuses. Each limit is far above real reports."""

import gzip
import io
import os
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, BinaryIO

from valgrind_lsp.model.problem import Problem

MAX_REPORT_BYTES = 2 * 1024**3
MAX_LINE_BYTES = 4 * 1024**2
HEAD_BYTES = 64 * 1024

_TOO_LARGE = f"it is larger than the limit of {MAX_REPORT_BYTES >> 30} GB"


@contextmanager
def open_report(path: Path) -> Iterator[io.BufferedReader]:
    """Decompressed if need be, and with its start ready to be peeked at."""
    with path.open("rb") as file:
        if os.fstat(file.fileno()).st_size > MAX_REPORT_BYTES:
            raise Problem(_TOO_LARGE)
        is_gzip = file.peek(2)[:2] == b"\x1f\x8b"
        yield io.BufferedReader(
            _Bounded(gzip.GzipFile(fileobj=file) if is_gzip else file), HEAD_BYTES
        )


class _Bounded(io.RawIOBase):
    def __init__(self, stream: io.BufferedIOBase) -> None:
        self._stream, self._room = stream, MAX_REPORT_BYTES

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        view, count = memoryview(buffer), 0
        try:
            while count < len(view) and (more := self._stream.readinto1(view[count:])):
                count += more
        except EOFError:
            pass  # A cut archive gives what it holds.
        except (zlib.error, gzip.BadGzipFile) as error:
            raise Problem(f"it is a damaged gzip file: {error}") from None
        self._room -= count
        if self._room < 0:
            raise Problem(_TOO_LARGE)
        return count


def lines_of(stream: BinaryIO) -> Iterator[str]:
    """Each line with its ending, so that a reader can tell a cut last line."""
    while line := stream.readline(MAX_LINE_BYTES):
        if len(line) == MAX_LINE_BYTES:
            raise Problem(f"a line is longer than the limit of {MAX_LINE_BYTES >> 20} MB")
        yield line.decode("utf-8", "replace").removeprefix("\ufeff")
