"""One file's share of a result, as hints, lenses and hovers on the text as it is now."""

import re
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from functools import cache, cached_property
from pathlib import Path

from valgrind_lsp.model.notes import STALE
from valgrind_lsp.model.result import Result
from valgrind_lsp.model.stack import Location
from valgrind_lsp.model.words import rough_percent
from valgrind_lsp.source.line_map import line_map
from valgrind_lsp.source.syntax import Definition, definitions_in
from valgrind_lsp.source.text import line_at

TRY_PARALLEL = "valgrind-lsp.tryParallel"

_COMMENT = re.compile(r"/\*.*?\*/|//.*")
_ONLY_BRACES = re.compile(r"[\s{}();,]*(else[\s{]*)?")
_FORTRAN_END = re.compile(r"\s*end\s*(do|if|function|subroutine|program)\b.*", re.IGNORECASE)


@dataclass(frozen=True, slots=True)
class Label:
    line: int
    text: str
    share: float = 0  # For heat.
    run: Mapping[str, object] = field(default_factory=dict)  # What clicking a lens should start.
    command: str = "valgrind-lsp.run"
    is_lens: bool = True  # Otherwise it is only a code action.


@dataclass(frozen=True, eq=False)
class FileView(ABC):
    """Subclasses use the line numbers of the build; this class maps them to the edited text."""

    path: Path
    built_text: str
    result: Result
    previous: Result | None
    stale: bool
    wanted_event: str
    current_text: Callable[[], str]
    follow: Callable[[Location], Location]

    def hints(self, threshold_percent: float) -> Iterator[Label]:
        return self._moved(self._built_hints(threshold_percent), "")

    def lenses(self) -> Iterator[Label]:
        return self._moved(self._built_lenses, "Stale: " if self.stale else "")

    def hover(self, line: int) -> str | None:
        built = line_map(self.current_text(), self.built_text)[line]
        parts = [] if built.changed else list(self._hover(built.line))
        if not parts:
            return None
        return "\n\n".join([f"*{STALE}*", *parts] if self.stale else parts)

    @abstractmethod
    def _hints(self, threshold_percent: float) -> Iterator[Label]: ...

    @abstractmethod
    def _lenses(self) -> Iterator[Label]: ...

    @abstractmethod
    def _hover(self, line: int) -> Iterator[str]: ...

    @cached_property
    def _built_hints(self) -> Callable[[float], list[Label]]:
        def worked_out(threshold_percent: float) -> list[Label]:
            return [
                each for each in self._hints(threshold_percent) if not self._is_brace(each.line)
            ]

        return cache(worked_out)

    def _is_brace(self, line: int) -> bool:
        """Entering and leaving a function is charged to its braces, where nothing can be done."""
        code = _COMMENT.sub("", line_at(self.built_text, line)).rstrip()
        if _ONLY_BRACES.fullmatch(code) or _FORTRAN_END.fullmatch(code):
            return True
        return code.endswith("{") and line in self._name_lines

    @cached_property
    def _name_lines(self) -> set[int]:
        return {definition.name_line for definition in self._definitions}

    @cached_property
    def _built_lenses(self) -> list[Label]:
        return list(self._lenses())

    @cached_property
    def _definitions(self) -> tuple[Definition, ...]:
        return definitions_in(self.path, self.built_text)

    def _line_before(self, line: int) -> int | None:
        """The line's number in the previous run, even if edited since. 0 for a new line."""
        if self.previous is None or (before := self.previous.texts.get(self.path)) is None:
            return None
        was = line_map(self.built_text, before)[line].line
        return was if line_map(before, self.built_text)[was].line == line else 0

    def _moved(self, labels: list[Label], prefix: str) -> Iterator[Label]:
        moves = line_map(self.built_text, self.current_text())
        for each in labels:
            if not moves[each.line].changed:
                text = each.text if each.run else prefix + each.text
                line = moves[each.line].line
                run = {"line": line - 1} if "line" in each.run else each.run
                yield replace(each, line=line, text=text, run=run)


def hints_of(views: Iterable[FileView], threshold_percent: float) -> list[Label]:
    """One for each line: of a cost and a heap's, the one that is more of its own total."""
    chosen: dict[int, Label] = {}
    for view in views:
        for hint in view.hints(threshold_percent):
            if hint.line not in chosen or hint.share > chosen[hint.line].share:
                chosen[hint.line] = hint
    return sorted(chosen.values(), key=lambda hint: hint.line)


def arrow(now: int, before: int | None) -> str:
    """For a hint. Empty if there is nothing to compare with, or it changed by under 1%."""
    if before is None or 100 * abs(now - before) < max(before, 1):
        return ""
    if not before:
        return "new"
    if now > 10 * before:
        return f"▲×{now / before:,.0f}"
    return ("▲" if now > before else "▼") + rough_percent(abs(now - before), before)


def clause(now: int, before: int | None, previous: Result | None) -> str:
    """The end of a hover's sentence, such as "; 4 times fewer than before (-900)"."""
    if before is None or previous is None:
        return ""
    than = "in the pinned run" if previous.run.pinned else "before"
    if now == before:
        return f"; the same as {than}" if previous.run.pinned else ""
    if not before:
        return f"; none {than}"
    fewer, more = sorted((now, before))
    if fewer and more >= 2 * fewer:
        size = f"{more / fewer:,.1f}".removesuffix(".0") + " times"
    else:
        size = rough_percent(more - fewer, before)
    return f"; {size} {'more' if now > before else 'fewer'} than {than} ({now - before:+,})"
