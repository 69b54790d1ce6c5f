"""Lines, as both compilers and LSP count them."""

from functools import lru_cache

from valgrind_lsp.model.stack import Span


def with_newlines(text: str) -> str:
    return text.replace("\r\n", "\n").replace("\r", "\n") if "\r" in text else text


@lru_cache(maxsize=64)
def split_lines(text: str) -> tuple[str, ...]:
    return tuple(with_newlines(text).split("\n"))  # str.splitlines would split at a form feed too.


def line_at(text: str, line: int) -> str:
    lines = split_lines(text)
    return lines[line - 1] if 0 < line <= len(lines) else ""


def trimmed(line: str) -> Span:
    """The line without its indentation."""
    end = len(line.rstrip())
    return Span(min(len(line) - len(line.lstrip()), end), end)
