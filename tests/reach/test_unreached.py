from pathlib import Path

import pytest

from support.project import source
from valgrind_lsp.model.reach import Change, Reach
from valgrind_lsp.reach.unreached import stretches_not_run
from valgrind_lsp.reach.views import share_in_words


def stretches(name, table, ending="\n"):
    """A row starts with `+` or `-` as in a diff, and then `y` if it ran, or `n` if it did not."""
    path, rows = Path(name), source(table).splitlines()
    before = "\n".join(row[3:] for row in rows if row[:1] != "+")
    kept = [row for row in rows if row[:1] != "-"]
    reached, unreached = (
        {path: frozenset(n for n, row in enumerate(kept, 1) if row[1:2] == state)} for state in "yn"
    )
    change = Change(path, before, ending.join(row[3:] for row in kept))
    return [(s.function, *s.lines) for s in stretches_not_run(Reach(reached, unreached), [change])]


@pytest.mark.parametrize("ending", ["\n", "\r\n"])
def test_only_a_statement_splits_a_stretch(ending):
    table = """
        .y int f(int x) {
        .y     if (x) {
        +n         a("// é");
        +          /* Two
        +             lines. */
        +
        +n         b(1,
        +            2);
        .n         c();
        +n         d();
        .      }
        +y     e();
        .y }
    """
    assert stretches("a.c", table, ending) == [("f", 3, 7, 8), ("f", 10)]


def test_comments_and_indentation_are_no_change():
    table = """
        .n void f(void) {
        -    a(); // Old.
        +n     a(); /* New. */
        +      // b();
        -      // c();
        +n     c();
        .n }
    """
    assert stretches("a.c", table) == [("f", 4)]


def test_a_deleted_line_counts_but_a_deleted_function_does_not():
    table = """
        .n void f(int *p) {
        -      if (!p) return;
        .n     *p = 1;
        .n }
        -  void g(void) {
        -      b();
        -  }
        .n void h(int *p) {
        .n     *p = 2;
        -      free(p);
        .n }
    """
    assert stretches("a.c", table) == [("f", 2), ("h", 5)]


def test_a_function_with_no_code_did_not_run_but_a_declaration_is_not_marked():
    table = """
        +  struct S { int x; };
        +  template <class T> T twice(T x) {
        +      return x + x;
        +  }
        +  inline int unused() { return 1; }
        .y int main() {
        +      int declared;
        .y }
    """
    assert stretches("a.cpp", table) == [("twice", 2, 3), ("unused", 5)]


def test_rust_and_fortran():
    rust = """
        +  /// Dead.
        +  fn dead() {
        +      // Nothing.
        +      work();
        +  }
        .y fn main() {}
    """
    fortran = """
        .y program p
        .y   print *, 1
        .  contains
        .    subroutine inner()
        +      ! Nothing.
        +      print *, "!"
        .    end subroutine
        .y end program
    """
    assert stretches("a.rs", rust) == [("dead", 2, 4)]
    assert stretches("a.f90", fortran) == [("inner", 6)]


def test_a_comment_in_fixed_form_fortran_is_no_change():
    table = """
        .n       SUBROUTINE S
        +  C     Nothing.
        +  *     Nor this.
        +n       CALL X
        .n       END
    """
    assert stretches("a.f", table) == [("S", 4)]


@pytest.mark.parametrize(
    ("reached", "words"), [(0, "0%"), (1, "under 1%"), (849, "84%"), (999, "99%"), (1000, "100%")]
)
def test_a_share_is_never_rounded_to_all_or_none(reached, words):
    assert share_in_words(reached, 1000) == words
