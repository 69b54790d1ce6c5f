"""Follow the Start pages and the Guides as a reader would. CONTRIBUTING.md has the conventions."""

import os
import re
import shlex
import shutil
import socket
import sys
from pathlib import Path

import pytest

from support.manual import DOCS, blocks
from support.mpi import MPI_VARIABLES
from support.programs import require
from support.project import REPOSITORY, example

STARTS, GUIDES = (sorted(DOCS.glob(f"{folder}/*.md")) for folder in ("start", "guides"))
WITH_COMMANDS = [page for page in STARTS + GUIDES if "console" in dict(blocks(page))]
NEEDS = {"ci": ["cmake"], "cluster": ["mpicc", "mpirun"]}
CANNOT_RUN = ("sudo apt-get ", "pipx ", "make vsix", "code --install", "mkdir ", "ln ", "sbatch ")


class Reader:
    def __init__(self, project):
        self.project, self.folder = project, Path()

    def type(self, session):
        for command, shown in re.findall(r"^\$ (.*)\n((?:[^$].*\n)*)", session, re.MULTILINE):
            program, *words = shlex.split(command, comments=True)
            if program == "cd":
                self.folder /= words[0]
                continue
            assert program == "valgrind-lsp"
            ran = self.project.cli(*words, cwd=self.folder)
            printed, status = ran.err + ran.out, re.search(r"# exits with (\d)$", command)
            assert ran.code == (int(status[1]) if status else 0), f"{command}\n{printed}"
            assert lines_not_printed(shown, printed) == [], f"{command}\n{printed}"
            if "--output" in words:
                output = self.folder / words[words.index("--output") + 1]
                assert self.project.read(output), command

    def edit(self, diff):
        head, *lines = diff.splitlines(keepends=True)
        name = self.folder / head.removeprefix("--- ").strip()
        old, new = ("".join(line[1:] for line in lines if line[0] != sign) for sign in "+-")
        text = self.project.read(name)
        assert text.count(old) == 1, diff
        self.project.write(name, text.replace(old, new))


def lines_not_printed(shown, printed):
    lines = [" ".join(line.split()) for line in printed.splitlines()]
    missing = []
    for wanted in shown.splitlines():
        pattern = ".*".join(map(re.escape, " ".join(wanted.split()).split("...")))
        if not any(re.fullmatch(pattern, line) for line in lines):
            missing.append(wanted)
    return missing


def test_a_shown_line_has_to_match_a_whole_printed_one():
    shown = "a  ... c\na b\nb...\n"
    assert lines_not_printed(shown, "first\n  a b c\n") == ["a b", "b..."]


@pytest.mark.parametrize("page", WITH_COMMANDS, ids=lambda page: page.stem)
def test_the_commands_do_what_the_page_shows(page, project, monkeypatch):
    for program in NEEDS.get(page.stem, ()):
        require(program)
    with socket.create_server(("127.0.0.1", 0)) as free:
        monkeypatch.setenv("ECHO_PORT", str(free.getsockname()[1]))
    for name, value in MPI_VARIABLES.items():
        monkeypatch.setenv(name, value)
    monkeypatch.setenv("PATH", str(Path(sys.executable).parent), os.pathsep)  # It has setuptools.
    shutil.copytree(REPOSITORY / "examples", project.root / "examples")
    project.tool("git", "init")

    reader = Reader(project)
    for language, text in blocks(page):
        if language == "console":
            reader.type(text)
        elif language == "diff":
            reader.edit(text)


def test_the_suppression_that_is_shown_hides_the_leak(project):
    project.write("examples/leak.c", example("leak.c"))
    project.write("valgrind.supp", dict(blocks(DOCS / "guides/leak.md"))["text"])
    project.tool("git", "init")
    ran = project.run("examples/leak.c")
    assert (ran.code, ran.json["suppressed"]) == (0, 3), ran.brief


def test_only_commands_that_cannot_run_here_are_left_out():
    pages = [block for page in STARTS + GUIDES for block in blocks(page)]
    lines = [line for language, text in pages if language == "sh" for line in text.splitlines()]
    assert [line for line in lines if not line.startswith(CANNOT_RUN)] == []
    assert set(GUIDES) <= set(WITH_COMMANDS)


async def test_a_save_shows_the_leak_that_the_editors_pages_promise(editor):
    await editor.start()
    leaky = example("leak.c")
    await editor.check("leak.c", leaky)
    (leak,) = editor.diagnostics("leak.c")
    promise = rf'Line {leak.range.start.line + 1} gets a \w+: "{leak.message.splitlines()[0]}"'
    for name in ("vscode", "neovim", "other-editors"):
        page = (DOCS / f"start/{name}.md").read_text()
        assert re.search(promise, page), name
        assert "Add `free(list->word);` before `free(list);`" in page

    await editor.check("leak.c", leaky.replace("free(list);", "free(list->word); free(list);"))
    assert editor.diagnostics("leak.c") == []
