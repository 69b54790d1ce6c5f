"""Reports that a program's names, arguments or output, or a paste, have bent out of shape."""

import re

import pytest

from support.project import CLEAN, LEAK

pytestmark = pytest.mark.valgrind

THREADS = """
    #define _GNU_SOURCE
    #include <pthread.h>
    #include <stdlib.h>
    int shared;
    pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
    void *work(void *unused) {
        pthread_setname_np(pthread_self(), "R&D <stack>]]>");
        char *bytes = malloc(4);
        bytes[4] = shared++;
        pthread_mutex_unlock(&lock);
        return NULL;
    }
    int main(void) {
        pthread_t thread;
        pthread_create(&thread, NULL, work, NULL);
        shared++;
        pthread_join(thread, NULL);
    }
"""


def build(project, text):
    project.write("main.c", text)
    project.tool("cc", "-g", "-pthread", "main.c", "-o", "app")


@pytest.mark.parametrize("tool", ["memcheck", "helgrind", "drd"])
def test_a_log_with_its_spaces_collapsed_reads_as_the_original(project, tool):
    build(project, THREADS)
    flags = [f"--tool={tool}", "--memcheck:leak-check=full", "-s", "--log-file=log"]
    project.tool("valgrind", *flags, "./app")
    lines = project.read("log").splitlines()
    project.write("paste", "".join(" ".join(line.split()) + "\n" for line in lines).encode())
    original = project.show("log")
    assert (original.code, original.json["status"]) == (1, "completed")
    assert project.show("paste").json == original.json


def test_markup_in_a_threads_name(project):
    project.write("main.c", THREADS)
    ran = project.run("main.c")
    assert ran.marks == [("main.c", 8, "Leak_DefinitelyLost"), ("main.c", 9, "InvalidWrite")]
    assert ran.json["status"] == "completed"


@pytest.mark.parametrize("tool", ["memcheck", "helgrind"])
def test_descriptors_left_open_whatever_their_names(project, tool):
    program = """
        #include <fcntl.h>
        #include <sys/socket.h>
        #include <unistd.h>
        int main(void) {
            creat("a&b <c>", 0600);
            socket(AF_UNIX, SOCK_STREAM, 0);
            close(open("/dev/null", O_RDONLY));
        }
    """
    project.write("main.c", program)
    project.write("valgrind-lsp.toml", '[defaults]\nvalgrind_args = ["--track-fds=yes"]')
    ran = project.run("--tool", tool, "main.c")
    assert ran.marks == [("main.c", 5, "FdNotClosed"), ("main.c", 6, "FdNotClosed")]
    assert (ran.code, ran.json["status"]) == (1, "completed")


@pytest.mark.parametrize("tool", ["cachegrind", "callgrind", "massif", "dhat"])
def test_newlines_in_an_argument(project, tool):
    build(project, LEAK)
    argument = "one\n\n12 3\nevents: two\ntime_unit: three\nsnapshot=4\nlast"
    project.tool("valgrind", f"--tool={tool}", f"--{tool}-out-file=out", "./app", argument)
    ran = project.show("out")
    assert (ran.code, ran.json["tool"]) == (0, tool)
    assert ran.json["command"][-1].endswith("last")
    if total := re.search(r"(?m)^summary: (\d+)", project.read("out")):
        assert ran.json["profile"]["totals"]["Ir"] == int(total[1])
    else:
        assert ran.json["heap"]["peak"] == 40


@pytest.mark.parametrize(
    "output", ['{"ok": true}\n', '{"ok": true}', "events: 3\n", "time_unit: s\n# done\n"]
)
def test_a_log_that_begins_with_the_programs_output(project, output):
    build(project, LEAK)
    log = project.tool("valgrind", "-q", "--leak-check=full", "./app").stderr
    project.write("log", (output + log).encode())
    assert project.show("log").marks == [("main.c", 3, "Leak_DefinitelyLost")]


@pytest.mark.parametrize("kind", ["CoreError:FdBadClose", "Other,Memcheck:Free", "Massif:Any"])
def test_a_suppression_that_valgrind_accepts(project, kind):
    project.write("main.c", CLEAN)
    project.write("valgrind.supp", f"{{\n  expected\n  {kind}\n  fun:close\n}}\n")
    assert project.run("main.c").code == 0


@pytest.mark.parametrize("encoding", ["utf-16", "utf-16-be", "utf-32", "utf-32-le"])
@pytest.mark.parametrize(
    ("name", "text", "words"),
    [
        ("log", "==1== Memcheck, a memory error detector\n", "show log"),
        ("old.json", '{"schema": 1}', "run main.c --baseline old.json"),
        ("valgrind-lsp.toml", "[options]\n", "run main.c"),
        ("valgrind.supp", "{\nname\nMemcheck:Free\nfun:free\n}\n", "run main.c"),
        ("compile_flags.txt", "-Wall\n", "run main.c"),
    ],
)
def test_a_wide_encoding_is_refused_by_name(project, encoding, name, text, words):
    project.write("main.c", CLEAN)
    project.write(name, text.encode(encoding))
    ran = project.cli(*words.split())
    assert ran.code == 2
    assert name in ran.err
    assert f"encoded as {encoding[:6].upper()}. Save it as UTF-8" in " ".join(ran.err.split())
