"""Perform queued jobs and background tasks, and leave no failure unreported."""

import asyncio
import logging
from collections.abc import AsyncIterator, Callable, Coroutine
from contextlib import asynccontextmanager, suppress
from functools import partial

from valgrind_lsp.model.events import CommandStarted, Event, Output, Step
from valgrind_lsp.model.problem import IN_THE_LOG, Cancelled, Problem, as_problem
from valgrind_lsp.session.editor import Editor, Progress
from valgrind_lsp.session.notifier import Notifier
from valgrind_lsp.session.queue import Job, Queue
from valgrind_lsp.session.transcript import Transcript
from valgrind_lsp.system.cache import cache_in_use, tidy_cache
from valgrind_lsp.system.process import Afterwards, Runner

_CANCELLED = "Cancelled"
_log = logging.getLogger(__name__)


class Scheduler:
    def __init__(
        self,
        editor: Editor,
        notifier: Notifier,
        before_job: Callable[[], None],
        after_job: Callable[[], None],
    ) -> None:
        self._editor, self._notifier = editor, notifier
        self._before_job, self._after_job = before_job, after_job
        self._background: set[asyncio.Task[None]] = set()
        self._afterwards: list[Afterwards] = []
        self.queue = Queue(self._perform)
        self.step: str | None = None  # What the running job is doing; None if there is no job.
        self._latest: Job | None = None  # The job that the status is about.

    def in_background(self, work: Coroutine[object, object, None]) -> asyncio.Task[None]:
        """For work that may wait on the user, and so must hold up neither a request nor a job."""

        async def guarded() -> None:
            with self._notifier.reporting_errors():
                await work

        task = asyncio.create_task(guarded())
        self._background.add(task)
        task.add_done_callback(self._background.discard)
        return task

    def afterwards(self, work: Afterwards) -> None:
        """It is done when the next job has ended."""
        self._afterwards.append(work)

    @asynccontextmanager
    async def waiting_for_user(self, job: Job) -> AsyncIterator[None]:
        """Other jobs run meanwhile, and the status is about them."""
        try:
            async with self.queue.letting_others_run(job):
                yield
        finally:
            if self._latest is not job:
                self._take_status(job, "Resuming")

    async def close(self) -> None:
        self.queue.cancel_all()
        self._after_job = lambda: None
        for task in self._background:
            task.cancel()
        await self.queue.cancel_and_wait(lambda _: True)

    async def _perform(self, job: Job) -> None:
        _log.info("Starting %s", job)
        self._before_job()
        transcript = Transcript(self._editor)
        with self._notifier.reporting_errors():
            async with self._editor.show_progress("Valgrind", job.cancellation.cancel) as progress:
                self._take_status(job, "Starting")
                job.listeners.append(partial(self._on_event, job, progress, transcript))
                progress.outcome = await self._outcome_of(job)
                job.listeners.clear()
                _log.info("The job ended: %s", progress.outcome)
                self._latest = self.step = None
                transcript.end_line()
                self._after_job()
        self.in_background(self._tidy_up())

    def _take_status(self, job: Job, step: str) -> None:
        self._notifier.reset()
        self._latest, self.step = job, step

    async def _tidy_up(self) -> None:
        # A newer save does not stop this work, or frequent saves would never let it finish.
        while self._afterwards:
            later = self._afterwards.pop(0)
            with cache_in_use(), suppress(Problem):
                await later.work(Runner(confinement=later.confinement, is_background=True))
        await asyncio.to_thread(tidy_cache)

    async def _outcome_of(self, job: Job) -> str:
        try:
            if job.is_cancelled:
                raise Cancelled
            return await job.run()
        except Cancelled:
            if job.cancellation.forced.is_set():  # By the user, and not by a newer save.
                self._notifier.cancelled()
            return _CANCELLED
        except Exception as error:
            return self._notifier.job_failed(as_problem(error, IN_THE_LOG), job)

    def _on_event(self, job: Job, progress: Progress, transcript: Transcript, event: Event) -> None:
        if isinstance(event, Step):
            if job is self._latest:
                self.step = event.message
            progress.report(event.message)
            self._editor.redraw()
        elif isinstance(event, CommandStarted | Output):
            transcript.take(event)
        elif isinstance(event, Afterwards):
            self.afterwards(event)
