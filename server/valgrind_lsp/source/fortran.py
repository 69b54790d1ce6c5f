"""Tell Fortran's allocatables, which the language frees, from its pointers, which it does not."""

import re
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

from valgrind_lsp.source.syntax import function_at
from valgrind_lsp.source.text import split_lines

_INNER = re.compile(r"\([^()]*\)|\[[^][]*\]")
_COMMENT_OR_STRING = re.compile(r"""'[^'\n]*'|"[^"\n]*"|!.*""")
_CONTINUATION = re.compile(r"&\s*\n\s*&?|\n {5}[^\s0](?<![a-z])")


def allocates_what_fortran_frees(path: Path, text: str, line: int, others: Iterable[str]) -> bool:
    """Of a line that has allocated. `others` are the program's other sources."""
    lines = split_lines(text)
    before, after = _statements(lines[:line]), _statements(lines[line - 1 : line + 100])
    statement = " ".join([*before[-1:], *after[:1]])
    if (call := re.search(r"\ballocate\s*\((.*)", statement)) is None:
        return not re.search(r"alloc\w*\s*\(", statement)  # An assignment, or a temporary.
    objects = without_brackets(call[1]).partition(")")[0].rpartition("::")[2].split(",")
    names = [each.rpartition("%")[2].strip() for each in objects if "=" not in each]
    function = function_at(path, text, line)
    own = lines[function.first_line - 1 : function.last_line] if function else []
    scopes = [own, lines, [each for other in others for each in split_lines(other)]]
    return all(_is_allocatable(name, scopes) for name in names)


def _is_allocatable(name: str, scopes: Iterable[Sequence[str]]) -> bool:
    """By the nearest scope that declares it. If that has both kinds, it may be the pointer."""
    kinds = (set(_kinds_of(name, lines)) for lines in scopes)
    return next(filter(None, kinds), None) == {"allocatable"}


def _kinds_of(name: str, lines: Sequence[str]) -> Iterator[str]:
    for statement in _statements(lines):
        # The attribute may also be a statement of its own, which needs no colons.
        spelled = re.sub(r"^\s*(allocatable|pointer)\s+(?=\w)", r"\1::", statement)
        attributes, _, declared = spelled.partition("::")
        if name in declared and name in re.findall(r"\w+", without_brackets(declared)):
            yield from re.findall(r"\b(allocatable|pointer)\b", attributes)


def _statements(lines: Sequence[str]) -> list[str]:
    code = _COMMENT_OR_STRING.sub("", "\n".join(lines).lower())
    return _CONTINUATION.sub(" ", code).split("\n")


def without_brackets(code: str) -> str:
    count = 1
    while count:
        code, count = _INNER.subn(" ", code)
    return code
