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
from valgrind_lsp.workspace.workspace import DEFAULT_SUPPRESSIONS

pytestmark = pytest.mark.valgrind

PROGRAMS = sorted(Path(__file__).with_name("races").iterdir())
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
    require("gfortran" if program.suffix == ".f90" else "cc")
    monkeypatch.delenv("OMP_NUM_THREADS")
    text = program.read_text()
    project.write(program.name, text)
    ran = project.run("--tool", "helgrind", program.name, env={"OMP_CANCELLATION": "true"})
    lines = enumerate(text.split("\n"), 1)
    marks = {n: mark[1] for n, line in lines if (mark := re.search(r"(?://!|!!) ?(.*)", line))}
    assert ran.marks == [(program.name, line, "Race") for line in marks], ran.brief
    for finding in ran.findings:
        assert marks[finding["line"]] in finding["message"]
    assert ran.json["status"] == "completed"
    assert not re.search(r"_omp_fn|libvalgrind-lsp|libgomp", json.dumps(ran.findings))
    racy, correct = (len(set(re.findall(rf"\b{kind}_\w+", text))) for kind in ("racy", "correct"))
    print(f"\n{program.name}: {racy} racy cases found, {correct} correct cases clean")  # noqa: T201


def test_the_stream_example_has_no_race(project):
    project.write("stream.c", example("stream.c").replace("200000", "2000"))
    ran = project.run("--tool", "helgrind", "stream.c")
    assert (ran.code, ran.findings) == (0, []), ran.brief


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
