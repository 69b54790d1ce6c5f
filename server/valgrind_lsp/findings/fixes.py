"""Edits that mend a finding, on the text that the user sees now."""

import re
from dataclasses import dataclass
from pathlib import Path

from valgrind_lsp.model.finding import Repair
from valgrind_lsp.model.stack import Span
from valgrind_lsp.source.expressions import ancestors, descendants, line_of
from valgrind_lsp.source.syntax import lines_of, syntax_of
from valgrind_lsp.source.text import split_lines, with_newlines


@dataclass(frozen=True, slots=True)
class LineEdit:
    line: int
    span: Span
    replacement: str
    takes_newline: bool = False  # That after the span.


@dataclass(frozen=True, slots=True)
class Fix:
    title: str
    path: Path
    edits: tuple[LineEdit, ...]  # In the order of the text.

    def applied_to(self, text: str) -> str:
        lines = [f"{line}\n" for line in split_lines(text)]
        for edit in reversed(self.edits):
            line, (start, end) = lines[edit.line - 1], (edit.span.start, edit.span.end)
            lines[edit.line - 1] = (
                line[:start] + edit.replacement + line[end + edit.takes_newline :]
            )
        return "".join(lines).removesuffix("\n")


def repair_as_fix(repair: Repair, text: str) -> Fix | None:
    """None if the function that it relies on has been edited."""
    newline, text = "\r\n" if "\r\n" in text else "\n", with_newlines(text)
    if text.count(repair.excerpt) != 1:
        return None
    origin, edits = text.index(repair.excerpt), []
    for each in repair.replacements:
        start, end = origin + each.start, origin + each.end
        takes_newline = text.endswith("\n", start, end)
        if "\n" in text[start : (end := end - takes_newline)]:
            return None
        line, line_start = text.count("\n", 0, start) + 1, text.rfind("\n", 0, start) + 1
        span = Span(start - line_start, end - line_start)
        edits.append(LineEdit(line, span, each.text.replace("\n", newline), takes_newline))
    if repair.header and not _includes(text, repair.header):
        line = _line_for_include(repair, text, edits[0].line)
        edits.insert(0, LineEdit(line, Span(0, 0), f"#include <{repair.header}>{newline}"))
    return Fix(repair.title, repair.path, tuple(edits))


def _includes(text: str, header: str) -> bool:
    name = header.removesuffix(".h")
    return bool(re.search(rf"(?m)^\W*#\s*include\s*<({name}\.h|c{name})>", text))


def _line_for_include(repair: Repair, text: str, needed_on: int) -> int:
    """After the last `#include` that is compiled whenever that line is."""
    syntax = syntax_of(repair.path, text)
    return 1 + max(
        (
            line_of(node)
            for node in (descendants(syntax.root, "preproc_include") if syntax else ())
            if line_of(node) < needed_on and all(needed_on in lines_of(n) for n in ancestors(node))
        ),
        default=0,
    )
