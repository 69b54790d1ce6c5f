"""Keep a suppression that names a line on that line's code, wherever edits move it.

The suppression file stays as it is. Valgrind gets a copy with the current numbers.
"""

from dataclasses import replace
from pathlib import Path

from msgspec import structs

from valgrind_lsp.formats.suppressions import Anchor, Entry
from valgrind_lsp.model.report import Suppression
from valgrind_lsp.model.result import Result
from valgrind_lsp.model.stack import Location
from valgrind_lsp.source.syntax import syntax_of
from valgrind_lsp.source.text import line_at
from valgrind_lsp.workspace.workspace import Workspace

MAX_CODE_LENGTH = 200

_NO_SUCH_LINE = 999_999_999  # To Valgrind, line 0 would mean every line.


def anchor_for(suppression: Suppression, at: Location | None, result: Result) -> Anchor | None:
    if at is None or suppression.frames[-1] != f"src:{at.path.name}:{at.line}":
        return None
    if at.path not in result.texts or not at.path.is_relative_to(result.root):
        return None
    text = result.texts[at.path]
    code = " ".join(line_at(text, at.line).split())
    if not code or len(code) > MAX_CODE_LENGTH or not code.isprintable():
        return None
    function = _function_at(at.line, at.path, text)
    lines, file = _lines_with(code, function, at.path, text), at.path.relative_to(result.root)
    return Anchor(str(file), code, lines.index(at.line) + 1, len(lines), function)


def at_current_line(entry: Entry, workspace: Workspace) -> Entry:
    """If we cannot tell which line it is, the entry matches none, so that it hides nothing new."""
    *others, last = entry.suppression.frames
    if (anchor := entry.anchor) is None or not last.startswith("src:"):
        return entry
    path = workspace.root / anchor.file
    lines = _lines_with(anchor.code, anchor.function, path, workspace.read_source(path) or "")
    is_certain = len(lines) == anchor.matches and 1 <= anchor.match <= len(lines)
    line = lines[anchor.match - 1] if is_certain else _NO_SUCH_LINE
    frames = (*others, f"src:{path.name}:{line}")
    return replace(entry, suppression=structs.replace(entry.suppression, frames=frames))


def _lines_with(code: str, function: str | None, path: Path, text: str) -> list[int]:
    """Spacing does not count, since a formatter may change it."""
    wanted = "".join(code.split())
    lines = enumerate(text.split("\n"), start=1)
    alike = (number for number, line in lines if "".join(line.split()) == wanted)
    return [n for n in alike if function is None or function == _function_at(n, path, text)]


def _function_at(line: int, path: Path, text: str) -> str | None:
    syntax = syntax_of(path, text)
    function = syntax.function_at(line) if syntax else None
    return " ".join(function.name.split()) if function else None
