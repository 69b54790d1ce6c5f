"""Directives and clauses, read from source text."""

from pathlib import Path

import pytest

from support.project import source
from valgrind_lsp.tools.openmp.clauses import clause_for, racing_variable
from valgrind_lsp.tools.openmp.directives import directives_in
from valgrind_lsp.tools.openmp.subscripts import has_only_forward_dependences


def outline(name, text):
    found = directives_in(Path(name), source(text))
    return [(d.line, d.last_line, d.end_line, d.name, d.text) for d in found]


def test_directives_in_c():
    text = """
        void f(int n) {
        #pragma omp parallel for \\
            private(t) // why
            for (int i = 0; i < n; i++)
        #pragma omp atomic
                n++;
        /*
        #pragma omp single */
        #pragma omp barrier
        }
    """
    assert outline("a.c", text) == [
        (2, 3, 6, "parallel for", "parallel for private(t)"),
        (5, 5, 6, "atomic", "atomic"),
        (9, 9, 9, "barrier", "barrier"),
    ]


def test_directives_in_fortran():
    text = """
        !$OMP PARALLEL &
        !$omp& private(t)
        !$omp do
        do i = 1, n
          do j = 1, n
          end do
        enddo
        !$omp end do
        !$omp end parallel
    """
    assert outline("a.f90", text) == [
        (1, 2, 9, "parallel", "PARALLEL private(t)"),
        (3, 3, 7, "do", "do"),
    ]
    fixed = "c$omp parallel do\nc$omp+private(t)\n      do 10 i = 1, n\n   10 continue\n      end"
    assert outline("a.f", fixed) == [(1, 2, 4, "parallel do", "parallel do private(t)")]


@pytest.mark.parametrize(
    ("body", "clause"),
    [
        ("x += a[i] * b[i];", "reduction(+:x)"),
        ("if (a[i]) x++;", "reduction(+:x)"),
        ("x = a[i] * 2 + x;", "reduction(+:x)"),
        ("x = x * (a[i] + 1);", "reduction(*:x)"),
        ("x = x && a[i] > 0;", "reduction(&&:x)"),
        ("x = fmax(x, a[i]);", "reduction(max:x)"),
        ("if (a[i] < x) { x = a[i]; }", "reduction(min:x)"),
        ("x = a[i] > x ? a[i] : x;", "reduction(max:x)"),
        ("x = a[i]; b[i] = x * x;", "private(x)"),
        ("for (x = 0; x < n; x++) b[i] += x;", "private(x)"),
        ("x = 0; for (int j = 0; j < n; j++) x += j; b[i] = x;", "private(x)"),
        ("x = x * 2 + a[i];", None),
        ("x = a[i] - x;", None),
        ("x += a[i]; b[i] = x;", None),
        ("x += 1; x *= 2;", None),
        ("b[i] = x; x = a[i];", None),
        ("if (a[i]) x = 1; b[i] = x;", None),
        ("if (a[i] > x) { x = a[i]; where = i; }", None),
        ("x = a[i];", None),
        ("b[x++] = i;", None),
    ],
)
def test_clause_in_c(body, clause):
    text = f"void f() {{\nfor (int i = 0; i < n; i++) {{\n{body}\n}}\n}}\n"
    assert clause_for(Path("a.c"), text, range(2, 5), "x") == clause


@pytest.mark.parametrize(
    ("body", "clause"),
    [
        ("X = x + a(i)**2", "reduction(+:x)"),
        ("x = max(x, a(i))", "reduction(max:x)"),
        ("if (a(i) .lt. x) x = a(i)", "reduction(min:x)"),
        ("x = a(i); b(i) = x", "private(x)"),
        ("x = x**2", None),
        ("if (a(i) > 0) x = 1; b(i) = x", None),
    ],
)
def test_clause_in_fortran(body, clause):
    text = f"program p\ndo i = 1, n\n{body}\nend do\nend program\n"
    assert clause_for(Path("a.f90"), text, range(2, 5), "x") == clause


def test_a_temporary_that_is_read_afterwards_keeps_its_last_value():
    text = "int f() {\nfor (i = 0; i < n; i++) { x = a[i]; b[i] = x; }\nreturn x;\n}\n"
    assert clause_for(Path("a.c"), text, range(2, 3), "x") == "lastprivate(x)"


@pytest.mark.parametrize(
    ("line", "variable"),
    [("sum += a[i];", "sum"), ("for (j = 0; j < n; j++)", "j"), ("a[i] = 1;", None)],
)
def test_racing_variable(line, variable):
    assert racing_variable(Path("a.c"), line, 1) == variable


def test_a_temporary_that_an_outer_loops_next_pass_reads_keeps_its_last_value():
    text = "void f() {\nwhile (more()) {\nshow(x);\nfor (i = 0; i < n; i++) { x = a[i]; b[i] = x; }\n}\n}\n"
    assert clause_for(Path("a.c"), text, range(4, 5), "x") == "lastprivate(x)"


@pytest.mark.parametrize(
    ("callee", "clause"),
    [("int g() { return 2 * x; }", None), ("int g() { int x = 1; return x; }", "private(x)")],
)
def test_a_global_that_a_callee_uses_cannot_be_private(callee, clause):
    text = f"{callee}\nvoid f() {{\nfor (i = 0; i < n; i++) {{ x = a[i]; b[i] = x + g(); }}\n}}\n"
    assert clause_for(Path("a.c"), text, range(3, 4), "x") == clause


@pytest.mark.parametrize(
    ("name", "loop", "is_forward"),
    [
        ("a.c", "for (int i = 0; i < n; i++)\na[i] += a[i + k];", True),
        ("a.c", "for (int i = 0; i < n; i++) {\ns->a[j][i] = 1;\nb[i] = s->a[j][i - 1]; }", True),
        ("a.c", "for (int i = n; i > 0; i--)\na[i] = a[i - 1];", True),
        ("a.c", "for (int i = 0; i < n; i++)\na[i] = a[i - 1];", False),
        ("a.c", "for (int i = 0; i < n; i++) {\na[i] = 1;\nb[i] = a[i + 1]; }", False),
        ("a.c", "for (int i = 1; i < n; i++)\na[i] = a[i - 1] + a[i + 1];", False),
        ("a.c", "for (int i = 0; i < n; i++)\na[i] = b[i + 1];", False),
        ("a.f90", "do I = 1, n\na(i, j) = sqrt(A(i + 1, j))\nend do", True),
        ("a.f90", "do i = n, 1, -1\na(i) = a(i + 1)\nend do", False),
    ],
)
def test_forward_dependences(name, loop, is_forward):
    lines = range(1, loop.count("\n") + 2)
    assert has_only_forward_dependences(Path(name), loop, lines) == is_forward
