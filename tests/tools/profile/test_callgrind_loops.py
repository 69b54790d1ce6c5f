import re

import pytest

from support.profiles import Calls
from support.programs import require
from support.project import example

pytestmark = pytest.mark.valgrind

SHAPES = """
    #include <vector>
    static volatile int sink;
    static void touch() { sink = 1; }
    static int find(int wanted) {
        for (int i = 0; i < 100; i++) { // returns
            if (i == wanted)
                return i;
        }
        return -1;
    }
    int main() {
        std::vector<int> seven(7);
        for (int round = 0; round < 5; round++) { // plain
            for (int i = 0; i < 100; i++) { // breaks
                if (i == 9)
                    break;
                if (i % 2)
                    continue;
                sink = i;
            }
            int n = 0;
            while (n < 6 && round >= 0) { // continues
                if (++n == 3)
                    continue;
                sink = n;
            }
            do { // bottom
                touch();
            } while (--n);
            while (true) { // endless
                if (++n == 4)
                    break;
            }
            for (int each : seven) // range
                sink = each;
            for (int i = 0; i < 3; i++) for (int j = 0; j < 4; j++) sink = i + j; // one line
            find(round + 1);
            while (1) { // starts with a loop
                while (n < 6)
                    n++;
                if (++n > 9)
                    break;
            }
            const char *letter = "abc";
            while (*letter++); // empty
            for (int i = 0; i < round - 9; i++) // never
                sink = i;
            do { // once
                sink = 0;
            } while (sink);
        }
    }
"""
PRODUCT = """
    #define N 24
    static double a[N][N], b[N][N], c[N][N];
    int main(void) {
        for (int repeat = 0; repeat < 5; repeat++)
            for (int i = 0; i < N; i++)
                for (int j = 0; j < N; j++)
                    for (int k = 0; k < N; k++)
                        c[i][j] += a[i][k] * b[k][j];
        return c[1][2] != 0;
    }
"""
QUEENS = """
    program queens
      integer :: columns(8), first, solutions
      solutions = 0
      do first = 1, 8
        call place(1, first)
      end do
      if (solutions /= 92) stop 1
    contains
      recursive subroutine place(row, column)
        integer :: row, column, above, next
        do above = 1, row - 1
          if (columns(above) == column .or. abs(columns(above) - column) == row - above) return
        end do
        columns(row) = column
        if (row == 8) then
          solutions = solutions + 1
          return
        end if
        do next = 1, 8
          call place(row + 1, next)
        end do
      end subroutine
    end program
"""


def queens_counts():
    """Calls, the loops over the next row, and the rows above that are looked at."""
    calls = descents = looks = 0
    pending = [((), column) for column in range(8)]
    while pending:
        columns, column = pending.pop()
        clashes = [
            c == column or abs(c - column) == len(columns) - r for r, c in enumerate(columns)
        ]
        calls, looks = (
            calls + 1,
            looks + (clashes.index(True) + 1 if any(clashes) else len(columns)),
        )
        if not any(clashes) and len(columns) < 7:
            descents += 1
            pending += [((*columns, column), each) for each in range(8)]
    return calls, descents, looks


def recommended(project, calls):
    project.write("result.json", calls.ran.out)
    listing = project.cli("show", "--top", "25", "result.json").out
    return re.search(r"Where to add parallelism.*\n +loop at \S+:(\d+).*", listing)


@pytest.mark.parametrize("compiler", ["g++", "clang++"])
def test_every_shape_of_loop_is_counted_exactly(project, compiler):
    calls = Calls(project, "main.cpp", SHAPES, env={"CXX": str(require(compiler))})
    expected = {
        "// plain": [(1, 5)],
        "// breaks": [(5, 5 * 10)],
        "// continues": [(5, 5 * 6)],
        "// bottom": [(5, 5 * 6)],
        "// endless": [(5, 5 * 4)],
        "// range": [(5, 5 * 7)],
        "// one line": [(5, 5 * 3), (15, 15 * 4)],
        "// starts with a loop": [(5, 5 * 4)],
        "// empty": [(5, 5 * 3)],
        "// never": [(5, 0)],
        "// once": [(5, 5)],
        "// returns": [(5, 2 + 3 + 4 + 5 + 6)],
    }
    assert {fragment: calls.trips(fragment) for fragment in expected} == expected


def test_a_matrix_products_row_loop_is_recommended_over_its_repetition(project):
    calls = Calls(project, "main.c", PRODUCT)
    assert calls.trips("int k") == [(5 * 24 * 24, 5 * 24**3)]
    best = recommended(project, calls)
    assert int(best[1]) == project.line("main.c", "int i")
    share = calls.on_line("loops", "int i")[0]["inclusive"]["Ir"] / calls.profile["totals"]["Ir"]
    assert f"{1 / (1 - share + share / 8):.1f}× on 8" in best[0]


def test_an_optimised_loops_count_is_never_called_exact(project):
    loops = Calls(project, "main.c", PRODUCT.replace("static ", ""), level="3").profile["loops"]
    assert loops
    assert all(loop["estimate"] for loop in loops)


@pytest.mark.parametrize(
    ("name", "text", "heading"),
    [("queens.c", example("queens.c"), "for (int {} ="), ("queens.f90", QUEENS, "do {} =")],
    ids=["C", "Fortran"],
)
def test_queens(project, name, text, heading):
    require("gfortran")
    calls, (placed, descents, looks) = Calls(project, name, text), queens_counts()
    assert calls.trips(heading.format("next")) == [(descents, 8 * descents)]
    assert calls.trips(heading.format("above")) == [(placed, looks)]
    assert int(recommended(project, calls)[1]) == project.line(name, heading.format("first"))
