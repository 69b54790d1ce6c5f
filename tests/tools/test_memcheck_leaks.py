import pytest

pytestmark = pytest.mark.valgrind


def test_a_leak_sits_on_its_allocation_with_bytes_and_blocks(check):
    ran = check("""
        #include <stdlib.h>
        #include <string.h>
        int main(void) {
            char *volatile p;
            for (int i = 0; i < 3; i++)
                p = malloc(40);   //! error: Leak_DefinitelyLost `malloc(40)` "120 bytes in 3 blocks"
            p = strdup("abc");    //! error: Leak_DefinitelyLost `strdup("abc")` "4 bytes in 1 block"
            p = NULL;
        }
    """)
    assert [(f["bytes"], f["count"]) for f in ran.findings] == [(120, 3), (4, 1)]


def test_indirect_losses_fold_into_their_cause(check):
    check("""
        #include <stdlib.h>
        int main(void) {
            void **volatile head = malloc(16); //! error: Leak_DefinitelyLost "Leaks 40 bytes"
            *head = malloc(24);                //! related: lost with it
            head = NULL;
        }
    """)


def test_a_forgotten_free_shows_whatever_valgrind_calls_it(check):
    check("""
        #include <stdlib.h>
        char *kept, *inside;
        int main(void) {
            kept = malloc(32);               //! information: Leak_StillReachable
            inside = (char *)malloc(40) + 8; //! warning: Leak_PossiblyLost `malloc(40)`
        }
    """)


def test_reachable_leaks_can_be_turned_off(check, project):
    project.write("valgrind-lsp.toml", "[options]\nreachable_leaks = false\n")
    check("""
        #include <stdlib.h>
        char *kept;
        int main(void) { kept = malloc(32); }
    """)


def test_what_runtimes_keep_is_noise_but_a_leak_in_a_region_is_not(check):
    check(
        name="main.cpp",
        source="""
        #include <clocale>
        #include <cstdlib>
        #include <iostream>
        #include <thread>
        int main() {
            std::ios::sync_with_stdio(false);
            std::setlocale(LC_ALL, "C.UTF-8");
            std::thread([] { std::cout << "thread\\n"; }).join();
            #pragma omp parallel num_threads(3)
            {
                void *volatile p = malloc(10); //! error: Leak_DefinitelyLost "30 bytes in 3 blocks"
                p = nullptr;
            }
        }
        """,
    )


def test_a_forked_child_adds_its_own_faults_and_does_not_repeat_its_parents(check):
    check("""
        #include <stdlib.h>
        #include <sys/wait.h>
        #include <unistd.h>
        int main(void) {
            char *volatile p = malloc(8); //! error: Leak_DefinitelyLost "8 bytes in 1 block"
            p = NULL;
            if (fork() == 0) {
                p = malloc(1);
                p[1] = 0;                 //! error: InvalidWrite
                free(p);
                return 0;
            }
            wait(NULL);
            return system("true");
        }
    """)


@pytest.mark.parametrize("loses", [True, False])
def test_repeated_searches_restate_what_is_lost(project, loses):
    project.write(
        "main.c",
        f"""
        #include <stdlib.h>
        #include <valgrind/memcheck.h>
        static void lose(void) {{ char *volatile block = malloc(100); block = 0; }}
        int main(void) {{
            char *held = malloc(7);
            for (int round = 0; round < 3; round++) {{
                if ({int(loses)}) lose();
                VALGRIND_DO_LEAK_CHECK;
            }}
            free(held);
        }}
        """,
    )
    ran = project.run("main.c")
    assert [each["bytes"] for each in ran.findings] == ([3 * 100] if loses else []), ran.brief
    assert ran.code == loses


def test_a_wrapper_whose_call_has_the_line_of_its_name_is_passed_over(project):
    # The first `#line` does what an optimiser may do.
    text = """
        #include <stdlib.h>
        static void *my_calloc(size_t size)
        {
        #line 2
            return calloc(1, size);
        #line 7
        }
        int main(void) {
            char *volatile lost = my_calloc(8);
            lost = NULL;
        }
    """
    project.write("main.c", text)
    assert project.run("main.c").marks == [("main.c", 9, "Leak_DefinitelyLost")]
