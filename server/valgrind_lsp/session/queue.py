"""One job at a time. A save replaces earlier saves, but never a command of the user's.

A job that waits for the user gives up its turn meanwhile.
"""

import asyncio
from collections import deque
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager
from pathlib import Path

from valgrind_lsp.session.job import Job, SaveJob

DEBOUNCE_SECONDS = 1.0  # An automatic save waits this long, in case the user is still typing.


class Queue:
    def __init__(self, perform: Callable[[Job], Awaitable[None]]) -> None:
        self._perform = perform
        self._waiting: deque[Job] = deque()
        self._debounced: SaveJob | None = None
        self._running: Job | None = None
        self._turn = asyncio.Lock()
        self._started: dict[Job, asyncio.Event] = {}  # The event is set when the job ends.
        self._tasks: set[asyncio.Task[None]] = set()

    def add(self, job: Job) -> None:
        if not isinstance(job, SaveJob) or job.is_retry:
            self._append(job)
            return
        waits = job.automatic
        self._replace_earlier_saves(job)
        if waits:
            self._debounced = job
            asyncio.get_running_loop().call_later(DEBOUNCE_SECONDS, self._end_debounce, job)
        else:
            self._append(job)

    def will_check(self, path: Path) -> bool:
        return any(
            path in job.files or path in job.interrupted
            for job in (*self._waiting, self._running, self._debounced)
            if isinstance(job, SaveJob) and not job.cancelled
        )

    def cancel_all(self) -> None:
        self._waiting.clear()
        self._debounced = None
        for job in self._started:
            job.cancel()

    async def cancel_and_wait(self, unwanted: Callable[[Job], bool]) -> None:
        self._waiting = deque(job for job in self._waiting if not unwanted(job))
        ending = {job: ended for job, ended in self._started.items() if unwanted(job)}
        for job in ending:
            job.cancel()
        for ended in ending.values():
            await ended.wait()

    @asynccontextmanager
    async def letting_others_run(self) -> AsyncIterator[None]:
        """For the running job. It waits for its turn again before it goes on."""
        job, self._running = self._running, None
        self._turn.release()
        try:
            yield
        finally:
            await self._turn.acquire()
            self._running = job

    def _replace_earlier_saves(self, job: SaveJob) -> None:
        for earlier in (*self._waiting, self._debounced):
            if isinstance(earlier, SaveJob):
                job.absorb(earlier)
        self._waiting = deque(each for each in self._waiting if not isinstance(each, SaveJob))
        self._debounced = None
        running = self._running
        if isinstance(running, SaveJob) and running.files and not running.cancelled:
            if running.running_target is None:
                job.absorb(running)
            elif not running.is_retry:  # Its program may hang, so it is retried after this save.
                job.interrupted |= dict.fromkeys(running.files, running.running_target)
            running.supersede()

    def _end_debounce(self, job: SaveJob) -> None:
        if job is self._debounced:
            self._debounced = None
            self._append(job)

    def _append(self, job: Job) -> None:
        self._waiting.append(job)
        task = asyncio.create_task(self._perform_next())
        self._tasks.add(task)
        task.add_done_callback(self._tasks.discard)

    async def _perform_next(self) -> None:
        async with self._turn:
            if not self._waiting:  # It was replaced or cancelled.
                return
            job = self._running = self._waiting.popleft()
            self._started[job] = asyncio.Event()
            try:
                await self._perform(job)
            finally:
                self._running = None
                self._started.pop(job).set()
