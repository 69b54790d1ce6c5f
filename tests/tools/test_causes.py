"""Each function is one case. A near miss looks like a known cause, and must not be called one."""

import re

import pytest

from support.project import source, valgrind_version

# After `//?` come the words of the finding's cause, or `-` for none; then what its fix adds, or `-`
# if it only removes.
_MARK = re.compile(r"//\? (.*?)(?: => (.*))?$")
_SYMPTOM = re.compile(r"(^|\. )(Reads|Writes|Frees|Releases|Deletes|Passes) .*|^Leaks [^:]*")

SIZES = r"""
    #include <stdio.h>
    #include <stdlib.h>
    #include <string.h>
    struct point { double x, y; };
    struct record { char tag; long value; };
    static void *xmalloc(size_t size) { return malloc(size); }
    static void copy(const char *text) {
        char *name = malloc(strlen(text));
        strcpy(name, text); //? `name` has no room for the string's terminator => malloc(strlen(text) + 1)
        free(name);
    }
    static void by_hand(const char *text) {
        size_t length = strlen(text);
        char *name = xmalloc(length * sizeof(char));
        memcpy(name, text, length);
        name[length] = '\0'; //? no room for the string's terminator => xmalloc((length + 1) * sizeof(char))
        free(name);
    }
    static void join(const char *folder, const char *file) {
        char *path = malloc(strlen(folder) + strlen(file) + 1);
        sprintf(path, "%s/%s", folder, file); //? `path` has no room => strlen(file) + 1 + 1
        free(path);
    }
    static void fill(char *to, const char *text) {
        strcpy(to, text); //? `name` has no room
    }
    static void elsewhere(const char *text) {
        char *name = malloc(strlen(text));
        fill(name, text);
        free(name);
    }
    static void another_string(const char *text) {
        char *name = malloc(strlen(text));
        strcpy(name, getenv("UNSET") ? text : "much longer"); //? -
        free(name);
    }
    static void no_room_for_the_slash(const char *folder, const char *file) {
        char *path = malloc(strlen(folder) + strlen(file));
        sprintf(path, "%s/%s", folder, file); //? -
        free(path);
    }
    static void one_struct(void) {
        struct point *p = malloc(sizeof(p));
        p->y = 1; //? is the size of a pointer, 8 bytes, but `*p` takes 16 => malloc(sizeof(*p))
        free(p);
    }
    static void structs(int n) {
        struct { struct point *items; } list;
        list.items = calloc(n, sizeof(struct point *));
        list.items[n - 1].x = 1; //? `*list.items` takes 16 => calloc(n, sizeof(*list.items))
        free(list.items);
    }
    static void pointers(int n) {
        char **words = malloc(n * sizeof(words));
        words[n + 1] = NULL; //? -
        free(words);
    }
    static void wrong_unit(int n) {
        int **rows = malloc(n * sizeof(int));
        rows[n - 1] = NULL; //? is 4, but each element of `rows` takes 8 bytes => malloc(n * sizeof(*rows))
        free(rows);
    }
    static void inclusive(int n) {
        int *a = malloc(n * sizeof *a);
        for (int i = 0; i <= n; i++)
            a[i] = i; //? takes `a[i]` one past => i < n; i++
        free(a);
    }
    static void from_one(int n) {
        int *a = malloc(n * sizeof(int));
        for (int i = 1; i <= n; i++) a[i] = i; //? `i <= n` takes `a[i]` one past
        free(a);
    }
    static void wants_one_more(int n) {
        int *table = calloc(n, sizeof(int));
        for (int i = 0; i <= n; i++) table[i] = i; //? one past the last element
        table[n] = 0; //? `table[n]` is one past the last element
        free(table);
    }
    static void with_terminator(const char *from) {
        size_t n = strlen(from);
        char *to = malloc(n);
        for (size_t i = 0; i <= n; i++) to[i] = *from++; //? takes `to[i]` one past
        free(to);
    }
    static void with_end_mark(int n) {
        int *a = malloc(n * sizeof *a);
        for (int i = 0; i <= n; i++) a[i] = i < n ? i : -1; //? takes `a[i]` one past
        free(a);
    }
    static int *squares(int n) {
        int *a = malloc(n * sizeof *a);
        for (int i = 0; i <= n; i++) a[i] = i * i; //? takes `a[i]` one past
        return a;
    }
    static void caller_wants_it(void) {
        int *table = squares(4);
        volatile int last = table[4]; //? `table[4]` is one past
        free(table);
    }
    static void far_past(int n) {
        int *a = malloc(n * sizeof *a);
        for (int i = 0; i <= n + 2; i++) a[i] = i; //? -
        free(a);
    }
    static void bytes_for_elements(int n) {
        short *a = malloc(n);
        for (int i = 0; i <= n; i++) a[i] = 1; //? -
        free(a);
    }
    static void no_unit(int n) {
        long *a = malloc(n);
        for (int i = 0; i < n; i++) a[i] = 1; //? counts bytes, but each element of `a` takes 8 => malloc(n * sizeof(*a))
        free(a);
    }
    static void small_elements(const char *text) {
        char *copy = malloc(sizeof(text));
        strcpy(copy, text); //? and not of what it points to => malloc(strlen(text) + 1);
        free(copy);
    }
    static void unset_member(void) {
        struct record half;
        half.value = 1;
        FILE *file = fopen("/dev/null", "wb");
        fputs("header", file);
        fwrite(&half, sizeof half, 1, file); //? `half.tag` is never set
        fclose(file);
    }
    int main(void) {
        unset_member();
        copy("one"), by_hand("two"), join("a", "b"), elsewhere("three"), another_string("four");
        no_room_for_the_slash("a", "b"), one_struct(), structs(2), pointers(2), wrong_unit(2);
        inclusive(3), from_one(3), wants_one_more(3), far_past(3), bytes_for_elements(4);
        with_terminator("five"), with_end_mark(3), caller_wants_it(), no_unit(2);
        small_elements("over eight");
    }
"""

