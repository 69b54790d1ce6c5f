from valgrind_lsp.system.sandbox import scratch
from valgrind_lsp.workspace.workspace import Workspace


def test_a_huge_tree_is_all_readable_through_few_links(project, tmp_path, monkeypatch):
    monkeypatch.setattr(scratch, "MAX_COPIED_ENTRIES", 22)
    monkeypatch.setattr(scratch, "MAX_LINKS", 10)
    names = [f"data/{folder}/{file}" for folder in range(20) for file in range(20)]
    for name in names:
        project.write(name, name)
    (project.root / "out").mkdir()
    made = scratch.make_scratch(Workspace(project.root), [project.root], tmp_path / "top", [])
    (copy,) = made.with_the_rest_linked().folders
    assert [(copy / name).read_text() for name in names] == names
    assert sum(not folder.is_symlink() for folder in (copy / "data").iterdir()) == 1
    assert not (copy / "out").is_symlink()
