from pathlib import Path

from valgrind_lsp.source.syntax import definitions_in

SPLIT = """\
int first(int n) {
#if defined(FAST) && \\
    FAST > 1
    if (n > 1) {
#else
    if (n > 2) {
#endif
        n--;
    }
    return n;
}
#ifdef EXTRA
int extra(void) { return 0; }
#endif
int main(void) {
#ifdef FAST
    while (first(1)) {
#elif defined(SLOW)
    while (first(2)) {
#else
    while (first(3)) {
#endif
    }
}
"""


def test_branches_that_split_a_statement_hide_no_function():
    found = definitions_in(Path("a.c"), SPLIT)
    assert [(d.name, d.first_line, d.last_line, d.conditional) for d in found] == [
        ("first", 1, 11, False),
        ("extra", 13, 13, True),
        ("main", 15, 24, False),
    ]
