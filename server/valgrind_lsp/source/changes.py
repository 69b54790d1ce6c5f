"""Which lines of code differ between two versions of a file."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from rapidfuzz.fuzz import ratio

from valgrind_lsp.model.reach import Change
from valgrind_lsp.source.languages import is_code
from valgrind_lsp.source.line_map import line_map, matching_blocks
from valgrind_lsp.source.syntax import Syntax, syntax_of
from valgrind_lsp.workspace.git import paths_changed_since, texts_at
from valgrind_lsp.workspace.workspace import Workspace

_MAX_PAIRS = 10_000


@dataclass(frozen=True, slots=True)
class Hunk:
    """Adjacent statements that differ."""

    written: Sequence[int]
    removed: Mapping[int, str]  # By their lines in the earlier text. A rewritten one is not here.
    neighbour: int | None  # The line that stands for those removed, if their function remains.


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
    changed: set[int] = set()
    for hunk in hunks(change):
        changed.update(hunk.written or filter(None, [hunk.neighbour]))
    return changed


def hunks(change: Change) -> Iterator[Hunk]:
    if line_map(change.before, change.after).is_identity:
        return
    old, new = syntax_of(change.path, change.before), syntax_of(change.path, change.after)
    if old is None or new is None:
        return
    old_code, new_code = old.statements, new.statements
    old_lines, new_lines = list(old_code), list(new_code)
    blocks = matching_blocks(list(old_code.values()), list(new_code.values()))
    old_at = new_at = 0  # Where each text goes on after the last matching block.
    for old_start, new_start, size in blocks:
        was, written = old_lines[old_at:old_start], new_lines[new_at:new_start]
        gone = _without_rewritten({n: old.code[n] for n in was}, [new.code[n] for n in written])
        function = old.function_at(min(gone)) if gone else None
        # If the whole function was deleted, neither neighbour is in it.
        nearby = new_lines[max(new_at - 1, 0) : new_start + 1]
        inside = [n for n in nearby if function and _is_in(new, n, function.name)]
        if was or written:
            yield Hunk(written, gone, max(inside, default=None))
        old_at, new_at = old_start + size, new_start + size


def _without_rewritten(old: dict[int, bytes], new: list[bytes]) -> dict[int, str]:
    """Each new line stands for the old one that is most like it."""
    if len(new) >= len(old) or len(old) * len(new) > _MAX_PAIRS:
        return {}
    for line in new:
        del old[max(old, key=lambda number: ratio(old[number], line))]
    return {number: line.decode(errors="replace") for number, line in old.items()}


def _is_in(syntax: Syntax, line: int, name: str) -> bool:
    function = syntax.function_at(line)
    return function is not None and function.name == name
