"""Syntax trees of C and C++, with positions as lines from 1 and characters from 0."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache, cached_property, lru_cache
from pathlib import Path

import tree_sitter
import tree_sitter_c
import tree_sitter_cpp
from tree_sitter import Node

from valgrind_lsp.model.finding import Span
from valgrind_lsp.source.languages import Language, is_code, source_language
from valgrind_lsp.source.text import split_lines

MAX_PARSED_CHARACTERS = 2 * 1024 * 1024

_NAMES = ("identifier", "field_identifier", "operator_name", "destructor_name", "operator_cast")


@dataclass(frozen=True, slots=True)
class Definition:
    """A function's definition."""

    name: str
    first_line: int
    last_line: int
    name_line: int
    name_span: Span
    conditional: bool  # Under `#if`, so perhaps not compiled.
    top_level: bool


class Syntax:
    def __init__(self, text: str, language: Language) -> None:
        self._lines = [line.encode(errors="replace") for line in split_lines(text)]
        self._root = tree_sitter.Parser(_grammar(language)).parse(b"\n".join(self._lines)).root_node

    def nodes_on(self, line: int) -> list[Node]:
        """The nodes that start on the line, each before the nodes inside it."""
        row = line - 1
        found, pending = [], [self._root]
        while pending:
            node = pending.pop()
            if node.start_point[0] == row:
                found.append(node)
            pending += [
                child
                for child in reversed(node.children)
                if child.start_point[0] <= row <= child.end_point[0]
            ]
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
        return tuple(sorted(self._definitions(), key=lambda found: found.first_line))

    @property
    def main(self) -> Definition | None:
        mains = [d for d in self.definitions if d.name == "main" and d.top_level]
        return min(mains, key=lambda found: found.conditional, default=None)

    def _definitions(self) -> Iterator[Definition]:
        pending: list[tuple[Node, frozenset[str]]] = [(self._root, frozenset())]
        while pending:
            node, within = pending.pop()
            if node.type != "function_definition":
                pending += [(child, within | {node.type}) for child in node.named_children]
            elif name := _declared_name(node):
                yield Definition(
                    name=text_of(name),
                    first_line=node.start_point[0] + 1,
                    last_line=node.end_point[0] + 1,
                    name_line=name.start_point[0] + 1,
                    name_span=self.span(name),
                    conditional=any(kind.startswith("preproc_") for kind in within),
                    top_level=not within & {"namespace_definition", "field_declaration_list"},
                )


def syntax_of(path: Path, text: str) -> Syntax | None:
    if not is_code(path) or len(text) > MAX_PARSED_CHARACTERS:
        return None
    return _parsed(text, source_language(path) or Language.CPP)


def text_of(node: Node) -> str:
    return (node.text or b"").decode()


def unqualified(node: Node | None) -> Node | None:
    """The `f` in `a::b.f<int>`."""
    while node is not None and node.type not in _NAMES:
        node = node.child_by_field_name("name") or node.child_by_field_name("field")
    return node


def _declared_name(definition: Node) -> Node | None:
    node: Node | None = definition
    while node is not None and (name := unqualified(node)) is None:
        node = node.child_by_field_name("declarator") or next(reversed(node.named_children), None)
    return name if node is not None else None


@lru_cache(maxsize=32)
def _parsed(text: str, language: Language) -> Syntax:
    return Syntax(text, language)


@cache
def _grammar(language: Language) -> tree_sitter.Language:
    grammar = tree_sitter_c if language is Language.C else tree_sitter_cpp
    return tree_sitter.Language(grammar.language())
