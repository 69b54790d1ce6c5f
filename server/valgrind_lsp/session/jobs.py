"""Perform jobs one at a time, with progress, a transcript, and no failure left unreported."""

import asyncio
from collections.abc import Coroutine
from functools import partial

from valgrind_lsp.model.events import CommandStarted, Event, Output, Step
from valgrind_lsp.model.problem import Cancelled, as_problem
from valgrind_lsp.run.tidying import cache_in_use, tidy_cache
from valgrind_lsp.session.editor import Editor, Progress
from valgrind_lsp.session.queue import Job, Queue
from valgrind_lsp.session.reporter import Reporter
from valgrind_lsp.session.results import Results
from valgrind_lsp.session.transcript import Transcript

_CANCELLED = "Cancelled"


class Jobs:
    def __init__(
        self,
        editor: Editor,
        results: Results,
        reporter: Reporter,
        ended: asyncio.Event,
        quiet_seconds: float,
    ) -> None:
        self._editor, self._results, self._reporter = editor, results, reporter
        self._background: set[asyncio.Task[None]] = set()
        self.queue = Queue(self._perform, quiet_seconds)
        self._ended = ended  # Set after each job.
        self.step: str | None = None  # What the running job is doing.

    def in_background(self, work: Coroutine[object, object, None]) -> None:
        """For work that may wait on the user, and so must hold up neither a request nor a job."""

        async def reporting_failure() -> None:
            try:
                await work
            except Exception as error:
                self._reporter.start()
                self._reporter.problem(as_problem(error))
                self._editor.redraw()

        task = asyncio.create_task(reporting_failure())
        self._background.add(task)
        task.add_done_callback(self._background.discard)

    async def close(self) -> None:
        self.queue.cancel_all()
        for task in self._background:
            task.cancel()
        await self.queue.until_idle()

    async def _perform(self, job: Job) -> None:
        transcript = Transcript(self._editor)
        async with self._editor.show_progress("Valgrind", job.cancel) as progress:
            self._reporter.start()
            self.step = "Starting"
            with cache_in_use(), job.listening(partial(self._hear, progress, transcript)):
                async with job.runner.hurrying():
                    progress.outcome = await self._outcome_of(job)
            transcript.close()
            job.saves, job.displaced, self.step = {}, {}, None
            self._results.end_streams()
            self._ended.set()
            self._editor.redraw(costs=any(e.result.has_costs for _, e in self._results.finished()))

        self.in_background(asyncio.to_thread(tidy_cache))

    async def _outcome_of(self, job: Job) -> str:
        try:
            return _CANCELLED if job.cancelled else await job.work(job)
        except Cancelled:
            return _CANCELLED
        except Exception as error:
            return self._reporter.failure(as_problem(error), job)

    def _hear(self, progress: Progress, transcript: Transcript, event: Event) -> None:
        if isinstance(event, Step):
            self.step = event.message
            progress.report(event.message)
            self._editor.redraw()
        elif isinstance(event, CommandStarted | Output):
            transcript.take(event)
