"""Helix, configured exactly as the manual says."""

import re

import pytest

from editors.tmux import EDITORS, opened
from support.programs import require
from support.project import REPOSITORY

pytestmark = pytest.mark.editor

PROGRAM = """
    #include <stdlib.h>
    int main(void) {
        char *volatile lost = malloc(40);
        for (volatile int i = 0; i < 99999; i++);
        lost = NULL;
    }
"""


@pytest.fixture
def helix(private_home, project):
    project.write("main.c", PROGRAM)
    page = (REPOSITORY / "docs/start/other-editors.md").read_text()
    with opened() as screen:
        settings, programs = screen.folder / "config/helix", screen.folder / "bin"
        settings.mkdir(parents=True)
        for name, text in re.findall(r"```toml\n# ~/.config/helix/(\S+)\n(.*?)```", page, re.S):
            (settings / name).write_text(text)
        programs.mkdir()
        (programs / "clangd").symlink_to(require("clangd-19"))
        screen.start([require("hx", EDITORS), "main.c"], project.root, programs=[programs])
        screen.see("malloc")
        yield screen


def test_actions_start_a_profile_and_give_consent_to_saves(helix):
    # Helix gives no sign that a server has started, and tells it of no earlier save.
    def is_offered():
        # Any key clears the last answer. Escape will not do: with the next key, it may read as Alt.
        helix.press("Space")
        helix.see("Perform code action")
        helix.see_no("No code actions|No configured")
        helix.press("a")
        return helix.see("Valgrind: Profile|No code actions|No configured")[0].startswith("V")

    helix.until(is_offered, "the server's actions")
    helix.see("Valgrind: Check memory.*\n.*Valgrind: Check threads.*\n.*Valgrind: Profile")
    helix.press("Down", "Down", "Enter")
    helix.see(r"on main.c: [\d,]+ instructions")

    helix.press("]", "Space")
    helix.see(r"i\+\+\); +\d+% · \S+ instructions")
    helix.enter(":write")
    helix.see("To check each save, choose the code action")
    helix.press("Space", "a")
    helix.see("Valgrind: Profile.*\n.*Valgrind: Run on save")  # The message names the action too.
    helix.press("Down", "Down", "Down", "Enter")
    helix.see(r"malloc\(40\); +Leaks 40 bytes")
