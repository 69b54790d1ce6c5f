import re
from pathlib import Path

from lsprotocol import types

from support.project import source

DOCS = Path(__file__).parents[2] / "docs"
AFTER_FREE = source("""
    #include <stdlib.h>
    int main(void) {
        int *count = malloc(sizeof *count);
        free(count);
        *count = 1;
    }
""")


async def test_a_client_with_no_capabilities_gets_the_whole_story_as_plain_text(editor):
    await editor.start(capabilities=types.ClientCapabilities())
    editor.save("a_[1].c", AFTER_FREE)
    await editor.until(lambda: "memcheck on a_[1].c: 1 error" in editor.log)
    (diagnostic,) = await editor.until(lambda: editor.diagnostics("a_[1].c"))
    assert "freed here (a_[1].c:4); allocated here (a_[1].c:3)" in diagnostic.message
    assert [r.location.range.start.line for r in diagnostic.related_information] == [3, 2]
    hover = await editor.hover("a_[1].c", 5)
    assert "\n\nFreed here\n\n  free" in hover
    assert "\n  main a_[1].c:4" in hover
    assert not any(markup in hover for markup in ("**", "`", "\\[", "file:"))

    await editor.command("run", uri=editor.uri("a_[1].c"), tool="cachegrind")
    await editor.until(lambda: "cachegrind on a_[1].c:" in editor.log)
    table = (await editor.hover("a_[1].c", 6)).split("\n\n")[1].split("\n")
    assert [row.split()[0] for row in table[:2]] == ["This", "Instructions"]
    assert "|" not in "".join(table)
    client = editor.client
    assert (client.progress_reports, client.refreshes) == ({}, [])


async def test_every_command_that_is_offered_has_a_handler(editor):
    offered = (await editor.start()).capabilities.execute_command_provider.commands
    documented = re.findall(r"`(valgrind-lsp\.\w+) \{", (DOCS / "server.md").read_text())
    assert set(offered) == set(documented)
    for name in offered:  # An unknown one would be an error.
        assert await editor.command(name.removeprefix("valgrind-lsp.")) is None
