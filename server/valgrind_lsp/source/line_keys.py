"""Know a line again by its text, when the source that a result was made from is not kept."""

from valgrind_lsp.workspace.folders import digest

_LENGTH = 8


def line_key(line: str) -> str:
    return digest(*line.split())[:_LENGTH]
