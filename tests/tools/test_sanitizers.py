"""The real sanitizers, from GCC and from clang."""

import re

import pytest

from support.library import OVERRUN, SOUND, library, make_library
from support.programs import require, require_clang_with

OVERRUNS = "int main(int argc, char **argv) {\n    int a[4];\n    a[3 + argc] = 1;\n}\n"


@pytest.fixture(params=["gcc", "clang"])
def env(request):
    if request.param == "gcc":
        return {"CC": "gcc", "CXX": "g++"}
    require_clang_with("-fsanitize=address")
    return {"CC": "clang", "CXX": "clang++"}


def checked(check, source, tool="asan", **how):
    return check(source, tool=tool, flags=["--timeout", "60"], **how)


def test_the_stack_globals_and_arithmetic(check, env):
    checked(
        check,
        """
        #include <stdlib.h>
        #include <string.h>
        int table[4];
        static int *dangling(void) {
            int gone = 1;  //! related: is declared here
            int *volatile p = &gone;
            return p;
        }
        int main(int argc, char **argv) {
            int a[4], sum = 0;
            a[3 + argc] = 1;  //! error: InvalidWrite "past the end of `a`, a 16-byte local"
            sum = table[3 + argc];  //! error: InvalidRead "past the end of `table`, a 16-byte global"
            *dangling() = 1;  //! error: InvalidWrite "`gone` after its function has returned"
            int *p;
            { int inner; p = &inner; }
            *p = 1;  //! error: InvalidWrite "`inner` after its scope has ended"
            char name[4];
            memset(name, 0, 4 + argc);  //! error: InvalidWrite "run past the end of `name`"
            sum = 2147483647;
            sum += argc;  //! error: UndefinedBehavior "Overflows `int`"
            sum = argc << (argc + 40);  //! error: UndefinedBehavior "Shifts a 32-bit value by 41"
            char *block = malloc(8);  //! related: allocated here
            *(int *)(block + argc) = 0;  //! error: UndefinedBehavior "not a multiple of 4"
            block[7 + argc] = 0;  //! error: InvalidWrite "just past the end of an 8-byte block"
            free(block);
            block = malloc(40);  //! error: Leak_DefinitelyLost "40 bytes"
            block = NULL;
        }
        """,
        env=env,
    )


@pytest.mark.parametrize(
    ("statement", "kind", "words"),
    [
        ("return 7 / (argc - 1);", "UndefinedBehavior", "Divides by zero, and crashes"),
        ("*(volatile int *)argv[argc] = 1;", "InvalidWrite", "null pointer, and crashes"),
        ("__builtin_abort();", "FatalSignal", "Aborts"),
    ],
)
def test_a_crash_is_one_finding(project, env, statement, kind, words):
    project.write("main.c", f"int main(int argc, char **argv) {{\n{statement}\n}}\n")
    ran = project.run("--tool", "asan", "main.c", env=env)
    assert (ran.code, ran.json["status"], ran.marks) == (1, "crashed", [("main.c", 2, kind)])
    assert words in ran.findings[0]["message"]


def test_fortran(project):
    require("gfortran")
    project.write(
        "main.f90", "program p\ninteger :: a(4), i\ni = 5\na(i) = 1\nprint *, a(1)\nend\n"
    )
    assert project.run("--tool", "asan", "main.f90").marks == [("main.f90", 4, "InvalidWrite")]


def test_an_internal_procedure_as_an_argument_and_the_main_programs_arrays(project):
    require("gfortran")
    text = """
        subroutine apply(f)
          external f
          call f()
        end
        subroutine outer(n)
          integer :: n
          call apply(inner)
        contains
          subroutine inner()
            n = n + 1
          end
        end
        program p
          integer, allocatable, save :: a(:)
          allocate(a(2))
          a = 1
          call outer(a(1))
        end
    """
    project.write("main.f90", text)
    for tool in ("asan", "memcheck"):
        ran = project.run("--tool", tool, "main.f90")
        assert (ran.code, ran.marks) == (0, []), ran.brief


