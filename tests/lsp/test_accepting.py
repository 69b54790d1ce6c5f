"""The editor accepts today's findings, shows them as hints, and the command line agrees."""

import json

import pytest

from support.project import LEAK, source

OLD = source("""
    #include <stdlib.h>
    static void old(void) { char *volatile lost = malloc(4); lost = 0; }
    static int local(int at) { volatile int a[2] = {0}; return a[at]; }
    int main(void) {
        old();
        local(2);
    }
""")
NEW = OLD.replace("old();", "old();\n    malloc(9);")


def severities(editor, name="main.c"):
    marks = (each for each in editor.diagnostics(name) if each.code != "NotReached")
    return {each.range.start.line + 1: each.severity.name for each in marks}


async def test_only_the_next_finding_stands_out(editor, project):
    settings = b"\xef\xbb\xbf# Ours.\r\n[defaults]\r\ntimeout = 60\r\n"
    project.write("valgrind-lsp.toml", settings)
    await editor.start()
    await editor.check("main.c", OLD)
    await editor.command("acceptFindings")
    await editor.until(lambda: severities(editor) == {2: "Hint", 3: "Hint"})
    added = b'baseline = "valgrind-baseline.json"\r\n'
    assert (project.root / "valgrind-lsp.toml").read_bytes() == settings[:3] + added + settings[3:]
    assert json.loads(project.read("valgrind-baseline.json"))["tools"] == ["memcheck", "asan"]
    for tool in ("memory", "memcheck", "cachegrind"):
        assert project.run("--tool", tool, "main.c").code == 0

    assert "1 error, 1 accepted" in await editor.check("main.c", NEW)
    assert severities(editor) == {2: "Hint", 3: "Hint", 6: "Error"}
    ran = project.run("main.c")
    assert (ran.code, [f["line"] for f in ran.findings if f["state"] == "new"]) == (1, [6])

    (project.root / "valgrind-baseline.json").write_text("{")
    await editor.until(lambda: severities(editor)[2] == "Error")
    await editor.until(lambda: editor.diagnostics("valgrind-lsp.toml"))
    await editor.command("acceptFindings")
    assert (project.read("valgrind-baseline.json"), project.run("main.c").code) == ("{", 2)


async def test_what_is_not_on_show_stays_accepted_and_what_is_mended_goes(editor, project):
    project.write("valgrind-lsp.toml", 'baseline = "ci/known.json"\non_save = ["memcheck"]')
    await editor.start()
    for name, text in (("a/main.c", LEAK), ("b/main.c", LEAK), ("b/main.c", "int main(void) {}")):
        await editor.command("clear")
        await editor.check(name, text)
        await editor.command("acceptFindings")
    (kept,) = json.loads(project.read("ci/known.json"))["findings"]
    assert kept["path"].endswith("a/main.c")
    assert (project.run("a/main.c").code, project.run("b/main.c").json["fixed"]) == (0, [])


@pytest.mark.parametrize(
    ("before", "after", "code"),
    [
        ("get(a, 4);", "\n\nget(a, 4);", 0),
        ("get(a, 4);", "get(a, 4);\nfree(a); get(a, 0); a = 0;", 1),
        ("get(a, 4);", "free(a); get(a, 0); a = 0;", 1),
        ("get(a, 4);", "get(0, 0);", 1),
        ("malloc(8);", "a = (int *)a; malloc(8);", 0),
        ("malloc(8);", "calloc(1000, 8);", 1),
        ("get(a, 4);", "get(a, 4);\nint *b = calloc(2, 4); get(b, 2); free(b);", 1),
        ("char *name = malloc(8);", "char *label = malloc( 8 );", 0),
        ("int *b = malloc(4); if (b[0]) sink = 1; free(b);", "int c; if (c) sink = 1;", 1),
    ],
)
def test_an_accepted_finding_does_not_hide_another_in_its_place(project, before, after, code):
    text = """
        #include <stdlib.h>
        static volatile int sink;
        static void get(int *p, int i) { sink = p[i]; }
        int main(void) {
            int *a = calloc(4, 4);
            FAULT
            free(a);
        }
    """
    project.write("main.c", source(text).replace("FAULT", before))
    project.write("known.json", project.run("--tool", "memcheck", "main.c").out)
    project.write("main.c", source(text).replace("FAULT", after))
    ran = project.run("--tool", "memcheck", "--baseline", "known.json", "main.c")
    assert (ran.code, ran.findings[0]["state"]) == (code, "new" if code else "unchanged")
