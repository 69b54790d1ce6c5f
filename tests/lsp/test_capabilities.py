import asyncio
import json
import re
import subprocess

from lsprotocol import types
from pygls.protocol import default_converter
from pytest_lsp import client_capabilities

from support.manual import DOCS
from support.project import COMMAND, PATIENCE_SECONDS, source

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
    assert "allocated here (a_[1].c:3); freed here (a_[1].c:4)" in diagnostic.message
    assert [r.location.range.start.line for r in diagnostic.related_information] == [2, 3]
    hover = await editor.hover("a_[1].c", 5)
    assert "\n\n2. Freed here · main a_[1].c:4\n\n    free(count);\n" in hover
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
    documented = re.findall(r"## `(.*)`", (DOCS / "reference/lsp-commands.md").read_text())
    assert set(offered) == set(documented)
    for name in offered:  # An unknown one would be an error.
        assert await editor.command(name.removeprefix("valgrind-lsp.")) is None


MISMATCHED = source("""
    int main() {
        int *numbers = new int[4];
        delete numbers;
    }
""")


async def test_a_client_without_action_literals_gets_fixes_only_if_it_applies_edits(editor):
    edits = []

    @editor.client.feature(types.WORKSPACE_APPLY_EDIT)
    def apply_edit(params):
        edits.append(params)
        return types.ApplyWorkspaceEditResult(applied=True)

    workspace = types.WorkspaceClientCapabilities(apply_edit=True)
    await editor.start(capabilities=types.ClientCapabilities(workspace=workspace))
    editor.save("main.cpp", MISMATCHED)
    await editor.until(lambda: "memcheck on main.cpp: 1 error" in editor.log)
    async with asyncio.timeout(PATIENCE_SECONDS):
        while "delete[]" not in str(actions := await editor.actions("main.cpp", 3)):
            await asyncio.sleep(0.1)  # It is proved once the save has ended.
    assert {type(action) for action in actions} == {types.Command}
    (fix,) = (action for action in actions if "delete[]" in action.title)
    await editor.command(fix.command.removeprefix("valgrind-lsp."), **fix.arguments[0])
    editor.apply("main.cpp", (await editor.until(lambda: edits))[0])
    assert "delete[] numbers;" in editor.buffers["main.cpp"]


async def test_a_client_that_takes_no_edits_is_offered_no_fix(editor):
    await editor.start(capabilities=types.ClientCapabilities())
    editor.save("main.cpp", MISMATCHED)
    await editor.until(lambda: "memcheck on main.cpp: 1 error" in editor.log)
    titles = [action.title for action in await editor.actions("main.cpp", 3, only=["quickfix"])]
    assert titles == ["Suppress this MismatchedFree"]


def with_newer_values(value):
    """Each list of the capabilities is a set of an enumeration's values."""
    if isinstance(value, dict):
        return {key: with_newer_values(each) for key, each in value.items()}
    if isinstance(value, list) and value:
        return [*value, 99 if isinstance(value[0], int) else "newer"]
    return value


def test_values_from_a_newer_protocol_are_accepted(project):
    known = default_converter().unstructure(client_capabilities("visual-studio-code"))
    capabilities = with_newer_values(known)
    capabilities["workspace"]["workspaceEdit"]["failureHandling"] = "newer"
    params = {"processId": None, "rootUri": None, "trace": "newer", "capabilities": capabilities}
    where = {"start": {"line": 0, "character": 0}, "end": {"line": 0, "character": 0}}
    theirs = {"range": where, "message": "From another server", "severity": 99, "tags": [99]}
    asked = {
        "textDocument": {"uri": (project.root / "main.c").as_uri()},
        "range": where,
        "context": {"diagnostics": [theirs], "triggerKind": 99},
    }
    with subprocess.Popen(COMMAND, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as server:

        def answer_to(method, params):
            body = json.dumps({"jsonrpc": "2.0", "id": method, "method": method, "params": params})
            server.stdin.write(f"Content-Length: {len(body)}\r\n\r\n{body}".encode())
            server.stdin.flush()
            headers = b"".join(iter(server.stdout.readline, b"\r\n"))
            return json.loads(server.stdout.read(int(re.search(rb"Length: (\d+)", headers)[1])))

        assert answer_to("initialize", params)["result"]["capabilities"]["hoverProvider"]
        actions = answer_to("textDocument/codeAction", asked)["result"]
        assert "Valgrind: Check memory" in [action["title"] for action in actions]