def test_undefined_behaviour_is_seen_though_the_program_closes_standard_error(project):
    project.write(
        "main.c", "#include <unistd.h>\nint main(int n, char **v) {\nclose(2);\nn += 2147483647;\n}"
    )
    assert project.run("--tool", "asan", "main.c").marks == [("main.c", 4, "UndefinedBehavior")]


QUEUE = """
    #include <atomic>
    #include <future>
    #include <thread>
    static int slots[8];
    static std::atomic<int> written;
    int main() {
        auto producer = std::async(std::launch::async, [] {
            for (int i = 0; i < 8; i++) {
                slots[i] = i;
                written.store(i + 1, std::memory_order_release);
            }
        });
        int sum = 0;
        for (int i = 0; i < 8; i++) {
            while (written.load(std::memory_order_acquire) <= i) std::this_thread::yield();
            sum += slots[i];
        }
        producer.get();
        return sum != 28;
    }
"""


def test_a_lock_free_queue_is_clean_until_its_acquire_is_relaxed(project, env):
    project.write("main.cpp", QUEUE)
    assert project.run("--tool", "tsan", "main.cpp", env=env).code == 0
    project.write("main.cpp", QUEUE.replace("acquire", "relaxed"))
    ran = project.run("--tool", "tsan", "main.cpp", env=env)
    assert ran.marks == [("main.cpp", 9, "Race"), ("main.cpp", 16, "Race")]
    assert "`slots`" in ran.findings[0]["message"]


@pytest.mark.parametrize(("clause", "lines"), [("reduction(+:sum)", []), ("", [4])])
def test_openmp_under_clang(project, clause, lines):
    require_clang_with("-fsanitize=thread", "-fopenmp")
    loop = f"#pragma omp parallel for {clause}\nfor (int i = 0; i < 999; i++) sum += i;"
    project.write("main.c", f"int main(void) {{\nint sum = 0;\n{loop}\n}}\n")
    ran = project.run("--tool", "tsan", "main.c", env={"CC": "clang"})
    assert (ran.json["status"], [line for _, line, _ in ran.marks]) == ("completed", lines)


BUILD_FILES = {
    "CMakeLists.txt": "cmake_minimum_required(VERSION 3.16)\nproject(p C)\nadd_executable(app main.c)\n",
    "meson.build": "project('p', 'c')\nexecutable('app', 'main.c')\n",
    "Makefile": "app: main.o\n\t$(CC) $^ -o $@\n",
}


@pytest.mark.parametrize("name", BUILD_FILES)
def test_a_project_gets_a_twin_and_keeps_its_usual_build(project, name):
    require({"Makefile": "make", "CMakeLists.txt": "cmake", "meson.build": "meson"}[name])
    project.write(name, BUILD_FILES[name].encode())
    project.write("main.c", OVERRUNS)
    assert project.run("--tool", "asan", "main.c").marks == [("main.c", 3, "InvalidWrite")]
    usual = project.run("main.c")
    assert (usual.code, project.files()) == (0, sorted([name, "main.c"]))
    assert "`asan`" in usual.notes


def test_a_projects_tests(project):
    make_library(project, 2)
    project.write("lib.c", library(SOUND, OVERRUN, SOUND))
    ran = project.run("--tool", "asan", "--tests")
    assert (ran.marks, ran.json["tests"]["ran"]) == ([("lib.c", 11, "InvalidWrite")], 2)


def test_a_program_runs_as_it_was_built(project):
    project.write("main.c", OVERRUNS)
    project.tool("cc", "-g", "-fsanitize=address", "main.c", "-o", "with")
    project.tool("cc", "-g", "main.c", "-o", "without")
    assert project.run("--tool", "asan", "./with").marks == [("main.c", 3, "InvalidWrite")]
    assert "`asan`" in project.run("./with").notes
    for tool, program in (("asan", "./without"), ("tsan", "./with")):
        ran = project.run("--tool", tool, program)
        assert (ran.code, ran.json["status"]) == (2, "blind")


