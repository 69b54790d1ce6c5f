import pytest
from lsprotocol import types

from support.editor import Squiggle
from support.project import LEAK


async def test_a_mark_follows_edits_and_goes_stale_when_its_line_changes(editor):
    await editor.start()
    await editor.check("main.c", LEAK)
    editor.replace("main.c", "int main", "// one\n// two\nint main")
    await editor.settle()
    assert editor.squiggles("main.c") == [Squiggle(5, "Leak_DefinitelyLost", "malloc(40)")]
    assert editor.diagnostics("main.c")[0].severity == types.DiagnosticSeverity.Error
    assert "main.c#L5" in await editor.hover("main.c", 5)

    editor.replace("main.c", "40", "44")
    await editor.settle()
    (stale,) = editor.diagnostics("main.c")
    assert (stale.range.start.line, stale.severity) == (4, types.DiagnosticSeverity.Information)
    assert stale.message.startswith("Stale:")

    editor.replace("main.c", "44", "40")
    await editor.settle()
    assert editor.diagnostics("main.c")[0].severity == types.DiagnosticSeverity.Error


async def test_an_edit_made_during_the_run_moves_the_mark(editor):
    await editor.start()
    editor.save("main.c", LEAK)
    editor.replace("main.c", "#include", "\n#include")
    await editor.outcome(0)
    assert editor.squiggles("main.c") == [Squiggle(4, "Leak_DefinitelyLost", "malloc(40)")]


async def test_a_save_that_runs_nothing_makes_every_mark_stale(editor):
    await editor.start({"runOnSave": "never"})
    editor.open("main.c", LEAK)
    await editor.run("main.c")
    editor.save("main.c", LEAK.replace("lost = NULL", "free(lost)"))
    await editor.until(lambda: editor.diagnostics("main.c")[0].message.startswith("Stale:"))


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16"])
async def test_columns_hold_with_tabs_accents_crlf_and_form_feeds(editor, encoding):
    await editor.start(encoding=encoding)
    text = "#include <stdlib.h>\r\n\f/* \u2028 */\r\nint main(void) {\r\n"
    text += "\t/* é😀 */ char *volatile p = malloc(40);\r\n\tp = 0;\r\n}\r\n"
    await editor.check("main.c", text.encode())
    assert editor.squiggles("main.c") == [Squiggle(4, "Leak_DefinitelyLost", "malloc(40)")]


async def test_a_hover_explains_the_kind_and_keeps_names_as_text(editor):
    await editor.start()
    await editor.check("[x](y)_<b>.c", LEAK)
    hover = await editor.hover("[x](y)_<b>.c", 3)
    assert "**Fix:** Release what" in hover
    assert r"[\[x\](y)\_\<b\>.c:3](file://" in hover
    assert await editor.hover("[x](y)_<b>.c", 1) is None


@pytest.mark.parametrize(
    ("allocation", "wrong", "right"),
    [
        ("new int[4]", "delete p", "delete[] p"),
        ("new Box[2]", "delete p", "delete[] p"),
        ("new int", "std::free(p)", "delete p"),
        ("(int *)malloc(4)", "delete[] p", "free(p)"),
    ],
)
async def test_a_mismatched_release_has_a_fix_that_works(editor, allocation, wrong, right):
    await editor.start()
    text = f"#include <cstdlib>\nstruct Box {{ ~Box() {{}} }}; int main() {{\n  auto *p = {allocation};\n  {wrong};\n}}\n"
    await editor.check("main.cpp", text)
    fix, *_ = await editor.actions("main.cpp", 4, only=["quickfix"])
    editor.apply("main.cpp", fix)
    assert editor.buffers["main.cpp"] == text.replace(wrong, right)
    assert "no findings" in await editor.check("main.cpp")


async def test_a_file_that_changed_behind_the_editors_back_gets_a_fresh_mark(editor, project):
    await editor.start()
    editor.open("main.c", "int main(void) {}")
    await editor.settle()
    project.write("main.c", LEAK)
    editor.type("main.c", project.read("main.c"))
    await editor.run("main.c")
    assert editor.messages("main.c") == ["Leaks 40 bytes in 1 block"]


async def test_a_run_says_that_unsaved_changes_were_not_checked(editor):
    await editor.start()
    editor.open("main.c", "int main(void) {}")
    editor.type("main.c", LEAK)
    await editor.run("main.c")
    assert editor.pop_ups == ["The unsaved changes in main.c were not checked. Save first."]
