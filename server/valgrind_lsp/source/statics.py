"""Local statics of C++, which the first thread to arrive initialises for all."""

from tree_sitter import Node

from valgrind_lsp.model.stack import Location
from valgrind_lsp.source.languages import Language, source_language
from valgrind_lsp.source.syntax import syntax_of, text_of
from valgrind_lsp.source.text import line_at

_BUILT_IN_TYPES = ("primitive_type", "sized_type_specifier")


def initialises_local_static(location: Location, text: str) -> bool:
    if source_language(location.path) is Language.C or "static" not in line_at(text, location.line):
        return False
    syntax = syntax_of(location.path, text)
    return syntax is not None and any(
        map(_is_initialised_at_run_time, syntax.nodes_on(location.line))
    )


def _is_initialised_at_run_time(node: Node) -> bool:
    is_local = node.parent is not None and node.parent.type == "compound_statement"
    if node.type != "declaration" or not is_local or "static" not in map(text_of, node.children):
        return False
    kind = node.child_by_field_name("type")
    return (kind is not None and kind.type not in _BUILT_IN_TYPES) or "(" in text_of(node)
