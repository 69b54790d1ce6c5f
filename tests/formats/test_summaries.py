"""What is read must add up to Valgrind's own summary."""

import re

import pytest

from support.project import valgrind_version

pytestmark = pytest.mark.valgrind

WRITES = """
    #include <stdlib.h>
    #include <sys/wait.h>
    #include <unistd.h>
    int main(int count, char **words) {
        static char *bytes;
        bytes = malloc(4);
        for (int i = 0; i < 3; i++) bytes[4] = 1;
        if (count > 1 && fork() == 0) bytes[5] = 1;
        wait(NULL);
    }
"""
LEAKS = """
    #include <stdlib.h>
    char *volatile held;
    int main(void) {
        held = malloc(10);
        held = calloc(1, 24);
        *(char **)held = malloc(7);
        held = malloc(50);
        held += 1;
    }
"""
XML = ("--xml=yes", "--xml-file=report")
LOG = ("--log-file=report",)


def report_of(project, text, *flags, args=()):
    project.write("main.c", text)
    project.tool("cc", "-g", "main.c", "-o", "app")
    project.tool("valgrind", *flags, "./app", *args)


def cut_out(project, pattern):
    text, cuts = re.subn(pattern, "", project.read("report"), count=1, flags=re.DOTALL)
    assert cuts
    project.write("report", text.encode())


@pytest.mark.parametrize(
    ("form", "error"), [(LOG, r"Invalid write.*?== (?=\n)"), (XML, "<error>.*?</error>")]
)
def test_an_error_that_is_counted_but_missing_leaves_no_verdict(project, form, error):
    report_of(project, WRITES, *form)
    cut_out(project, error)
    ran = project.show("report")
    assert (ran.code, ran.json["status"]) == (2, "incomplete")
    assert "counted 3 errors in 1 place, but 0 of" in ran.err


def test_lost_bytes_that_are_counted_but_missing(project):
    flags = ("--leak-check=full", "--errors-for-leak-kinds=none")
    report_of(project, LEAKS.replace("*(char **)held = malloc(7);", ""), *LOG, *flags)
    cut_out(project, r"24 bytes in 1 blocks are def.*?== (?=\n)")
    ran = project.show("report")
    assert ran.json["status"] == "incomplete"
    assert "34 lost bytes, but the records that could be read hold 10" in ran.notes


@pytest.mark.parametrize(
    "flags",
    [
        "--log-file=out",
        "--log-file=out.%p",
        "--log-file=out -s",
        "--log-file=out -q",
        "--log-file=out --track-fds=all",
        "--xml=yes --xml-file=out.%p",
    ],
)
def test_a_child_counts_its_parents_errors_too(project, flags):
    report_of(project, WRITES, *flags.split(), args=["fork"])
    ran = project.show(*project.root.glob("out*"))
    assert [f["line"] for f in ran.findings if f["kind"] == "InvalidWrite"] == [7, 8]
    assert ran.json["status"] == "completed", ran.notes


def test_another_run_in_the_log_does_not_make_up_for_a_missing_error(project):
    report_of(project, WRITES)
    logs = [project.tool("valgrind", "./app").stderr for _ in range(2)]
    project.write("report", "".join(logs).encode())
    assert project.show("report").json["status"] == "completed"
    cut_out(project, r"Invalid write.*?== (?=\n)")
    assert project.show("report").json["status"] == "incomplete"


@pytest.mark.parametrize("form", [LOG, XML])
def test_suppressed_errors_are_not_missed(project, form):
    project.write("all.supp", "{\nwrites\nMemcheck:Addr1\nfun:main\n}\n")
    report_of(project, WRITES, *form, "--suppressions=all.supp")
    assert project.show("report").code == 0


@pytest.mark.parametrize(
    "flags",
    [
        "--leak-check=summary",
        "--leak-check=full",
        "--leak-check=full --show-leak-kinds=definite",
        "--leak-check=full --show-leak-kinds=none",
        "--leak-check=full --show-leak-kinds=all --errors-for-leak-kinds=all",
    ],
)
def test_each_kind_of_loss_is_a_finding_whether_or_not_it_is_listed(project, flags):
    report_of(project, LEAKS, *LOG, *flags.split())
    ran = project.show("report")
    assert (ran.code, ran.json["status"]) == (1, "completed")
    assert {f["kind"] for f in ran.findings} == {"Leak_DefinitelyLost", "Leak_PossiblyLost"}
    assert all(f["line"] or "--leak-check=full" in f["message"] for f in ran.findings)


def test_a_run_whose_flags_hide_its_leaks_is_not_clean(project):
    if valgrind_version() < (3, 27):
        pytest.skip("This Valgrind's XML may have no leak summary")
    project.write("main.c", LEAKS)
    project.write("valgrind-lsp.toml", '[defaults]\nvalgrind_args = ["--show-leak-kinds=none"]')
    assert [(f["kind"], f["bytes"]) for f in project.run("main.c").findings] == [
        ("Leak_DefinitelyLost", 34)
    ]


def test_memory_in_use_with_no_search_for_leaks_leaves_no_verdict(project):
    report_of(project, LEAKS, *LOG, "--leak-check=no")
    ran = project.show("report")
    assert ran.code == 2
    assert "91 bytes in use. Give Valgrind `--leak-check=full`" in ran.err
    report_of(project, "int main(void) {}", *LOG, "--leak-check=no")
    assert project.show("report").code == 0
