"""Carry a result over to a new build that made the very same program.

Invariant: the program's line table is the same, so lines stay; only columns can have moved.
"""

from dataclasses import replace
from typing import TypeVar

from valgrind_lsp.model.finding import Finding, Related, Span
from valgrind_lsp.model.result import Result
from valgrind_lsp.source.text import line_at
from valgrind_lsp.targets.target import Built, Target
from valgrind_lsp.workspace.files import modified

Placed = TypeVar("Placed", Finding, Related)


def renewed(result: Result, target: Target, built: Built) -> Result | None:
    """None if it also rests on source that the build does not vouch for, and that has changed."""
    others = result.texts.keys() - built.texts.keys()
    if any(target.workspace.read_source(path) != result.texts[path] for path in others):
        return None
    edited = {path for path, text in built.texts.items() if result.texts.get(path, text) != text}

    def moved(item: Placed) -> Placed:
        if not (item.span and (at := item.location) and at.path in edited):
            return item
        old, new = (line_at(texts[at.path], at.line) for texts in (result.texts, built.texts))
        return item if old == new else replace(item, span=_found_again(item.span, old, new))

    findings = (replace(moved(f), related=tuple(map(moved, f.related))) for f in result.findings)
    return replace(
        result,
        findings=tuple(findings) if edited else result.findings,
        texts={**result.texts, **built.texts},
        binaries={path: modified(path) for path in result.binaries},
        outdated=False,
    )


def _found_again(span: Span, old: str, new: str) -> Span | None:
    if old[: span.end] == new[: span.end]:
        return span
    expression = old[span.start : span.end]
    if new.count(expression) != 1:
        return None
    return Span(start := new.index(expression), start + len(expression))
