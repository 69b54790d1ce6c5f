"""Each kind of known noise is named and left out, and a real fault beside it still shows."""

import sysconfig
from pathlib import Path

import pytest

from support.programs import require, require_file

pytestmark = pytest.mark.valgrind

LIBRARIES = Path("/usr/lib", sysconfig.get_config_var("MULTIARCH"))


def flags(project, *words):
    project.write("compile_flags.txt", "\n".join(map(str, words)))


def test_vectorised_string_functions(project):
    project.write(
        "main.c",
        """
        #include <stdlib.h>
        #include <wchar.h>
        int main(void) {
            int same = 0;
            for (int i = 0; i < 4; i++) {
                wchar_t *word = wmemset(malloc(4 * sizeof *word), L'a', 4);
                same += !wmemcmp(word, L"aaaa", 4 + (same > 9));
                free(word);
                same += i == 3 && !wmemcmp(word, L"aaaa", 4 + (same > 9));
            }
            return 0;
        }
        """,
    )
    assert project.run("main.c").marks == [("main.c", 9, "InvalidRead")]


def test_an_allocator_whose_free_and_delete_are_one(project):
    flags(project, require_file(LIBRARIES / "libtcmalloc_minimal.so.4"))
    project.write(
        "main.cpp",
        """
        #include <cstdlib>
        int main() {
            int *many = new int[4];
            delete[] many;
            int *more = new int[4];
            free(more);
            int *one = new int;
            delete[] one;
        }
        """,
    )
    ran = project.run("main.cpp")
    assert ran.marks == [("main.cpp", 6, "MismatchedFree"), ("main.cpp", 8, "MismatchedFree")]
    assert "from `new` with `delete[]`;" in ran.findings[1]["message"]
    assert "1 report of an allocator such as tcmalloc" in ran.notes


@pytest.mark.parametrize("tool", ["memcheck", "asan"])
def test_a_fortran_programs_allocatables(project, tool):
    require("gfortran")
    project.write(
        "main.f90",
        """
        program p
          real, allocatable :: u(:), v(:)
          real, pointer :: lost(:)
          character(:), allocatable :: title
          allocate(u(100), &
                   source=1.0)
          title = 'heat'
          allocate(lost(3))
          allocate(lost(5)); deallocate(lost)
          call fill(v)
        contains
          subroutine fill(a)
            real, allocatable :: a(:)
            allocate(a(7))
          end subroutine
        end program
        """,
    )
    ran = project.run("--tool", tool, "main.f90")
    assert [(f["line"], f["severity"]) for f in ran.findings] == [(8, "error"), (14, "information")]
    assert "2 reports of a Fortran main program's allocatables" in ran.notes


def test_rusts_cache_for_backtraces(project):
    require("cargo")
    project.write("Cargo.toml", '[package]\nname = "p"\nversion = "0.1.0"\nedition = "2021"\n')
    project.write(
        "src/lib.rs",
        "#[test]\n#[should_panic]\nfn t() {\nstd::mem::forget(Box::new(1));\npanic!();\n}\n",
    )
    ran = project.run("--tests", env={"RUST_BACKTRACE": "1"})
    assert ran.marks == [("lib.rs", 4, "Leak_DefinitelyLost")]
    assert "Rust's cache for printing backtraces" in ran.notes


def test_what_a_runtime_keeps_but_not_what_it_hands_over(project):
    calls = "void *a[4];\nint n = backtrace(a, 4);\nreturn !backtrace_symbols(a, n);"
    project.write("main.c", f"#include <execinfo.h>\nint main(void) {{\n{calls}\n}}\n")
    assert project.run("main.c").marks == [("main.c", 5, "Leak_DefinitelyLost")]


def test_the_signal_that_ends_a_gprof_build(project):
    flags(project, "-pg")
    busy = "#include <stdlib.h>\nint main(void) {{\nfor (volatile int i = 0; i < 3000000; i++);\n{}\n}}\n"
    project.write("main.c", busy.format("return !malloc(1);"))
    assert project.run("main.c").marks == [("main.c", 4, "Leak_DefinitelyLost")]
    project.write("main.c", busy.format("abort();"))
    assert project.run("main.c").marks == [("main.c", 4, "FatalSignal")]


