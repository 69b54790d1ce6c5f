"""Damage gives a refusal that names it, or what can still be read. `make fuzz` looks for more."""

import json
from contextlib import suppress
from random import Random

import pytest

from formats.made import own
from formats.made.damage import damaged
from formats.made.reports import REPORTS
from formats.showing import as_json, shown, workspace_in
from valgrind_lsp.formats.reading import Parsed
from valgrind_lsp.formats.suppressions import read_entries
from valgrind_lsp.model.problem import Problem
from valgrind_lsp.tools.openmp.trace import read_trace

HUGE = 10**400  # More than a float holds.
ENDLESS = "9" * 5000  # More than `int` reads.


def xml(error, tool="memcheck", line=2):
    stack = f"<stack><frame><file>main.c</file><line>{line}</line></frame></stack>"
    return f"<valgrindoutput><tool>{tool}</tool><error>{stack}{error}</error></valgrindoutput>"


def log(*sentences):
    return "".join(f"==1== {each}\n==1==    at 0x1: main (main.c:2)\n" for each in sentences)


def dhat(**point):
    points = [{"tb": 1, "tbk": 1, "fs": [0]} | point]
    return json.dumps({"dhatFileVersion": 2, "pps": points, "ftbl": ["0x1: f (main.c:2)"]})


def result(**fields):
    return json.dumps({"schema": 1, "tool": "x", "root": "/", "status": "completed"} | fields)


def finding(**fields):
    return result(findings=[{"id": "", "kind": "", "severity": "error", "message": ""} | fields])


def profile(**fields):
    return result(profile={"events": ["Ir"], "totals": {}} | fields)


REFUSED = {
    "costs that overflow": (f"events: Ir\nfn=f\n1 {2**63 - 1}\n2 1\n", "add up to more than"),
    "a negative call": ("events: Ir\ncfn=f\ncalls=-1 1\n1 1\n", "line 3 is not valid: calls=-1"),
    "too many events": (f"events:{' e' * 65}\n", "more events than the limit of 64"),
    "a huge leak": (xml(f"<xwhat><leakedbytes>{HUGE}</leakedbytes></xwhat>"), "out of range"),
    "a negative leak": (xml("<xwhat><leakedbytes>-1</leakedbytes></xwhat>"), "-1 is out of range"),
    "a doctype": ("<!DOCTYPE valgrindoutput>" + xml(""), "has a DOCTYPE"),
    "a huge block": (dhat(tb=HUGE), "limit of 40 digits"),
    "a negative frame": (dhat(fs=[-1]), "pps[0].fs[0]"),
    "a huge peak": (result(heap={"time_unit": "i", "peak": HUGE}), "limit of 40 digits"),
    "a relative root": (result(root="here"), "`here` is not absolute"),
    "a relative path": (finding(path="main.c", line=1), "`main.c` is not absolute"),
    "a source without a line": (finding(stack=[{"source": "main.c"}]), "not a valid JSON result"),
    "a cost without its event": (
        profile(ranks=[{"rank": 0, "totals": {}}]),
        "lacks the event `Ir`",
    ),
}
READ = {
    "a cost on a huge line": f"events: Ir\nfl=main.c\nfn=main\n{2**31} 1\n",
    "a NUL in an object": "positions: instr\nevents: Ir\nob=/a\0\nfl=main.c\nfn=main\n0x1 1\n",
    "calls whose costs cancel": (
        "events: Ir\nfl=lib.c\nfn=f\n1 9\ncfn=malloc\ncalls=3 1\n1 1\nfl=main.c\nfn=main\n1 1\n"
        "cfl=lib.c\ncfn=f\ncalls=1 1\n2 5\ncfl=lib.c\ncfn=f\ncalls=1 1\n3 -5\n"
    ),
    "a huge cache": f"desc: D1 cache: {HUGE} B, 64 B, direct\nevents: Ir\n1 1\n",
    "a huge cache in a result": profile(caches={"D1": f"{HUGE},1,64"}),
    "a loop as long as the address space": (
        "positions: instr line\nevents: Ir\nfl=main.c\nfn=main\n"
        "0x1 2 5\n0x7fffffffffff 2 5\njump=4 0x1 2\n* *\n"
    ),
    "a frame on a huge line": xml("", line=2**31),
    "a frame on a negative line": xml("", line=-1),
    "an endless access": log(f"Invalid read of size {ENDLESS}"),
    "an endless conflict": log(f"Conflicting load by thread 1 at 0x1 size {ENDLESS}"),
    "a size with no digit": log(
        "Invalid read of size 1", " Address 0x1 is , bytes after a block of size , alloc'd"
    ),
    "an address that is no number": log(
        "Possible data race during write of size 4 at 0x1 by thread #1",
        ' Address 0xZ is 0 bytes inside data symbol "x"',
    ),
    "many digits in a string": finding(message=f'"{HUGE}'),
}


@pytest.fixture
def workspace(tmp_path):
    return workspace_in(tmp_path)


@pytest.mark.parametrize("name", REFUSED)
def test_it_is_refused_with_the_cause(project, name):
    text, cause = REFUSED[name]
    with pytest.raises(Problem) as caught:
        Parsed.of([project.write("report", text.encode())])
    assert cause in caught.value.message


@pytest.mark.parametrize("name", READ)
def test_the_rest_is_shown(workspace, name):
    assert shown(workspace, READ[name].encode())


@pytest.mark.parametrize(
    "record",
    [
        "run 1",
        "run 1 x",
        f"run 1 {2**64}",
        "place 64",
        "span 0 1 2",  # Of no thread and no site.
        "site 0 99 64 64 0 1 2 500 10",  # Of no kind.
        f"site 0 2 64 64 {2**31} 1 2 500 10",
    ],
)
def test_a_bad_record_of_a_trace_is_named(project, record):
    with pytest.raises(Problem, match="Line 2 of the OpenMP trace"):
        read_trace(project.write("trace", f"run 1 2\n{record}\n"))


def variants(make):
    for seed in range(15):
        data = make(random := Random(seed))
        for _ in range(3):
            yield (data := damaged(data, random))


@pytest.mark.parametrize("name", REPORTS)
def test_random_damage_to_a_report_or_its_result(workspace, name):
    def its_result(random):
        return as_json(shown(workspace, REPORTS[name](random)))

    for make in (REPORTS[name], its_result):
        results = [shown(workspace, data) for data in variants(make)]
        assert any(results)


def test_random_damage_to_a_result_with_regions(workspace):
    results = [shown(workspace, data) for data in variants(own.openmp_result)]
    assert any(results)


@pytest.mark.parametrize(
    ("make", "read"),
    [(own.suppressions, lambda path: list(read_entries(path))), (own.openmp_trace, read_trace)],
    ids=["suppressions", "openmp_trace"],
)
def test_random_damage_to_our_other_files(project, make, read):
    results = []
    for data in variants(make):
        with suppress(Problem):
            results.append(read(project.write("file", data)))
    assert any(results)
