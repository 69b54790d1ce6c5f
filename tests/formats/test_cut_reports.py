"""Valgrind may be killed, or a disk may fill, at any byte."""

import gzip
from random import Random

import pytest

from formats.made import own
from formats.made.reports import REPORTS
from formats.plain.costs import read_costs
from formats.plain.errors import read_xml
from formats.plain.heaps import read_massif
from formats.showing import as_json, shown, workspace_in
from formats.values import errors_of, snapshots_of, tables_of
from valgrind_lsp.formats.reading import Parsed
from valgrind_lsp.formats.suppressions import read_entries
from valgrind_lsp.model.problem import Problem
from valgrind_lsp.tools.openmp.trace import read_trace


def sample(name, *words):
    """The shortest of some generated reports that has these words."""
    reports = (REPORTS[name](Random(seed)) for seed in range(200))
    return min((data for data in reports if all(word in data for word in words)), key=len)


@pytest.fixture
def cuts(tmp_path):
    """Each start of the data that is not refused, with what was read from it."""

    def cuts(data):
        path = tmp_path / "report"
        for size in range(len(data)):
            path.write_bytes(data[:size])
            try:
                yield data[:size], Parsed.of([path])
            except Problem as problem:
                assert problem.message.startswith(f"Cannot read {path}: ")

    return cuts


@pytest.mark.parametrize(
    ("name", "words"), [("callgrind", [b"calls=", b"jcnd=", b"=(1)", b"\r"]), ("cachegrind", [])]
)
def test_a_cost_file_keeps_the_costs_of_its_whole_lines(cuts, name, words):
    found = list(cuts(data := sample(name, *words)))
    assert len(found) == len(data) - data.index(b"\n", data.index(b"events:")) - 1
    for cut, evidence in found:
        (file,) = evidence.profiles
        _, expected = read_costs(cut[: cut.rindex(b"\n")])
        assert tables_of(file.measurement)["lines"] == expected["lines"]
        assert file.complete == ((b"totals:" if name == "callgrind" else b"summary:") in cut)


def test_xml_keeps_its_finished_errors(cuts):
    found = list(cuts(data := sample("xml", b"<unique>0x1", "ö".encode())))
    expected = [error[:4] for error in read_xml(data)["errors"]]
    assert len(found) == len(data) - data.index(b"<valgrindoutput") - len("<valgrindoutput")
    for cut, evidence in found:
        (report,) = evidence.reports
        assert [error[:4] for error in errors_of(report)] == expected[: cut.count(b"</error>")]
        assert report.complete == (b"</valgrindoutput>" in cut)


def test_a_text_log_keeps_each_error_that_has_a_frame(cuts):
    found = list(cuts(data := sample("text_log", b"Invalid read", b"lost", b"{")))
    assert len(found) == len(data) - len("==77==")
    for cut, evidence in found:
        (report,) = evidence.reports
        lines = cut.split(b"\n")[:-1]
        stacks = sum(b"   at 0x" in line for line in lines)
        assert sum(1 + sum(bool(d.stack) for d in e.details) for e in report.errors) == stacks
        assert report.complete == cut.endswith(b"from 0)")


def test_massif_keeps_its_finished_snapshots(cuts):
    found = list(cuts(data := sample("massif", b"snapshot=2", b"=empty", b"   n0")))
    expected = read_massif(data)
    assert len(found) >= len(data) - data.index(b"snapshot=1")
    for cut, evidence in found:
        snapshots, finished = (
            snapshots_of(evidence.profiles[0].measurement),
            cut.count(b"\nsnapshot=") - 1,
        )
        assert snapshots[:finished] == expected[:finished]
        assert [each[:4] for each in snapshots] == [each[:4] for each in expected[: len(snapshots)]]
        if evidence.profiles[0].complete:  # Only a cut between two snapshots cannot be seen.
            assert data[len(cut) :].lstrip()[:1] in (b"#", b"")
            assert len(snapshots) == cut.count(b"\nsnapshot=")


def test_json_is_refused_unless_it_is_whole(cuts, tmp_path):
    result = as_json(shown(workspace_in(tmp_path), sample("text_log")))
    assert [*cuts(sample("dhat")), *cuts(result.rstrip())] == []


def test_an_archive_gives_what_it_holds(cuts):
    found = cuts(gzip.compress(sample("xml", b"<unique>0x1")))
    counts = [len(evidence.reports[0].errors) for _, evidence in found]
    assert (counts, set(counts)) == (sorted(counts), {0, 1, 2})


@pytest.mark.parametrize("name", ["callgrind", "cachegrind", "xml", "text_log", "massif"])
def test_what_is_left_can_be_shown(tmp_path, name):
    workspace, statuses = workspace_in(tmp_path), set()
    for seed in range(40):
        data = REPORTS[name](Random(seed))
        result = shown(workspace, data[: len(data) * (seed % 8 + 1) // 8])
        statuses.add(result and result.status)
    assert {"incomplete", "completed"} <= statuses


def test_a_trace_keeps_the_spans_of_its_whole_lines(tmp_path):
    data, path = own.openmp_trace(Random(5)), tmp_path / "trace"
    for size in range(len(data) + 1):
        path.write_bytes(data[:size])
        records = [line.split() for line in data[:size].split(b"\n")[:-1]]
        expected = [(int(each[2]), int(each[3])) for each in records if each[0] == b"span"]
        assert [span[1:] for thread in read_trace(path).threads for span in thread] == expected


def test_suppressions_are_whole_or_refused(tmp_path):
    data, path = own.suppressions(Random(5)), tmp_path / "cut.supp"
    for size in range(len(data) + 1):
        path.write_bytes(cut := data[:size])
        if cut.count(b"{") == cut.count(b"}"):
            assert len(list(read_entries(path))) == cut.count(b"}")
        else:
            with pytest.raises(Problem, match=r"cut\.supp"):
                list(read_entries(path))
