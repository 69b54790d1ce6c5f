"""Choose what to underline: the one expression on the line that fits, else the statement."""

import re
from collections.abc import Iterable
from pathlib import Path

from tree_sitter import Node

from valgrind_lsp.model.finding import Focus, Shape
from valgrind_lsp.model.stack import Span
from valgrind_lsp.source.expressions import CALLS, callee, dereferences, operator_of
from valgrind_lsp.source.syntax import Syntax, syntax_of, text_of
from valgrind_lsp.source.text import line_at, trimmed

_CONDITIONS = ("if_statement", "while_statement", "for_statement", "do_statement")
_BRANCHES = (*_CONDITIONS, "switch_statement", "conditional_expression")
_NEVER_EVALUATED = ("sizeof_expression", "alignof_expression", "decltype")
# What the compiler, or the library, calls in place of the function in the source.
_STAND_INS = {
    "puts": "printf",
    "putchar": "printf",
    "fwrite": "fprintf",
    "fputs": "fprintf",
    "memmove": "memcpy",
    "memalign": "aligned_alloc",
    "assert_fail": "assert",
    "getdelim": "getline",
}


def underline(path: Path, text: str, line: int, focus: Focus) -> Span:
    syntax = syntax_of(path, text)
    if syntax is None or not (nodes := syntax.nodes_on(line)):
        return trimmed(line_at(text, line))
    if focus.shape is Shape.DEFINITION:
        for definition in syntax.definitions:
            if definition.name_line == line:
                return definition.name_span
    fitting = expressions_for(syntax, line, focus)
    if len(fitting) == 1:
        return syntax.span(fitting[0])
    return _statement(syntax, nodes) or trimmed(line_at(text, line))


def expressions_for(syntax: Syntax, line: int, focus: Focus) -> list[Node]:
    """Those on the line that could have caused the fault."""
    return _outermost(_fitting(list(filter(_is_evaluated, syntax.nodes_on(line))), focus))


def _fitting(nodes: list[Node], focus: Focus) -> list[Node]:
    match focus.shape:
        case Shape.CALL:
            return _calls(nodes, focus.name or "")
        case Shape.READ | Shape.WRITE | Shape.ACCESS:
            return _accesses(nodes, focus)
        case Shape.CONDITION:
            tests = (n.child_by_field_name("condition") for n in nodes if n.type in _BRANCHES)
            row = nodes[0].start_point[0] if nodes else None
            return [_unbracketed(test) for test in tests if test and test.start_point[0] == row]
        case Shape.DIVISION:
            return [node for node in nodes if operator_of(node) in ("/", "%", "/=", "%=")]
        case Shape.STATEMENT | Shape.DEFINITION:
            return []


def _calls(nodes: list[Node], name: str) -> list[Node]:
    if name == "operator[]":
        return [node for node in nodes if node.type == "subscript_expression"]
    calls = [node for node in nodes if node.type in CALLS]
    public = re.sub(r"^_+(GI_+|IO_(new_)?|libc_|isoc\d+_)?|_(chk|sse|avx|evex)\w*$", "", name)
    for spelling in (name, public, _STAND_INS.get(public)):
        if named := [call for call in calls if spelling and callee(call) == spelling]:
            return named
    if name in ("malloc", "calloc") and (
        sized := [n for n in nodes if n.type == "sized_allocation"]
    ):
        return sized  # Fortran's `allocate`.
    if name.startswith(("operator", "~")):  # No call in the source spells these.
        return []
    return calls if len(calls) == 1 else []


def _accesses(nodes: list[Node], focus: Focus) -> list[Node]:
    if focus.name:
        named = (n for n in nodes if n.type == "identifier" and text_of(n) == focus.name)
        if uses := [use for use in map(_whole_place, named) if _does(use, focus.shape)]:
            # `n = n + 1` is one variable, however often the line spells it.
            return uses[:1] if len(set(map(text_of, uses))) == 1 else uses
    places = (_whole_place(node) for node in nodes if dereferences(node))
    return list({place.id: place for place in places if _does(place, focus.shape)}.values())


def _whole_place(node: Node) -> Node:
    """From `a` or `a[i]` to all of `a[i].x[j]`."""
    outer = node
    while parent := outer.parent:
        selects = parent.type in ("subscript_expression", "field_expression")
        if selects and parent.child_by_field_name("argument") == outer:
            node = parent
        elif parent.type != "parenthesized_expression":
            break
        outer = parent
    return node


def _does(place: Node, shape: Shape) -> bool:
    outer, parent = place, place.parent
    while parent and parent.type == "parenthesized_expression":
        outer, parent = parent, parent.parent
    if parent is None:
        return False
    if parent.type == "pointer_expression" and operator_of(parent) == "&":
        return False
    assigned = parent.type == "assignment_expression" and parent.children[0] == outer
    if shape is Shape.WRITE:
        return assigned or parent.type == "update_expression"
    # `p->next->x = 1` writes `x`, and reads `p->next` on the way.
    only_written = assigned and operator_of(parent) == "=" and not _has_inner_load(place)
    return shape is Shape.ACCESS or not only_written


def _has_inner_load(place: Node) -> bool:
    inner = place.child_by_field_name("argument")
    return inner is not None and dereferences(place) and dereferences(inner)


def _is_evaluated(node: Node) -> bool:
    parent = node.parent
    while parent and not parent.type.endswith("statement"):
        if parent.type in _NEVER_EVALUATED:
            return False
        parent = parent.parent
    return True


def _outermost(nodes: Iterable[Node]) -> list[Node]:
    kept: list[Node] = []
    for node in sorted(nodes, key=lambda node: (node.start_byte, -node.end_byte)):
        if not kept or node.start_byte >= kept[-1].end_byte:
            kept.append(node)
    return kept


def _unbracketed(node: Node) -> Node:
    bracketed = node.type in ("parenthesized_expression", "condition_clause")
    inner = node.named_children[-1] if bracketed and node.named_children else node
    return inner if inner.start_point[0] == node.start_point[0] else node


def _statement(syntax: Syntax, nodes: list[Node]) -> Span | None:
    """From the line's first token to its last, which leaves out comments."""
    tokens = [n for n in nodes if not n.children and n.type != "comment" and text_of(n).strip()]
    return Span(syntax.span(tokens[0]).start, syntax.span(tokens[-1]).end) if tokens else None
