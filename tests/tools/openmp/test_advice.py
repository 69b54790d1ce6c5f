"""Times depend on the machine's load, so the rules are tested on stated ones."""

from dataclasses import replace
from pathlib import Path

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
