"""Follow `#include` by reading text, which runs nothing and works on code that does not compile."""

import re
from collections.abc import Sequence
from pathlib import Path

from valgrind_lsp.workspace.workspace import Workspace, real_path

_INCLUDE = re.compile(r'^[ \t]*#[ \t]*include[ \t]*["<]([^">\n\0]+)[">]', re.MULTILINE)
_COMMENT_OR_STRING = re.compile(r'//[^\n]*|/\*.*?(?:\*/|\Z)|("(?:\\.|[^"\\\n])*")', re.DOTALL)


def without_comments(text: str) -> str:
    return _COMMENT_OR_STRING.sub(lambda match: match[1] or " ", text)


def string_literals(text: str) -> list[str]:
    return [match[1][1:-1] for match in _COMMENT_OR_STRING.finditer(text) if match[1]]


def included_names(text: str) -> list[str]:
    return _INCLUDE.findall(text)


def with_includes(
    workspace: Workspace, sources: Sequence[Path], folders: Sequence[Path]
) -> dict[Path, str]:
    """The text of `sources`, and of every file of the workspace that they include."""
    texts: dict[Path, str] = {}
    pending = list(sources)
    while pending:
        path = pending.pop()
        if path in texts or (text := workspace.read_source(path)) is None:
            continue
        texts[path] = text
        for name in included_names(text):
            candidates = (real_path(folder / name) for folder in (path.parent, *folders))
            if found := next(filter(workspace.can_read, candidates), None):
                pending.append(found)
    return texts
