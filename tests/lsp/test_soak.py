from support.editor import another_editor
from support.soak import footprint, footprint_at_rest, work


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
        assert footprint(editor.pid, folders).children == 0
