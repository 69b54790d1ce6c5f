"""Run the product in a fork of a process that has loaded it, which saves up to a second.

A test that depends on how the process starts runs `COMMAND` itself, as the real editors do.
"""

import asyncio
import multiprocessing
import os
import socket
import sys
import tempfile
from multiprocessing import forkserver
from pathlib import Path
from unittest.mock import patch

_FORKS = multiprocessing.get_context("forkserver")
_FORKS.set_forkserver_preload(["support.preloaded"])


def _started(words, cwd, env, streams):
    # Before Python 3.12, the server of the forks does not get our import path.
    with patch.dict(os.environ, PYTHONPATH=str(Path(__file__).parents[1])):
        forkserver.ensure_running()
    process = _FORKS.Process(target=_main, args=(words, cwd, env, streams))
    process.start()
    return process


def forked(words, cwd, env, timeout):
    """The exit status, standard output and standard error."""
    with tempfile.TemporaryDirectory() as folder:
        out, err = Path(folder, "out"), Path(folder, "err")
        process = _started(words, cwd, env, (os.devnull, out, err))
        process.join(timeout)
        if process.exitcode is None:
            process.kill()
            raise TimeoutError(f"{words} never ended")
        return process.exitcode, *(file.read_text(errors="replace") for file in (out, err))


class ForkedServer:
    """The language server, with as much of asyncio's `Process` as an LSP client uses."""

    @classmethod
    async def start(cls, *_command, **_pipes):
        self = cls()
        (ours, theirs), (errors, their_errors) = socket.socketpair(), socket.socketpair()
        with theirs, their_errors:
            self._process = _started(
                [], Path.cwd(), dict(os.environ), (theirs, theirs, their_errors)
            )
        self.stdout, self.stdin = await asyncio.open_connection(sock=ours)
        self.stderr, self._unused_writer = await asyncio.open_connection(sock=errors)
        self.pid = self._process.pid
        self.kill, self.terminate = self._process.kill, self._process.terminate
        return self

    @property
    def returncode(self):
        return self._process.exitcode

    async def wait(self):
        while self.returncode is None:
            await asyncio.sleep(0.05)
        return self.returncode


def _main(words, cwd, env, streams):
    from valgrind_lsp.cli.main import main

    os.chdir(cwd)
    os.environ.clear()
    os.environ.update(env)
    for descriptor, each in enumerate(streams):
        is_socket = isinstance(each, socket.socket)
        os.dup2(each.fileno() if is_socket else os.open(each, os.O_RDWR | os.O_CREAT), descriptor)
    for each in streams:
        if isinstance(each, socket.socket):
            each.close()
    sys.stdin, sys.stdout, sys.stderr = os.fdopen(0), os.fdopen(1, "w"), os.fdopen(2, "w", 1)
    main(words, prog_name="valgrind-lsp")
