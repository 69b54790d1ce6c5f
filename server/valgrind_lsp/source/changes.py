"""Which lines of code differ between two versions of a file."""

import re
from collections.abc import Iterator, Mapping, Sequence, Set
from dataclasses import dataclass, replace
from pathlib import Path

from tree_sitter import Node

from valgrind_lsp.model.reach import Change
from valgrind_lsp.source.includes import without_comments
from valgrind_lsp.source.languages import is_c_family, is_code
from valgrind_lsp.source.line_map import line_map, matching_blocks
from valgrind_lsp.source.syntax import Syntax, syntax_of, text_of
from valgrind_lsp.source.text import line_at
from valgrind_lsp.workspace.git import paths_changed_since, texts_at
from valgrind_lsp.workspace.workspace import Workspace

_MAX_PAIRS = 10_000
_VALUES = ("preproc_def", "preproc_function_def", "enumerator")
_TYPES = ("type_definition", "alias_declaration", "field_declaration", "declaration")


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


def with_uses(changes: Sequence[Change], texts: Mapping[Path, str]) -> list[Change]:
    """Add the lines of `texts` that use a macro, type or constant whose definition has changed."""
    names = set[str]()
    for change in (each for each in changes if is_c_family(each.path)):
        # The parser takes a comment after a macro's value for a part of it.
        bare = Change(change.path, without_comments(change.before), without_comments(change.after))
        names |= _defined_on(change.path, change.after, changed_lines(bare))
    by_path, found = {change.path: change for change in changes}, set[str]()
    while new := names - found:  # One macro may be made of another.
        found |= new
        mention = re.compile(rf"\b({'|'.join(map(re.escape, new))})\b".encode())
        for path, text in texts.items():
            if any(name in text for name in new) and (syntax := syntax_of(path, text)):
                lines = {number for number, code in syntax.code.items() if mention.search(code)}
                names |= _defined_on(path, text, lines, only_values=True)
                old = by_path.get(path) or Change(path, text, text)
                by_path[path] = replace(old, uses=old.uses.union(filter(syntax.function_at, lines)))
    return sorted(by_path.values(), key=lambda change: change.path)


def _defined_on(path: Path, text: str, lines: Set[int], *, only_values: bool = False) -> set[str]:
    """The names that these lines define outside any function."""
    if not (lines and is_c_family(path)) or (syntax := syntax_of(path, text)) is None:
        return set()
    names = set()
    for line in (each for each in lines if not syntax.function_at(each)):
        start = line
        while line_at(text, start - 1).rstrip().endswith("\\"):  # It is within a long macro.
            start -= 1
        for node in syntax.nodes_on(start):
            if node.type in _VALUES or (node.type in _TYPES and not only_values):
                names |= _names_declared_by(node)
            if node.type == "field_declaration" and not only_values and _names_declared_by(node):
                names |= _names_of_its_type(node)
    return names


def _names_of_its_type(field: Node) -> set[str]:
    """Its size and layout change with the field."""
    owner = field.parent.parent if field.parent else None
    alias = (
        owner.parent if owner and owner.parent and owner.parent.type == "type_definition" else None
    )
    return {name for each in (owner, alias) if each for name in _names_declared_by(each)}


def _names_declared_by(node: Node) -> set[str]:
    names = set()
    for part in (*node.children_by_field_name("name"), *node.children_by_field_name("declarator")):
        inner: Node | None = part
        while inner and not inner.type.endswith("identifier"):
            # The callers of a function are told by whether its own lines ran.
            inner = (
                None
                if inner.type == "function_declarator"
                else inner.child_by_field_name("declarator")
            )
        names |= {text_of(inner)} if inner else set()
    return names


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
    from rapidfuzz.fuzz import ratio  # Slow to load, and `show` compares nothing.

    for line in new:
        del old[max(old, key=lambda number: ratio(old[number], line))]
    return {number: line.decode(errors="replace") for number, line in old.items()}


def _is_in(syntax: Syntax, line: int, name: str) -> bool:
    function = syntax.function_at(line)
    return function is not None and function.name == name
