"""The lines that a run reached. `RUNS` and `SKIPPED` in a program's comments say what is true."""

import json
from pathlib import Path

import pytest

from support.programs import require
from support.project import source
from valgrind_lsp.reach.recording import Disassembler

pytestmark = pytest.mark.valgrind


def reach_of(ran):
    return {Path(file["path"]).name: file for file in ran.json["reach"]["files"]}


def assert_as_marked(project, ran, *names):
    for name in names:
        lines, file = project.read(name).split("\n"), reach_of(ran)[Path(name).name]
        for word, key in (("RUNS", "reached"), ("SKIPPED", "unreached")):
            marked = {number for number, line in enumerate(lines, 1) if word in line}
            assert marked
            assert marked <= set(file[key]), (name, word, file)


C = """
    #include <pthread.h>
    #include <sys/wait.h>
    #include <unistd.h>
    static volatile int n;
    void unused(void) {
        n = 1; // SKIPPED
    }
    static void *work(void *nothing) {
        n = 2; // RUNS
        return nothing;
    }
    int main(int argc, char **argv) {
        pthread_t thread;
        pthread_create(&thread, NULL, work, argv);
        pthread_join(thread, NULL);
        if (argc > 1)
            n = 3; // SKIPPED
        if (fork() == 0)
            _exit(0); // RUNS
        wait(NULL); // RUNS
    }
"""
PROGRAMS = {
    "é main.c": C,
    "main.cpp": """
        #include <stdexcept>
        template <class T> T twice(T x) {
            return 2 * x; // RUNS
        }
        int main(int argc, char **) {
            try {
                if (twice(argc) == 2) throw std::runtime_error("one");
                return 1; // SKIPPED
            } catch (const std::exception &) {
                return 0; // RUNS
            }
        }
        """,
    "main.f90": """
        program main
          if (command_argument_count() > 0) then
            print *, "some" ! SKIPPED
          else
            print *, "none" ! RUNS
          end if
        end program
        """,
    "main.rs": """
        fn main() {
            if std::env::args().count() > 1 {
                println!("some"); // SKIPPED
            } else {
                println!("none"); // RUNS
            }
        }
        """,
}


@pytest.mark.parametrize("name", PROGRAMS)
def test_each_language(project, name):
    require("gfortran" if name.endswith(".f90") else "cc")
    project.write(name, PROGRAMS[name])
    if name.endswith(".rs"):
        project.tool("rustc", "-g", name, "-o", "app")
    ran = project.run("./app" if name.endswith(".rs") else name)
    assert list(reach_of(ran)) == [name]
    assert_as_marked(project, ran, name)


@pytest.mark.parametrize("flags", [["-gdwarf-4", "-no-pie"], ["-gdwarf-5", "-Wl,--gc-sections"]])
def test_a_shared_library(project, flags):
    project.write("main.c", "int pick(int);\nint main(void) { return pick(0); }\n")
    project.write(
        "lib/pick.c", "int pick(int n) {\nif (n)\nreturn 1; // SKIPPED\nreturn 0; // RUNS\n}"
    )
    project.tool("cc", flags[0], "-shared", "-fPIC", "lib/pick.c", "-o", "libpick.so")
    project.tool("cc", *flags, "main.c", "-L.", "-lpick", "-Wl,-rpath,$ORIGIN", "-o", "app")
    assert_as_marked(project, project.run("./app"), "lib/pick.c")


def test_it_agrees_with_gcov(project):
    program = """
        #include <stdio.h>
        static int collatz(int n) {
            int steps = 0;
            while (n != 1) {
                switch (n % 2) {
                case 0:
                    n /= 2;
                    break;
                case 1:
                    n = 3 * n + 1;
                    break;
                default:
                    puts("negative");
                    return -1;
                }
                steps++;
            }
            return steps;
        }
        int main(void) {
            for (int n = 1; n < 9; n++)
                if (collatz(n) > 99)
                    puts("long");
            return 0;
        }
        """
    project.write("main.c", program)
    file = reach_of(project.run("main.c"))["main.c"]
    project.tool("gcc", "--coverage", "main.c", "-o", "main")
    project.tool("./main")
    (counted,) = json.loads(project.tool("gcov", "--json-format", "-t", "main.c").stdout)["files"]
    counts = {line["line_number"]: line["count"] for line in counted["lines"]}
    for label in ("case 0:", "case 1:", "default:"):  # Gcov counts these, which have no code.
        del counts[project.line("main.c", label)]
    assert {n for n in counts if counts[n]} <= set(file["reached"])
    assert {n for n in counts if not counts[n]} == set(file["unreached"])


