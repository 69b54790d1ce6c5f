"""Local statics of C++, which the first thread to arrive initialises for all."""

import re

from tree_sitter import Node

from valgrind_lsp.model.stack import Location
from valgrind_lsp.source import expressions as code
from valgrind_lsp.source.languages import Language, source_language
from valgrind_lsp.source.pointer_uses import mentions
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


def reads_only_settled_statics(location: Location, text: str) -> bool:
    """Whether all the static data that the line can read is written only by its initialiser."""
    syntax = syntax_of(location.path, text)
    if syntax is None or source_language(location.path) is Language.C or "mutable" in text:
        return False
    names = [n for n in syntax.nodes_on(location.line) if n.type in ("identifier", "this")]
    shared = [name for name in names if not _is_private_or_called(name)]
    return bool(shared) and all(map(_is_settled, shared))


def _is_private_or_called(name: Node) -> bool:
    if name.parent and name.parent.type == "call_expression":
        return not text_of(name).isupper()  # A macro may read anything.
    variable = code.variable_of(name)
    return variable is not None and variable.is_local and _is_number(variable)


def _is_number(variable: code.Variable) -> bool:
    kind = variable.declaration.child_by_field_name("type")
    return kind is not None and kind.type in _BUILT_IN_TYPES and not variable.shape


def _is_settled(name: Node) -> bool:
    variable = code.variable_of(name)
    if variable is None or not _is_initialised_at_run_time(variable.declaration):
        return False
    if "const" in map(text_of, variable.declaration.children):
        return variable.shape in ("", "[]")
    uses = mentions(name, variable.declaration.parent or variable.declaration)
    return _is_number(variable) and all(map(_only_reads, uses))


def _only_reads(use: Node) -> bool:
    """Anything that could bind a reference to it counts as a write."""
    use = code.dressed(use)
    if (parent := use.parent) is None:
        return False
    match parent.type:
        case "return_statement":
            function = code.enclosing(parent, *code.FUNCTIONS)
            heading = text_of(function).partition("{")[0] if function else "&"
            return not re.search("&|decltype", re.sub(r"\(.*\)", "", heading))
        case "init_declarator":
            return parent.children[0].type == "identifier"
        case "assignment_expression":
            return parent.children[0] != use
        case "binary_expression":
            return code.operator_of(parent) != ">>" or parent.children[0] == use
        case "argument_list":
            return parent.parent is not None and code.called(parent.parent).endswith("printf")
    return parent.type in ("unary_expression", "subscript_argument_list", "if_statement")


def _is_initialised_at_run_time(node: Node) -> bool:
    is_local = node.parent is not None and node.parent.type == "compound_statement"
    if node.type != "declaration" or not is_local or "static" not in map(text_of, node.children):
        return False
    kind = node.child_by_field_name("type")
    return (kind is not None and kind.type not in _BUILT_IN_TYPES) or "(" in text_of(node)
