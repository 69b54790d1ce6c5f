"""The quick fix that adds a clause to a racing region's directive."""

from pathlib import Path

import pytest

from valgrind_lsp.model.finding import Finding, Severity
from valgrind_lsp.tools.openmp.fixes import sharing_fixes


def fixed(name, text, line):
    """The line that the fix rewrites, or None."""
    finding = Finding("", "Race", Severity.WARNING, "", None, None, (), variable="x")
    for fix in sharing_fixes(finding, Path(name), text, line):
        (edit,) = fix.edits
        old = text.split("\n")[edit.line - 1]
        return old[: edit.span.start] + edit.replacement + old[edit.span.end :]
    return None


@pytest.mark.parametrize(
    ("directive", "body", "expected"),
    [
        ("parallel for // all", "x += i;", "parallel for reduction(+:x) // all"),
        ("parallel for shared(a, x)", "x += i;", "parallel for shared(a) reduction(+:x)"),
        ("parallel for shared(x) if(n)", "{ x = i; a[i] = x; }", "parallel for if(n) private(x)"),
        ("parallel for", "for (x = 0; x < n; x++) a[i]++;", "parallel for private(x)"),
        ("parallel\n#pragma omp for", "x *= i;", "for reduction(*:x)"),
        ("parallel for", "x = x * 2 + i;", None),
        ("parallel\n#pragma omp single\n#pragma omp taskloop", "x += i;", None),
    ],
)
def test_in_c(directive, body, expected):
    text = f"void f() {{\n#pragma omp {directive}\nfor (int i = 0; i < n; i++)\n{body}\n}}\n"
    line = 4 + directive.count("\n")
    assert fixed("a.c", text, line) == (expected and f"#pragma omp {expected}")


def test_in_fortran():
    text = "program p\n  !$omp parallel do ! all\ndo i = 1, n\nx = x + i\nend do\nend\n"
    assert fixed("a.f90", text, 4) == "  !$omp parallel do reduction(+:x) ! all"


def test_a_full_line_of_fixed_form_fortran_is_continued():
    directive = f"c$omp parallel do private({'y' * 40})"
    text = f"{directive}\n      do i = 1, n\n      x = x + i\n      end do\n      end\n"
    assert fixed("a.f", text, 3) == f"{directive}\n!$omp& reduction(+:x)"
