import os
import signal
from pathlib import Path

from support.project import is_alive

FLOOD = 30_000


def flood_of_writes(project):
    """A log with one invalid write on each line of a function."""
    source = project.write("main.c", "int main(int n, char **p) {\n" + "p[n] = 0;\n" * FLOOD + "}")
    errors = (
        f"Invalid write of size 8\n   at 0x{line:X}: main ({source}:{line})\n\n"
        for line in range(2, FLOOD + 2)
    )
    text = "".join(["Memcheck, a memory error detector\n\n", *errors])
    text += f"ERROR SUMMARY: {FLOOD} errors from {FLOOD} contexts (suppressed: 0 from 0)"
    project.write("flood.log", "".join(f"==7== {line}\n" for line in text.split("\n")).encode())


async def test_thirty_thousand_distinct_errors(editor, project):
    flood_of_writes(project)
    await editor.start()
    assert "30,000 errors" in await editor.run("flood.log", "open")
    await editor.until(lambda: editor.diagnostics("main.c"))
    assert len(editor.diagnostics("main.c")) == 1000
    assert editor.messages("flood.log")[0].startswith("29,000 more findings not shown")


async def test_reading_a_large_report_can_be_cancelled(editor, project):
    def readers(pid):
        for child in Path(f"/proc/{pid}/task/{pid}/children").read_text().split():
            if b"system.worker" in Path(f"/proc/{child}/cmdline").read_bytes():
                yield int(child)
            else:
                yield from readers(child)

    flood_of_writes(project)
    await editor.start()
    await editor.command("open", uri=editor.uri("flood.log"))
    await editor.until(lambda: any(readers(editor.pid)))
    (reader,) = readers(editor.pid)
    os.kill(reader, signal.SIGSTOP)  # So that only the cancellation can end it.
    await editor.command("cancel")
    assert await editor.outcome(0) == "Cancelled"
    assert not is_alive(reader)


async def test_the_worst_of_a_flood_are_shown_with_a_count_of_the_rest(editor):
    leaks = [f"    lost = malloc({size});" for size in range(1, 1201)]
    lines = ["#include <stdlib.h>", "int main(void) {", "    char *volatile lost;", *leaks]
    await editor.start(plug_in=True)
    await editor.check("main.c", "\n".join([*lines, "    lost[1200] = 1;", "    lost = 0;", "}"]))
    write, *shown, rest = editor.diagnostics("main.c")
    assert write.code == "InvalidWrite"
    assert [int(d.message.split()[1].replace(",", "")) for d in shown] == [*range(1200, 201, -1)]
    assert rest.message.startswith("201 more findings not shown")
    assert rest.range.start.line == 1
    assert editor.client.private["valgrind/status"][-1].text == "1,201 findings"
    assert (await editor.ask("tree"))[0].description == "1,201"
    assert (await editor.ask("tree", parent="findings"))[-1].label == rest.message
    assert "201 more findings" in await editor.hover("main.c", 2)


async def test_a_librarys_flood_does_not_crowd_out_the_users_own(editor, project):
    leaks = "".join(f"    lost = malloc({size});\n" for size in range(100, 1200))
    start = "#include <stdlib.h>\nchar *volatile lost;\n"
    project.write("lib/flood.c", f"{start}__attribute__((constructor)) void f(void) {{\n{leaks}}}")
    project.write("main.c", "#include <stdlib.h>\nint main(void) {\n    return !malloc(1);\n}\n")
    project.write("valgrind-lsp.toml", 'third_party = ["lib/**"]')
    project.tool("cc", "-g", "-fno-builtin", "main.c", "lib/flood.c", "-o", "app")
    project.tool("valgrind", "--xml=yes", "--xml-file=app.xml", "./app")
    await editor.start()
    await editor.run("app.xml", "open")
    await editor.until(lambda: editor.diagnostics("app.xml"))
    assert editor.messages("main.c") == ["Leaks 1 byte in 1 block"]
    assert len(editor.diagnostics("lib/flood.c")) == 999
