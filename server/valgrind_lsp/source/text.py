"""Lines, as both compilers and LSP count them."""

import re
from functools import lru_cache

from valgrind_lsp.model.finding import Span

_LINE_END = re.compile(r"\r\n|\r|\n")  # str.splitlines would also split at a form feed.


@lru_cache(maxsize=64)
def split_lines(text: str) -> tuple[str, ...]:
    return tuple(_LINE_END.split(text))


def line_at(text: str, line: int) -> str:
    lines = split_lines(text)
    return lines[line - 1] if 0 < line <= len(lines) else ""


def trimmed(line: str) -> Span:
    """The line without its indentation."""
    end = len(line.rstrip())
    return Span(min(len(line) - len(line.lstrip()), end), end)
