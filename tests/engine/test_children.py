"""A process that was not checked to its end must not leave the run looking clean."""

import pytest

pytestmark = pytest.mark.valgrind

HEADERS = "".join(
    f"#include <{name}.h>\n" for name in ("signal", "stdio", "stdlib", "sys/wait", "unistd")
)
OVERRUN = "char *bytes = malloc(2); bytes[2] = 0; free(bytes);"


def run(project, body):
    project.write("main.c", f"{HEADERS}int main(int argc, char **argv) {{\n{body}\n}}\n")
    return project.run("main.c")


def with_helper(project):
    project.write("helper/helper.c", f"#include <stdlib.h>\nint main(void) {{\n{OVERRUN}\n}}\n")
    project.tool("cc", "-g", "helper/helper.c", "-o", "helper/helper")


def test_errors_survive_each_exec_of_one_process(project):
    again = 'execl(argv[0], argv[0], "a", argc == 2 ? "b" : NULL, NULL);'
    ran = run(project, f"if (argc == 1) {{ {OVERRUN} {again} }}\n"
                       f"if (argc == 2) {{ {OVERRUN} {again} }}\n{OVERRUN}")  # fmt: skip
    assert ran.marks == [("main.c", line, "InvalidWrite") for line in (7, 8, 9)]
    assert ran.json["status"] == "completed"


@pytest.mark.parametrize(
    ("body", "words"),
    [
        (
            "int ends[2]; char byte = 0; pipe(ends); pid_t child = fork();\n"
            "if (!child) { write(ends[1], &byte, 1); pause(); }\n"
            "read(ends[0], &byte, 1); kill(child, SIGKILL); wait(NULL);",
            "was killed before it could report",
        ),
        (
            "if (argc > 1) { kill(getppid(), SIGUSR1); pause(); }\n"
            "sigset_t set; int got; sigemptyset(&set); sigaddset(&set, SIGUSR1);\n"
            "sigprocmask(SIG_BLOCK, &set, NULL); pid_t child = fork();\n"
            'if (!child) execl(argv[0], argv[0], "worker", NULL);\n'
            "sigwait(&set, &got); kill(child, SIGKILL); wait(NULL);",
            "was killed before it could report",
        ),
        ("if (!fork()) { setsid(); pause(); }", "outlived the program"),
        ("if (!fork()) return 3;\nwait(NULL);", "exited with status 3, and its parent never"),
    ],
    ids=["killed", "killed after exec", "daemon", "gives up"],
)
def test_a_child_that_was_not_checked_leaves_no_verdict(project, body, words):
    ran = run(project, body)
    assert (ran.code, ran.json["status"]) == (2, "incomplete")
    assert words in ran.json["notes"][0]


def test_helgrind_does_not_take_a_child_that_became_another_program_for_killed(project):
    body = 'if (!fork()) execlp("true", "true", NULL);\nwait(NULL);'
    project.write("main.c", f"{HEADERS}int main(void) {{\n{body}\n}}\n")
    ran = project.run("--tool", "helgrind", "main.c")
    assert (ran.code, "child" in ran.notes) == (0, False)


def test_a_status_that_the_parent_reads_is_only_mentioned(project):
    ran = run(project, "int status; if (!fork()) return 3;\nwait(&status);")
    assert (ran.code, ran.json["status"]) == (0, "completed")
    assert "exited with status 3." in ran.notes


@pytest.mark.parametrize(
    "body",
    [
        'if (!fork()) execlp("true", "true", NULL);\nwait(NULL);',
        'system("echo one | cat; ls / >/dev/null; false");',
    ],
)
def test_the_systems_programs_are_left_alone(project, body):
    ran = run(project, body)
    assert (ran.code, ran.findings) == (0, [])
    assert "child" not in ran.notes


@pytest.mark.parametrize(
    "body", ['system("helper/helper");', 'pclose(popen("helper/helper | cat", "r"));']
)
def test_the_projects_programs_are_followed_through_the_shell(project, body):
    with_helper(project)
    ran = run(project, body)
    assert ran.marks == [("helper.c", 3, "InvalidWrite")]
    reached = {file["path"]: file["reached"] for file in ran.json["reach"]["files"]}
    assert 3 in reached[str(project.root / "helper/helper.c")]


def test_the_kept_log_has_valgrinds_warnings_and_none_of_the_trace(project):
    project.write("main.c", f"{HEADERS}int main(void) {{ if (fork()) wait(NULL); syscall(999); }}")
    ran = project.run("main.c", "--keep-reports", "kept")
    assert "system call 999" in ran.notes
    log = project.read("kept/valgrind.txt")
    assert log.count("unhandled amd64-linux syscall: 999") == 2
    assert all(line.startswith("--") for line in filter(None, log.splitlines())), log
