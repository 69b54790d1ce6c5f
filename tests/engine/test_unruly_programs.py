import re
import signal
import subprocess
import time

import pytest

from support.project import COMMAND, HANG, LEAK, PATIENCE_SECONDS, is_alive


def start_hanging(project):
    project.write("main.c", HANG)
    process = subprocess.Popen(
        [*COMMAND, "run", "--format", "json", "main.c"],
        cwd=project.root,
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        text=True,
    )
    pid = next(int(line.split()[-1]) for line in process.stderr if "hanging as" in line)
    return process, pid


@pytest.mark.valgrind
def test_a_hang_stops_at_the_limit_and_keeps_its_findings(project):
    project.write("main.c", HANG)
    ran = project.run("--timeout", "6", "main.c")
    assert ran.json["status"] == "timed-out"
    assert ran.marks == [("main.c", 6, "InvalidWrite"), ("main.c", 9, "StoppedHere")]
    assert "leaks were not fully checked" in ran.notes


def test_a_program_that_ignores_sigterm_and_prints_without_end_is_killed(project):
    project.write(
        "main.c",
        """
        #include <signal.h>
        #include <stdio.h>
        #include <unistd.h>
        int main(void) {
            signal(SIGTERM, SIG_IGN);
            for (;;) { printf("I am %d\\n", getpid()); fflush(stdout); usleep(100); }
        }
        """,
    )
    ran = project.run("--timeout", "5", "main.c")
    assert (ran.code, ran.json["status"], ran.findings) == (2, "timed-out", [])
    assert not is_alive(re.search(r"I am (\d+)", ran.err)[1])


def test_a_daemon_does_not_outlive_the_run(project):
    project.write(
        "main.c",
        """
        #include <stdio.h>
        #include <unistd.h>
        int main(void) {
            if (daemon(1, 1)) return 1;
            printf("I am %d\\n", getpid());
            fflush(stdout);
            for (;;) pause();
        }
        """,
    )
    ran = project.run("main.c")
    assert (ran.code, ran.json["status"]) == (2, "incomplete")
    assert not is_alive(re.search(r"I am (\d+)", ran.err)[1])


def test_an_interrupt_gives_the_findings_so_far(project):
    process, pid = start_hanging(project)
    process.send_signal(signal.SIGINT)
    out, _ = process.communicate(timeout=PATIENCE_SECONDS)
    assert '"status": "cancelled"' in out
    assert "InvalidWrite" in out
    assert "FatalSignal" not in out
    assert not is_alive(pid)


def test_the_run_dies_with_us_even_under_sigkill(project):
    process, pid = start_hanging(project)
    process.kill()
    process.communicate()
    deadline = time.monotonic() + PATIENCE_SECONDS
    while is_alive(pid) and time.monotonic() < deadline:
        time.sleep(0.05)
    assert not is_alive(pid)


@pytest.mark.parametrize("how", [signal.SIGINT, signal.SIGKILL])
def test_a_forked_child_does_not_outlive_a_supervisor_that_gets_a_signal(project, how):
    forks = 'int child = fork(); if (!child) pause(); dprintf(2, "child %d\\n", child);'
    ends = f"{forks} kill(getppid(), {how:d}); pause();"
    headers = "".join(f"#include <{name}.h>\n" for name in ("signal", "stdio", "unistd"))
    project.write("main.c", f"{headers}int main(void) {{ {ends} }}")
    ran = project.run("main.c")
    assert ran.code != 0
    assert not is_alive(re.search(r"child (\d+)", ran.err)[1])


def test_closed_streams_do_no_harm(project):
    project.write("main.c", LEAK)
    done = project.tool("sh", "-c", '"$@" <&- 2>&-', "sh", *COMMAND, "run", "main.c", check=False)
    assert (done.returncode, "Leaks 40 bytes" in done.stdout) == (1, True)


@pytest.mark.parametrize("script", ["exec ./app", "./app\nls >/dev/null"])
@pytest.mark.parametrize("shell", ["/bin/sh", "/usr/bin/env bash"])
def test_a_wrapper_script_is_followed_and_adds_nothing(project, shell, script):
    project.write("main.c", LEAK)
    project.tool("cc", "-g", "main.c", "-o", "app")
    project.write("start", f"#!{shell}\n{script}\n", executable=True)
    ran = project.run("./start")
    assert ran.marks == [("main.c", 3, "Leak_DefinitelyLost")]
    assert ran.json["status"] == "completed"


@pytest.mark.valgrind
def test_a_worker_that_its_parent_stops_has_not_crashed(check):
    check("""
        #include <signal.h>
        #include <sys/wait.h>
        #include <unistd.h>
        int main(void) {
            int worker = fork();
            if (!worker) pause();
            kill(worker, SIGUSR1);
            wait(0);
        }
    """)