def test_a_runtime_that_cannot_start_is_never_clean(project):
    project.write("main.c", "int main(void) {}\n")
    project.tool("cc", "-g", "-fsanitize=address", "main.c", "-o", "app")
    project.write("small.sh", "#!/bin/sh\nulimit -v 500000\n./app\nexit 0\n", executable=True)
    ran = project.run("--tool", "asan", "./small.sh")
    assert (ran.code, ran.json["status"]) == (2, "blind")


def test_a_suppression(project):
    project.write("main.c", OVERRUNS)
    project.write("valgrind.supp", "{\nknown\nAsan:InvalidWrite\n...\nfun:ma*\n}\n")
    ran = project.run("--tool", "asan", "main.c")
    assert (ran.code, ran.findings) == (0, [])
    assert ran.json["suppressed"]
    assert project.run("main.c").code == 0  # Valgrind passes over the entry.


@pytest.fixture
def log(project):
    project.write("my é/main.c", OVERRUNS)
    project.tool("cc", "-g", "-fsanitize=address", project.root / "my é/main.c", "-o", "app")
    return project.tool("./app", check=False, env={"ASAN_OPTIONS": "color=always"}).stderr


@pytest.mark.parametrize("prefix", ["", "2026-01-02T03:04:05.6Z ", "[test #3] 12: "])
@pytest.mark.parametrize("ending", ["\r", "\r\n"])
def test_a_log_from_elsewhere(project, log, prefix, ending):
    project.write(
        "ci.log", "".join(prefix + line + ending for line in ["make", *log.split("\n")]).encode()
    )
    ran = project.show("ci.log")
    assert (ran.code, ran.json["tool"], ran.marks) == (1, "asan", [("main.c", 3, "InvalidWrite")])


def test_a_log_that_is_cut_or_has_no_symbols(project, log):
    project.write("cut.log", log[: log.index("Address 0x")].encode())
    ran = project.show("cut.log")
    assert (ran.json["status"], ran.marks) == ("incomplete", [("main.c", 3, "InvalidWrite")])
    bare = project.tool("./app", check=False, env={"ASAN_OPTIONS": "symbolize=0"}).stderr
    assert not re.search(r"main\.c", bare)
    project.write("bare.log", bare.encode())
    ran = project.show("bare.log")
    assert (ran.code, ran.marks) == (1, [("", None, "InvalidWrite")])


def test_what_the_program_prints_is_no_report(project):
    text = "main.c:2: runtime error: undefined variable x"
    project.write("main.c", f'#include <stdio.h>\nint main(void) {{ puts("{text}"); }}\n')
    ran = project.run("--tool", "asan", "main.c", env={"ASAN_OPTIONS": "detect_leaks=0"})
    assert (ran.code, ran.findings) == (0, [])
    assert "Leaks were not checked" in ran.notes


def test_a_colon_in_the_path_and_a_signal_with_no_name(project):
    body = "n += 2147483647;\nraise(SIGRTMIN + 2);"
    project.write("12:30/m.c", f"#include <signal.h>\nint main(int n, char **v) {{\n{body}\n}}")
    ran = project.run("--tool", "asan", "12:30/m.c")
    assert [(f["line"], f["kind"]) for f in ran.findings] == [
        (None, "FatalSignal"),
        (3, "UndefinedBehavior"),
    ]


def test_a_runtime_that_dies_before_main_is_never_clean(project, env):
    project.write("main.c", OVERRUNS)
    env |= {"ASAN_OPTIONS": "suppressions=missing.supp"}
    ran = project.run("--tool", "asan", "main.c", env=env)
    assert (ran.code, ran.json["status"]) == (2, "blind")
    assert "failed to read suppressions file" in ran.notes