LIFETIMES = r"""
    #include <stdio.h>
    #include <stdlib.h>
    #include <unistd.h>
    struct record { char tag; long value; };
    struct pair { int first, second; };
    struct node { struct node *next; };
    static volatile int sink;
    static char *kept;
    static int is_empty(const char *text) { return text[0] == 0; }
    static void keep(char *text) { kept = text; }
    static char *fresh(void) { char *made = calloc(1, 3); return made; }
    static void moved(void) {
        char *names = calloc(1, 8);
        char *name = names + 2;
        names = realloc(names, 64);
        sink = name[0] + names[0]; //? `name` points into a block that `realloc` moved at main.c:15
        free(names);
    }
    static void freed(void) {
        int *count = calloc(1, 4), *other = calloc(1, 4);
        free(count);
        sink = *count; //? `count` points into a block that `free` released at main.c:21
        sink = *count + *other; //? -
        free(other);
    }
    static void overwritten(void) {
        char *line = malloc(10); //? `line` is overwritten at main.c:28 before it is freed => free(line);
        line = malloc(20);
        free(line);
    }
    static int early(int bad) {
        char *buffer = calloc(1, 30); //? the `return` at main.c:35 comes before `early` frees `buffer` => { free(buffer); return 1; }
        if (!buffer) return -1;
        if (bad && is_empty(buffer))
            return 1;
        if (bad > 5)
            return 2;
        free(buffer);
        return 0;
    }
    static void from_a_function(void) {
        char *text = fresh(); //? `text` is overwritten => free(text);
        text = NULL;
        free(text);
    }
    static int still_needed(int bad) {
        char *buffer = calloc(1, 40); //? comes before `still_needed` frees `buffer`
        if (bad) return buffer[0];
        free(buffer);
        return 0;
    }
    static void has_an_alias(void) {
        char *first = malloc(50), *second = first; //? -
        first = NULL;
        second[0] = 0;
    }
    static void handed_over(void) {
        char *text = malloc(60); //? -
        keep(text);
        text = NULL;
        kept = NULL;
    }
    static void each_pass(void) {
        char *row = NULL;
        for (int i = 0; i < 3; i++)
            row = malloc(70); //? `row` is overwritten by the loop's next pass
        free(row);
    }
    static void never(void) {
        char *text = malloc(80); //? nothing frees `text` => free(text);
        text[0] = 0;
    }
    static void maybe_freed(int done) {
        char *text = malloc(90); //? `text` is overwritten
        if (done) free(text);
        text = NULL;
    }
    static void member(struct node *node) {
        node->next = malloc(11); //? `node->next` is overwritten
        node->next = NULL;
        kept = malloc(13); //? `kept` is overwritten
        kept = NULL;
    }
    static char *gives_up(int bad) {
        char *made = malloc(12); //? comes before `gives_up` returns `made` => free(made);
        if (bad) {
            return NULL;
        }
        return made;
    }
    static void twice(void) {
        char *gone = malloc(14);
        free(gone);
        sink = 1;
        free(gone); //? `gone` points to a block that `free` released => -
    }
    static int shadowed(void) {
        char *buf = malloc(15); //? comes before `shadowed` frees `buf`
        if (sink) {
            char buf[4] = "";
            return puts(buf);
        }
        free(buf);
        return 0;
    }
    static int lent(char *(*same)(char *)) {
        char *name = malloc(16); //? -
        if (same(name))
            return -1;
        free(name);
        return 0;
    }
    static void unclosed(void) {
        FILE *in = fopen("/dev/null", "r"); //? Opens 1 file and never calls `fclose` => fclose(in);
        if (in) fgetc(in);
    }
    static void padded(void) {
        struct record record;
        long version = 1;
        record.tag = 'a';
        record.value = 1;
        FILE *file = fopen("/dev/null", "wb");
        fwrite(&version, sizeof version, 1, file);
        fwrite(&record, sizeof record, 1, file); //? `record` has 7 bytes of unset padding after `tag` => memset(&record, 0, sizeof record);
        fclose(file);
    }
    static void unbuffered(int out) {
        struct record sent;
        struct pair pair;
        sent.tag = 'a', sent.value = 1, pair.first = 1;
        sink = write(out, &sent, sizeof sent); //? unset padding after `tag` => memset(&sent, 0, sizeof sent);
        sink = write(out, &pair, sizeof pair); //? `pair.second` is never set
    }
    static char *same(char *text) { return text; }
    int main(void) {
        int ends[2];
        moved(), freed(), overwritten(), early(1), from_a_function(), still_needed(1), has_an_alias();
        handed_over(), each_pass(), never(), maybe_freed(0), padded();
        member(&(struct node){0}), gives_up(1), twice(), shadowed(), lent(same), unclosed();
        if (pipe(ends) == 0) unbuffered(ends[1]);
    }
"""

