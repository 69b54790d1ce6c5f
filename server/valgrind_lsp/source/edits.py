"""What an edit can affect: nothing, some functions, or anything that uses the file."""

import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path

from tree_sitter import Node

from valgrind_lsp.source.syntax import Syntax, lines_of, syntax_of
from valgrind_lsp.source.text import split_lines

_COMMENT_OPENING = re.compile(rb"/(?=[/*])|!|^[Cc*]", re.MULTILINE)  # The last is old Fortran's.
_DIRECTIVE = re.compile(rb"[!Cc*]\w*\$")  # To Fortran's grammar, `!$omp` is a comment.
_SPACING = re.compile(rb"[ \t]+\n|\n\s*\n")
_KEPT = bytes.maketrans(b" \t\n", b"\1\1\2")  # Stand-ins, which `_compact` leaves alone.
# Such a function can affect code that never calls it: by its value, its type or what it declares.
_FAR_REACHING_HEADING = re.compile(rb"\b(constexpr|consteval|auto|impl|const\s+(unsafe\s+)?fn)\b")
_FAR_REACHING_BODY = re.compile(
    rb"(?im)^\s*(#\s*(define|undef|include|pragma\s+(pack|push|pop))|common|data|impl)\b(?!\s*[-=.[])"
    rb"|__COUNTER__|__attribute__|macro_export|\b_*asm_*\b"
)


@dataclass(frozen=True, slots=True)
class Edit:
    """One that leaves everything outside the bodies of functions as it was."""

    functions: tuple[tuple[range, range], ...]  # The lines of each that changed, before and after.
    moved: Mapping[int, int]  # Where every other line of code went.


@dataclass(frozen=True, slots=True)
class _Outline:
    outside: tuple[bytes, ...]  # The code between the bodies.
    functions: tuple[tuple[range, bytes], ...]
    code_lines: tuple[int, ...]


def edit_between(path: Path, before: str, after: str) -> Edit | None:
    """None if a type, a macro, a global or anything else outside a function has changed."""
    old, new = _outline(path, before), _outline(path, after)
    if old is None or new is None or old.outside != new.outside:
        return None
    pairs = zip(old.functions, new.functions, strict=True)
    changed = tuple((was, now) for (was, body), (now, other) in pairs if body != other)
    old_lines = sorted(set(old.code_lines).difference(*(was for was, _ in changed)))
    new_lines = sorted(set(new.code_lines).difference(*(now for _, now in changed)))
    if len(old_lines) != len(new_lines):
        return None
    return Edit(changed, dict(zip(old_lines, new_lines, strict=True)))


@lru_cache(maxsize=16)
def _outline(path: Path, text: str) -> _Outline | None:
    if (syntax := syntax_of(path, text)) is None:
        return None
    code = _without_comments(syntax, text)
    outside, functions, position = [], [], 0
    for function, start, end in _bodies(syntax.root):
        heading, body = code[function.start_byte : start], code[start:end]
        if not (_FAR_REACHING_HEADING.search(heading) or _FAR_REACHING_BODY.search(body)):
            outside.append(_compact(code[position:start]))
            functions.append((lines_of(function), _compact(body)))
            position = end
    lines_of_code = code.replace(b"\2", b"\n").split(b"\n")
    numbers = (n for n, line in enumerate(lines_of_code, 1) if line.strip(b" \t\0"))
    return _Outline((*outside, _compact(code[position:])), tuple(functions), tuple(numbers))


def _without_comments(syntax: Syntax, text: str) -> bytes:
    """Comments become zero bytes, so that the tree's offsets still hold."""
    source = "\n".join(split_lines(text)).encode(errors="replace")
    code = bytearray(source)
    for opening in _COMMENT_OPENING.finditer(source):
        if comment := _comment_at(syntax, source, opening.start()):
            code[comment] = re.sub(rb"[^\n]", b"\0", source[comment])
    for spacing in _SPACING.finditer(source):
        node = syntax.root.named_descendant_for_byte_range(*spacing.span())
        # In a string, and after a backslash, spaces and blank lines have a meaning.
        if (node and "string" in node.type) or source.endswith(b"\\", 0, spacing.start()):
            code[spacing.start() : spacing.end()] = spacing[0].translate(_KEPT)
    return bytes(code)


def _comment_at(syntax: Syntax, source: bytes, start: int) -> slice | None:
    node = syntax.root.named_descendant_for_byte_range(start, start + 1)
    if node is None or _DIRECTIVE.match(source, start):
        return None
    if node.type == "preproc_arg":  # The grammar leaves a macro's last comment in its text.
        is_comment = source.startswith(b"//", start) and b'"' not in source[node.start_byte : start]
    else:
        is_comment = node.type.endswith("comment") and node.start_byte == start
    return slice(start, node.end_byte) if is_comment else None


def _compact(code: bytes) -> bytes:
    lines = (re.sub(rb"[ \t]*\0[\0 \t]*", b" ", line).rstrip() for line in code.split(b"\n"))
    return b"\n".join(filter(None, lines))


def _bodies(root: Node) -> Iterator[tuple[Node, int, int]]:
    """Each outermost function that parsed well, in order, with the offsets of its body."""
    pending = [root]
    while pending:
        node = pending.pop()
        if node.type in ("function_definition", "function_item"):
            body = node.child_by_field_name("body")
            heading = (node.text or b"")[: body.start_byte - node.start_byte] if body else b""
            # A class with a macro before its name looks like a function with no brackets.
            if body and not body.has_error and b"(" in heading:
                yield node, body.start_byte, body.end_byte
        elif node.type in ("subroutine", "function", "program") and node.named_child_count > 1:
            if not node.has_error:
                yield node, node.children[0].end_byte, node.children[-1].start_byte
        elif node.type != "interface":
            pending += reversed(node.named_children)
