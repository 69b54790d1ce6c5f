"""Keep slow reading off the loop that answers the editor.

A thread would hold the interpreter lock, so large work goes to a process of its own. The work and
its answer are pickled into a memory file, which is the worker's standard input.
"""

import asyncio
import logging
import os
import pickle
import sys
import traceback
from collections.abc import Callable
from pathlib import Path
from typing import TypeVar

from valgrind_lsp.model.problem import Problem
from valgrind_lsp.system.process import Command, Runner

T = TypeVar("T")

LARGE_BYTES = 2 * 1024 * 1024  # Below this, starting a process costs more than the work.

_log = logging.getLogger(__name__)


async def offload(work: Callable[[], T], input_bytes: int, runner: Runner | None = None) -> T:
    """`work` must be picklable: a `functools.partial` of a module's function will do.

    Stopping `runner` ends large work, with `Cancelled`.
    """
    if input_bytes < LARGE_BYTES:
        return await asyncio.to_thread(work)
    with os.fdopen(os.memfd_create("work")) as memory:
        exchange = Path(f"/proc/self/fd/{memory.fileno()}")
        exchange.write_bytes(pickle.dumps(work))
        # -P and this folder keep the workspace off the import path.
        command = Command([sys.executable, "-P", "-m", __name__], Path("/"), stdin=memory.fileno())
        outcome = await (runner.aside() if runner else Runner()).run_to_end(command)
        if outcome.exit_code:
            _log.error("The worker exited with %d:\n%s", outcome.exit_code, outcome.output)
            cause = outcome.output.strip().rpartition("\n")[2] or "it was killed"
            raise Problem(f"The process that reads large files failed: {cause}.")
        answer: T | Exception = pickle.loads(exchange.read_bytes())
    if isinstance(answer, Exception):
        raise answer
    return answer


def _serve(exchange: Path) -> None:
    work = pickle.loads(exchange.read_bytes())
    try:
        answer = work()
    except (Problem, OSError) as problem:
        answer = problem
    except Exception as error:  # A bug of ours, which is then reported like any other.
        answer = RuntimeError(repr(error))
        answer.add_note(traceback.format_exc())
    exchange.write_bytes(pickle.dumps(answer))


if __name__ == "__main__":
    _serve(Path("/proc/self/fd/0"))
