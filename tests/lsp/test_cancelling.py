"""A request that the editor cancels before its turn is dropped."""

import asyncio

import pytest
from lsprotocol import types
from pygls.exceptions import JsonRpcRequestCancelled

from support.project import LEAK


async def test_a_cancelled_request_is_not_worked_on(editor, monkeypatch):
    await editor.start()
    await editor.check("main.c", LEAK)
    protocol, sent = editor.client.protocol, []
    clear = types.ExecuteCommandParams("valgrind-lsp.clear", [{}])
    hover = types.HoverParams(editor.document("main.c"), types.Position(2, 0))
    with monkeypatch.context() as patch:  # In one write, so that all arrive together.
        patch.setattr(protocol.writer, "write", sent.append)
        dropped = protocol.send_request("workspace/executeCommand", clear, msg_id="dropped")
        kept = protocol.send_request("textDocument/hover", hover)
        protocol.notify("$/cancelRequest", types.CancelParams("dropped"))
        protocol.notify("$/cancelRequest", types.CancelParams("never sent"))
    protocol.writer.write(b"".join(sent))
    with pytest.raises(JsonRpcRequestCancelled):
        await asyncio.wrap_future(dropped)
    assert "Definite leak" in (await asyncio.wrap_future(kept)).contents.value
    assert editor.diagnostics("main.c")
