import pytest

from support.project import valgrind_version

pytestmark = pytest.mark.valgrind


def test_invalid_accesses_say_where_the_address_lies(check):
    check("""
        #include <stdlib.h>
        int main(void) {
            int *a = malloc(10 * sizeof *a), i = 10; //! related: allocated here
            int sum = 1 + a[i];  //! error: InvalidRead `a[i]` "Reads 4 bytes just past the end of a 40-byte block"
            a[-1] = sum;         //! error: InvalidWrite `a[-1]` "just before the start"
            free(a);             //! related: freed here
            *a = 1;              //! error: InvalidWrite `*a` "already freed"
            free(a);             //! error: InvalidFree `free(a)` "already freed"
            free(&i);            //! error: InvalidFree "local variable"
            return 0;
        }
    """)


def test_an_error_inside_libc_goes_on_the_call_and_names_the_callers(check):
    check("""
        #include <stdlib.h>
        #include <string.h>
        static void fill(char *to, const char *from) {
            if (to) strcpy(to, from); //! error: InvalidWrite `strcpy(to, from)`
        }
        int main(void) {
            char *name = malloc(5);
            fill(name, "hello");      //! related: called from main
            free(name);
            return 0;
        }
    """)


def test_an_error_inside_the_cpp_library_goes_on_the_users_line(check):
    check(
        name="main.cpp",
        source="""
        #include <vector>
        int main() {
            auto *numbers = new std::vector<int>(3); //! related: allocated here
            delete numbers;                          //! related: freed here
            return numbers->size() == 99;            //! error: InvalidRead `numbers->size()`
        }
        """,
    )


def test_repeats_on_a_line_merge_with_their_count(check):
    ran = check("""
        #include <stdlib.h>
        static void poke(char *p) { p[1] = 0; } //! error: InvalidWrite "(7 times)"
        int main(void) {
            char *p = malloc(1);
            for (int i = 0; i < 6; i++) poke(p);
            poke(p);
            free(p);
        }
    """)
    assert ran.findings[0]["count"] == 7


def test_an_uninitialised_value_names_its_origin(check):
    ran = check("""
        #include <stdio.h>
        #include <stdlib.h>
        #include <unistd.h>
        int main(void) {
            int *flags = malloc(8);           //! related: uninitialised value comes from
            fputs("printed once\\n", stderr);
            if (flags[0] > 3) flags[1] = 0;   //! error: UninitCondition `flags[0] > 3`
            int ends[2];
            if (pipe(ends) == 0)
                write(ends[1], flags, 4);     //! error: SyscallParam "uninitialised bytes"
            free(flags);
        }
    """)
    assert "Tracing the uninitialised" in ran.err
    assert ran.err.count("printed once") == 1


def test_a_program_with_no_uninitialised_value_runs_once(check, project):
    check("""
        #include <stdio.h>
        int main(void) { FILE *f = fopen("runs", "a"); fputs("x", f); fclose(f); }
    """)
    assert project.read("runs") == "x"


def test_piped_input_still_gives_an_origin(project):
    project.write(
        "main.c",
        """
        #include <stdio.h>
        int main(void) {
            int unset, n;
            if (scanf("%d", &n) == 1 && n == 7 && unset) puts("set");
        }
        """,
    )
    (finding,) = project.run("main.c", stdin="7\n").findings
    assert "comes from a local variable" in finding["related"][0]["message"]


def test_other_kinds(check):
    check("""
        #include <stdlib.h>
        #include <string.h>
        int main(void) {
            char text[32] = "overlapping";
            volatile long size = -8, length = 9;
            strncpy(text + 2, text, length); //! error: Overlap `strncpy(text + 2, text, length)`
            free(malloc(size));              //! error: FishyValue `malloc(size)` "(-8)"
        }
    """)


def test_mismatched_releases_name_the_right_one(check):
    ran = check(
        name="main.cpp",
        source="""
        #include <cstdlib>
        int main() {
            int *one = new int;
            free(one);      //! error: MismatchedFree `free(one)` "it needs `delete`"
            int *raw = static_cast<int *>(malloc(4));
            delete[] raw;   //! error: MismatchedFree `delete[] raw` "it needs `free`"
        }
        """,
    )
    assert ran.json["valgrind_version"].startswith("{}.{}".format(*valgrind_version()))


@pytest.mark.parametrize(
    ("name", "source"),
    [
        (
            "null.c",
            """
            int main(void) {
                int *p = 0;
                *p = 1; //! error: InvalidWrite `*p` "null pointer, and crashes (SIGSEGV)"
            }
            """,
        ),
        (
            "assert.c",
            """
            #include <assert.h>
            int main(int argc, char **argv) {
                assert(argc == 5); //! error: FatalSignal "Fails the assertion"
            }
            """,
        ),
        (
            "divide.c",
            """
            int main(int argc, char **argv) {
                return 1 + 7 / (argc - 1); //! error: FatalSignal `7 / (argc - 1)` "division"
            }
            """,
        ),
        (
            "deep.c",
            """
            static int down(int n) { return down(n + 1) + 1; } //! error: FatalSignal "stack overflow"
            int main(void) { return down(0); }
            """,
        ),
        (
            "index.cpp",
            """
            #include <vector>
            int main() {
                std::vector<int> v(3);
                return 2 * v[3]; //! error: FatalSignal `v[3]` "index out of range"
            }
            """,
        ),
    ],
)
def test_a_crash_is_one_finding_on_its_line(check, project, name, source):
    assert check(source, name=name).json["status"] == "crashed"
    assert project.files() == [name]


def test_a_large_local_array_is_no_error(check):
    check("""
        #include <string.h>
        static int fill(void) { char big[4000000]; memset(big, 0, sizeof big); return big[9]; }
        int main(void) { return fill(); }
    """)


def test_the_crash_comes_first_then_bad_accesses_then_leaks(project):
    lines = [
        "malloc(1);",
        "int *volatile p = malloc(4); if (*p) p = p;",
        "p[1] = 0; free(p);",
        "*(volatile int *)0 = 1;",
    ]
    project.write("main.c", "#include <stdlib.h>\nint main(void) {\n" + "\n".join(lines) + "\n}\n")
    ran = project.run("main.c")
    assert [each["line"] for each in ran.findings] == [6, 5, 4, 3]
    page = project.cli("show", "--format", "html", project.write("r.json", ran.out)).out
    said = ("null pointer", "past the end", "uninitialised value", "Leaks 1 byte")
    assert sorted(said, key=page.index) == list(said)