def test_lines_after_a_crash_are_not_called_reached(project):
    project.write("main.c", "int n;\nint main(void) {\n*(int *)16 = 1;\nn = 2;\n}\n")
    assert reach_of(project.run("main.c"))["main.c"]["reached"] == [2, 3]


def test_tests_add_up(project):
    project.write(
        "main.c",
        """
        int main(int argc, char **argv) {
            if (argv[1][0] == 'a')
                return 0; // RUNS
            if (argv[1][0] == 'b')
                return 0; // RUNS
            return argc; // SKIPPED
        }
        """,
    )
    project.write(
        "CMakeLists.txt",
        """
        cmake_minimum_required(VERSION 3.16)
        project(p C)
        enable_testing()
        add_executable(main main.c)
        add_test(a main a)
        add_test(b main b)
        """,
    )
    project.tool("cmake", "-B", "build", "-DCMAKE_BUILD_TYPE=Debug")
    assert_as_marked(project, project.run("--tests"), "main.c")


def test_ranks_add_up(project):
    require("mpirun")
    project.write(
        "main.c",
        """
        #include <stdlib.h>
        int main(void) {
            int rank = atoi(getenv("OMPI_COMM_WORLD_RANK"));
            if (rank == 0)
                return 0; // RUNS
            if (rank == 1)
                return 0; // RUNS
            return 1; // SKIPPED
        }
        """,
    )
    launcher = "mpirun --allow-run-as-root --oversubscribe -n 2"
    project.write("valgrind-lsp.toml", f'[defaults]\nlauncher = "{launcher}"\n')
    assert_as_marked(project, project.run("main.c"), "main.c")


def test_nothing_is_claimed_without_lines_of_the_users(project):
    project.write("../outside.c", "int main(void) { return 0; }\n")
    project.tool("cc", "-g", "../outside.c", "-o", "app")
    ran = project.run("./app")
    assert "reach" not in ran.json
    assert "Which lines ran is not known" in ran.notes


def test_the_users_own_log_gets_no_trace(project):
    project.write("main.c", source(C))
    project.write("valgrind-lsp.toml", '[defaults]\nvalgrind_args = ["--log-file=mine.log"]\n')
    assert "reach" not in project.run("main.c").json
    assert project.read("mine.log").strip() == ""


# An optimiser may turn `is_set && value` around, and test the undefined value first.
REORDERED = r"""
    #include <stdlib.h>
    int main(int argc, char **argv) {
        int is_set = argc > 1, *value = malloc(sizeof *value);
        __asm__ volatile("cmpl $0, %0; je 1f; cmpl $0, %1; je 1f; nop; 1:"
                         : : "r"(*(volatile int *)value), "r"(is_set) : "cc");
        free(value);
    }
"""


@pytest.mark.parametrize(("second_test", "count"), [("%1", 0), ("%0", 1)])
def test_optimised_code_has_the_findings_of_plain_valgrind(project, second_test, count):
    project.write("main.c", REORDERED.replace("$0, %1", f"$0, {second_test}"))
    project.tool("cc", "-g", "-O2", "main.c", "-o", "app")
    plain = project.tool("valgrind", "./app", check=False).stderr
    unchased = project.tool("valgrind", "--vex-guest-chase=no", "./app", check=False).stderr
    assert "Conditional jump" in unchased
    assert min(plain.count("Conditional jump"), 1) == count
    ran = project.run("./app")
    assert [kind for *_, kind in ran.marks].count("UninitCondition") == count
    assert "approximate" in ran.notes


@pytest.mark.parametrize(
    ("word", "ends_block"),
    [
        (0x14000004, True),  # b
        (0x54000040, True),  # b.eq
        (0x94000004, True),  # bl
        (0xD63F0000, True),  # blr x0
        (0xD65F03C0, True),  # ret
        (0x34000040, True),  # cbz w0
        (0x37000040, True),  # tbnz w0, 0
        (0xD4000001, True),  # svc 0
        (0x0A210000, False),  # bic w0, w0, w1
        (0x33180C20, False),  # bfi w0, w1, 8, 4
    ],
)
def test_where_a_block_ends_on_aarch64(word, ends_block):
    nop, ret = 0xD503201F, 0xD65F03C0
    code = b"".join(each.to_bytes(4, "little") for each in [*[nop] * 20, word, ret])
    assert Disassembler("EM_AARCH64").block_length(code, 0) == (84 if ends_block else 88)
