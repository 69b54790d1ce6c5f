"""Times depend on the machine's load, so the rules are tested on stated ones."""

from dataclasses import replace
from pathlib import Path

import pytest

from valgrind_lsp.model.stack import Location
from valgrind_lsp.tools.openmp.advice import advice
from valgrind_lsp.tools.openmp.model import Construct, Parallelism, Region

SECOND = 10**9
HERE = Location(Path("/main.c"), 3)
BALANCED = Region(HERE, 1, SECOND, (SECOND, SECOND), (0, 0), (0, 0), instructions=(500, 501))


def said(region, serial=0):
    run = Parallelism(region.elapsed + serial, serial, (region,), ())
    return {fault.kind: fault.message for fault in advice(run, HERE)}


def test_a_balanced_program_gets_none():
    assert said(BALANCED, serial=SECOND // 10) == {}


def test_a_contended_critical():
    waits = (Construct("critical", HERE, 200, (SECOND // 2, SECOND // 2)),)
    halves = (SECOND // 2, SECOND // 2)
    region = replace(BALANCED, elapsed=9 * SECOND, work=halves, at_locks=halves, constructs=waits)
    assert "wait 1.0 s to enter this, 50.0%" in said(region)["ContendedCritical"]


def test_a_region_too_small_for_its_overhead():
    tiny = replace(BALANCED, entries=10**6, work=(SECOND // 10,) * 2)
    assert "100 ns of work a thread, and takes 1.0 µs" in said(tiny)["RegionTooSmall"]


def test_a_large_serial_part_with_its_bound():
    assert "at most 2.0 times" in said(BALANCED, serial=SECOND)["LargeSerialPart"]


@pytest.mark.parametrize(
    ("block", "length", "is_advised"),
    [
        ("single", 300_000, True),
        ("master", 300_000, True),
        ("single", 0, False),
    ],
)
def test_a_block_that_keeps_the_other_threads_idle(project, block, length, is_advised):
    text = f"""
        #include <omp.h>
        #include <unistd.h>
        static volatile long sink;
        int main(void) {{
            #pragma omp parallel num_threads(3)
            {{
                if ({length} == 0 && omp_get_thread_num() == 1) usleep(300000);
                #pragma omp {block}
                for (int i = 0; i < {length} / 1000; i++) usleep(1000);
                #pragma omp barrier
                sink = 1;
            }}
        }}
    """
    project.write("main.c", text)
    marks = project.run("--tool", "openmp", "main.c").marks
    assert [mark for mark in marks if "Idle" in mark[2]] == (
        [("main.c", 8, "IdleInSingle")] if is_advised else []
    )
