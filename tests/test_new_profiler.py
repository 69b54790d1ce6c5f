"""The folder that CONTRIBUTING.md shows is all that a new profiler needs."""

import json
import re
import shutil

import pytest

from support.editor import another_editor
from support.project import CLEAN, REPOSITORY


@pytest.fixture
def with_lackey(tmp_path, monkeypatch):
    package = tmp_path / "extended/valgrind_lsp"
    shutil.copytree(REPOSITORY / "server/valgrind_lsp", package)
    shutil.copytree(REPOSITORY / "examples/new-profiler", package / "tools", dirs_exist_ok=True)
    monkeypatch.setenv("PYTHONPATH", str(package.parent))


def test_on_the_command_line(project, with_lackey):
    project.write("main.c", CLEAN)
    ran = project.run("--tool", "lackey", "main.c", "--keep-reports", "kept")
    (log,) = (project.root / "kept").iterdir()
    count = re.search(r"guest instrs: +([\d,]+)", log.read_text())[1]
    assert (ran.code, json.loads(ran.out)["totals"]) == (
        0,
        {"instructions": int(count.replace(",", ""))},
    )
    stored = project.write("result.json", ran.out)
    for report in (log, stored):
        assert f"Executed  {count} instructions" in project.cli("show", report).out
    assert f"<small>{count} instructions" in project.cli("show", stored, "--format", "html").out


async def test_in_the_editor(project, with_lackey):
    project.write("valgrind-lsp.toml", 'on_save = ["lackey"]\n')
    async with another_editor(project) as editor:
        outcome = await editor.check("main.c", CLEAN)
        (row,) = await editor.ask("tree", parent="totals")
    assert outcome == f"lackey on main.c: {row.description}"
