"""Which lines of code differ between two versions of a file."""

from collections.abc import Mapping
from pathlib import Path

from valgrind_lsp.model.changes import Change
from valgrind_lsp.source.diff import matching_blocks
from valgrind_lsp.source.languages import is_code
from valgrind_lsp.source.line_map import line_map
from valgrind_lsp.source.syntax import Syntax, syntax_of
from valgrind_lsp.workspace.git import paths_changed_since, texts_at
from valgrind_lsp.workspace.workspace import Workspace


def changes_since(workspace: Workspace, commit: str, texts: Mapping[Path, str]) -> list[Change]:
    """Of the user's own source. `texts` has the files as they were built; the rest are read."""
    changed = paths_changed_since(workspace.root, commit)
    own = [p for p in changed if is_code(p) and workspace.owns(p) and not p.is_symlink()]
    return [
        Change(path, before, texts.get(path) or workspace.read_source(path) or "")
        for path, before in sorted(texts_at(workspace.root, commit, own).items())
    ]


def changed_lines(change: Change) -> set[int]:
    """Comments, indentation and lone braces do not count. A deletion counts for a neighbour."""
    if line_map(change.before, change.after).is_identity:
        return set()
    old, new = syntax_of(change.path, change.before), syntax_of(change.path, change.after)
    if old is None or new is None:
        return set()
    old_code, new_code = old.statements, new.statements
    old_lines, new_lines = list(old_code), list(new_code)
    blocks = matching_blocks(list(old_code.values()), list(new_code.values()))
    changed: set[int] = set()
    old_at = new_at = 0  # Where each text goes on after the last matching block.
    for old_start, new_start, size in blocks:
        if new_start > new_at:
            changed.update(new_lines[new_at:new_start])
        elif old_start > old_at and (function := old.function_at(old_lines[old_at])):
            # If the whole function was deleted, neither neighbour is in it.
            neighbours = new_lines[max(new_at - 1, 0) : new_at + 1]
            changed.update([n for n in neighbours if _is_in(new, n, function.name)][-1:])
        old_at, new_at = old_start + size, new_start + size
    return changed


def _is_in(syntax: Syntax, line: int, name: str) -> bool:
    function = syntax.function_at(line)
    return function is not None and function.name == name
