"""One job at a time. A save replaces earlier saves, but never a command of the user's.

A job that waits for the user gives up its turn meanwhile.
"""

import asyncio
from collections import deque
from collections.abc import AsyncIterator, Awaitable, Callable, Sequence
from contextlib import asynccontextmanager
from pathlib import Path
from typing import Any

from valgrind_lsp.model.events import Event, Listener
from valgrind_lsp.system.process import Cancellation

DEBOUNCE_SECONDS = 1.0  # An automatic save waits this long, in case the user is still typing.

Targets = set[tuple[Path, str]]  # Each by its workspace and its name.


class Job:
    """A command of the user's."""

    is_save = automatic = False  # An automatic save is the editor's own, so we raise no pop-up.

    def __init__(self, work: Callable[[Any], Awaitable[str]], root: Path | None) -> None:
        self._work = work  # It is given this job.
        self.root = root  # Of the workspace that it works in, once that is known.
        self.cancellation = Cancellation()
        self.listeners: list[Listener] = []
        self.is_over = asyncio.Event()  # It has ended, or was cancelled before its turn.
        self.sequel: Job | None = None  # It goes on with the work once the user has answered.

    def __str__(self) -> str:
        return f"a command in {self.root}"

    @property
    def is_cancelled(self) -> bool:
        return self.cancellation.requested.is_set()

    async def run(self) -> str:
        """Do the work, and return its outcome in one line."""
        return await self._work(self)

    def restarted(self) -> "Job":
        """A new job for the same work."""
        return Job(self._work, self.root)

    def tell(self, event: Event) -> None:
        for listener in self.listeners:
            listener(event)


class SaveJob(Job):
    is_save = True

    def __init__(
        self,
        check: Callable[["SaveJob"], Awaitable[str]],
        files: Sequence[Path],
        *,
        automatic: bool,
    ) -> None:
        super().__init__(check, None)
        self.files, self.automatic = list(files), automatic
        self.has_run = False  # Some program, which may hang.
        self.checked: Targets = set()
        self.unfinished: dict[Path, Targets] = {}  # For each file whose check has begun.
        self.interrupted: dict[Path, Targets] = {}  # What an earlier save left unfinished.
        self.is_retry = False
        self.follows_an_answer = False  # The user has not saved again.

    def __str__(self) -> str:
        return f"the check of {', '.join(map(str, self.files))}"

    async def run(self) -> str:
        try:
            return await super().run()
        finally:
            self.files, self.interrupted = [], {}  # They no longer wait for a check.

    def restarted(self) -> "SaveJob":
        again = SaveJob(self._work, self.files, automatic=self.automatic)
        again.follows_an_answer = True
        return again

    def absorb(self, earlier: "SaveJob") -> None:
        self.files += [file for file in earlier.files if file not in self.files]
        self.interrupted |= earlier.interrupted
        self.automatic &= earlier.automatic


class Queue:
    def __init__(self, perform: Callable[[Job], Awaitable[None]]) -> None:
        self._perform = perform
        self._waiting: deque[Job] = deque()
        self._debounced: SaveJob | None = None
        self._running: Job | None = None
        self._turn = asyncio.Lock()
        self._started: set[Job] = set()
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
            if isinstance(job, SaveJob) and not job.is_cancelled
        )

    def cancel_all(self) -> None:
        self._drop_waiting(lambda _: True)
        self._debounced = None
        for job in self._started:
            job.cancellation.cancel()

    async def cancel_and_wait(self, unwanted: Callable[[Job], bool]) -> None:
        self._drop_waiting(unwanted)
        ending = list(filter(unwanted, self._started))
        for job in ending:
            job.cancellation.cancel()
        for job in ending:
            await job.is_over.wait()

    @asynccontextmanager
    async def letting_others_run(self, job: Job) -> AsyncIterator[None]:
        """The job waits for its turn again before it goes on."""
        if self._running is not job:  # It has given up its turn already.
            yield
            return
        self._running = None
        self._turn.release()
        try:
            yield
        finally:
            await self._turn.acquire()
            self._running = job

    def _drop_waiting(self, unwanted: Callable[[Job], bool]) -> None:
        for job in list(filter(unwanted, self._waiting)):
            self._waiting.remove(job)
            job.is_over.set()

    def _replace_earlier_saves(self, job: SaveJob) -> None:
        for earlier in (*self._waiting, self._debounced):
            if isinstance(earlier, SaveJob):
                job.absorb(earlier)
        self._drop_waiting(lambda each: each.is_save)
        self._debounced = None
        running = self._running
        if isinstance(running, SaveJob) and running.files and not running.is_cancelled:
            if not running.has_run:
                job.absorb(running)
            elif not running.is_retry:  # Its program may hang, so it is retried after this save.
                job.files += [
                    f for f in running.files if f not in (*running.unfinished, *job.files)
                ]
                job.interrupted |= running.interrupted | running.unfinished
            running.cancellation.supersede()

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
            self._started.add(job)
            try:
                await self._perform(job)
            finally:
                self._running = None
                self._started.remove(job)
                job.is_over.set()
