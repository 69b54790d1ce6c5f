"""The lines that did not run, including those for which the compiler made no code."""

from collections.abc import Iterable
from functools import lru_cache
from itertools import groupby
from pathlib import Path

from valgrind_lsp.model.reach import Change, Reach, Stretch
from valgrind_lsp.source.changes import changed_lines
from valgrind_lsp.source.syntax import Definition, lines_of, syntax_of

Numbers = frozenset[int]


def lines_not_run(reach: Reach, path: Path, text: str) -> Numbers:
    return _not_run(path, text, *_known(reach, path))


def stretches_not_run(reach: Reach, changes: Iterable[Change]) -> tuple[Stretch, ...]:
    return tuple(s for change in changes for s in _stretches(change, *_known(reach, change.path)))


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
    changed = changed_lines(change)
    if not changed or (syntax := syntax_of(change.path, change.after)) is None:
        return []
    not_run = _not_run(change.path, change.after, reached, unreached)
    missed = changed & not_run
    dividers = (reached | not_run).intersection(syntax.statements) - missed

    def stretch_of(line: int) -> tuple[bool, Definition | None]:
        return line in missed, syntax.function_at(line)

    return [
        Stretch(change.path, tuple(lines), function.name if function else None)
        for (is_missed, function), lines in groupby(sorted(missed | dividers), stretch_of)
        if is_missed
    ]