def test_a_detach_speaks_only_for_its_own_threads(project):
    project.write(
        "main.c",
        """
        #include <pthread.h>
        #include <unistd.h>
        static void *stay(void *p) { pause(); return p; }
        static void *leave(void *p) { pthread_detach(pthread_self()); pause(); return p; }
        static void *end(void *p) { return p; }
        int main(void) {
            pthread_t t;
            pthread_create(&t, 0, stay, 0);
            pthread_detach(t);
            pthread_create(&t, 0, leave, 0);
            pthread_create(&t, 0, end, 0); /* No pthread_detach(t) here. */
            usleep(100000);
        }
        """,
    )
    assert project.run("main.c").marks == [("main.c", 11, "Leak_PossiblyLost")]


GLIB = """
    #include <pthread.h>
    void g_mutex_lock(void *), g_mutex_unlock(void *);
    static long lock, total;
    static void *add(void *p) { g_mutex_lock(&lock); total++; g_mutex_unlock(&lock); return p; }
    int main(void) {
        pthread_t a, b;
        pthread_create(&a, 0, add, 0), pthread_create(&b, 0, add, 0);
        pthread_join(a, 0), pthread_join(b, 0);
    }
"""
FENCES = """
    #include <pthread.h>
    #include <sched.h>
    #include <stdatomic.h>
    static int data;
    static atomic_int ready;
    static void *give(void *p) {
        data = 1;
        atomic_thread_fence(memory_order_release);
        atomic_store_explicit(&ready, 1, memory_order_relaxed);
        return p;
    }
    int main(void) {
        pthread_t t;
        pthread_create(&t, 0, give, 0);
        while (!atomic_load_explicit(&ready, memory_order_relaxed)) sched_yield();
        atomic_thread_fence(memory_order_acquire);
        int seen = data;
        pthread_join(t, 0);
        return !seen;
    }
"""


@pytest.mark.parametrize("tool", ["helgrind", "tsan"])
@pytest.mark.parametrize(("means", "text"), [("GLib", GLIB), ("", FENCES)], ids=["GLib", "fences"])
def test_no_race_is_reported_by_a_tool_that_cannot_see_the_locks(project, tool, means, text):
    if means:
        flags(project, require_file(LIBRARIES / "libglib-2.0.so.0"))
    project.write("main.c", text)
    ran = project.run("--tool", tool, "main.c")
    assert (ran.code, ran.marks, ran.json["note_codes"][0]) == (2, [], "synchronisation-unseen")
    assert means in ran.notes


async def test_a_save_says_why_it_checks_no_races(editor, project):
    flags(project, require_file(LIBRARIES / "libglib-2.0.so.0"))
    await editor.start()
    await editor.check("main.c", GLIB)
    assert "Races were not checked, as no tool that runs here can see GLib's locks" in editor.log


@pytest.mark.parametrize(
    ("error", "noisy", "other"),
    [
        ("Invalid read of size 8", "is_dst (dl-load.c:216)", "strncmp (strcmp.S:172)"),
        (
            "Syscall param write(buf) points to uninitialised byte(s)",
            "??? (in /usr/lib/libunwind.so.8)",
            "write (write.c:26)",
        ),
    ],
)
def test_the_loader_and_libunwind(project, error, noisy, other):
    """Whether they are reported depends on what lies on the heap, so this log is made up."""
    project.write("main.c", "int main(void) {\nfirst();\nsecond();\n}\n")
    stacks = [
        (error, f"   at 0x1: {top}", f"   by 0x2: main (main.c:{line})", "")
        for line, top in ((2, noisy), (3, other))
    ]
    log = project.write(
        "made.log", "".join(f"==7== {line}\n" for stack in stacks for line in stack)
    )
    ran = project.show(log)
    assert ([line for _, line, _ in ran.marks], ran.json["note_codes"]) == ([3], ["known-noise"])
