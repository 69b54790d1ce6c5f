"""The OpenMP directives of a C, C++ or Fortran file, and the lines that each governs."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import lru_cache
from pathlib import Path

from valgrind_lsp.source.languages import (
    is_c_family,
    is_fixed_form,
    is_fortran,
)
from valgrind_lsp.source.loops import SourceLoop, loops_in
from valgrind_lsp.source.syntax import Syntax, syntax_of
from valgrind_lsp.source.text import split_lines

_PRAGMA = re.compile(r"\s*#\s*pragma\s+omp\b")
_SENTINEL = re.compile(r"(?i)\s*!\$omp")
_FIXED_SENTINEL = re.compile(r"(?i)\s*!\$omp|[c*]\$omp")
_ANY_SENTINEL = re.compile(r"(?im)^([ \t]*(#[ \t]*pragma[ \t]+|!\$)|[c*]\$)omp\b")
_C_COMMENT_OR_STRING = re.compile(
    r"""//[^\n]*|/\*.*?(?:\*/|\Z)|"(?:\\.|[^"\\\n])*"|'(?:\\.|[^'\\\n])'""", re.DOTALL
)
_FORTRAN_COMMENT_OR_STRING = re.compile(r"""!.*|"[^"]*"|'[^']*'""")
_COMBINING = frozenset(
    "parallel for do simd sections workshare loop master masked taskloop teams distribute "
    "target".split()
)
_QUALIFYING = frozenset(("end", "declare", "cancel", "cancellation", "begin"))
_LOOPING = frozenset(("for", "do", "simd", "loop", "taskloop", "distribute"))
_STANDALONE = re.compile(
    r"(barrier|taskwait|taskyield|flush|threadprivate|declare|cancel\w*|depobj|scan|requires|end"
    r"|begin|target (update|enter|exit))\b|ordered\s+(depend|doacross)"
)
_DO = re.compile(r"(?i)\s*(?:\d+\s+)?(?:\w+\s*:\s*)?do\b(?!\s*=)\s*(\d*)")
_END_DO = re.compile(r"(?i)\s*(\d+\s+)?end\s*do\b")


@dataclass(frozen=True, slots=True)
class Clause:
    name: str  # In lower case.
    argument: str  # What is between its brackets, if it has any.

    def __str__(self) -> str:
        return f"{self.name}({self.argument})" if self.argument else self.name


@dataclass(frozen=True, slots=True)
class Directive:
    line: int
    last_line: int  # Of the directive itself, which may be continued.
    words: tuple[str, ...]  # Its name without its clauses: ("parallel", "for").
    text: str  # On one line, without `#pragma omp` or `!$omp`.
    end_line: int  # Of the code that it governs; `last_line` if it governs none.

    @property
    def name(self) -> str:
        return " ".join(self.words)

    @property
    def is_loop(self) -> bool:
        return not _LOOPING.isdisjoint(self.words)

    @property
    def body(self) -> range:
        return range(self.last_line + 1, self.end_line + 1)

    @property
    def clauses(self) -> tuple[Clause, ...]:
        rest = re.sub(r"(?i)^" + r"\s*".join(map(re.escape, self.words)), "", self.text)
        found = []
        while start := re.search(r"(\w+)\s*(\()?", rest):
            end = closing_bracket(rest, start.end() - 1) if start[2] else start.end()
            found.append(Clause(start[1].lower(), rest[start.end() : end]))
            rest = rest[end:]
        return tuple(found)

    def has(self, *names: str) -> bool:
        return any(clause.name in names for clause in self.clauses)

    def holds(self, line: int) -> bool:
        return self.line <= line <= self.end_line


def closing_bracket(code: str, opening: int) -> int:
    depth = 0
    for index in range(opening, len(code)):
        depth += {"(": 1, ")": -1}.get(code[index], 0)
        if depth == 0:
            return index
    return len(code)


def outside_brackets(code: str) -> str:
    kept, depth = "", 0
    for character in code:
        if character in ")]":
            depth -= 1
        if depth <= 0:
            kept += character
        if character in "([":
            depth += 1
    return kept


def has_directives(text: str) -> bool:
    """A quick look, in any language."""
    return bool(_ANY_SENTINEL.search(text))


@lru_cache(maxsize=32)
def code_lines(path: Path, text: str) -> tuple[str, ...]:
    """The lines with blanks for their comments and strings, so that columns stay."""
    lines = split_lines(text)
    if not is_fortran(path):
        return tuple(_C_COMMENT_OR_STRING.sub(_blanked, "\n".join(lines)).split("\n"))
    comments = ("c", "C", "*") if is_fixed_form(path) else ()
    return tuple(
        "" if line.startswith(comments) else _FORTRAN_COMMENT_OR_STRING.sub(_blanked, line)
        for line in lines
    )


@lru_cache(maxsize=32)
def loops_of(path: Path, text: str) -> tuple[SourceLoop, ...]:
    syntax = syntax_of(path, text)
    return tuple(loops_in(syntax)) if syntax else ()


def _blanked(match: re.Match[str]) -> str:
    return re.sub(r"[^\n]", " ", match[0])


