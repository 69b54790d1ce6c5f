import re

import pytest

from support.project import CLEAN, LEAK, REPOSITORY

pytestmark = pytest.mark.editor

HELP = REPOSITORY / "editors/neovim/doc"
FOLDERS = "vim.tbl_map(function(c) return c.workspace_folders end, vim.lsp.get_clients({ name = 'valgrind' }))"


def test_one_server_takes_each_folder_but_never_climbs_into_a_shared_one(nvim, project):
    project.write("marked/valgrind-lsp.toml", "")
    project.write("marked/src/main.c", CLEAN)
    project.write("shared/valgrind-lsp.toml", "")
    project.write("shared/homework/main.c", LEAK)
    (project.root / "shared").chmod(0o777)
    nvim.open(project, "-o", "shared/homework/main.c", "marked/src/main.c")
    (folders,) = nvim.lua(FOLDERS)
    expected = [str(project.root / name) for name in ("marked", "shared/homework")]
    assert sorted(folder["name"] for folder in folders) == expected
    nvim.command("write")
    nvim.see("malloc.*Leaks 40 bytes")


def test_saving_the_configuration_checks_it(nvim, project):
    project.write("Cargo.toml", "")
    project.write("valgrind-lsp.toml", "on_sav = []\n")
    nvim.open(project, "Cargo.toml", servers=0, size=(250, 20))
    nvim.command("edit valgrind-lsp.toml")
    nvim.until(lambda: nvim.lua("#vim.lsp.get_clients({ bufnr = 0 })"), "the server")
    nvim.command("write")
    nvim.see(r"on_sav = \[\].*on_save")
    assert nvim.lua("vim.lsp.get_clients({ bufnr = vim.fn.bufnr('Cargo.toml') })") == []
    nvim.until(lambda: "Unknown key 'on_sav'" in nvim.lua("vim.v.errmsg"), "the complaint")
    nvim.clear_error()


def test_health_and_help(nvim, project):
    project.write("main.c", CLEAN)
    nvim.open(project, "main.c")
    nvim.command("checkhealth valgrind")
    nvim.see(r"OK Valgrind: valgrind-3")
    nvim.command("help valgrind")
    nvim.see("valgrind.txt")

    page = (HELP / "valgrind.txt").read_text()
    tags = [line.split("\t")[0] for line in (HELP / "tags").read_text().splitlines()]
    assert tags == sorted(re.findall(r"\*(\S+)\*", page)), "Run :helptags on the doc folder."
    manual = (REPOSITORY / "docs/reference/editors.md").read_text()
    for name in nvim.completions("Valgrind "):
        assert f":Valgrind {name}" in page
        assert f"`:Valgrind {name}" in manual


def test_a_missing_server_is_named_with_its_remedy(nvim, project):
    project.write("main.c", CLEAN)
    missing = "vim.lsp.config('valgrind', { cmd = { 'no-such-server' } })"
    nvim.open(project, "main.c", lua=missing, servers=1, size=(200, 30))
    nvim.command("Valgrind memory")
    nvim.see("no-such-server, is not installed.*pipx install")
    nvim.clear_error()
    nvim.command("checkhealth valgrind")
    nvim.see("ERROR The server, no-such-server")
