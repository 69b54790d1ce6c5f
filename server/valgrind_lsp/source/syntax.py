"""Syntax trees of C, C++, Fortran and Rust. Lines count from 1, and characters from 0."""

import importlib
import re
from bisect import bisect_left, bisect_right
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cache, cached_property, lru_cache
from pathlib import Path

import tree_sitter
from tree_sitter import Node

from valgrind_lsp.model.stack import Span
from valgrind_lsp.source.languages import Language, is_code, is_fixed_form, source_language
from valgrind_lsp.source.text import split_lines

MAX_PARSED_CHARACTERS = 2 * 1024 * 1024

_NAMES = ("identifier", "field_identifier", "operator_name", "destructor_name", "operator_cast")
_FORTRAN_DEFINITIONS = ("program", "subroutine", "function")
_DEFINITIONS = ("function_definition", "function_item", *_FORTRAN_DEFINITIONS)
_LAMBDAS = ("lambda_expression", "closure_expression")
_COMMENT_OPENING = re.compile(rb"/(?=[/*])|!")
_FIXED_FORM_COMMENT = re.compile(r"^[Cc*]", re.MULTILINE)
_CONDITION = re.compile(rb"[ \t]*#[ \t]*(if|el|endif)")
# As in `COLD NONNULL(1) static char *f(`, where the grammar would take one for the function.
_ATTRIBUTE_MACROS = re.compile(
    rb"(?m)^(?:(?:__\w+|[A-Z][A-Z_0-9]+)(?:\([\d, ]*\))?[ \n]+){1,8}(?=(?:static|extern) )"
)
_NOT_ASCII = bytes(range(128, 256))
_SCOPES = {"namespace_definition", "field_declaration_list", "mod_item", "impl_item", "module"}


@dataclass(frozen=True, slots=True)
class Definition:
    """A function's definition."""

    name: str
    first_line: int
    last_line: int
    name_line: int
    name_span: Span
    conditional: bool  # Under `#if`, so perhaps not compiled.
    is_entry: bool  # `main`, or Fortran's `program`.
    parameters: frozenset[str]
    modules: tuple[str, ...]  # The Rust modules around it in its file, outermost first.

    @property
    def lines(self) -> range:
        return range(self.first_line, self.last_line + 1)

    @property
    def name_at(self) -> tuple[int, int]:
        return self.name_line, self.name_span.start


class Syntax:
    def __init__(self, text: str, language: Language) -> None:
        self._lines = [line.encode(errors="replace") for line in split_lines(text)]
        self.source = b"\n".join(self._lines)
        self._language = language
        self.root = self._tree(self.source)

    def _tree(self, source: bytes) -> Node:
        if self._language in (Language.C, Language.CPP):
            source = _ATTRIBUTE_MACROS.sub(lambda found: re.sub(rb".", b" ", found[0]), source)
        return tree_sitter.Parser(_grammar(self._language)).parse(source).root_node

    def nodes_on(self, line: int) -> list[Node]:
        """The nodes that start on the line, each before the nodes inside it."""
        row = line - 1
        found, pending = [], [self.root]
        while pending:
            node = pending.pop()
            if node.start_point[0] == row:
                found.append(node)
            children = node.children
            first = bisect_left(children, row, key=lambda child: child.end_point[0])
            end = bisect_right(children, row, first, key=lambda child: child.start_point[0])
            pending += reversed(children[first:end])
        return found

    def span(self, node: Node) -> Span:
        """The part of the node that is on its first line."""
        (row, start), (end_row, end) = node.start_point, node.end_point
        line = self._lines[row]
        return Span(
            len(line[:start].decode()), len(line[: end if end_row == row else None].decode())
        )

    @cached_property
    def definitions(self) -> tuple[Definition, ...]:
        found = {each.name_at: each for each in self._definitions(self.root)}
        if self.root.has_error:
            # The grammar loses its way where the branches of an `#if` split a statement.
            lines, conditional = _first_branches(self._lines)
            for each in self._definitions(self._tree(b"\n".join(lines))) if conditional else ():
                found[each.name_at] = replace(each, conditional=each.name_line in conditional)
        return tuple(sorted(found.values(), key=lambda each: each.first_line))

    def function_at(self, line: int) -> Definition | None:
        """The innermost."""
        return self._functions.get(line)

    @cached_property
    def _functions(self) -> dict[int, Definition]:
        return {n: d for d in self.definitions for n in d.lines}

    def lambda_at(self, line: int) -> int | None:
        """The first line of the innermost lambda or closure that has a part on this line."""
        return self._lambdas.get(line)

    @cached_property
    def _lambdas(self) -> dict[int, int]:
        found: dict[int, int] = {}
        pending = [self.root]
        for node in pending:  # The outer ones come first.
            if node.type in _LAMBDAS:
                found |= dict.fromkeys(lines_of(node), node.start_point[0] + 1)
            pending += node.named_children
        return found

    @cached_property
    def code(self) -> dict[int, bytes]:
        """Each line that is neither blank nor a comment, without its comments and indentation."""
        text = bytearray(self.source)
        for opening in _COMMENT_OPENING.finditer(bytes(text)):
            node = self.root.named_descendant_for_byte_range(*opening.span())
            if node and node.type.endswith("comment") and node.start_byte == opening.start():
                comment = slice(node.start_byte, node.end_byte)
                text[comment] = re.sub(rb"[^\n]", b" ", text[comment])
        lines = (b" ".join(line.split()) for line in bytes(text).split(b"\n"))
        return {number: line for number, line in enumerate(lines, 1) if line}

    @cached_property
    def statements(self) -> dict[int, bytes]:
        """`code` without lone braces, which a diff would pair with those of another block."""
        # An editor may decode a Latin-1 string better than we did, or keep a byte-order mark.
        lines = {n: line.translate(None, _NOT_ASCII) for n, line in self.code.items()}
        return {number: line for number, line in lines.items() if line.strip(b"{}; ")}

    @property
    def main(self) -> Definition | None:
        mains = [d for d in self.definitions if d.is_entry]
        return min(mains, key=lambda found: found.conditional, default=None)

    def _definitions(self, root: Node) -> Iterator[Definition]:
        pending: list[tuple[Node, frozenset[str], tuple[str, ...]]] = [(root, frozenset(), ())]
        while pending:
            node, within, modules = pending.pop()
            if node.type in _DEFINITIONS and (name := _declared_name(node)):
                is_main = text_of(name) == "main" and not within & _SCOPES
                yield Definition(
                    name=text_of(name),
                    first_line=node.start_point[0] + 1,
                    last_line=lines_of(node).stop - 1,
                    name_line=name.start_point[0] + 1,
                    name_span=self.span(name),
                    conditional=any(kind.startswith("preproc_") for kind in within),
                    is_entry=is_main or node.type == "program",
                    parameters=_parameters(node),
                    modules=modules,
                )
                if node.type == "function_definition":
                    continue  # Fortran and Rust nest their functions; C and C++ do not.
            if node.type == "mod_item":
                modules = (*modules, text_of(node.child_by_field_name("name") or node))
            if node.type != "interface":
                pending += [(c, within | {node.type}, modules) for c in node.named_children]


