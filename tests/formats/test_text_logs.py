import gzip
import itertools

import pytest

from support.programs import require
from support.project import LEAK, Project

pytestmark = pytest.mark.valgrind

LEAKED = [("main.c", 3, "Leak_DefinitelyLost")]


def log_of(project, name="src/main.c", text=LEAK):
    project.write(name, text)
    project.tool("cc", "-g", name, "-o", "app")
    project.tool("valgrind", "--leak-check=full", "--log-file=log", "./app")
    return project.read("log")


def test_a_paste_from_ci_with_timestamps_colours_and_two_processes(project):
    other = log_of(project, "other.c", "\n\n" + LEAK)
    lines = itertools.zip_longest(log_of(project).splitlines(), other.splitlines(), fillvalue="")
    noisy = (line for pair in lines for line in (*pair, "program says == 3 == hello"))
    paste = "".join(f"2026-01-02T03:04:05.678Z \x1b[36m{line}\x1b[0m\r\n" for line in noisy)
    project.write("paste.txt", b"\xef\xbb\xbf" + paste.encode())
    ran = project.show("paste.txt")
    assert ran.marks == [*LEAKED, ("other.c", 5, "Leak_DefinitelyLost")]
    assert ran.json["status"] == "completed"


def test_ctests_memory_checker_log(project):
    project.write("main.c", LEAK)
    build = "project(p C)\ninclude(CTest)\nadd_executable(app main.c)\nadd_test(NAME t COMMAND app)"
    project.write("CMakeLists.txt", build)
    project.tool(require("cmake"), "-B", "build", "-DCMAKE_BUILD_TYPE=Debug")
    project.tool("cmake", "--build", "build")
    project.tool("ctest", "--test-dir", "build", "-T", "memcheck")
    ran = project.show("build/Testing/Temporary/MemoryChecker.1.log")
    assert (ran.marks, ran.json["status"]) == (LEAKED, "completed")


def test_a_compressed_log_opens_and_a_cut_one_is_incomplete(project):
    log = log_of(project).encode()
    project.write("log.gz", gzip.compress(log))
    assert project.show("log.gz").findings == project.show("log").findings
    stored = gzip.compress(log, compresslevel=0)
    project.write("cut.gz", stored[: stored.index(b"LEAK SUMMARY")])
    ran = project.show("cut.gz")
    assert (ran.marks, ran.json["status"]) == (LEAKED, "incomplete")


@pytest.fixture
def here(project, tmp_path):
    """Another checkout, with the XML and the log of a run in the first."""
    here = Project(tmp_path / "here")
    here.write("log", log_of(project))
    project.tool("valgrind", "--xml=yes", f"--xml-file={here.root}/xml", "./app")
    return here


@pytest.mark.parametrize("report", ["log", "xml"])
def test_a_path_from_elsewhere_maps_by_its_one_matching_suffix(here, report):
    path = here.write("code/src/main.c", LEAK)
    assert here.show(report).findings[0]["path"] == str(path)


def test_the_longest_suffix_wins_and_a_tie_is_never_guessed(here):
    path = here.write("src/main.c", LEAK)
    here.write("main.c", LEAK)
    assert here.show("xml").findings[0]["path"] == str(path)
    ran = here.show("log")
    assert ran.findings[0]["path"] is None
    assert "Several files here could be main.c" in ran.notes


def test_source_map_settles_a_tie(here, project):
    here.write("one/src/main.c", LEAK)
    path = here.write("two/src/main.c", LEAK)
    here.write("valgrind-lsp.toml", f'source_map = {{ "{project.root}" = "two" }}')
    assert here.show("xml").findings[0]["path"] == str(path)


def test_a_report_cannot_make_us_read_outside_the_workspace(here, project):
    assert "malloc(40)" not in here.cli("show", "xml").out
    (here.root / "main.c").symlink_to(project.root / "src/main.c")
    assert "malloc(40)" not in here.cli("show", "log").out + here.cli("show", "xml").out


def test_a_log_with_only_a_leak_summary_is_not_clean(project):
    log_of(project)
    project.tool("valgrind", "--log-file=log", "./app")
    ran = project.show("log")
    assert (ran.code, ran.findings[0]["bytes"]) == (1, 40)
    assert "--leak-check=full" in ran.findings[0]["message"]
