def build(project):
    project.write("vendor/pool.c", "#include <stdlib.h>\nvoid pool_fill(void) { malloc(8); }")
    project.write("main.c", "void pool_fill(void);\nint main(void) {\n  pool_fill();\n}\n")
    project.tool("cc", "-g", "main.c", "vendor/../vendor/pool.c", "-o", "app")


def test_vendored_code_is_not_the_users_unless_they_say_so(project):
    build(project)
    assert project.run("./app").marks == [("main.c", 3, "Leak_DefinitelyLost")]
    project.write("valgrind-lsp.toml", 'third_party = ["!vendor/**"]')
    (finding,) = project.run("./app").findings
    assert finding["path"] == str(project.root / "vendor/pool.c")


def test_leaks_with_no_frame_of_the_users_are_a_note(project):
    project.write(
        "vendor/eager.c",
        """
        #include <stdlib.h>
        __attribute__((constructor)) static void start(void) { char *volatile p = malloc(77); p = 0; }
        """,
    )
    project.write("main.c", "int main(void) { return 0; }")
    project.tool("cc", "-g", "main.c", "vendor/eager.c", "-o", "app")
    ran = project.run("./app")
    assert (ran.code, ran.findings) == (0, [])
    assert "77 bytes of leaks" in ran.notes


def test_leaks_through_a_wrapper_go_on_its_callers(check):
    check("""
        #include <stdlib.h>
        #include <string.h>
        static void *xmalloc(size_t size) {
            return malloc(size); //! related: its memory is allocated here
        }
        static char *xstrdup(const char *text) {
            return strcpy(xmalloc(strlen(text) + 1), text);
        }
        int main(void) {
            void *volatile p = xmalloc(10); //! error: Leak_DefinitelyLost `xmalloc(10)` "10 bytes"
            p = xstrdup("abc");             //! error: Leak_DefinitelyLost `xstrdup("abc")` "4 bytes"
            p = NULL;
        }
    """)


BUFFER = """
    #include <stdlib.h>
    struct buffer { char *data; size_t size; };
    struct parser { struct buffer name, line; };
    static void grow(size_t by, struct buffer *b) {
        char *more = realloc(b->size ? b->data : NULL, b->size += by); //! %s
        b->data = more;
    }
    static void put(struct buffer *to, char c) { grow(1, to); to->data[to->size - 1] = c; }
    static void clear(struct buffer *b) { %s; *b = (struct buffer){0}; }
    static void feed(struct parser *p) {
        put(&p->name, 'a');
        put(&p->line, 'b'); %s
    }
    int main(void) {
        struct parser *p = calloc(1, sizeof *p);
        feed(p);
        clear(&p->name);
        free(p);
    }
"""


def test_a_buffer_that_grows_is_marked_where_it_is_named(check):
    mark = '//! error: Leak_DefinitelyLost "1 byte"'
    check(BUFFER % ("related: its memory is allocated here", "free(b->data)", mark))


def test_a_buffer_is_seen_through_attribute_macros_and_a_function_that_frees_it(check):
    check("""
        #include <stdlib.h>
        #define __cold__
        #define NONNULL(...)
        struct buffer { char *data; };
        __cold__
        NONNULL()
        static char *grow(struct buffer *b) {
            return b->data = realloc(b->data, 9); //! related: its memory is allocated here
        }
        static void renew(struct buffer *b) {
            free(b->data);
            b->data = NULL;
            grow(b);
        }
        int main(void) {
            struct buffer *b = calloc(1, sizeof *b);
            renew(b); //! error: Leak_DefinitelyLost "9 bytes"
            free(b);
        }
    """)


def test_a_buffer_that_nothing_frees_is_marked_where_it_grows(check):
    check(BUFFER % ('error: Leak_DefinitelyLost "2 blocks"', "", ""))


def test_a_block_that_an_inner_function_loses_is_not_its_callers(check):
    check("""
        #include <stdlib.h>
        struct buffer { char *data; };
        static void clear(struct buffer *b) { free(b->data); }
        static void grow(struct buffer *b) { b->data = realloc(b->data, 1); }
        static void forgets(struct buffer *b) {
            b->data = realloc(b->data, 2); //! error: Leak_DefinitelyLost "2 bytes"
            b->data = NULL;
        }
        static void resets(struct buffer *b) {
            grow(b); //! error: Leak_DefinitelyLost "1 byte"
            b->data = NULL;
        }
        static void copies(struct buffer b) {
            b.data = realloc(b.data, 3); //! error: Leak_DefinitelyLost "3 bytes"
        }
        static struct buffer *fails(int size) {
            struct buffer *made = malloc(16); //! error: Leak_DefinitelyLost "16 bytes"
            if (size < 0)
                return NULL;
            return made;
        }
        int main(void) {
            struct buffer b = {0};
            forgets(&b);
            resets(&b);
            copies(b);
            clear(&b);
            struct buffer *none = fails(-1);
            return none != NULL;
        }
    """)


def test_a_tree_is_marked_on_the_caller_that_drops_it(check):
    check("""
        #include <stdlib.h>
        #define SIZE tree->size
        #define IS_LEAF (SIZE == 1)
        struct node { struct node *left; int size; };
        static struct node *node(struct node *left) {
            struct node *made = malloc(sizeof *made); //! related: its memory is allocated here
            *made = (struct node){left, left ? left->size + 1 : 1};
            return made;
        }
        static struct node *parse(int size) {
            struct node *tree = NULL;
            while (size--) tree = node(tree);
            return tree;
        }
        static struct node *sloppy(void) {
            struct node *tree = NULL;
            for (int n = 0; n < 2; n++) tree = node(NULL); //! error: Leak_DefinitelyLost "1 block"
            return tree;
        }
        static int count(const struct node *tree) { return tree ? 1 + count(tree->left) : 0; }
        static int eat(struct node *tree) { free(tree); return 0; }
        static int dropped(void) {
            struct node *tree = parse(3); //! error: Leak_DefinitelyLost `parse(3)` "48 bytes"
            return count(tree) - 3;
        }
        int main(void) {
            struct node *tree = sloppy();
            return eat(tree) + dropped();
        }
    """)


def test_a_wrapper_that_counts_elements_is_one_too(check):
    check(
        """
        #include <stdlib.h>
        static double *vector(int count) { return malloc(count * sizeof(double)); }
        int main(void) {
            double *volatile p = vector(1); //! error: Leak_DefinitelyLost "8 bytes"
            p = vector(2); //! error: Leak_DefinitelyLost "16 bytes"
            p = vector(3); //! error: Leak_DefinitelyLost "24 bytes"
            p = NULL;
        }
        """
    )


def test_a_single_leak_is_placed_as_it_would_be_among_others(check):
    check(
        """
        #include <stdlib.h>
        static void *xmalloc(size_t size) { void *block = malloc(size); if (!block) abort(); return block; }
        static double *vector(int count) { return malloc(count * sizeof(double)); }
        static int test_alloc(int size) {
            char *volatile p = calloc(1, size); //! error: Leak_DefinitelyLost "2 blocks"
            return p[0];
        }
        int main(void) {
            void *volatile p = xmalloc(10); //! error: Leak_DefinitelyLost "10 bytes"
            p = vector(2); //! error: Leak_DefinitelyLost "16 bytes"
            p = NULL;
            test_alloc(1);
            test_alloc(2);
        }
        """
    )
