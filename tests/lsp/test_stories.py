import re

from support.project import line_of, source

MOVED = source("""
    #include <stdlib.h>
    int main(void) {
        char *names = calloc(1, 8); /* ``` */
        char *name = names + 2;
        names = realloc(names, 64);
        int first = *name;
        free(names);
        return first * 0;
    }
""")
TIDY = source("""
    #include <stdlib.h>
    static char *kept;
    static void start(void) { kept = malloc(8); }
    static void finish(int count) {
        if (count > 5) {
            count = 1;
        }
        free(kept);
        kept = NULL;
    }
    int main(int argc, char **argv) {
        start();
        finish(argc);
    }
""")


async def test_a_hover_tells_the_steps_in_order_and_leaves_the_message_to_the_mark(editor):
    await editor.start()
    await editor.check("main.c", MOVED)
    editor.replace("main.c", "int main", "\nint main")
    hover = await editor.hover("main.c", 7)
    (message,) = editor.messages("main.c")
    assert message.startswith("'name' points into a block that 'realloc' moved at main.c:6.")
    assert "points into a block" not in hover
    steps = re.findall(r"\*\*(\d)\. .*#L(\d)\)\n\n(`{3,})c\n(.*)\n\3\n", hover)
    lines = editor.buffers["main.c"].split("\n")
    assert [(int(step), int(line), text) for step, line, _, text in steps] == [
        (step, line, lines[line - 1].strip()) for step, line in enumerate((4, 5, 6, 7), 1)
    ]


def test_the_command_line_tells_the_same_story(project):
    project.write("main.c", MOVED)
    out = project.cli("run", "main.c").out
    assert re.findall(r"(?m)^main\.c:(\d):\d+: note", out) == ["3", "4", "5"]
    assert "    5 |     names = realloc(names, 64);\n" in out
    assert "\nhelp: After `realloc`" in out


async def test_a_new_finding_says_so_and_leads_to_the_changes_that_ran(editor):
    def links():
        (leak,) = (d for d in editor.diagnostics("main.c") if d.code.startswith("Leak"))
        found = {r.location.range.start.line + 1: r.message for r in leak.related_information}
        return leak.message, {line: words for line, words in found.items() if "just" in words}

    await editor.start()
    await editor.check("main.c", TIDY)
    text = TIDY.replace("    free(kept);\n", "").replace("count = 1", "count = 2")
    text = text.replace("finish(argc)", "finish(argc + 1)")
    await editor.check("main.c", text)
    message, changes = links()
    assert message.startswith("New: ")
    assert changes == {
        line_of(text, "kept = NULL"): "'free(kept);' was just removed here",
        line_of(text, "argc + 1"): "just changed, and reached by this run",
    }
    assert "was just removed" in await editor.hover("main.c", 3)

    await editor.check("main.c", text.replace("argc + 1", "argc + 2"))
    assert links() == (message.removeprefix("New: "), {})


async def test_a_fix_is_offered_on_the_line_that_it_changes_in_any_file(editor, project):
    header = "struct Shape {\r\n    virtual int sides() { return 0; } // é\r\n};\r\n"
    project.write("shape.h", header.encode())
    editor_text = """
        #include <memory>
        #include <vector>
        #include "shape.h"
        struct Polygon : Shape { std::vector<int> corners{1, 2, 3}; };
        int main() {
            std::unique_ptr<Shape> shape = std::make_unique<Polygon>();
        }
    """
    await editor.start()
    await editor.check("main.cpp", editor_text)
    editor.open("shape.h")
    (fix,) = await editor.actions("shape.h", 2, only=["quickfix"])
    editor.replace("shape.h", "return 0", "return 1")
    assert not await editor.actions("shape.h", 2, only=["quickfix"])
    editor.type("shape.h", header)
    editor.apply("shape.h", fix)
    assert "{\r\n    virtual ~Shape() = default;\r\n    virtual int" in editor.buffers["shape.h"]
    assert "no findings" in await editor.check("shape.h")


async def test_a_finding_that_is_marked_on_its_cause_can_be_suppressed(editor, project):
    text = """
        #include <stdio.h>
        int main(void) {
            struct { char tag; long value; } record;
            record.tag = record.value = 1;
            FILE *file = fopen("/dev/null", "wb");
            fwrite(&record, sizeof record, 1, file);
            fclose(file);
        }
    """
    await editor.start()
    await editor.check("main.c", text)
    *_, suppress = await editor.actions("main.c", 6, only=["quickfix"])
    await editor.command("suppress", **suppress.arguments[0])
    await editor.until(lambda: not editor.diagnostics("main.c"))
    assert "src:main.c:7" in project.read("valgrind.supp")
    assert "no findings" in await editor.check("main.c")
