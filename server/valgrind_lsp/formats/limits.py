"""How much a reader takes before it refuses. Each limit is far above real reports."""

from collections.abc import Iterator
from typing import BinaryIO

from valgrind_lsp.model.problem import Problem

MAX_REPORT_BYTES = 2 * 1024**3
MAX_LINE_BYTES = 4 * 1024**2


def lines_of(stream: BinaryIO) -> Iterator[str]:
    """Each line with its ending, so that a reader can tell a cut last line."""
    while line := stream.readline(MAX_LINE_BYTES):
        if len(line) == MAX_LINE_BYTES:
            raise Problem(f"a line is longer than the limit of {MAX_LINE_BYTES >> 20} MB")
        yield line.decode("utf-8-sig", "replace")
