"""Run the command line in a fork of a process that has loaded it, which saves half a second.

A test that depends on how the process starts runs `COMMAND` itself.
"""

import multiprocessing
import os
import sys
import tempfile
from pathlib import Path

_LOADED = [
    "cli.main",
    "cli.run",
    "cli.doctor",
    "output.sarif",
    "output.html",
    "tools.profile.presenter",
]
_FORKS = multiprocessing.get_context("forkserver")
_FORKS.set_forkserver_preload([f"valgrind_lsp.{name}" for name in _LOADED])


def forked(words, cwd, env, timeout):
    """The exit status, standard output and standard error."""
    with tempfile.TemporaryDirectory() as folder:
        out, err = Path(folder, "out"), Path(folder, "err")
        process = _FORKS.Process(target=_main, args=(words, cwd, env, out, err))
        process.start()
        process.join(timeout)
        if process.exitcode is None:
            process.kill()
            raise TimeoutError(f"{words} never ended")
        return process.exitcode, *(file.read_text(errors="replace") for file in (out, err))


def _main(words, cwd, env, out, err):
    from valgrind_lsp.cli.main import main

    os.chdir(cwd)
    os.environ.clear()
    os.environ.update(env)
    for descriptor, path in enumerate((os.devnull, out, err)):
        os.dup2(os.open(path, os.O_RDWR | os.O_CREAT), descriptor)
    sys.stdin = os.fdopen(0)
    main(words, prog_name="valgrind-lsp")
