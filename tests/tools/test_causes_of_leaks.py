"""Where a leak is marked, and the causes that lie beyond one function."""

import pytest

from support.programs import require
from support.project import source

CONSTRUCTORS = """
    #include <stdlib.h>
    struct value { int kind; };
    struct object { struct value value; char *name; };
    static void *(*hook)(size_t) = malloc;
    static void *lib_malloc(size_t size) { return size ? (*hook)(size) : NULL; }
    static void init(struct value *value);
    static struct value *make(int is_bad) {
        struct object *object = lib_malloc(sizeof *object);  //! error: Leak_DefinitelyLost "16 bytes in 1 block"
        if (!object) return NULL;
        init(&object->value);
        if (is_bad)
            return NULL;
        return &object->value;
    }
    static struct value *sound(void) {
        struct object *object = lib_malloc(sizeof *object);
        if (!object) return NULL;
        init(&object->value);
        return &object->value;
    }
    static void take(void **into) { void *volatile block = malloc(5); into[0] = block; }
    static void init(struct value *value) { value->kind = 1; }
    int main(void) {
        void *slots[1];
        make(1);
        sound();  //! error: Leak_DefinitelyLost `sound()`
        sound();  //! error: Leak_DefinitelyLost
        take(slots);  //! error: Leak_DefinitelyLost "5 bytes"
        slots[0] = NULL;
    }
"""
LIST = """
    #include <stdlib.h>
    typedef struct node { int value; struct node *next; } Node;
    static Node *push(Node *head, int value) {
        Node *n = malloc(sizeof *n);
        n->value = value;
        n->next = LINK;
        return n;
    }
    int main(void) {
        Node *head = NULL;
        for (int i = 0; i < 3; i++)
            head = push(head, i);
        MORE
        free(head);
    }
"""
CYCLES = {
    "main.cpp": """
        #include <memory>
        struct Node { std::shared_ptr<Node> next; };
        int main() { auto a = std::make_shared<Node>(); a->next = a; }
    """,
    "src/main.rs": """
        use std::{cell::RefCell, rc::Rc};
        struct Node { next: RefCell<Option<Rc<Node>>> }
        fn main() {
            let a = Rc::new(Node { next: RefCell::new(None) });
            *a.next.borrow_mut() = Some(a.clone());
        }
    """,
}


def test_a_leak_is_marked_where_its_object_was_asked_for(check, project):
    project.write("valgrind-lsp.toml", 'allocators = ["tak*"]')
    check(CONSTRUCTORS, flags=("--timeout", "60"))


async def test_a_list_of_which_only_the_first_node_is_freed(editor, project):
    project.write("valgrind-lsp.toml", 'on_save = ["memcheck"]')
    await editor.start()
    for link, more in (("NULL", ""), ("head", "head = head->next->next;"), ("head", "")):
        await editor.check("main.c", source(LIST).replace("LINK", link).replace("MORE", more))
        (mark,) = (each for each in editor.diagnostics("main.c") if each.code != "NotReached")
        is_the_cause = (link, more) == ("head", "")
        assert ("frees only the first node" in mark.message) == is_the_cause, mark.message
        assert ("overwritten" in mark.message) == (link == "NULL")
    editor.apply("main.c", await editor.fix("main.c", 14))
    assert "no findings" in await editor.check("main.c")

    ring = 'if (getenv("RING"))\nhead->next->next->next = head;'
    await editor.check("main.c", source(LIST).replace("LINK", "head").replace("MORE", ring))
    offered = await editor.actions("main.c", 15, only=["quickfix"])
    assert not any(getattr(each, "edit", None) for each in offered)


@pytest.mark.parametrize(("name", "weak"), [("main.cpp", "weak_ptr"), ("src/main.rs", "`Weak`")])
def test_a_cycle_of_counted_pointers(project, name, weak):
    project.write(name, CYCLES[name])
    if name.endswith(".rs"):
        require("cargo")
        project.write("Cargo.toml", '[package]\nname = "p"\nversion = "0.1.0"\nedition = "2021"\n')
    (leak,) = project.run(name).findings
    assert ("a cycle of" in leak["message"], weak in leak["advice"]) == (True, True)


def test_a_count_that_is_kept_up_otherwise_is_no_cycle(project):
    kept = "alignas(16) char room[16]; new (room) std::shared_ptr<Node>(a); *(long *)room = ((long *)room)[1] = 0;"
    project.write("main.cpp", CYCLES["main.cpp"].replace("a->next = a;", kept))
    (leak,) = project.run("main.cpp").findings
    assert "cycle" not in leak["message"]


def test_a_file_that_the_program_holds_to_its_end_is_no_warning(project):
    opens = 'FILE *log;\nint main(void) { log = fopen("/dev/null", "w"); }'
    project.write("main.c", f"#include <stdio.h>\n{opens}".replace("log", "kept"))
    ran = project.run("main.c")
    assert (ran.code, ran.findings[0]["message"]) == (0, "Opens 1 file and never calls `fclose`")


async def test_advice_is_in_the_language_of_the_file(editor):
    require("gfortran")
    await editor.start()
    loses = "real, pointer :: a(:)\nallocate(a(9))\nnullify(a)\n"
    await editor.check("main.f90", f"program p\n{loses}end\n")
    hover = await editor.hover("main.f90", 3)
    assert ("`deallocate`" in hover, "unique_ptr" in hover) == (True, False)
