import ast

import pytest

from support.project import REPOSITORY


def is_literal_sequence(node):
    if isinstance(node, ast.Constant):
        return isinstance(node.value, str | bytes)
    return isinstance(node, ast.JoinedStr | ast.List | ast.ListComp | ast.Tuple)


def is_condition(node):
    match node:
        case ast.Compare() | ast.UnaryOp(op=ast.Not()):
            return True
        case ast.BoolOp(values=values):
            return any(map(is_condition, values))
        case ast.Call(func=ast.Name(id="bool" | "any" | "all")):
            return True
        case ast.Call(func=function):
            return is_condition(function)
        case ast.Name(id=name) | ast.Attribute(attr=name):
            return name.lstrip("_").startswith(("is_", "has_"))
    return False


def lines_that_multiply_by_a_condition(source):
    return [
        node.lineno
        for node in ast.walk(ast.parse(source))
        if isinstance(node, ast.BinOp)
        and isinstance(node.op, ast.Mult)
        and any(map(is_literal_sequence, (node.left, node.right)))
        and any(map(is_condition, (node.left, node.right)))
    ]


@pytest.mark.parametrize(
    "source",
    ['"s" * (n > 1)', "[x] * bool(x)", 'f"{x}" * (not y)', "any(x) * [1]", '"≈" * row.is_estimate'],
)
def test_multiplying_by_a_condition_is_recognised(source):
    assert lines_that_multiply_by_a_condition(source) == [1]


def test_no_literal_is_multiplied_by_a_condition():
    found = [
        f"{path.relative_to(REPOSITORY)}:{line}"
        for path in sorted((REPOSITORY / "server").rglob("*.py"))
        for line in lines_that_multiply_by_a_condition(path.read_text())
    ]
    assert found == [], "Write `a if condition else b`, or an `if` statement."
