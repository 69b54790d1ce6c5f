from pathlib import Path

import pytest

from valgrind_lsp.model.finding import Focus, Shape
from valgrind_lsp.source.underline import underline


@pytest.mark.parametrize(
    ("statement", "focus", "expected"),
    [
        ("a[i] = b[j] + 1;", Focus(Shape.READ), "b[j]"),
        ("a[i] = b[j] + 1;", Focus(Shape.WRITE), "a[i]"),
        ("x = a[i] + b[j]; // two fit", Focus(Shape.READ), "x = a[i] + b[j];"),
        ("n = p->next->size;", Focus(Shape.READ), "p->next->size"),
        ("p = f(malloc(sizeof *p));", Focus(Shape.CALL, "malloc"), "malloc(sizeof *p)"),
        ("n = sizeof a[0] + *q;", Focus(Shape.READ), "*q"),
        ("auto *v = new int[g(3)];", Focus(Shape.CALL, "operator new[]"), "new int[g(3)]"),
        ('printf("hi\\n"); g();', Focus(Shape.CALL, "puts"), 'printf("hi\\n")'),
        ("while (n < m) n++;", Focus(Shape.CONDITION), "n < m"),
    ],
)
def test_the_one_expression_that_fits_is_underlined(statement, focus, expected):
    line = f"\t/* é */ {statement}"
    span = underline(Path("x.cpp"), f"void f() {{\n{line}\n}}\n", 2, focus)
    assert line[span.start : span.end] == expected
