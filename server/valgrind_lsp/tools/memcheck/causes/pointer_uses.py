"""What a C or C++ function does with a pointer at each place that names it."""

import re
from enum import Enum, auto

from tree_sitter import Node

from valgrind_lsp.source.expressions import (
    FUNCTIONS,
    ancestors,
    arguments,
    called,
    descendants,
    dressed,
    enclosing,
    operands,
    operator_of,
    parameters_of,
    split_at,
    variable_of,
)
from valgrind_lsp.source.syntax import text_of, unqualified

_MAX_DEPTH = 2  # Of calls that are followed into functions of the same file.
# The C library's functions that keep no pointer, and those that return one into their argument.
_BORROWS = re.compile(
    r"v?(f|s|sn|d)?printf|[fs]?scanf|f?puts|f(read|write)|p?(read|write)|recv|send|perror|assert"
    r"|strn?(len|cmp|casecmp|dup)|strc?spn|memcmp|ato(i|l|ll|f)|qsort|bzero|f?open|f?stat"
    r"|f?(get|put)c|ungetc|f(eof|error|flush|seek|tell|sync)|rewind|get(line|delim)|isatty"
)
_RETURNS_ARGUMENT = re.compile(
    r"st[rp]n?(cpy|cat)|strr?chr|strstr|mem(cpy|move|set|chr)|fgets|fileno"
)
_RELEASES = re.compile(r"(?i)free|destroy|delete|release|dispose")
_TESTS = ("==", "!=", "<", ">", "<=", ">=", "&&", "||", "!")
_DISCARDING = ("expression_statement", "if_statement", "while_statement", "for_statement")


class Use(Enum):
    HARMLESS = auto()  # It is tested or followed, and no copy is left.
    OVERWRITTEN = auto()
    RELEASED = auto()
    RETURNED = auto()
    LENT = auto()  # To a function that may keep it.
    COPIED = auto()  # Or anything else after which the block cannot be followed.


def mentions(name: Node, within: Node) -> list[Node]:
    """The places that refer to the same variable as `name`, apart from its declaration."""
    variable = variable_of(name)
    return [
        node
        for node in descendants(within, "identifier", "type_identifier")
        if node.text == name.text
        and (
            _is_taken_for_a_type(node)
            or (node.type == "identifier" and variable_of(node) == variable)
        )
        and not (variable and node == variable.name)
    ]


def _is_taken_for_a_type(name: Node) -> bool:
    """The parser reads `View all(name);` as the declaration of a function."""
    parent = name.parent
    return (
        parent is not None and parent.type == "parameter_declaration" and parent.text == name.text
    )


def use_of(pointer: Node, depth: int = 0) -> Use:
    variable = variable_of(pointer)
    home = enclosing(variable.name, *FUNCTIONS) if variable else None
    if home and home != enclosing(pointer, *FUNCTIONS):
        return Use.COPIED  # A lambda has captured it.
    return _use(pointer, depth, is_variable=True)


def _use(value: Node, depth: int, *, is_variable: bool = False) -> Use:
    value = dressed(value)
    if (parent := value.parent) is None:
        return Use.COPIED
    operator = operator_of(parent)
    if parent.type in (*_DISCARDING, "do_statement", "sizeof_expression") or operator in _TESTS:
        return Use.HARMLESS
    match parent.type:
        case "assignment_expression" if parent.children[0] == value:
            return Use.OVERWRITTEN if is_variable and operator == "=" else Use.COPIED
        case "return_statement":
            return Use.RETURNED
        case "delete_expression":
            return Use.RELEASED
        case "binary_expression" if operator == "<<":
            return Use.HARMLESS if _is_stream(split_at(parent, "<<")[0]) else Use.LENT
        case "binary_expression":
            return _use(parent, depth)
        case "conditional_expression":
            return Use.HARMLESS if operands(parent)[0] == value else _use(parent, depth)
        case "subscript_expression" | "field_expression":
            return _use_of_contents(parent, depth)
        case "pointer_expression" if operator == "*":
            return _use_of_contents(parent, depth)
        case "argument_list" if parent.parent:
            return _use_in_call(parent.parent, value, depth)
    return Use.COPIED


def _is_stream(node: Node) -> bool:
    """Another class's `<<` may keep what it is given."""
    variable = variable_of(node)
    return bool(
        re.search(r"\bw?c(out|err|log)$|stream$", variable.type if variable else text_of(node))
    )


def _use_of_contents(place: Node, depth: int) -> Use:
    parent = dressed(place).parent
    while parent and (parent.type == "subscript_expression" or operator_of(parent) == "."):
        parent = dressed(parent).parent
    if parent and parent.type == "pointer_expression" and operator_of(parent) == "&":
        return _use(parent, depth)
    if parent and parent.type == "init_declarator":
        is_reference = parent.children[0].type == "reference_declarator"
        return Use.COPIED if is_reference else Use.HARMLESS
    return Use.HARMLESS


def _use_in_call(call: Node, argument: Node, depth: int) -> Use:
    name, given = called(call), arguments(call)
    if call.type != "call_expression":
        return Use.COPIED
    if name in ("free", "fclose", "pclose"):
        return Use.RELEASED
    if "realloc" in name:
        return Use.COPIED
    if _RETURNS_ARGUMENT.fullmatch(name):
        return _use(call, depth) if given[0] == argument else Use.HARMLESS
    if _BORROWS.fullmatch(name):
        return Use.HARMLESS
    if _only_borrows(call, given.index(argument), depth):
        return Use.HARMLESS
    # A name such as `is_free` or `count_free` asks a question, and its answer is used.
    is_statement = (outer := dressed(call).parent) and outer.type == "expression_statement"
    return Use.RELEASED if is_statement and len(given) == 1 and _RELEASES.search(name) else Use.LENT


def is_plain_c(call: Node) -> bool:
    """Whether it is a function of the C library that touches only what it is given."""
    return bool(_BORROWS.fullmatch(called(call)) or _RETURNS_ARGUMENT.fullmatch(called(call)))


def _only_borrows(call: Node, index: int, depth: int) -> bool:
    *_, file = ancestors(call)
    functions = [f for f in file.named_children if function_name(f) == called(call)]
    if depth >= _MAX_DEPTH or len(functions) != 1 or functions[0].has_error:
        return False
    parameters = parameters_of(functions[0])
    if len(parameters) != len(arguments(call)) or parameters[index].shape not in ("*", "[]"):
        return False
    uses = mentions(parameters[index].name, functions[0])
    return all(use_of(use, depth + 1) is Use.HARMLESS for use in uses)


def function_name(node: Node) -> str | None:
    if node.type != "function_definition":
        return None
    heading = node.child_by_field_name("declarator")
    declarator = next(descendants(heading, "function_declarator"), None) if heading else None
    name = unqualified(declarator.child_by_field_name("declarator")) if declarator else None
    return text_of(name) if name else None
