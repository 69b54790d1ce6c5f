import pytest

from support.project import LEAK

FAULTS = """
    #include <cstdlib>
    #include <cstring>
    #include <string>
    static void *helper() { return malloc(3); }
    static void chain() {
        void **volatile head = (void **)malloc(8);
        *head = malloc(9);
        head = nullptr;
    }
    int main() {
        void *volatile p = malloc(1);
        p = malloc(2);
        p = helper();
        p = strdup("text");
        char *block = new char[4];
        block[4] = 0;
        delete[] block;
        p = nullptr;
        chain();
    }
"""
ENTRY = (
    "{\n  known café\n  Memcheck:Leak\n  match-leak-kinds: definite\n  fun:malloc\n  fun:main\n}\n"
)
IDLE = "{\n  idle\n  Memcheck:Cond\n  fun:absent\n}\n"


async def suppress(editor, name, line):
    (action,) = [a for a in await editor.actions(name, line) if a.title.startswith("Suppress")]
    await editor.command("suppress", **action.arguments[0])
    await editor.settle()


async def test_a_suppression_made_in_the_editor_silences_exactly_its_finding(editor, project):
    await editor.start()
    await editor.check("main.cpp", FAULTS)
    left = editor.squiggles("main.cpp")
    assert len(left) == 6
    while left:
        await suppress(editor, "main.cpp", left.pop(len(left) // 2).line)
        assert editor.squiggles("main.cpp") == left
        outcome = await editor.check("main.cpp")
        assert editor.squiggles("main.cpp") == left
    assert "no findings, 7 suppressed" in outcome

    entries = project.read("valgrind.supp")
    assert "insert_a_suppression_name" not in entries
    assert "/" not in entries
    project.tool("c++", "-g", "main.cpp", "-o", "app")
    plain = ["valgrind", "--leak-check=full", "--error-exitcode=9", "--suppressions=valgrind.supp"]
    assert project.tool(*plain, "./app", check=False).returncode == 0


@pytest.mark.valgrind
async def test_an_entry_survives_moved_lines_and_keeps_the_files_line_endings(editor, project):
    project.write("valgrind-lsp.toml", 'suppressions = ["team.supp"]')
    project.write("team.supp", IDLE.replace("\n", "\r\n").rstrip().encode())
    await editor.start()
    await editor.check("main.c", LEAK)
    await suppress(editor, "main.c", 3)
    assert "1 suppressed" in await editor.check("main.c", "\n\n" + LEAK)
    assert "\n" not in project.read("team.supp").replace("\r\n", "")


async def test_an_entry_follows_its_line_and_never_takes_another(editor, project):
    def program(*sizes):
        leaks = "".join(f"lost = malloc({size});\n" for size in sizes)
        return f"#include <stdlib.h>\nint main(void) {{\nvoid *lost;\n{leaks}lost = 0;\n}}\n"

    async def leaked(*sizes):
        await editor.check("a é.c", program(*sizes))
        return [each.text for each in editor.squiggles("a é.c")]

    await editor.start()
    await leaked(1, 2)
    await suppress(editor, "a é.c", 5)
    written = project.read("valgrind.supp")
    assert await leaked(3, 1, 2) == ["malloc(3)", "malloc(1)"]
    assert await leaked(1, 4) == ["malloc(1)", "malloc(4)"]
    assert await leaked(1, 2, 2) == ["malloc(1)", "malloc(2)", "malloc(2)"]
    assert project.read("valgrind.supp") == written

    elsewhere = program(2).replace("int main", "void other") + "int main(void) { other(); }\n"
    await editor.check("a é.c", elsewhere)
    assert [each.text for each in editor.squiggles("a é.c")] == ["malloc(2)"]


@pytest.mark.valgrind
async def test_a_race_can_be_suppressed(editor):
    race = """
        #include <pthread.h>
        int n;
        void *add(void *unused) { n++; return unused; }
        int main(void) {
            pthread_t a, b;
            pthread_create(&a, 0, add, 0), pthread_create(&b, 0, add, 0);
            pthread_join(a, 0), pthread_join(b, 0);
        }
    """
    await editor.start()
    await editor.check("main.c", race)
    await suppress(editor, "main.c", 3)
    assert "helgrind on main.c: no findings, 2 suppressed" in await editor.check("main.c")


@pytest.mark.valgrind
def test_a_file_as_people_save_it_is_honoured_and_accounted_for(project):
    project.write("main.c", LEAK)
    text = f"\n# café\n{ENTRY}\n\n{IDLE}".replace("\n", "\r\n")
    project.write("valgrind.supp", b"\xef\xbb\xbf" + text.encode())
    ran = project.run("main.c")
    assert (ran.code, ran.json["suppressed"]) == (0, 1)
    assert [(u["name"], u["line"]) for u in ran.json["unused_suppressions"]] == [("idle", 12)]
    listing = project.cli("run", "--unused-suppressions", "main.c").out
    assert "valgrind.supp:12: `idle` matched nothing" in listing


@pytest.mark.parametrize(
    ("wrong", "right", "line"),
    [
        ("Memchek:Leak", "Memcheck:Leak", 3),
        ("malloc", "fun:malloc", 5),
        ("Memcheck:Leek\n  fun:x", "Memcheck:Leak\n  match-leak-kinds: definite", 3),
        ("", "}", 1),
    ],
)
def test_a_malformed_file_is_reported_on_its_line(project, wrong, right, line):
    project.write("main.c", LEAK)
    project.write("valgrind.supp", ENTRY.replace(right, wrong).replace("\n", "\r\n").encode())
    ran = project.run("main.c")
    assert ran.code == 2
    assert f"{project.root}/valgrind.supp:{line}: " in ran.err
