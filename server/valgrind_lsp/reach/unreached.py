"""The lines that did not run, including those for which the compiler made no code."""

from collections.abc import Iterable
from functools import lru_cache
from itertools import groupby
from pathlib import Path

from valgrind_lsp.model.reach import Change, Reach, Stretch
from valgrind_lsp.source.changes import changed_lines
from valgrind_lsp.source.languages import is_header
from valgrind_lsp.source.syntax import Definition, lines_of, syntax_of

Numbers = frozenset[int]


def lines_not_run(reach: Reach, path: Path, text: str) -> Numbers:
    return _not_run(path, text, *_known(reach, path)) if _can_tell(reach, path) else frozenset()


def stretches_not_run(reach: Reach, changes: Iterable[Change]) -> tuple[Stretch, ...]:
    told = (change for change in changes if _can_tell(reach, change.path))
    return tuple(s for change in told for s in _stretches(change, *_known(reach, change.path)))


def _can_tell(reach: Reach, path: Path) -> bool:
    """A file with no lines may be in no program, or in a part that was built without `-g`."""
    if any(_known(reach, path)):
        return True
    return not reach.without_lines if is_header(path) else path.name not in reach.without_lines


def _known(reach: Reach, path: Path) -> tuple[Numbers, Numbers]:
    return reach.reached.get(path, frozenset()), reach.unreached.get(path, frozenset())


@lru_cache(maxsize=64)
def _not_run(path: Path, text: str, reached: Numbers, unreached: Numbers) -> Numbers:
    if (syntax := syntax_of(path, text)) is None:
        return unreached
    found = set(unreached)
    pending = []
    for function in syntax.definitions:
        lines = function.lines
        if reached.isdisjoint(lines):  # An unused function may have no code at all.
            found.update(lines)
        elif not unreached.isdisjoint(lines):
            pending += syntax.nodes_on(function.name_line)
    # A statement of several lines may have all its code on one of them.
    seen = set()
    while pending:
        lines = lines_of(node := pending.pop())
        if len(lines) > 1 and node not in seen and not unreached.isdisjoint(lines):
            seen.add(node)
            if reached.isdisjoint(lines):
                found.update(lines)
            else:
                pending += node.named_children
    return frozenset(found & syntax.code.keys())


@lru_cache(maxsize=256)
def _stretches(change: Change, reached: Numbers, unreached: Numbers) -> list[Stretch]:
    edited = changed_lines(change)
    changed = edited | change.uses
    if not changed or (syntax := syntax_of(change.path, change.after)) is None:
        return []
    not_run = _not_run(change.path, change.after, reached, unreached)
    missed = changed & not_run
    dividers = (reached | not_run).intersection(syntax.statements) - missed

    def stretch_of(line: int) -> tuple[bool, Definition | None]:
        return line in missed, syntax.function_at(line)

    return [
        Stretch(change.path, lines, function.name if function else None, edited.isdisjoint(lines))
        for (is_missed, function), group in groupby(sorted(missed | dividers), stretch_of)
        if is_missed
        for lines in [tuple(group)]
    ]
