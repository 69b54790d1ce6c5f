"""One build at a time in a workspace, however many editors and terminals share it."""

import asyncio
import fcntl
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from itertools import count

from valgrind_lsp.model.events import Step
from valgrind_lsp.model.problem import Cancelled
from valgrind_lsp.run.folders import cache_subfolder, locked
from valgrind_lsp.run.process import Runner
from valgrind_lsp.workspace.folders import digest
from valgrind_lsp.workspace.workspace import Workspace

_RETRY_SECONDS = 0.05


@asynccontextmanager
async def turn_to_build(workspace: Workspace, runner: Runner) -> AsyncIterator[None]:
    """Build systems take no lock, and would trust a file that another is still writing."""
    for tries in count():
        folder = cache_subfolder("turns", digest(workspace.root))
        with locked(folder, fcntl.LOCK_EX | fcntl.LOCK_NB) as is_ours:
            if is_ours:
                yield
                return
        if runner.is_stopping:
            raise Cancelled
        if not tries:
            runner.tell(Step(f"Waiting for another build in {workspace.root.name}"))
        await asyncio.sleep(_RETRY_SECONDS)
