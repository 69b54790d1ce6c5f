import json
import os
import resource
import subprocess

import pytest

from support.project import CLEAN, COMMAND, LEAK

CONFIG = """
    suppressions = ["known.txt"]
    [targets.app]
    program = "main.c"
    stdin = "typed.txt"
    args = ["--table=table.csv"]
"""


def contents(project):
    return {name: (project.root / name).read_bytes() for name in project.files()}


@pytest.mark.parametrize(
    "words",
    [
        "run main.c --output main.c",
        "run main.c --output other.h --format html",
        "run main.c --output soft --format json",
        "run main.c --output hard --format sarif",
        "run main.c --output valgrind-lsp.toml",
        "run main.c --output known.txt",
        "run main.c --output data --stdin data",
        "run main.c --output data -- data",
        "run main.c --output data --baseline data",
        "run main.c --keep-reports data",
        "run main.c --keep-reports kept",
        "run app --output typed.txt",
        "run app --output table.csv",
        "run ./script --output script",
        "show data --output data",
    ],
)
def test_an_input_is_refused_before_anything_runs(project, words):
    main = project.write("main.c", '#include <stdio.h>\nint main(void) { fopen("ran", "w"); }')
    project.write("valgrind-lsp.toml", CONFIG)
    project.write("script", "#!/bin/sh\n: >ran\n", executable=True)
    for name in ("other.h", "known.txt", "typed.txt", "table.csv", "data", "kept/note"):
        project.write(name, "# Mine.\n")
    (project.root / "soft").symlink_to("other.h")
    (project.root / "hard").hardlink_to(project.root / "other.h")
    (project.root / "kept/valgrind.txt").symlink_to(main)
    before = contents(project)
    ran = project.cli(*words.split())
    assert ran.code == 2
    assert "would overwrite" in ran.err or "needs a folder" in ran.err
    assert contents(project) == before


def test_an_included_file_of_any_name_is_spared_and_the_result_is_printed(project):
    project.write("table.txt", "// Mine.\n")
    project.write("main.c", '#include "table.txt"\n' + LEAK)
    ran = project.run("main.c", "--output", "table.txt")
    assert (ran.code, ran.findings[0]["bytes"]) == (2, 40)
    assert project.read("table.txt") == "// Mine.\n"


def test_an_earlier_result_is_replaced_through_its_link_and_keeps_its_mode(project):
    project.write("main.c", LEAK)
    earlier = project.write("results/1.json", "{}")
    earlier.chmod(0o640)
    (project.root / "latest").symlink_to(earlier)
    assert project.run("main.c", "--output", "latest").code == 1
    assert json.loads(earlier.read_text())["findings"][0]["bytes"] == 40
    assert earlier.stat().st_mode & 0o777 == 0o640
    assert project.run("main.c", "--output", "/dev/stdout").findings[0]["bytes"] == 40


def test_a_failed_write_leaves_the_earlier_file_whole(project):
    project.write("main.c", LEAK)
    project.run("main.c", "--output", "result.json")
    project.write("page.html", "The earlier page.")
    before = contents(project)
    done = subprocess.run(
        [*COMMAND, "show", "result.json", "--format", "html", "--output", "page.html"],
        cwd=project.root,
        env={**os.environ, "PYTHONDONTWRITEBYTECODE": "1"},  # The limit would cut that too.
        capture_output=True,
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (100, 100)),
    )
    assert done.returncode == 2
    assert b"Cannot write page.html" in done.stderr
    assert contents(project) == before


@pytest.mark.parametrize("name", ["massif.log", "asan.main.7", "valgrind.txt"])
def test_no_kept_report_replaces_the_input(project, name):
    project.write("main.c", LEAK)
    project.write(name, "precious")
    ran = project.cli("run", "--stdin", name, "--keep-reports", ".", "main.c")
    assert (ran.code, "would overwrite" in ran.err) == (2, True)


def test_keep_reports_beside_the_suppressions(project):
    project.write("main.c", CLEAN)
    project.write("valgrind.supp", "")
    ran = project.cli("run", "--keep-reports", ".", "main.c")
    assert ran.code == 0, ran.err
