"""Run tests side by side, within the machine's means and the rules of their runner."""

import asyncio
import os
import re
from collections.abc import Awaitable, Callable, Collection, Sequence
from pathlib import Path

from valgrind_lsp.targets.target import TestRun

SPARE_BYTES = 512 * 1024**2  # No further test starts with less memory than this free.


def cores() -> int:
    return len(os.sched_getaffinity(0))


async def run_side_by_side(
    tests: Sequence[TestRun],
    jobs: int,
    run: Callable[[TestRun], Awaitable[None]],
    is_stopping: Callable[[], bool],
) -> None:
    """Each starts as soon as it may, the earlier ones first."""
    waiting, running = list(tests), dict[asyncio.Future[None], TestRun]()
    try:
        while running or (waiting and not is_stopping()):
            while not is_stopping() and (test := _next(waiting, running.values(), jobs)):
                waiting.remove(test)
                running[asyncio.ensure_future(run(test))] = test
            finished, _ = await asyncio.wait(running, return_when=asyncio.FIRST_COMPLETED)
            for task in finished:
                del running[task]
                task.result()
    finally:
        for task in running:
            task.cancel()
        await asyncio.gather(*running, return_exceptions=True)


def _next(waiting: Sequence[TestRun], running: Collection[TestRun], jobs: int) -> TestRun | None:
    unfinished = {test.name for test in (*waiting, *running)}
    ready = (test for test in waiting if unfinished.isdisjoint(test.rules.after))
    if not running:  # Tests that wait for one another must not wait for ever.
        return next(ready, waiting[0] if waiting else None)
    free = jobs - sum(test.rules.processors for test in running)
    if free <= 0 or any(test.rules.is_serial for test in running) or _is_memory_short():
        return None
    held = {lock for test in running for lock in test.rules.locks}
    fitting = (t for t in ready if t.rules.processors <= free and not t.rules.is_serial)
    return next((test for test in fitting if held.isdisjoint(test.rules.locks)), None)


def _is_memory_short() -> bool:
    available = re.search(r"MemAvailable:\s*(\d+) kB", Path("/proc/meminfo").read_text())
    return available is not None and int(available[1]) * 1024 < SPARE_BYTES
