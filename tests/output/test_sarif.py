"""The rules in GitHub's "SARIF support for code scanning"."""

import json

from support.project import LEAK
from valgrind_lsp.findings.kinds import EXPLANATIONS
from valgrind_lsp.model.finding import Finding, Severity
from valgrind_lsp.model.result import Result, Run
from valgrind_lsp.model.stack import Location
from valgrind_lsp.output.sarif import write_sarif


def uris(run):
    places = (result["locations"][0]["physicalLocation"] for result in run["results"])
    return [place["artifactLocation"]["uri"] for place in places]


def run_of(project, findings):
    result = Result(Run("memcheck", project.root)).with_findings(findings)
    return json.loads(write_sarif(result))["runs"][0]


def finding(kind="InvalidRead", severity=Severity.ERROR, location=None):
    return Finding("id", kind, severity, "A fault", location, None, ())


def test_paths_start_at_the_repository_and_each_tool_and_workspace_has_a_category(project):
    project.write(".git/HEAD", "")
    project.write("part/valgrind-lsp.toml", "")
    project.write("part/main.c", LEAK)
    memcheck, helgrind = (
        json.loads(project.cli("run", "--tool", tool, "--format", "sarif", cwd="part").out)["runs"][
            0
        ]
        for tool in ("memcheck", "helgrind")
    )
    assert uris(memcheck) == ["part/main.c"]
    assert memcheck["originalUriBaseIds"]["SRCROOT"]["uri"] == f"{project.root.as_uri()}/"
    assert memcheck["automationDetails"]["id"] == "valgrind-lsp/memcheck/part/"
    assert helgrind["automationDetails"]["id"] == "valgrind-lsp/helgrind/part/"


def test_a_finding_in_a_program_without_debug_information_has_a_location(project):
    project.write("main.c", LEAK)
    project.write("README.md", "")
    project.tool("cc", "main.c", "-o", "app")
    run = json.loads(project.cli("run", "./app", "--format", "sarif").out)["runs"][0]
    assert uris(run) == ["README.md"]
    assert "source line is not known" in run["results"][0]["message"]["text"]


def test_a_finding_outside_the_repository_says_where_it_is(project):
    project.write("Makefile", "")
    outside = Location(project.root.parent / "library.c", 7)
    run = run_of(project, [finding(location=outside)])
    assert uris(run) == ["Makefile"]
    assert "library.c:7" in run["results"][0]["message"]["text"]


def test_every_rule_has_the_required_texts(project):
    kinds = [kind for group in EXPLANATIONS.values() for each in group for kind in each.kinds]
    rules = run_of(project, map(finding, [*kinds, "NewInValgrind"]))["tool"]["driver"]["rules"]
    assert len(rules) == len(kinds) + 1
    for rule in rules:
        for name in ("shortDescription", "fullDescription", "help"):
            assert 0 < len(rule[name]["text"]) <= 1024


def test_of_too_many_results_the_worst_are_kept(project):
    run = run_of(project, [*[finding(severity=Severity.HINT)] * 25_000, finding()])
    assert (len(run["results"]), run["results"][0]["level"]) == (25_000, "error")
