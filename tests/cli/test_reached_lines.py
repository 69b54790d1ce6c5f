import json
import re

import pytest

from support.programs import require
from support.project import Project
from support.reach import BEFORE, CALLED, EDITED, MISSED, commit


@pytest.fixture
def edited(tmp_path):
    project = Project(tmp_path / "a projèct")
    project.write("mé in.c", BEFORE)
    commit(project)
    project.write("mé in.c", ("\ufeff" + EDITED.replace("\n", "\r\n")).encode())
    return project


def test_a_change_that_did_not_run_is_a_hint_until_it_is_called(edited):
    ran = edited.cli("run", "--since", "HEAD", "mé in.c")
    assert ran.code == 0
    assert "mé in.c:4:5: hint: These 3 changed lines in `parse_header` did not run" in ran.out
    assert re.search(
        rf": no findings\. The run reached \d\d% of your lines, {MISSED}\.\n$", ran.out
    )

    edited.write("mé in.c", CALLED)
    ran = edited.run("--since", "HEAD", "mé in.c")
    assert (ran.code, ran.marks) == (1, [("mé in.c", 8, "InvalidWrite")])


def test_a_hint_is_neither_new_nor_fixed(edited):
    edited.run("--output", "plain.json", "mé in.c")
    edited.run("--since", "HEAD", "--output", "hinted.json", "mé in.c")
    assert "fixed" not in edited.cli("run", "--baseline", "hinted.json", "mé in.c").out
    ran = edited.cli("show", "--baseline", "plain.json", "--format", "sarif", "hinted.json")
    (hint,) = json.loads(ran.out)["runs"][0]["results"]
    assert (ran.code, hint["ruleId"], hint["level"]) == (0, "NotReached", "note")
    assert "baselineState" not in hint


def test_functions_with_no_code_did_not_run(project):
    project.write("app/valgrind-lsp.toml", "")
    project.write("app/main.cpp", '#include "a.h"\nint main() { return 0; }\n')
    project.write("app/a.h", "// Empty.\n")
    project.write(".gitignore", "generated.c\n")
    commit(project)
    project.write("app/a.h", "template <class T> T f(T x) { return x; }\ninline void g() {}\n")
    for name in ("app/other/new.c", "app/other/generated.c", "app/vendor/lib.c", "outside.c"):
        project.write(name, "int global;\nint h(void) { return 1; }\n")
    ran = project.run("--since", "HEAD", "main.cpp", cwd="app")
    assert ran.marks == [(*at, "NotReached") for at in [("a.h", 1), ("a.h", 2), ("new.c", 2)]]


@pytest.mark.parametrize("revision", ["nowhere", "--all", "--output=x", "", "HEAD^{tree}", "^HEAD"])
def test_a_bad_revision_runs_nothing(edited, revision):
    ran = edited.run(f"--since={revision}", "mé in.c")
    assert (ran.code, ran.json["status"]) == (2, "failed")
    assert f"Git knows no commit `{revision}`" in ran.err


def test_since_needs_a_repository(project):
    project.write("main.c", BEFORE)
    ran = project.run("--since", "HEAD", "main.c", env={"LC_ALL": "C"})
    assert ran.code == 2
    assert "not a git repository" in ran.err


def test_nothing_is_claimed_if_the_reach_is_unknown(edited):
    ran = edited.cli("run", "--tool", "helgrind", "--since", "HEAD", "mé in.c")
    assert ran.out.endswith(": no findings\n")
    assert "`--since` marks nothing" in ran.err
    ran = edited.cli("run", "--tool", "helgrind", "--format", "lcov", "mé in.c")
    assert (ran.code, ran.out) == (2, "")
    assert "needs the lines that a run reached" in ran.err


def test_genhtml_reads_the_tracefile(edited):
    edited.run("--output", "result.json", "mé in.c")
    edited.cli("run", "--format", "lcov", "--output", "reach.info", "mé in.c")
    tracefile = edited.read("reach.info")
    assert edited.cli("show", "--format", "lcov", "result.json").out == tracefile
    assert {"DA:8,0", "DA:13,1"} <= set(tracefile.splitlines())
    made = edited.tool(require("genhtml"), "reach.info", "--output-directory", "coverage")
    assert "(4 of 10 lines)" in made.stdout


def test_the_report_marks_each_line_of_source(edited):
    edited.write("mé in.c", EDITED.replace("Too early", "<b>"))
    edited.run("--output", "result.json", "mé in.c")
    page = edited.cli("show", "--format", "html", "result.json").out
    marks = dict(re.findall(r'<tr data-line="(\d+)">\s*<td class="(ran|not-run)"', page))
    assert (marks["8"], marks["13"], marks.get("5")) == ("not-run", "ran", None)
    assert "// &lt;b&gt;" in page


def commit_all(project):
    project.tool("git", "init", "--quiet")
    project.tool("git", "add", ".")
    project.tool("git", "-c", "user.name=a", "-c", "user.email=a@b", "commit", "-qm", "a")


def test_a_changed_macro_or_type_marks_its_uses_that_did_not_run(project):
    header = "#define SIZE 16\n#define TWICE (2 * SIZE)\nstruct s {\nint wide;\nint other;\n};\n"
    project.write("a.h", header)
    project.write(
        "main.c",
        """
        #include "a.h"
        int rare(void) { return TWICE; }
        int field(struct s *p) { return p->wide; }
        int size(void) { return sizeof(struct s); }
        int same(void) { return 1; }
        int main(void) { return SIZE == 0; }
        """,
    )
    commit_all(project)
    project.write("a.h", header.replace("16", "8").replace("int wide", "char wide"))
    marks = project.run("--since", "HEAD", "main.c").marks
    assert marks == [("main.c", line, "NotReached") for line in (2, 3, 4)]


def test_nothing_is_claimed_of_a_file_that_was_built_without_lines(project):
    project.write("fast.c", "int fast(int x) {\nreturn x + 1;\n}\n")
    project.write("main.c", "int fast(int);\nint main(void) { return !fast(1); }\n")
    commit_all(project)
    project.write("fast.c", "int fast(int x) {\nreturn x + 2;\n}\n")
    project.tool("cc", "-c", "fast.c")
    project.tool("cc", "-g", "main.c", "fast.o", "-o", "app")
    ran = project.cli("run", "--since", "HEAD", "./app")
    assert "did not run" not in ran.out
    assert "not counting fast.c" in ran.out
