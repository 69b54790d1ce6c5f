"""Real Neovim beside real clangd. Keys go through the terminal, as a user's do."""

import json
import os
import subprocess
from pathlib import Path

from editors.tmux import EDITORS, Screen
from support.programs import require
from support.project import PATIENCE_SECONDS, REPOSITORY

RUN_ON_SAVE = 'vim.lsp.config("valgrind", { settings = { valgrind = { runOnSave = "always" } } })'

_UNDERLINED = """vim.iter(vim.diagnostic.get(0))
    :filter(function(d) return d.source ~= "clang" end)
    :map(function(d)
        return vim.api.nvim_buf_get_text(0, d.lnum, d.col, d.end_lnum, d.end_col, {})[1]
    end):totable()"""


class Neovim(Screen):
    def __init__(self, folder):
        """TEST_NVIM names another Neovim to try."""
        super().__init__(folder)
        self._nvim = os.environ.get("TEST_NVIM") or require("nvim", EDITORS)
        self._clangd, self._socket = require("clangd-19"), None

    def open(self, project, *files, lua=RUN_ON_SAVE, size=(120, 40), servers=2):
        """`lua` adds to the user's configuration."""
        self._socket = self.folder / "nvim"
        init = Path(__file__).with_name("init.lua")
        command = [self._nvim, "--clean", "--listen", self._socket, "-u", init]
        env = {"PLUG_IN": str(REPOSITORY / "editors/neovim"), "CLANGD": str(self._clangd)}
        self.start([*command, "--cmd", f"lua do {lua} end", *files], project.root, size, env)
        self.see(r" \|$")
        self.until(lambda: self.lua("#vim.lsp.get_clients({ bufnr = 0 })") == servers, "servers")

    def command(self, line):
        self.enter(f":{line}")

    def lua(self, expression):
        quoted = f"vim.json.encode({expression})".replace("'", "''").replace("\n", " ")
        words = [self._nvim, "--clean", "--headless", "--server", self._socket, "--remote-expr"]
        answer = subprocess.check_output(
            [*words, f"luaeval('{quoted}')"], stdin=subprocess.DEVNULL, timeout=PATIENCE_SECONDS
        )
        return json.loads(answer)

    def see_status(self, text):
        self.see(rf"Valgrind: {text} \|$")

    def see_cursor_on(self, fragment):
        self.until(lambda: fragment in self.lua("vim.fn.getline('.')"), f"the cursor on {fragment}")

    def underlined(self):
        return self.lua(_UNDERLINED)

    def completions(self, line):
        return self.lua(f"vim.fn.getcompletion({json.dumps(line)}, 'cmdline')")

    def clear_error(self):
        """For an error that the test expected. Typed keys might be read only after it ends."""
        self.lua("vim.fn.execute([[let v:errmsg = '']])")

    def assert_untroubled(self):
        """An error in a callback is only printed, so nothing else would fail on it."""
        if self._socket is None:  # The test skipped before it opened anything.
            return
        assert not self.shows("Press ENTER"), self.text()
        assert (error := self.lua("vim.v.errmsg")) == "", error