@lru_cache(maxsize=32)
def directives_in(path: Path, text: str) -> tuple[Directive, ...]:
    """The directives, outer ones first. Fortran's `end` directives only set an `end_line`."""
    if is_fortran(path):
        return tuple(_in_fortran(path, text))
    return tuple(_in_c(path, text)) if is_c_family(path) and "omp" in text else ()


def directives_within(directives: Sequence[Directive], line: int) -> list[Directive]:
    """The one that starts on the line, and those inside it."""
    own = next((each for each in directives if each.line == line), None)
    return [each for each in directives if own and own.holds(each.line)]


def _directive(line: int, last_line: int, text: str) -> Directive:
    text = " ".join(text.split())
    spaced = re.sub(r"^(end)?(parallel(?=do|sections|workshare))?", r"\1 \2 ", text.lower())
    first, *others = re.findall(r"\w+|\S", spaced) or [""]
    words = [first]
    for word in others:
        if words[-1] not in _QUALIFYING and not {words[-1], word} <= _COMBINING:
            break
        words.append(word)
    return Directive(line, last_line, tuple(words), text, last_line)


def _in_c(path: Path, text: str) -> Iterator[Directive]:
    lines = list(code_lines(path, text))
    bare = list(split_lines(text))  # The grammar stumbles on a pragma before a loop's body.
    found = []
    for first, line in enumerate(lines):
        if pragma := _PRAGMA.match(line):
            last = first
            while lines[last].rstrip().endswith("\\") and last + 1 < len(lines):
                last += 1
            joined = " ".join(each.rstrip().removesuffix("\\") for each in lines[first : last + 1])
            found.append(_directive(first + 1, last + 1, joined[pragma.end() :]))
            lines[first : last + 1] = [""] * (last + 1 - first)
    for directive in found:
        for index in range(directive.line - 1, directive.last_line):
            opens_comment = bare[index].rfind("/*") > bare[index].rfind("*/")
            bare[index] = "/*" if opens_comment else ""
    syntax = syntax_of(path, "\n".join(bare)) if found else None
    for directive in found:
        start = _next_code(lines, directive.last_line)
        if syntax and start and not _STANDALONE.match(directive.text):
            directive = replace(directive, end_line=_statement_end(syntax, start))
        yield directive


def _next_code(lines: Sequence[str], after: int) -> int | None:
    later = range(after + 1, len(lines) + 1)
    return next((n for n in later if lines[n - 1].lstrip()[:1] not in ("", "#")), None)


def _statement_end(syntax: Syntax, line: int) -> int:
    kinds = ("_statement", "for_range_loop")
    ends = (node.end_point[0] + 1 for node in syntax.nodes_on(line) if node.type.endswith(kinds))
    return next(ends, line)


def _in_fortran(path: Path, text: str) -> list[Directive]:
    code = code_lines(path, text)
    found: list[Directive] = []
    unclosed: list[int] = []
    for directive in _sentinels(split_lines(text), fixed=is_fixed_form(path)):
        start = _next_code(code, directive.last_line) or directive.last_line
        if directive.words[0] == "end":
            if opened := [i for i in unclosed if found[i].words == directive.words[1:]]:
                for index in unclosed[unclosed.index(opened[-1]) :]:
                    if index == opened[-1] or found[index].name == "section":
                        found[index] = replace(found[index], end_line=directive.last_line)
                del unclosed[unclosed.index(opened[-1]) :]
            continue
        if directive.is_loop:  # Its `end` is optional, and says nothing that the loop does not.
            directive = replace(directive, end_line=_do_end(code, start))
        elif not _STANDALONE.match(directive.text.lower()):
            if directive.name == "section" and unclosed and found[unclosed[-1]].name == "section":
                index = unclosed.pop()
                found[index] = replace(found[index], end_line=directive.line - 1)
            while start < len(code) and code[start - 1].rstrip().endswith("&"):
                start += 1
            directive = replace(directive, end_line=start)
            unclosed.append(len(found))
        found.append(directive)
    return found


def _sentinels(lines: Sequence[str], *, fixed: bool) -> list[Directive]:
    found: list[Directive] = []
    continues = False
    for number, line in enumerate(lines, 1):
        if not (sentinel := (_FIXED_SENTINEL if fixed else _SENTINEL).match(line)):
            continue
        rest = line[sentinel.end() :].partition("!")[0].rstrip()
        if fixed and rest[:1] not in ("", " ", "0", "\t"):
            continues, rest = True, rest[1:]
        first, words = number, rest.strip().strip("&")
        if continues and found:
            before = found.pop()
            first, words = before.line, f"{before.text} {words}"
        found.append(_directive(first, number, words))
        continues = rest.endswith("&")
    return found


def _do_end(code: Sequence[str], start: int) -> int:
    labels: list[str] = []  # Of the open loops; empty for one that `end do` closes.
    for number, line in enumerate(code[start - 1 :], start):
        label = line.split()[:1]
        if opening := _DO.match(line):
            labels.append(opening[1])
        elif label and labels[-1:] == label:
            labels = labels[: labels.index(label[0])]
        elif _END_DO.match(line):
            labels = labels[:-1]
        if not labels:
            return number
    return start
