"""Our readers take short cuts for speed. On generated reports, they must agree with plain ones."""

import io
from dataclasses import astuple
from random import Random

import pytest

from formats.made import costs, errors, heaps
from formats.plain import costs as plain_costs
from formats.plain import errors as plain_errors
from formats.plain import heaps as plain_heaps
from formats.values import errors_of, snapshots_of, stack_of, tables_of
from valgrind_lsp.formats import limits, valgrind_xml
from valgrind_lsp.formats.text_log import read_text_log
from valgrind_lsp.formats.valgrind_xml import read_xml
from valgrind_lsp.model.notes import SnapshotsNotRead
from valgrind_lsp.tools.heap import reader as heap_reader
from valgrind_lsp.tools.heap.reader import read_dhat
from valgrind_lsp.tools.profile.cost_file import read_cost_file


@pytest.fixture(params=["one block", "small blocks"])
def randoms(request, monkeypatch):
    """A generator for each seed. With blocks of one byte, every line is a block."""

    def randoms(count):
        for seed in range(count):
            print("seed", seed)  # noqa: T201 (a failure must name its seed)
            if request.param == "small blocks":
                for module in (limits, valgrind_xml):
                    monkeypatch.setattr(module, "BLOCK_BYTES", 1 + seed * 37 % 150)
            yield Random(seed)

    return randoms


def test_callgrind(randoms):
    for random in randoms(80):
        data = costs.callgrind(random)
        file = read_cost_file(io.BytesIO(data), "out", lambda _: True)
        assert (
            list(file.measurement.events),
            tables_of(file.measurement),
        ) == plain_costs.read_costs(data)
        assert (file.tool, file.pid, file.complete) == ("callgrind", 77, True)


def test_cachegrind(randoms):
    for random in randoms(30):
        data = costs.cachegrind(random)
        file = read_cost_file(io.BytesIO(data), "out", lambda _: True)
        assert tables_of(file.measurement) == {"lines": plain_costs.read_costs(data)[1]["lines"]}
        assert (file.tool, file.command, file.complete) == ("cachegrind", ("./app", "1"), True)
        assert file.measurement.caches == {"D1": "32768,8,64"}


def test_xml(randoms):
    for random in randoms(80):
        data = errors.xml(random)
        report = read_xml(io.BytesIO(data))
        assert plain_errors.read_xml(data) == {
            "tool": report.tool,
            "errors": errors_of(report),
            "crash": report.signal and stack_of(report.signal.stack),
            "suppressed": report.suppressed,
        }
        assert (report.command, report.pid, report.complete) == (("./app", "1"), 77, True)


def test_a_text_log_of_processes_that_take_turns(randoms):
    for random in randoms(80):
        runs = {pid: errors.run(random) for pid in range(1, random.randint(2, 4))}
        waiting = {pid: errors.log_lines(*run, pid) for pid, run in runs.items()}
        text = "The program's own output\n" * random.randrange(9)
        while ready := [lines for lines in waiting.values() if lines]:
            text += (lines := random.choice(ready)).pop(0)
            if lines and lines[0][0] == "{":  # Nothing but its place says whose a suppression is.
                text += lines.pop(0)
        reports = read_text_log(io.BytesIO(text.encode()))
        assert {r.pid: (r.tool, errors_of(r)) for r in reports if r.complete} == {
            pid: (tool, [error._replace(count=1) for error in found])
            for pid, (tool, found) in runs.items()
        }


def test_massif(randoms):
    for random in randoms(80):
        data = heaps.massif(random)
        file = heap_reader.read_massif(io.BytesIO(data), every_tree=True)
        assert (snapshots_of(file.measurement), file.complete) == (
            plain_heaps.read_massif(data),
            True,
        )


def test_a_sample_of_massifs_trees_has_the_largest(monkeypatch):
    monkeypatch.setattr(heap_reader, "SAMPLE_BYTES", 1)
    left_out = 0
    for seed in range(80):
        data = heaps.massif(Random(seed))
        file = heap_reader.read_massif(io.BytesIO(data), every_tree=False)
        found, expected = snapshots_of(file.measurement), plain_heaps.read_massif(data)
        dropped = [(a, b) for a, b in zip(found, expected, strict=True) if a != b]
        assert all(a == [*b[:4], None] for a, b in dropped)
        assert file.notes == ((SnapshotsNotRead(len(dropped)),) if dropped else ())
        if detailed := [each for each in expected if each[4] is not None]:
            assert max(detailed, key=lambda each: each[1]) in found
        left_out += len(dropped)
    assert left_out


def test_dhat():
    for seed in range(80):
        data = heaps.dhat(Random(seed))
        heap, expected = read_dhat(data).measurement, plain_heaps.read_dhat(data)
        assert [(stack_of(s.holders[0].stack), *astuple(s.usage)) for s in heap.sites] == expected
        assert heap.peak == sum(point[3] for point in expected)
