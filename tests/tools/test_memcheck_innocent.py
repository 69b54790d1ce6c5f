"""Correct programs that are easy to accuse, each beside the faulty one that it resembles."""

import pytest

pytestmark = pytest.mark.valgrind

THREADS = """
    #include <pthread.h>
    #include <unistd.h>
    static void *idle(void *unused) { BODY; return unused; }
    int main(void) {
        pthread_t threads[COUNT];
        pthread_attr_t small;
        pthread_attr_init(&small);
        pthread_attr_setstacksize(&small, 65536);
        for (int i = 0; i < COUNT; i++)
            pthread_create(&threads[i], &small, idle, NULL);
        ENDING
    }
"""
JOIN = "for (int i = 0; i < COUNT; i++) pthread_join(threads[i], NULL);"


def run_threads(project, ending, body="", count=3):
    text = THREADS.replace("ENDING", ending).replace("BODY", body).replace("COUNT", str(count))
    project.write("main.c", text)
    return project.run("main.c")


def test_threads_that_are_never_joined_are_lost_at_pthread_create(project):
    ran = run_threads(project, "/* Never joined or detached. */")
    (finding,) = ran.findings
    assert (finding["line"], finding["severity"], finding["count"]) == (10, "warning", 3)
    assert "never joined or detached" in finding["message"]


@pytest.mark.parametrize(
    ("ending", "body"),
    [
        (JOIN, ""),
        ("for (int i = 0; i < COUNT; i++) pthread_detach(threads[i]);", "pause()"),
        (f"if (!fork()) return 0; {JOIN}", ""),
    ],
    ids=["joined", "detached", "joined after a fork"],
)
def test_threads_that_are_joined_or_detached_are_not(project, ending, body):
    ran = run_threads(project, ending, body)
    assert (ran.code, ran.findings) == (0, [])


def test_more_threads_than_valgrind_has_room_for_by_default(project):
    ran = run_threads(project, "*(char *)0x10 = 0;", body="pause()", count=520)
    assert ran.marks == [("main.c", 11, "InvalidWrite")]


def test_memory_that_a_library_keeps_is_not_the_users(project):
    project.write(
        "main.c",
        """
        #include <dlfcn.h>
        #include <stdlib.h>
        #include <string.h>
        static char *kept;
        int main(void) {
            void *library = dlopen("libtinfo.so.6", RTLD_NOW);
            int (*setupterm)(const char *, int, int *) = dlsym(library, "setupterm"), error;
            setupterm("xterm", 1, &error);
            kept = strdup("mine");
        }
        """,
    )
    ran = project.run("main.c")
    assert ran.marks == [("main.c", 9, "Leak_StillReachable")]
    assert "that libtinfo still held at exit" in ran.notes


COROUTINES = """
    #include <stdlib.h>
    #include <string.h>
    #include <ucontext.h>
    enum { SIZE = 4 << 20 };
    static ucontext_t home, contexts[2];
    static void play(int me) {
        volatile int turns[16] = {0};
        for (int i = 0; i < 16; i++) {
            turns[i] = i;
            swapcontext(&contexts[me], &contexts[!me]);
            if (turns[i] != i) abort();
        }
    }
    static int large(void) {
        char array[5 << 20];
        memset(array, 1, sizeof array);
        return array[3 << 20] - 1;
    }
    int main(void) {
        for (int i = 0; i < 2; i++) {
            getcontext(&contexts[i]);
            contexts[i].uc_stack = (stack_t){.ss_sp = malloc(SIZE), .ss_size = SIZE};
            contexts[i].uc_link = &home;
            makecontext(&contexts[i], (void (*)(void))play, 1, i);
        }
        swapcontext(&home, &contexts[0]);
        for (int i = 0; i < 2; i++) free(contexts[i].uc_stack.ss_sp);
        FAULT
        return large();
    }
"""


@pytest.mark.parametrize(
    ("fault", "marks"),
    [("", []), ("*(char *)contexts[0].uc_stack.ss_sp = 0;", [("main.c", 28, "InvalidWrite")])],
)
def test_coroutines_and_a_large_array_in_one_program(project, fault, marks):
    project.write("main.c", COROUTINES.replace("FAULT", fault))
    assert project.run("main.c").marks == marks


def test_a_new_that_valgrind_cannot_satisfy_is_no_fault_of_the_program(project):
    project.write(
        "main.cpp",
        """
        #include <new>
        int main() {
            try { delete[] new char[1UL << 46]; } catch (std::bad_alloc &) {}
        }
        """,
    )
    ran = project.run("main.cpp")
    assert (ran.code, ran.json["status"], ran.findings) == (2, "blind", [])
    assert "std::bad_alloc" in ran.notes


def test_a_program_may_probe_the_processor(project):
    project.write(
        "main.c",
        """
        #include <setjmp.h>
        #include <signal.h>
        static sigjmp_buf back;
        static void give_up(int number) { siglongjmp(back, number); }
        int main(void) {
            signal(SIGILL, give_up);
            if (!sigsetjmp(back, 1)) __asm__ volatile("vpxord %zmm0, %zmm0, %zmm0");
        }
        """,
    )
    ran = project.run("main.c")
    assert (ran.code, ran.json["status"]) == (0, "completed")
