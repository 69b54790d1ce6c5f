"""Small questions about the expressions and variables of C and C++."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from functools import lru_cache

from tree_sitter import Node

from valgrind_lsp.source.syntax import text_of, unqualified

CALLS = ("call_expression", "new_expression", "delete_expression")
LOOPS = ("for_statement", "while_statement", "do_statement", "for_range_loop")
FUNCTIONS = ("function_definition", "lambda_expression")

_BUILT_IN_TYPES = ("primitive_type", "sized_type_specifier")
_CASTS = ("static_cast", "reinterpret_cast", "const_cast")
_DECLARING = (
    "declaration",
    "parameter_declaration",
    "optional_parameter_declaration",
    "field_declaration",
    "for_range_loop",
)


@dataclass(frozen=True, slots=True)
class Variable:
    declaration: Node
    declarator: Node  # From its first `*` to the end of its initial value.
    name: Node

    @property
    def type(self) -> str:
        """Without qualifiers, `struct` and the declarator: `node` in `const struct node *p`."""
        return type_name(self.declaration.child_by_field_name("type"))

    @property
    def shape(self) -> str:
        """What the declarator adds to the type: `*`, `**`, `&`, `[]` or nothing."""
        signs = {"pointer_declarator": "*", "reference_declarator": "&", "array_declarator": "[]"}
        inside = (n for n in ancestors(self.name) if contains(self.declarator, n))
        return "".join(signs.get(node.type, "") for node in inside)

    @property
    def is_parameter(self) -> bool:
        return self.declaration.type.endswith("parameter_declaration")

    @property
    def is_local(self) -> bool:
        """Whether it ends with its function, as a parameter does too."""
        is_static = any(text_of(n) in ("static", "extern") for n in self.declaration.children)
        return not is_static and enclosing(self.declaration, *FUNCTIONS) is not None


def descendants(node: Node, *types: str) -> Iterator[Node]:
    """In the order of the text, starting with the node itself."""
    pending = [node]
    while pending:
        node = pending.pop()
        if not types or node.type in types:
            yield node
        pending += reversed(node.named_children)


def ancestors(node: Node) -> Iterator[Node]:
    while node.parent:
        yield (node := node.parent)


def enclosing(node: Node, *types: str) -> Node | None:
    return next((each for each in ancestors(node) if each.type in types), None)


def contains(outer: Node | None, inner: Node) -> bool:
    return bool(outer and outer.start_byte <= inner.start_byte and inner.end_byte <= outer.end_byte)


def line_of(node: Node) -> int:
    return node.start_point[0] + 1


def operator_of(node: Node) -> str | None:
    operator = node.child_by_field_name("operator")
    return operator.type if operator else None


def dereferences(node: Node) -> bool:
    """As `*p`, `p[i]` and `p->x` do."""
    if node.type == "pointer_expression":
        return operator_of(node) == "*"
    return node.type == "subscript_expression" or operator_of(node) == "->"


def operands(node: Node) -> list[Node]:
    return [child for child in node.named_children if child.type != "comment"]


def arguments(call: Node) -> list[Node]:
    listed = call.child_by_field_name("arguments")
    return operands(listed) if listed else []


def callee(node: Node) -> str | None:
    """The name that a call, `new` or `delete` would have in a stack."""
    if node.type == "call_expression":
        name = unqualified(node.child_by_field_name("function"))
        return text_of(name) if name else None
    if node.type in CALLS:
        is_array = any(child.type in ("[", "new_declarator") for child in node.children)
        return f"operator {node.type.removesuffix('_expression')}{'[]' if is_array else ''}"
    return None


def called(node: Node) -> str:
    """As `callee`, but empty for anything else."""
    function = node.child_by_field_name("function")
    if function and function.type == "template_function":
        return text_of(function.children[0])
    return callee(node) or ""


def _wrapped(node: Node) -> Node | None:
    """What brackets or a cast hold."""
    if node.type == "cast_expression":
        return node.child_by_field_name("value")
    if node.type in ("parenthesized_expression", "condition_clause"):
        return next(reversed(operands(node)), None)
    if node.type == "call_expression" and called(node) in _CASTS:
        return next(iter(arguments(node)), None)
    return None


def bare(node: Node) -> Node:
    """Without its brackets and casts."""
    while inner := _wrapped(node):
        node = inner
    return node


def dressed(node: Node) -> Node:
    """With its brackets and casts."""
    while parent := node.parent:
        outer = parent.parent if parent.type == "argument_list" else parent
        if outer is None or _wrapped(outer) != node:
            break
        node = outer
    return node


def spelling(node: Node | None) -> str:
    """Equal for two expressions that differ only in spaces, outer brackets and casts."""
    return "".join(text_of(bare(node)).split()) if node else ""


def quoted(node: Node) -> str:
    return f"`{' '.join(text_of(node).replace('`', ' ').split())}`"


def type_name(node: Node | None) -> str:
    return re.sub(r"\b(struct|class|union|const|volatile)\b|\s", "", text_of(node)) if node else ""


def has_built_in_type(node: Node) -> bool:
    """Of a declaration or a `new`, whatever its declarator adds."""
    kind = node.child_by_field_name("type")
    return kind is not None and kind.type in _BUILT_IN_TYPES


def number_in(node: Node | None) -> int | None:
    digits = re.fullmatch(r"(0|[1-9]\d{0,17})[uUlL]*", spelling(node))
    return int(digits[1]) if digits else None


def is_null(node: Node | None) -> bool:
    return spelling(node) in ("NULL", "nullptr", "0")


def split_at(node: Node, operator: str) -> list[Node]:
    """The terms of a sum, or the factors of a product."""
    parts, pending = [], [node]
    while pending:
        node = bare(pending.pop())
        if node.type == "binary_expression" and operator_of(node) == operator:
            pending += reversed(operands(node))
        else:
            parts.append(node)
    return parts


def subscript_parts(node: Node) -> tuple[Node, Node]:
    """The array and the index."""
    array, index = operands(node)[0], operands(node)[-1]
    if index.type == "subscript_argument_list" and operands(index):
        index = operands(index)[0]
    return array, index


def declared_name(declarator: Node | None) -> Node | None:
    while declarator and declarator.type not in ("identifier", "field_identifier"):
        inner = declarator.child_by_field_name("declarator")
        declarator = inner or next(reversed(declarator.named_children), None)
    return declarator


def variables_in(declaration: Node) -> Iterator[Variable]:
    if declaration.type in _DECLARING:
        for declarator in declaration.children_by_field_name("declarator"):
            if name := declared_name(declarator):
                yield Variable(declaration, declarator, name)


def parameters_of(function: Node) -> list[Variable]:
    heading = function.child_by_field_name("declarator")
    listed = next(descendants(heading, "parameter_list"), None) if heading else None
    return [each for node in (operands(listed) if listed else ()) for each in variables_in(node)]


@lru_cache(maxsize=4096)
def variable_of(use: Node) -> Variable | None:
    """The declaration in this file that a plain name refers to."""
    return variable_named(use.text or b"", use) if use.type == "identifier" else None


def variable_named(name: bytes, at: Node) -> Variable | None:
    """What the name would mean at that place."""
    for scope in ancestors(at):
        is_class = scope.type == "field_declaration_list"
        earlier = (n for n in scope.named_children if is_class or n.start_byte <= at.start_byte)
        declared = [each for node in (scope, *earlier) for each in variables_in(node)]
        if scope.type in FUNCTIONS:
            declared += parameters_of(scope)
        for variable in declared:
            if variable.name.text == name:
                return variable
    return None


def destination_of(value: Node) -> Node | None:
    """The variable or member that an expression is assigned to."""
    value = dressed(value)
    if (parent := value.parent) is None:
        return None
    if value in (parent.child_by_field_name("value"), parent.child_by_field_name("default_value")):
        is_declared = parent.type in ("init_declarator", "field_declaration")
        return declared_name(parent) if is_declared else None
    if parent.type == "assignment_expression" and operator_of(parent) == "=":
        return parent.children[0] if parent.children[0] != value else None
    holder = parent.parent
    if holder and holder.type == "field_initializer" and len(operands(parent)) == 1:
        return holder.children[0]
    return None


def is_assigned_twice(value: Node) -> bool:
    """As in `a = b = value`, or `f(a = value)`."""
    assignment = dressed(value).parent
    if assignment is None or assignment.type != "assignment_expression":
        return False
    outer = dressed(assignment).parent
    passing = ("assignment_expression", "init_declarator", "argument_list", "return_statement")
    return outer is not None and outer.type in passing


def is_returned(value: Node) -> bool:
    return value.parent is not None and value.parent.type == "return_statement"


def changes_of(name: str, within: Node) -> list[Node]:
    """Each initialiser, assignment, `++` and `&` by which a variable may get a value."""
    found = []
    kinds = ("init_declarator", "assignment_expression", "update_expression", "pointer_expression")
    for node in descendants(within, *kinds):
        target = declared_name(node) if node.type == "init_declarator" else operands(node)[0]
        if spelling(target) == name and operator_of(node) != "*":
            found.append(node)
    return found


def assigned_value(change: Node) -> Node | None:
    if change.type == "init_declarator":
        return change.child_by_field_name("value")
    return change.child_by_field_name("right") if operator_of(change) == "=" else None


def only_value(use: Node) -> Node:
    """What a local variable stands for, if it is set just once. Otherwise the expression itself."""
    use = bare(use)
    variable, function = variable_of(use), enclosing(use, *FUNCTIONS)
    if not (variable and function and variable.is_local) or variable.is_parameter:
        return use
    changes = changes_of(text_of(use), function)
    value = assigned_value(changes[0]) if len(changes) == 1 else None
    return bare(value) if value else use


def is_steady(expression: Node, since: Node) -> bool:
    """Whether nothing in the function changes the expression's variables after `since`."""
    function = enclosing(since, *FUNCTIONS)
    parts = descendants(expression, "identifier", "field_expression")
    return function is not None and all(
        change.start_byte < since.end_byte
        for part in parts
        for change in changes_of(spelling(part), function)
    )


def root_of(place: Node) -> Node:
    """The `a` in `*a->b[i]`."""
    place = bare(place)
    while place.type in ("field_expression", "subscript_expression", "pointer_expression"):
        place = bare(operands(place)[0])
    return place


def last_name(place: Node) -> Node:
    """The `b` in `a->b[i]`."""
    place = bare(place)
    while place.type == "subscript_expression":
        place = bare(operands(place)[0])
    return place.children[-1] if place.type == "field_expression" else place


def released_by(node: Node) -> Node | None:
    """What a `free` or a `delete` is given."""
    given = arguments(node) if called(node) == "free" else operands(node)
    is_release = called(node) == "free" or node.type == "delete_expression"
    return bare(given[0]) if is_release and len(given) == 1 else None


def only_call(nodes: list[Node]) -> Node | None:
    """The one call among them that may give a block, whatever it is called by."""
    calls = [n for n in nodes if n.type in CALLS and called(n) not in (*_CASTS, "strlen")]
    return calls[0] if len(calls) == 1 else None
