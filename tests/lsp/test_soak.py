from lsprotocol import types
from pygls.lsp.server import LanguageServer

from support.editor import another_editor
from support.soak import footprint, footprint_at_rest, work
from valgrind_lsp.lsp.stdio import _Protocol


async def test_saves_edits_and_cancellations_leave_nothing_behind(project, tmp_path):
    """`benchmarks/soak.py` is the long version, which also weighs the server."""
    folders = [tmp_path / "cache", tmp_path / "temporary"]
    folders[1].mkdir()
    async with another_editor(project, ["env", f"TMPDIR={folders[1]}"]) as editor:
        before = await footprint_at_rest(editor, folders)
        await work(editor, range(2))

        def has_not_grown():
            now = footprint(editor.pid, folders)
            return now.descriptors <= before.descriptors and now.files <= before.files

        await editor.until(has_not_grown)
        assert footprint(editor.pid, folders).children == 1  # It forks the supervisors.


def test_a_notification_leaves_nothing_behind():
    protocol = LanguageServer("test", "1", protocol_cls=_Protocol).protocol
    for _ in range(3):  # pygls handles it as it does a keystroke, with a generator.
        protocol._handle_notification(types.SET_TRACE, types.SetTraceParams(types.TraceValue.Off))
    assert (protocol.trace, protocol._request_futures) == (types.TraceValue.Off, {})
