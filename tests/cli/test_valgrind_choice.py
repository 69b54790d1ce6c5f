"""Which Valgrind starts, and with what environment."""

import pytest

from support.programs import require
from support.project import LEAK


@pytest.mark.parametrize("launcher", ["", "env -i PATH=/usr/bin:/bin"])
def test_a_relative_valgrind_runs_with_the_users_debuginfod(project, launcher):
    log, urls = project.root / "log", (project.root / "symbols").as_uri()
    script = f'#!/bin/sh\necho "$DEBUGINFOD_URLS" >{log}\nexec {require("valgrind")} "$@"\n'
    project.write("tools/valgrind", script, executable=True)
    project.write("valgrind-lsp.toml", f"defaults.launcher = '{launcher}'" if launcher else "")
    project.write("src/main.c", LEAK)
    env = {"DEBUGINFOD_URLS": urls}
    for words, code in ((("run", "src/main.c"), 1), (("doctor",), 0)):
        log.write_text("")
        assert project.cli(*words, "--valgrind", "tools/valgrind", env=env).code == code
        assert log.read_text() == f"{urls}\n"


async def test_a_save_can_keep_the_symbols_that_debuginfod_fetches(editor, project):
    urls = (project.root / "symbols").as_uri()
    project.write("valgrind-lsp.toml", f"defaults.env.DEBUGINFOD_URLS = '{urls}'")
    program = """
        #include <stdlib.h>
        #include <unistd.h>
        #include <sys/stat.h>
        int main(void) { return chdir(getenv("DEBUGINFOD_CACHE_PATH")) || mkdir("id", 0700); }
    """
    await editor.start()
    assert "no findings" in await editor.check("main.c", program)