# `//?new` marks a finding that only Valgrind 3.22 and later have.
OBJECTS = r"""
    #include <cstdlib>
    #include <vector>
    static volatile int sink;
    struct Shape { virtual int sides() const { return 0; } };
    struct Polygon : Shape { //? `Polygon` is deleted at main.cpp:19 through `Shape`, which has no virtual destructor => virtual ~Shape() = default;
        std::vector<int> corners = std::vector<int>(100);
    };
    class Reader { public: ~Reader() {} };
    class Buffered : public Reader {
        char *bytes;
      public:
        Buffered() : bytes(new char[20]) {} //? through `Reader` => virtual ~Reader() {}
        ~Buffered() { delete[] bytes; }
    };
    struct Safe { virtual ~Safe() {} };
    struct Careless : Safe { char *bytes = new char[30]; }; //? -
    static void through_bases() {
        Shape *shape = new Polygon;
        delete shape; //?new `Polygon` is deleted through `Shape` => virtual ~Shape() = default;
        Reader *reader = new Buffered;
        delete reader; //?new `Buffered` is deleted through `Reader` => virtual ~Reader() {}
        Safe *safe = new Careless;
        delete safe;
    }
    static void grown() {
        std::vector<int> scores(1);
        int &first = scores[0];
        scores.push_back(2);
        sink = first; //? `first` refers to the old storage of `scores`, which `push_back` moved at main.cpp:28
    }
    static void shrunk() {
        std::vector<std::vector<int>> rows(1, std::vector<int>(1));
        int *cell = rows[0].data();
        rows.resize(0);
        sink = *cell; //? -
    }
    static void cast() {
        int *q = new int[4];
        free((void *)q); //? - => delete[] q;
    }
    static void untyped() {
        void *q = new int[5];
        free(q); //? -
    }
    static void either(bool many) {
        int *q = new int;
        if (many) { int *old = q; q = new int[6]; delete old; }
        delete q; //? -
    }
    struct Bits { virtual int operator~() const { return 1; } };
    struct Wide : Bits { std::vector<int> words = std::vector<int>(7); }; //? through `Bits` => virtual ~Bits() = default;
    struct Pair { int x, y; ~Pair() {} };
    struct Named : Pair { std::vector<int> name = std::vector<int>(9); }; //? through `Pair`
    static void odd_bases() {
        Bits *bits = new Wide;
        delete bits; //?new through `Bits` => virtual ~Bits() = default;
        Pair origin{0, 0}, *pair = new Named;
        delete pair; //?new through `Pair`
    }
    int main() { through_bases(), grown(), shrunk(), cast(), untyped(), either(true), odd_bases(); }
"""


