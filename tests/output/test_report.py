"""What the page holds. editors/vscode/test/report.test.ts uses it in a browser."""

import json
import re
from pathlib import Path

import lxml.html

from support.project import LEAK
from valgrind_lsp.model.finding import Finding, Findings, Related, Severity
from valgrind_lsp.model.notes import FrontEnd, Quoted
from valgrind_lsp.model.result import Result, Run, Verdict
from valgrind_lsp.model.stack import Frame, Location, Span
from valgrind_lsp.model.status import Status
from valgrind_lsp.output.html import write_html
from valgrind_lsp.tools.heap.model import Heap, Holder, Site, Snapshot, Usage
from valgrind_lsp.tools.profile.page.trees import FULL, REST, Mark, Row

ROOT = Path("/project")
HOSTILE = "</script><img src=x onerror=alert(1)>"


def page_of(measurement=None, verdict=None, findings=(), **run):
    result = Result(Run("tool", ROOT, **run), verdict or Verdict(), Findings(findings), measurement)
    return lxml.html.fromstring(write_html([result], "Ir", FrontEnd.COMMAND_LINE))


def texts(page, name):
    return [" ".join(each.text_content().split()) for each in page.find_class(name)]


def data_of(page):
    return json.loads(page.xpath("//script[@type='application/json']")[0].text)


def holder(size, line, *callers):
    frames = tuple(Frame(f"f{n}", path=ROOT / "a.c", line=n) for n in (line, *callers))
    return Holder(size, (Frame("operator new", "libstdc++.so"), *frames), frames[0].location)


def test_findings_have_excerpts_and_need_no_plot(project):
    project.write("main.c", LEAK)
    ran = project.cli("run", "--format", "html", "main.c")
    page = lxml.html.fromstring(ran.out)
    assert re.search("main.c:3 Leaks 40 bytes in 1 block: ", texts(page, "finding")[0])
    assert page.findtext(".//mark") == "malloc(40)"
    assert len(ran.out) < 50_000
    assert "default-src 'none'" in page.xpath("//meta[@http-equiv]/@content")[0]


def test_a_failed_run_says_why():
    page = page_of(verdict=Verdict(Status.FAILED, Quoted("Install `valgrind`.")))
    assert texts(page, "error") == ["tool: nothing ran Install valgrind."]


def test_every_part_of_a_finding_stays_text():
    at = Location(ROOT / '"><img src=x>\udcff.c', 1)
    stack = (Frame(HOSTILE, HOSTILE, at.path, 1), Frame(None, HOSTILE))
    related = (Related(f"`{HOSTILE}`", at, stack),)
    finding = Finding("1", HOSTILE, Severity.ERROR, HOSTILE, at, Span(1, 12), stack, related)
    page = page_of(
        findings=(finding,),
        texts={at.path: HOSTILE},
        target=HOSTILE,
        verdict=Verdict(notes=(Quoted(HOSTILE),)),
    )
    assert not page.xpath("//img")
    assert len(page.xpath("//script")) == 1
    assert texts(page, "code") == [HOSTILE, HOSTILE]


def test_the_layers_add_up_and_callers_merge():
    holders = (holder(60, 1, 7), holder(20, 1, 8), holder(15, 2), Holder(5, ()))
    snapshots = (Snapshot(0, 50, 4, 0), Snapshot(9, 100, 8, 30, holders))
    page = page_of(Heap("i", 100, (), snapshots), texts={ROOT / "a.c": ""})
    plot = data_of(page)
    assert {layer["name"]: layer["bytes"] for layer in plot["layers"]} == {
        "a.c:1": [40, 80],
        "a.c:2": [7, 15],
        "other sites": [3, 5],
        "allocator overhead": [4, 8],
        "stack": [0, 30],
    }
    assert plot["totals"] == [54, 138]
    assert plot["labels"] == [
        {"time": 9, "bytes": 100, "text": "peak 100 B"},
        {"time": 9, "bytes": 138, "text": "138 B with stack and overhead"},
    ]
    assert "layers are estimated" in page.text_content()
    assert texts(page, "tree-row") == [
        "95 B 95.0% operator new libstdc++.so",
        "80 B 80.0% f1 a.c:1",
        "60 B 60.0% f7 a.c:7",
        "20 B 20.0% f8 a.c:8",
        "15 B 15.0% f2 a.c:2",
        "5 B 5.0% below massif's threshold",
    ]


def test_dhat_gives_each_line_its_usage_and_no_plot():
    site = Site(Location(ROOT / "a.c", 1), 8, usage=Usage(4, 32, 8, 400, 5, 6))
    page = page_of(Heap("i", 8, (site,)))
    assert page.xpath("//*[@aria-label='Sites']//@data-value") == ["8", "32", "4", "100", "5", "6"]
    assert not page.find_class("plot")


def test_a_profile_with_countless_call_paths_is_pruned_and_says_so(project):
    levels, width = 30, 20
    lines = ["events: Ir", "fl=big.c", "fn=main", "1 1"]
    for callee in range(width):
        lines += [f"cfn=f0_{callee}", "calls=1 1", f"1 {levels * 1000}"]
    for level in range(levels):
        for caller in range(width):
            lines += [f"fn=f{level}_{caller}", "1 1000"]
            for callee in range(width * (level + 1 < levels)):
                cost = (levels - level - 1) * 1000 // width
                lines += [f"cfn=f{level + 1}_{callee}", "calls=1 1", f"1 {cost}"]
    project.write("callgrind.out", "\n".join([*lines, "totals: 600001\n"]))
    page = lxml.html.fromstring(project.cli("show", "--format", "html", "callgrind.out").out)
    data = data_of(page)
    rows = [Row(*row) for row in data["trees"][0]["down"]]
    assert rows[0].cost == 600_001
    opened = {row.parent for row in rows if row.parent >= 0 and rows[row.parent].function != REST}
    assert width < len(opened) <= FULL.opened
    assert any(row.marks & Mark.CUT for row in rows)
    assert data["costs"]["own"][0].count(1000) == levels * width


def test_allocations_reach_main_through_a_cycle(project):
    source = """#include <stdlib.h>
void pong(int n);
void ping(int n) { free(malloc(1)); if (n) pong(n); }
void pong(int n) { ping(n - 1); }
void aside(void) { for (int i = 0; i < 3; i++) free(malloc(1)); }
int main(void) { ping(9); aside(); }
"""
    project.write("main.c", source)
    flags = ("--tool", "callgrind", "--opt-level", "0", "--format", "html", "--event", "Allocs")
    data = data_of(lxml.html.fromstring(project.cli("run", *flags, "main.c").out))
    assert data["start"] == data["events"][-1]["code"] == "Allocs"
    own, inclusive = (
        dict(zip(data["functions"]["name"], data["costs"][kind][-1], strict=True))
        for kind in ("own", "inclusive")
    )
    assert (own["ping"], own["pong"], own["aside"]) == (10, 0, 3)
    assert (inclusive["main"], inclusive["ping"], inclusive["pong"]) == (13, 10, 9)