def test_a_worker_that_tsan_kills_is_never_clean(project):
    project.write(
        "main.c",
        """
        #include <pthread.h>
        #include <sys/wait.h>
        #include <unistd.h>
        static void *rest(void *unused) { pause(); return unused; }
        int main(void) {
            pthread_t first, second;
            pthread_create(&first, 0, rest, 0);
            if (!fork()) { pthread_create(&second, 0, rest, 0); _exit(0); }
            wait(0);
        }
        """,
    )
    ran = project.run("--tool", "tsan", "main.c")
    assert (ran.code, ran.json["status"]) == (2, "blind")
    assert "multi-threaded fork" in ran.notes


LEAKS = "#include <stdlib.h>\nint main(void) {\n    for (int n = 0; n < 9; n++) *(volatile char *)malloc(1) = 0;\n}\n"


@pytest.mark.parametrize("option", ["detect_leaks=0", "leak_check_at_exit=false"])
def test_leaks_that_lsans_options_switch_off(project, option):
    project.write("main.c", LEAKS)
    ran = project.run("--tool", "asan", "main.c", env={"LSAN_OPTIONS": option})
    assert (ran.code, ran.findings) == (0, [])
    assert "Leaks were not checked" in ran.notes
    assert option in ran.notes


def test_lsans_options_cannot_hide_the_report(project, env):
    project.write("main.c", LEAKS)
    env |= {"LSAN_OPTIONS": "exitcode=0:log_path=stderr"}
    ran = project.run("--tool", "asan", "main.c", env=env)
    assert ran.marks == [("main.c", 3, "Leak_DefinitelyLost")]


def test_an_allocation_that_is_refused_is_no_failure(project, env):
    project.write(
        "main.c",
        "#include <stdlib.h>\nint main(int n, char **v) { free(malloc((size_t)n << 62)); }\n",
    )
    ran = project.run("--tool", "asan", "main.c", env=env)
    assert (ran.code, ran.findings) == (0, []), ran.brief


def test_a_leak_through_the_c_library_is_on_the_line_that_called_it(project, env):
    project.write(
        "main.c",
        """
        #define _GNU_SOURCE
        #include <stdio.h>
        static int name(int number) {
            char *text;
            return asprintf(&text, "%d", number);
        }
        int main(void) { for (int number = 0; number < 9; number++) name(number); }
        """,
    )
    ran = project.run("--tool", "asan", "main.c", env=env)
    assert ran.marks == [("main.c", 5, "Leak_DefinitelyLost")], ran.brief


def test_a_temporary_and_a_pools_poison_are_named(check):
    check(
        """
        #include <sanitizer/asan_interface.h>
        #include <stdlib.h>
        struct Text { char bytes[8]; const char *c_str() const { return bytes; } };
        static Text label() { return {"item"}; }
        int main() {
            const char *name = label().c_str();  //! related: ends with this statement
            volatile char first = *name;  //! error: InvalidRead "`name` points into a temporary"
            char *pool = (char *)malloc(64);
            ASAN_POISON_MEMORY_REGION(pool, 64);
            pool[16] = first;  //! error: InvalidWrite "has poisoned"
            free(pool);
        }
        """,
        name="main.cpp",
        flags=("--tool", "asan"),
    )


def test_gfortrans_own_misaligned_use_of_a_polymorphic_array_is_noise(project):
    require("gfortran")
    program = """
        program main
          integer :: numbers(5) = 1
          call show(numbers(1:3))
          call show(numbers(2:4))
        contains
          subroutine show(any)
            class(*) :: any(:)
            select type (any)
            type is (integer)
              call add(any)
            end select
          end subroutine
          subroutine add(some)
            integer :: some(:)
            print *, sum(some)
          end subroutine
        end program
    """
    project.write("main.f90", program)
    ran = project.run("--tool", "asan", "main.f90")
    assert (ran.code, ran.findings) == (0, []), ran.brief
    assert "gfortran's own misaligned use" in ran.notes
