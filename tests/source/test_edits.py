from pathlib import Path

import pytest

from valgrind_lsp.source.edits import edit_between

C = 'int n = 1;\nint f(void) {\n    return 2;\n}\nint g(void) { return puts("a b"); }\n'
FORTRAN = "module m\ninteger :: n = 1\ncontains\nsubroutine s\n!$omp barrier\nn = 2\nend subroutine\nend\n"
RUST = 'const N: u8 = 1;\nconst fn c() -> u8 { 3 }\nfn f() -> &str {\n    "a\n\nb"\n}\n'


@pytest.mark.parametrize(
    ("name", "text", "old", "new", "first_lines"),
    [
        ("a.c", C, "return 2;", "return 2; // Two.\n\n    /* More\n words. */", []),
        ("a.c", C, "\n", "\r\n", []),
        ("a.c", C, "2", "3", [2]),
        ("a.h", "#define N 4\n", "4", "4 // Four.", []),
        ("a.h", '#define U "a//b"\n', "b", "c", None),
        ("a.c", C, "a b", "a  b", [5]),
        ("a.c", C, "a b", "a b // c", [5]),
        ("a.c", C, "1", "2", None),
        ("a.c", C, "int f", "long f", None),
        ("a.c", C, "return 2;", "return 2;\n#define puts(s) 0", None),
        ("a.cpp", "constexpr int f() { return 1; }", "1", "2", None),
        ("a.cpp", "class API Box { int size; };", "int", "long", None),
        ("a.cpp", "struct A {\nint size;\nint f() { return 1; }\n};", "1", "2", [3]),
        ("a.f90", FORTRAN, "n = 2", "n = 3", [4]),
        ("a.f90", FORTRAN, "n = 2", "n = 2 ! Two.", []),
        ("a.f90", FORTRAN, "barrier", "flush", [4]),
        ("a.f90", FORTRAN, "n = 1", "n = 0", None),
        ("a.rs", RUST, "\n\n", "\n\n\n", [3]),
        ("a.rs", RUST, "3", "4", None),
    ],
)
def test_what_an_edit_can_affect(name, text, old, new, first_lines):
    edit = edit_between(Path(name), text, text.replace(old, new))
    assert ([before.start for before, _ in edit.functions] if edit else None) == first_lines


def test_other_lines_are_followed_past_new_comments():
    edit = edit_between(Path("a.c"), C, "// Top.\n" + C.replace("return 2;", "n++;\nreturn 2;"))
    assert edit.moved == {1: 2, 5: 7}
