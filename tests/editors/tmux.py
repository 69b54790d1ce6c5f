"""A terminal program on a real screen, which tmux keeps for us to type at and read."""

import os
import re
import subprocess
import sys
import tempfile
import time
from contextlib import contextmanager
from pathlib import Path

from support.programs import require
from support.project import PATIENCE_SECONDS, REPOSITORY

EDITORS = REPOSITORY / ".tools/terminal-editors/bin"

_POLL_SECONDS = 0.05


class Screen:
    def __init__(self, folder):
        self.folder = folder  # Private, and short enough for the path of a socket.
        self._tmux = [require("tmux"), "-S", folder / "tmux", "-f", os.devnull, "-u"]

    def start(self, command, cwd, size=(120, 40), env=None, programs=()):
        """`programs` are folders to search first. The server is beside this Python."""
        search = [*programs, Path(sys.executable).parent, os.environ["PATH"]]
        environment = {
            **os.environ,
            "PATH": os.pathsep.join(map(str, search)),
            "LC_ALL": "C.UTF-8",
            "XDG_CONFIG_HOME": str(self.folder / "config"),
            "XDG_DATA_HOME": str(self.folder / "data"),
            **(env or {}),
        }
        width, height = map(str, size)
        session = ["new-session", "-d", "-x", width, "-y", height, "--", *command]
        subprocess.run([*self._tmux, *session], cwd=cwd, env=environment, check=True)

    def close(self):
        subprocess.run([*self._tmux, "kill-server"], stderr=subprocess.DEVNULL)

    def press(self, *keys):
        self._ask("send-keys", *keys)

    def type(self, text):
        self._ask("send-keys", "-l", "--", text)

    def enter(self, line):
        self.type(line)
        self.press("Enter")

    def text(self, coloured=False):
        return self._ask("capture-pane", "-p", *(["-e", "-N"] if coloured else []))

    def until(self, condition, what="the condition"):
        deadline = time.monotonic() + PATIENCE_SECONDS
        while not (value := condition()):
            assert time.monotonic() < deadline, f"Gave up waiting for {what}:\n{self.text()}"
            time.sleep(_POLL_SECONDS)
        return value

    def shows(self, pattern):
        return re.search(pattern, self.text(), re.MULTILINE)

    def see(self, pattern):
        return self.until(lambda: self.shows(pattern), repr(pattern))

    def see_no(self, pattern):
        self.until(lambda: not self.shows(pattern), f"{pattern!r} to go")

    def _ask(self, *words):
        return subprocess.check_output([*self._tmux, *words], encoding="utf-8")


@contextmanager
def opened(kind=Screen):
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as folder:
        screen = kind(Path(folder))
        try:
            yield screen
        finally:
            screen.close()
