import os
import time

from valgrind_lsp.workspace import memo
from valgrind_lsp.workspace.files import RealPaths, real_path, walk
from valgrind_lsp.workspace.memo import Memo, Stamp


def test_a_change_that_keeps_the_size_and_the_time_of_modification_is_seen(project):
    path = project.write("a.c", "one")
    text, before = Memo(lambda file: file.read_text(), most=1), path.stat()
    time.sleep(0.05)
    assert (text(path), text.is_current(path)) == ("one", True)
    path.write_text("two")
    os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))
    assert text(path) == "two"


def test_two_changes_within_a_tick_of_a_coarse_clock_are_both_seen(project, monkeypatch):
    this_second = Stamp(int(time.time()) * 10**9, 3, 1)
    monkeypatch.setattr(memo, "stamp_of", lambda _: this_second)
    text = Memo(lambda file: file.read_text(), most=1)
    assert text(project.write("a.c", "one")) == "one"
    assert text(project.write("a.c", "two")) == "two"


def test_real_paths_agree_with_the_system_through_links(project):
    project.write("one/deep/a.c", "")
    project.write("one/b.c", "")
    links = {"to-folder": "one/deep", "to-file.c": "one/b.c", "loop": "loop", "broken.c": "gone"}
    for name, target in links.items():
        (project.root / name).symlink_to(target)
    os.mkfifo(project.root / "pipe.c")
    names = ["to-folder/a.c", "to-folder/../b.c", "to-folder/..", "loop/a.c", "one/b.c/x", "pipe.c"]
    paths = RealPaths()
    for path in (project.root / name for name in (*links, *names)):
        assert paths.of(path) == real_path(path)
        assert paths.of_file(path) == (real_path(path) if path.is_file() else None)
    assert [names for _, _, names in walk(project.root)] == [["to-file.c"], ["b.c"], ["a.c"]]
