"""Helgrind on the programs in `races/`, whose marks are model-labelled.

Each `racy_` function has `//!` (in Fortran `!!`) on its racing lines, perhaps with a part of the
message. Each `correct_` function has none. `pytest -s` prints the counts that the docs give.
"""

import json
import re
from pathlib import Path

import pytest

from support.programs import require
from support.project import example
from valgrind_lsp.system.binary import inspect_binary
from valgrind_lsp.workspace.workspace import DEFAULT_SUPPRESSIONS

PROGRAMS = sorted(Path(__file__).parent.glob("races/**/*.*"))
SUM = """
    int main(void) {
        int sum = 0;
    #pragma omp parallel for
        for (int i = 0; i < 8; i++)
            sum += i;
    #pragma omp simd
        for (int i = 0; i < 8; i++) {}
    }
"""


@pytest.mark.parametrize("program", PROGRAMS, ids=lambda path: path.name)
def test_exactly_the_marked_lines_race(project, program, monkeypatch):
    require("gfortran" if program.suffix.startswith(".f") else "cc")
    monkeypatch.setenv("OMP_NUM_THREADS", "4")  # As by default, but with no second try.
    text = program.read_text()
    project.write(program.name, text)
    ran = project.run("--tool", "helgrind", program.name, env={"OMP_CANCELLATION": "true"})
    lines = enumerate(text.split("\n"), 1)
    marks = {n: mark[1] for n, line in lines if (mark := re.search(r"(?://!|!!) ?(.*)", line))}
    assert ran.marks == [(program.name, line, "Race") for line in marks], ran.brief
    for finding in ran.findings:
        assert marks[finding["line"]] in finding["message"]
    assert ("seen in a copy" in ran.notes) == (program.parent.name == "hidden")
    assert ran.json["status"] == "completed"
    assert not re.search(r"_omp_fn|libvalgrind-lsp|libgomp", json.dumps(ran.findings))
    racy, correct = (len(set(re.findall(rf"\b{kind}_\w+", text))) for kind in ("racy", "correct"))
    print(f"\n{program.name}: {racy} racy cases found, {correct} correct cases clean")  # noqa: T201


@pytest.mark.valgrind
def test_the_stream_example_has_no_race(project):
    project.write("stream.c", example("stream.c").replace("200000", "2000"))
    ran = project.run("--tool", "helgrind", "stream.c")
    assert (ran.code, ran.findings) == (0, []), ran.brief


@pytest.mark.valgrind
def test_a_race_points_to_its_directive_and_can_be_suppressed(project):
    project.write("main.c", SUM)
    (finding,) = project.run("--tool", "helgrind", "main.c").findings
    related = [(each["line"], each["message"]) for each in finding["related"]]
    assert (3, "`omp parallel for` starts here") in related
    assert finding["stack"][0]["function"] == "omp parallel for in main"
    project.write(DEFAULT_SUPPRESSIONS, "{\nknown\nHelgrind:Race\nfun:main._omp_fn.*\n}\n")
    ran = project.run("--tool", "helgrind", "main.c")
    assert ran.findings == []
    assert ran.json["suppressed"] > 0
    assert "cannot see races between `simd` lanes" in ran.notes


@pytest.mark.parametrize(("index", "lines"), [("i == 1 ? 0 : i", [5]), ("i", [])])
def test_a_race_between_neighbours_needs_the_second_try(project, monkeypatch, index, lines):
    monkeypatch.delenv("OMP_NUM_THREADS")
    loop = f"#pragma omp parallel for\nfor (int i = 0; i < 200; i++)\na[{index}] += i;"
    project.write("main.c", f"int a[200];\nint main(void) {{\n{loop}\n}}\n")
    ran = project.run("--tool", "helgrind", "main.c")
    assert [line for _, line, _ in ran.marks] == lines
    assert ("OMP_NUM_THREADS=256" in ran.notes) == bool(lines)


def test_a_newer_libgomp_is_recognised(project):
    project.write("new.c", "void GOMP_future(void) {}\n")
    project.write("versions", "GOMP_99.0 { global: GOMP_future; };\n")
    project.tool("cc", "-shared", "new.c", "-Wl,--version-script=versions", "-o", "libnew.so")
    project.write("main.c", "void GOMP_future(void);\nint main(void) { GOMP_future(); }\n")
    project.tool("cc", "-g", "main.c", "-L.", "-lnew", "-Wl,-rpath,$ORIGIN", "-o", "app")
    assert inspect_binary(project.root / "app").gomp_version == (99, 0)


def test_a_taskloop_with_unsigned_bounds(project):
    project.write(
        "main.c",
        """
        int main(int argc, char **argv) {
            int a[8] = {0};
            unsigned long long count = 7 + argc;
        #pragma omp parallel
        #pragma omp single
            {
        #pragma omp taskloop
                for (unsigned long long i = 0; i < count; i++) a[i] = 1;
                a[0] = a[7];
            }
        }
        """,
    )
    assert project.run("--tool", "helgrind", "main.c").findings == []
    assert "Tasks run inside barriers" in project.run("--tool", "openmp", "main.c").notes


@pytest.mark.valgrind
def test_an_atomic_update_against_an_atomic_read(project):
    region = "#pragma omp atomic\nn++;\n#pragma omp atomic read\nseen = n;"
    region = f"#pragma omp parallel private(seen)\n{{\n{region}\n}}"
    project.write("main.c", f"int n;\nint main(void) {{ int seen;\n{region}\n}}\n")
    ran = project.run("--tool", "helgrind", "main.c")
    assert ran.marks == [], ran.brief


@pytest.mark.valgrind
def test_an_inversion_shows_beside_a_barrier_of_locks(project):
    project.write(
        "main.c",
        """
        #include <omp.h>
        omp_lock_t ring[3], left, right;
        int main(void) {
            for (int i = 0; i < 3; i++)
                omp_init_lock(&ring[i]);
            omp_init_lock(&left);
            omp_init_lock(&right);
        #pragma omp parallel num_threads(2)
            {
                int me = omp_get_thread_num(), mine = me;
                omp_set_lock(&ring[mine]);
        #pragma omp barrier
                for (int round = 0; round < 2; round++) {
                    if (round == me) {
                        omp_set_lock(me ? &left : &right);
                        omp_set_lock(me ? &right : &left);
                        omp_unset_lock(&left);
                        omp_unset_lock(&right);
                    }
                    for (int step = 0; step < 3; step++) {
                        omp_set_lock(&ring[(mine + 1) % 3]);
                        omp_unset_lock(&ring[mine]);
                        mine = (mine + 1) % 3;
                    }
                }
                omp_unset_lock(&ring[mine]);
            }
            omp_unset_lock(&ring[0]); /* Nobody holds it. */
        }
        """,
    )
    ran = project.run("--tool", "helgrind", "main.c")
    assert ran.marks == [
        ("main.c", project.line("main.c", "me ? &right"), "LockOrder"),
        ("main.c", project.line("main.c", "Nobody"), "UnlockUnlocked"),
    ], ran.brief
    assert "which this thread does not hold" in ran.brief


def test_a_scan_among_many_threads(project):
    project.write(
        "main.c",
        """
        int main(void) {
            long sum = 0, sums[32];
        #pragma omp parallel for reduction(inscan, + : sum) num_threads(32)
            for (int i = 0; i < 32; i++) {
                sum += i;
        #pragma omp scan inclusive(sum)
                sums[i] = sum;
            }
        }
        """,
    )
    ran = project.run("--tool", "helgrind", "main.c")
    assert ran.marks == [], ran.brief
