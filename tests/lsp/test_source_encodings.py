import pytest


@pytest.mark.parametrize(
    ("encoding", "comment"),
    [("latin-1", "café© à"), ("shift_jis", "表示 ソース"), ("gbk", "内存泄漏")],
)
async def test_a_line_that_is_not_utf_8_is_stale_only_once_edited(
    editor, project, encoding, comment
):
    text = f"#include <stdlib.h>\nint main(void) {{\n    return !malloc(4); /* {comment} */\n}}\n"
    project.write("main.c", text.encode(encoding))
    project.tool("cc", "-g", "-fno-builtin", "main.c", "-o", "app")
    project.tool("valgrind", "--xml=yes", "--xml-file=app.xml", "./app")
    await editor.start()
    editor.open("main.c", "")
    project.write("main.c", text.encode(encoding))
    editor.type("main.c", text)
    await editor.run("app.xml", "open")
    await editor.until(lambda: editor.diagnostics("main.c"))
    assert editor.messages("main.c") == ["Leaks 4 bytes in 1 block"]
    editor.replace("main.c", "malloc(4)", "malloc(5)")
    await editor.until(lambda: editor.messages("main.c")[0].startswith("Stale"))
