import pytest

from valgrind_lsp.model.problem import Problem
from valgrind_lsp.workspace.config import load_config
from valgrind_lsp.workspace.workspace import Workspace, find_root


@pytest.mark.parametrize(
    ("text", "line", "words"),
    [
        ("on_save = [\n\n[options]\n", 3, "not valid TOML"),
        ('# on_save\non_save = ["memchek"]', 2, "a list of the tools"),
        ('[targets.a]\nprogram = "a"\n[targets.b]\nprogram = 3', 4, "Bad value for `program`"),
        ("\n[targets.a]\ntimeout = 3", 2, "needs a `program`"),
        ('[defaults]\nargs = "\'open"', 2, "No closing quotation"),
        ('cflags = ["-g"]', 1, "belongs under [defaults]"),
        ("[options]\nreachable_leak = true", 2, "Did you mean `reachable_leaks`?"),
        ("targets.a = 3", 1, "must be a table"),
        ("defaults = 3\n[targets.a]", 1, "must be a table"),
        ("a = " + "[" * 5000, 1, "nested too deeply"),
        ("#" * 300_000, 1, "Larger than the limit"),
    ],
)
def test_a_fault_is_reported_on_its_line(project, text, line, words):
    with pytest.raises(Problem) as caught:
        load_config(project.write("valgrind-lsp.toml", text.encode()))
    assert words in caught.value.message
    assert caught.value.location.line == line


def test_a_file_as_windows_saves_it_reads_the_same(project):
    text = '[targets."café"]\nprogram = "a b"\n'
    saved = b"\xef\xbb\xbf" + text.replace("\n", "\r\n").encode()
    assert load_config(project.write("a", saved)) == load_config(project.write("b", text))


def test_the_search_for_a_root_stops_at_a_folder_that_everyone_can_write(project):
    project.write("valgrind-lsp.toml", "")
    start = project.write("mine/src/x.c", "").parent
    assert find_root(start) == project.root
    project.root.chmod(0o777)
    assert find_root(start) == start


def test_source_is_not_read_through_a_link_out_of_the_workspace(project):
    project.write("../secret.c", "secret")
    (project.root / "link.c").symlink_to("../secret.c")
    assert Workspace(project.root).read_source(project.root / "link.c") is None
