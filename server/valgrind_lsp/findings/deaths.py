"""GoogleTest's death tests, each of which forks a child that is meant to crash or to exit."""

import re
from collections.abc import Mapping
from dataclasses import replace
from functools import lru_cache
from pathlib import Path

from valgrind_lsp.model.report import Report
from valgrind_lsp.model.stack import Stack
from valgrind_lsp.source.includes import without_comments

_MACROS = r"\w+_(?:DEBUG_)?DEATH\w*|(?:EXPECT|ASSERT)_EXIT"
_DEFINITION = re.compile(r"(?m)^[ \t]*#[ \t]*define[ \t]+(\w+)((?:.*\\\r?\n)*.*)")


def has_death_tests(texts: Mapping[Path, str]) -> bool:
    return any(_lines_of_deaths(text, _MACROS) for text in texts.values() if _may_have_any(text))


def is_asked_for(stack: Stack, texts: Mapping[Path, str]) -> bool:
    """Whether it runs within a death test's statement."""
    places = filter(None, (frame.location for frame in stack))
    macros = _macros_in(tuple(texts.values()))
    return any(at.line in _lines_of_deaths(texts.get(at.path, ""), macros) for at in places)


def without_its_death(child: Report, texts: Mapping[Path, str]) -> Report:
    """An overrun or a use after free on the way to the death stays."""
    if not (death := child.signal) or not is_asked_for(death.stack, texts):
        # A child that exits in mid-statement has no chance to free what it holds.
        kept = (e for e in child.errors if not (e.leak and is_asked_for(e.stack, texts)))
        return replace(child, errors=tuple(kept))
    fatal = [e for e in child.errors if e.stack[:1] == death.stack[:1] and not e.leak][-1:]
    is_of_a_block = any(detail.stack for error in fatal for detail in error.details)
    kept = (e for e in child.errors if not e.leak and (is_of_a_block or e not in fatal))
    return replace(child, errors=tuple(kept), signal=None)


def _may_have_any(text: str) -> bool:
    return "_DEATH" in text or "_EXIT" in text


@lru_cache(maxsize=8)
def _macros_in(texts: tuple[str, ...]) -> str:
    """A pattern for GoogleTest's, and for the project's own that use them."""
    bodies = dict(
        each for text in filter(_may_have_any, texts) for each in _DEFINITION.findall(text)
    )
    macros = _MACROS
    while more := [name for name, body in bodies.items() if re.search(rf"\b({macros})\b", body)]:
        macros = "|".join([macros, *more])
        bodies = {name: body for name, body in bodies.items() if name not in more}
    return macros


@lru_cache(maxsize=1024)
def _lines_of_deaths(text: str, macros: str) -> frozenset[int]:
    assertion = re.compile(rf"\b(?:{macros})\s*\(")
    code = without_comments(text) if assertion.search(text) else ""
    lines: set[int] = set()
    for call in assertion.finditer(code):
        depth, end = 1, call.end()
        for bracket in re.finditer(r'"(?:\\.|[^"\\\n])*"|[()]', code[end:]):
            depth += {"(": 1, ")": -1}.get(bracket[0], 0)
            if not depth:
                end += bracket.end()
                break
        lines.update(range(code.count("\n", 0, call.start()) + 1, code.count("\n", 0, end) + 2))
    return frozenset(lines)