def syntax_of(path: Path, text: str) -> Syntax | None:
    if not is_code(path) or len(text) > MAX_PARSED_CHARACTERS:
        return None
    if is_fixed_form(path):  # The grammar knows only free form's comments.
        text = _FIXED_FORM_COMMENT.sub("!", text)
    return _parsed(text, source_language(path) or Language.CPP)


def definitions_in(path: Path, text: str) -> tuple[Definition, ...]:
    syntax = syntax_of(path, text)
    return syntax.definitions if syntax else ()


def function_at(path: Path, text: str, line: int) -> Definition | None:
    syntax = syntax_of(path, text)
    return syntax.function_at(line) if syntax else None


def may_define_main(path: Path, text: str) -> bool:
    """A quick look, to spare parsing most files."""
    language = source_language(path)
    # A pattern that starts with a plain word is many times quicker than one with `\b`.
    pattern = r"(?im)^\s*program\s" if language is Language.FORTRAN else r"main(?<!\wmain)\s*\("
    return language is not None and re.search(pattern, text) is not None


def lines_of(node: Node) -> range:
    end_row, end_column = node.end_point
    return range(node.start_point[0] + 1, end_row + 2 if end_column else end_row + 1)


def text_of(node: Node) -> str:
    return (node.text or b"").decode()


def unqualified(node: Node | None) -> Node | None:
    """The `f` in `a::b.f<int>`."""
    while node is not None and node.type not in _NAMES:
        node = node.child_by_field_name("name") or node.child_by_field_name("field")
    return node


def _first_branches(lines: list[bytes]) -> tuple[list[bytes], set[int]]:
    """Each `#if` taken as true, with the rest blank. Also gives the lines that lie under one."""
    kept, conditional = [], set()
    is_taken: list[bool] = []  # Of each open `#if`.
    is_continued = False
    for number, line in enumerate(lines, 1):
        directive = _CONDITION.match(line)
        if directive and directive[1] == b"if":
            is_taken.append(True)
        elif directive:
            is_taken[-1:] = [False] if directive[1] == b"el" and is_taken else []
        is_directive = bool(directive) or is_continued
        is_continued = is_directive and line.endswith(b"\\")
        kept.append(line if all(is_taken) and not is_directive else b"")
        if is_taken:
            conditional.add(number)
    return kept, conditional


def _parameters(definition: Node) -> frozenset[str]:
    """Every word between the brackets of its heading, types too."""
    body = definition.child_by_field_name("body")
    heading = (definition.text or b"")[: body.start_byte - definition.start_byte if body else 0]
    return frozenset(re.findall(r"\w+", heading.decode().partition("(")[2]))


def _declared_name(definition: Node) -> Node | None:
    if definition.type in _FORTRAN_DEFINITIONS:
        heading = definition.named_children[:1]
        return next((n for each in heading for n in each.children if n.type == "name"), None)
    node: Node | None = definition
    while node is not None and (name := unqualified(node)) is None:
        node = node.child_by_field_name("declarator") or next(reversed(node.named_children), None)
    return name if node is not None else None


@lru_cache(maxsize=32)
def _parsed(text: str, language: Language) -> Syntax:
    return Syntax(text, language)


@cache
def _grammar(language: Language) -> tree_sitter.Language:
    grammar = importlib.import_module(f"tree_sitter_{language.name.lower()}")
    return tree_sitter.Language(grammar.language())
