import json

import pytest

from support.project import LEAK


@pytest.fixture
def report(project):
    project.write("main.c", LEAK)
    project.tool("cc", "-g", "main.c", "-o", "app")
    project.tool("valgrind", "--xml=yes", "--xml-file=report", "./app")
    return (project.root / "report").read_bytes()


def test_a_report_gives_what_a_run_gives(project, report):
    assert project.show("report").findings == project.run("./app").findings


@pytest.mark.parametrize("tool", ["memcheck", "cachegrind", "callgrind", "massif", "dhat"])
def test_a_json_result_reads_back_whole(project, tool):
    project.write("main.c", LEAK)
    project.write("result", project.run("--tool", tool, "main.c").out)
    assert project.show("result").out == project.read("result")


def test_reports_of_one_tool_merge_and_those_of_two_do_not(project, report):
    project.tool("valgrind", "--xml=yes", "--xml-file=second", "./app")
    assert project.show("report", "second").findings[0]["bytes"] == 80
    project.tool("valgrind", "--tool=cachegrind", "--cachegrind-out-file=profile", "./app")
    assert "one tool at a time" in project.show("report", "profile").err


def test_a_cut_report_keeps_its_findings_and_is_incomplete(project, report):
    project.write("cut", report[: report.index(b"</error>") + 12])
    ran = project.show("cut")
    assert (ran.json["status"], len(ran.findings)) == ("incomplete", 1)


def test_a_profile_without_its_total_is_incomplete(project, report):
    project.tool("valgrind", "--tool=cachegrind", "--cachegrind-out-file=profile", "./app")
    project.write("profile", project.read("profile").partition("summary:")[0])
    ran = project.show("profile")
    assert (ran.code, ran.json["status"]) == (2, "incomplete")


def test_a_report_as_people_save_it_reads_the_same(project, report):
    project.write("saved é.xml", b"\xef\xbb\xbf" + report.replace(b"\n", b"\r\n"))
    assert project.show("saved é.xml").findings == project.show("report").findings


def test_a_report_from_elsewhere_keeps_its_findings(project, report):
    project.write(
        "foreign", report.replace(bytes(project.root), b"/elsewhere").replace(b"main.c", b"x.c")
    )
    (finding,) = project.show("foreign").findings
    assert (finding["path"], finding["line"]) == ("/elsewhere/x.c", 3)


@pytest.mark.parametrize(
    ("content", "cause"), [("", "it is empty"), ("hello", "not Valgrind's"), (None, "No such file")]
)
def test_what_is_no_report_exits_2_with_the_cause(project, content, cause):
    if content is not None:
        project.write("report", content)
    ran = project.show("report")
    assert (ran.code, ran.json["status"]) == (2, "failed")
    assert cause in ran.err


@pytest.mark.parametrize("tool", ["massif", "dhat"])
def test_a_heap_profile_reads_the_same_when_tidied_and_prints_in_any_locale(project, tool):
    project.write("main.c", LEAK)
    heap = project.run("--tool", tool, "--keep-reports", "raw", "main.c").json["heap"]
    text = next((project.root / "raw").glob("*.out")).read_text().rstrip()
    project.write(
        "tidied", json.dumps(json.loads(text), sort_keys=True) if tool == "dhat" else text
    )
    assert project.show("tidied").json["heap"] == heap
    assert project.cli("show", "tidied", env={"PYTHONIOENCODING": "ascii"}).code == 0


@pytest.mark.parametrize("tool", ["memcheck", "helgrind", "massif"])
def test_all_that_a_run_keeps_can_be_shown(project, tool):
    project.write("main.c", LEAK)
    project.write("valgrind.supp", "{\nnone\nMemcheck:Leak\nfun:nowhere\n}\n")
    ran = project.run("--tool", tool, "--keep-reports", "raw", "main.c")
    shown = project.show(*map(str, (project.root / "raw").iterdir()))
    assert (shown.json["status"], shown.findings) == ("completed", ran.findings)


@pytest.mark.parametrize("tool", ["callgrind", "massif"])
def test_a_profilers_log_is_not_taken_for_its_profile(project, tool):
    project.tool("valgrind", f"--tool={tool}", "--log-file=log", "true")
    shown = project.show("log")
    assert shown.code == 2
    assert f"only {tool}'s log" in shown.err


def test_a_taken_folder_for_otf2_is_refused_before_any_work(project):
    project.write("trace/kept", "")
    ran = project.cli("run", "--tool=openmp", "--format=otf2", "--output=trace", "absent.c")
    assert (ran.code, "trace exists already" in ran.err) == (2, True)
