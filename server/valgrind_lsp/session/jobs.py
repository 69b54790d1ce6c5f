"""Perform jobs one at a time, with progress, a transcript, and no failure left unreported."""

import asyncio
from collections.abc import Callable, Coroutine
from functools import partial

from valgrind_lsp.model.events import CommandStarted, Event, Output, Step
from valgrind_lsp.model.problem import Cancelled, as_problem
from valgrind_lsp.run.process import Runner
from valgrind_lsp.session.editor import Editor, Progress
from valgrind_lsp.session.queue import Job, Queue
from valgrind_lsp.session.reporter import Reporter
from valgrind_lsp.session.results import Results
from valgrind_lsp.session.transcript import Transcript


class Jobs:
    def __init__(
        self, editor: Editor, results: Results, reporter: Reporter, quiet_seconds: float
    ) -> None:
        self._editor, self._results, self._reporter = editor, results, reporter
        self._background: set[asyncio.Task[None]] = set()
        self.queue = Queue(self._perform, quiet_seconds)
        self.after_each: list[Callable[[], None]] = []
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
            listener = partial(self._hear, job, progress, transcript)
            job.runner = Runner(listener, background=bool(job.saves))
            try:
                if job.cancelled:
                    raise Cancelled
                progress.outcome = await job.work(job, job.runner)
            except Cancelled:
                progress.outcome = "Cancelled"
            except Exception as error:
                progress.outcome = self._reporter.problem(
                    as_problem(error), on_save=bool(job.saves), automatic=job.automatic
                )
            transcript.close()
            job.saves, job.displaced, self.step = {}, {}, None
            self._results.end_streams()
            for callback in self.after_each:
                callback()
            self._editor.redraw(costs=any(e.result.has_costs for _, e in self._results.finished()))

    def _hear(self, job: Job, progress: Progress, transcript: Transcript, event: Event) -> None:
        if isinstance(event, Step):
            self.step = event.message
            progress.report(event.message)
            self._editor.redraw()
        elif isinstance(event, CommandStarted | Output):
            transcript.take(event)
        for listener in job.listeners:
            listener(event)
