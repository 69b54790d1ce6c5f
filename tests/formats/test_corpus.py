"""The readers on other projects' reports."""

from collections import Counter

import pytest

from support.corpus import CORPUS, cases
from valgrind_lsp.formats.reading import Parsed


@pytest.mark.parametrize("expected", cases("xml"))
def test_xml(project, expected):
    path = CORPUS / expected["file"]
    ran = project.show(path)
    if not expected["well_formed"]:
        assert ran.code == 2
        return
    (report,) = Parsed.of([path]).reports
    assert (ran.json["tool"], len(report.errors)) == (expected["tool"], expected["errors"])
    kinds = Counter(error.kind for error in report.errors if error.kind != "Unknown")
    assert kinds == expected["kinds"]
    assert {finding["kind"] for finding in ran.findings} - {"Unknown"} == set(kinds)
    assert "Traceback" not in project.cli("show", path).err


@pytest.mark.parametrize("expected", cases("cachegrind", "callgrind"))
def test_profiles(project, expected):
    ran = project.show(CORPUS / expected["file"])
    ((event, total),) = expected["totals"].items()
    assert (ran.json["tool"], ran.json["profile"]["totals"][event]) == (expected["format"], total)
    assert all(
        f.get("inclusive", {event: 0})[event] <= total for f in ran.json["profile"]["functions"]
    )
    assert f"{total:,}" in project.cli("show", CORPUS / expected["file"]).out


@pytest.mark.parametrize("expected", cases("massif"))
def test_heap_profiles(project, expected):
    ran = project.show(CORPUS / expected["file"])
    heap = ran.json["heap"]
    assert (len(heap["snapshots"]), heap["peak"]) == (expected["snapshots"], expected["peak_heap"])
    assert ran.code == 0
    assert f"{heap['peak']:,} bytes" in project.cli("show", CORPUS / expected["file"]).out
    # With no sources here, what the peak holds is still told apart.
    callers = {
        path["stack"][0]["function"]
        for site in heap["sites"]
        for path in site.get("paths", [])
        if path["stack"]
    }
    assert len(callers) < 10 or len(heap["sites"]) >= 10