def marks_in(text):
    text = text.replace("//?new", "//?" if valgrind_version() >= (3, 22) else "//")
    lines = enumerate(text.split("\n"), 1)
    return {number: mark.groups() for number, line in lines if (mark := _MARK.search(line))}


def code_of(text):
    return re.sub(r"//.*", "", text)


async def fixes_at(editor, name, line):
    actions = await editor.actions(name, line, only=["quickfix"])
    return [action for action in actions if getattr(action, "edit", None)]


@pytest.mark.parametrize(
    ("name", "text"),
    [("main.c", SIZES), ("main.c", LIFETIMES), ("main.cpp", OBJECTS)],
    ids=["sizes", "lifetimes", "objects"],
)
async def test_causes_are_named_and_every_fix_that_is_offered_works(editor, project, name, text):
    project.write("valgrind-lsp.toml", 'on_save = ["memcheck"]')
    text, marks = source(text), marks_in(source(text))
    await editor.start()
    await editor.check(name, text)
    found = [(d.range.start.line + 1, d.message) for d in editor.diagnostics(name)]
    assert {line for line, _ in found} == set(marks), found
    wrong, fixes = [], {}
    for line, message in found:
        words, fixed = marks[line]
        cause = _SYMPTOM.sub("", message)
        if fixed:
            await editor.fix(name, line)
        offered = await fixes_at(editor, name, line)
        if (cause if words == "-" else words.replace("`", "'") not in cause) or len(
            offered
        ) != bool(fixed):
            wrong.append((line, message, [fix.title for fix in offered]))
        for fix in offered:
            editor.apply(name, fix)
            before, now = code_of(text), code_of(editor.buffers[name])
            assert (
                len(now) < len(before) if fixed == "-" else now.count(fixed) > before.count(fixed)
            )
            assert "Tried: builds" in fix.title
            editor.type(name, text)
            fixes[line] = fixed
    assert wrong == []

    # One after another, as a user would, and with no run in between.
    for line in sorted(fixes, reverse=True):
        mark = text.split("\n")[line - 1].partition("//")[2]
        for number, now in enumerate(editor.buffers[name].split("\n"), 1):
            if now.endswith(mark):
                for fix in await fixes_at(editor, name, number):
                    editor.apply(name, fix)
    assert "error" in await editor.check(name)
    after = marks_in(editor.buffers[name])
    left = {d.range.start.line + 1 for d in editor.diagnostics(name) if d.code != "NotReached"}
    assert left == {line for line, (_, fixed) in after.items() if not fixed}


def test_a_type_is_known_in_a_source_that_another_includes(project):
    project.write(
        "rows.c",
        """
        #include <stdlib.h>
        static void fill(int n) {
            int **rows = malloc(n * sizeof(int));
            rows[n - 1] = NULL;
            free(rows);
        }
        """,
    )
    project.write("main.c", '#include "rows.c"\nint main(void) { fill(2); }\n')
    (finding,) = project.run("main.c").findings
    assert "each element of `rows` takes 8 bytes" in finding["message"]
