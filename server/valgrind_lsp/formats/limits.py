"""How much a reader takes before it refuses. Each limit is far above real reports."""

import codecs
import gzip
import io
import os
import re
import zlib
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, BinaryIO, TypeVar

import msgspec

from valgrind_lsp.model.problem import Problem
from valgrind_lsp.model.words import number

MAX_REPORT_BYTES = 2 * 1024**3
MAX_UNPACKED_BYTES = 1024**3
MAX_JSON_BYTES = 512 * 1024**2  # It is read whole.
MAX_LINE_BYTES = 4 * 1024**2
MAX_LINE_NUMBER = 2**31 - 1  # As in LSP.
HEAD_BYTES = 64 * 1024
BLOCK_BYTES = 1024**2  # What is made from a block should fit in the processor's cache.

T = TypeVar("T")

MAX_DIGITS = 40  # Enough for any sum of 64-bit counts, and far too few to overflow a float.

_AS_ZEROS = bytes.maketrans(b"123456789", b"0" * 9)
_STRING = re.compile(rb'"(?>[^"\\]++|\\.)*+"?', re.DOTALL)


@contextmanager
def open_report(path: Path) -> Iterator[tuple["io.BufferedReader[Any]", int]]:
    """Decompressed if need be, with its start ready to be peeked at, and its size."""
    with io.BufferedReader(io.FileIO(path), HEAD_BYTES) as file:
        size = within(os.fstat(file.fileno()).st_size, MAX_REPORT_BYTES, "it")
        if not file.peek().startswith(b"\x1f\x8b"):
            yield file, size
            return
        # An archive's own record of its size may lie, and counting is far quicker than parsing.
        unpacked, size = _Unpacked(file), 0
        while block := unpacked.read(BLOCK_BYTES):
            size = within(size + len(block), MAX_UNPACKED_BYTES, "unpacked, it")
        file.seek(0)
        yield io.BufferedReader(_Unpacked(file), HEAD_BYTES), size


def within(size: int, limit: int, subject: str) -> int:
    if size > limit:
        raise Problem(f"{subject} is larger than the limit of {limit >> 20:,} MB")
    return size


def count_in(digits: str) -> int:
    """Valgrind's counters have 64 bits."""
    if not 0 <= (count := number(digits)) < 2**64:
        raise ValueError(f"{digits[:40]} is out of range")
    return count


def line_in(digits: str) -> int | None:
    """Treat an impossible line number as unknown."""
    return line if 0 < (line := int(digits)) <= MAX_LINE_NUMBER else None


class _Unpacked(io.RawIOBase):
    def __init__(self, archive: BinaryIO) -> None:
        self._stream = gzip.GzipFile(fileobj=archive)

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        view, count = memoryview(buffer), 0
        try:
            while count < len(view) and (more := self._stream.readinto1(view[count:])):
                count += more
        except EOFError:
            pass  # Use as much of a truncated archive as could be read.
        except (zlib.error, gzip.BadGzipFile) as error:
            raise Problem(f"it is a damaged gzip file: {error}") from None
        return count


def blocks_of(stream: BinaryIO) -> Iterator[bytes]:
    """Whole lines. A last line that has no ending, and so may be cut, is a block of its own."""
    rest, chunk = b"", stream.read(BLOCK_BYTES).removeprefix(codecs.BOM_UTF8)
    while chunk:
        end = chunk.rfind(b"\n") + 1
        within(len(rest) + (chunk.find(b"\n") if end else len(chunk)), MAX_LINE_BYTES, "a line")
        if end:
            yield b"".join([rest, memoryview(chunk)[:end]])
        rest = chunk[end:] if end else rest + chunk
        chunk = stream.read(BLOCK_BYTES)
    if rest:
        yield rest


def lines_of(blocks: Iterable[bytes]) -> Iterator[str]:
    """Each line with its ending, so that a reader can tell a cut last line."""
    for block in blocks:
        yield from io.StringIO(block.decode(errors="replace"), newline="\n")


def decoded(data: bytes, shape: type[T], errors: str = "strict") -> T:
    # Taking out the strings is slow, and hardly ever needed.
    if _has_long_number(data) and _has_long_number(_STRING.sub(b"", data)):
        raise Problem(f"a number is longer than the limit of {MAX_DIGITS} digits")
    try:
        return msgspec.json.decode(data.decode("utf-8-sig", errors), type=shape)
    except RecursionError:
        raise Problem("its JSON is nested deeper than Python's recursion limit") from None


def _has_long_number(data: bytes) -> bool:
    return b"0" * (MAX_DIGITS + 1) in data.translate(_AS_ZEROS)
