"""A run takes one branch. A fix or a cause must also be right for the others."""

import pytest

from support.project import source

# After `//?` come words that the finding must not have, and what its fix adds, if it has one.
IN_C = r"""
    #include <stdio.h>
    #include <stdlib.h>
    #include <string.h>
    #include <sys/file.h>
    #define FINISH() do { puts("done"); \
        free(buffer); } while (0)
    struct point { double x, y; };
    struct node { struct node *next; };
    static int count_free(const char *seats) { return !seats[0]; }
    static void macro(int other) {
        char *buffer = malloc(16); //? nothing frees
        if (other) FINISH();
    }
    static void lock(void) {
        FILE *file = fopen("/dev/null", "r"); //? nothing closes
        flock(fileno(file), LOCK_SH);
    }
    static void one_of_many(int n) {
        struct point *points = malloc(sizeof(points));
        for (int i = 0; i < n; i++) points[i].y = i; //?
        free(points);
    }
    static void suffix(const char *path, int other) {
        char *copy = malloc(sizeof(path));
        strcpy(copy, path); //?
        if (other) strcat(copy, ".bak");
        free(copy);
    }
    static void rest_is_kept(int other) {
        struct node *head = NULL, *kept = NULL;
        for (int i = 0; i < 3; i++) {
            struct node *n = malloc(sizeof *n); //?
            n->next = head;
            head = n;
        }
        struct node *second = head->next;
        free(head);
        if (other) printf("%p", (void *)second->next);
        second = kept;
    }
    static void bound_in_bytes(size_t n) {
        size_t size = n * sizeof(int);
        int *a = malloc(size);
        for (size_t i = 0; i < size; i++) a[i] = 0; //? counts bytes
        free(a);
    }
    static void polynomial(int n) {
        double *terms = calloc(n, sizeof(double)), sum = 0;
        for (int i = 0; i <= n; i++) sum += terms[i] + 1; //?
        printf("%g\n", sum);
        free(terms);
    }
    static int triangle(int n) {
        int *seen = malloc(n * sizeof(int)), total = 0;
        for (int i = 0; i <= n; i++) {
            seen[i] = 1; //?
            total += i;
        }
        free(seen);
        return total;
    }
    static void optional(const char *path) {
        FILE *settings = fopen(path, "r"); //? => if (settings) fclose(settings)
        if (settings != NULL)
            getc(settings);
    }
    static int usual(int wanted) {
        char *seats = calloc(8, 1); //? comes before => free(seats)
        if (wanted > 8)
            return -1;
        int left = count_free(seats);
        return left;
    }
    int main(int count, char **arguments) {
        int other = count > 1;
        macro(other), lock(), one_of_many(count), suffix("notes/today.txt", other);
        rest_is_kept(other), bound_in_bytes(2), polynomial(3), usual(9);
        triangle(4), optional("/dev/zero");
    }
"""
IN_CPP = r"""
    #include <cstdlib>
    #include <cstring>
    #include <functional>
    #include <string_view>
    struct Job { int id; };
    struct Queue { Job *job = nullptr; void operator<<(Job *j) { job = j; } ~Queue() { delete job; } };
    static std::function<int()> hook;
    struct Counter { int n = 3; void watch() { hook = [&] { return n; }; } };
    static char *label(bool other) {
        if (other) return strdup("given");
        return new char[8];
    }
    static void queued(Queue &queue, bool other) {
        Job *job = new Job{1}; //? nothing frees
        if (other) queue << job;
    }
    static void watched(bool other) {
        Counter *counter = new Counter; //? nothing frees
        if (other) counter->watch();
    }
    static void two_families(bool other) {
        char *name = label(other);
        free(name); //?
    }
    static void round_brackets(int n) {
        int *a = new int(n);
        for (int i = 0; i < n; i++) a[i] = i;
        delete[] a; //?
    }
    static std::string_view viewed(bool other) {
        char *text = new char[4](); //? nothing frees
        std::string_view all(text);
        return other ? all : "";
    }
    static void usual() {
        double *numbers = new double[3];
        numbers[0] = 1;
        delete numbers; //? => delete[] numbers
    }
    int main(int count, char **) {
        Queue queue;
        bool other = count > 1;
        queued(queue, other), watched(other), two_families(other), round_brackets(count), usual();
        viewed(other);
    }
"""


@pytest.mark.parametrize(
    ("name", "text"), [("main.c", IN_C), ("main.cpp", IN_CPP)], ids=["c", "cpp"]
)
async def test_a_fix_is_offered_only_if_it_suits_every_branch(editor, project, name, text):
    project.write("valgrind-lsp.toml", 'on_save = ["memcheck"]')
    lines = enumerate(source(text).split("\n"), 1)
    marks = {n: line.partition("//?")[2].partition("=>")[::2] for n, line in lines if "//?" in line}
    await editor.start()
    await editor.check(name, text)
    messages = {each.range.start.line + 1: each.message for each in editor.diagnostics(name)}
    for line, (cause, fixed) in sorted(marks.items(), reverse=True):
        assert not cause.strip() or cause.strip() not in messages[line]
        if fixed:
            editor.apply(name, await editor.fix(name, line))
            assert editor.buffers[name].count(fixed.strip()) > 1
            editor.type(name, source(text))
        else:
            offered = await editor.actions(name, line, only=["quickfix"])
            assert (line in messages, [a.title for a in offered if getattr(a, "edit", None)]) == (
                True,
                [],
            )


@pytest.mark.parametrize("closing", ["", "node->next = std::make_shared<Node>();"])
def test_a_type_that_could_form_a_cycle_is_not_yet_one(project, closing):
    text = f"""
        #include <memory>
        struct Node {{ std::shared_ptr<Node> next; }};
        struct Shape {{ int id = 0; }};
        struct Path : Shape {{ std::shared_ptr<Node> first; }};
        int main() {{
            auto node = std::make_shared<Node>(); {closing}
            auto path = std::make_unique<Path>();
            path->first = node;
            std::unique_ptr<Shape> shape = std::move(path);
        }}
    """
    project.write("main.cpp", text)
    messages = [each["message"] for each in project.run("--tool", "memcheck", "main.cpp").findings]
    assert any(each.startswith("Leaks") for each in messages)
    assert not any("cycle" in each for each in messages)
