"""What an editor can ask for, and the one place where jobs are made and performed."""

import asyncio
import traceback
from collections.abc import Coroutine
from dataclasses import replace
from functools import partial
from pathlib import Path

from valgrind_lsp.model.events import Event, Interim, Step
from valgrind_lsp.model.finding import Severity
from valgrind_lsp.model.problem import Cancelled, Problem
from valgrind_lsp.model.result import Result
from valgrind_lsp.model.result import Status as RunStatus
from valgrind_lsp.pipeline.request import Request
from valgrind_lsp.pipeline.showing import show
from valgrind_lsp.run.process import Runner
from valgrind_lsp.session.consent import Consent
from valgrind_lsp.session.documents import Documents
from valgrind_lsp.session.editor import Editor, Progress
from valgrind_lsp.session.folders import Folders
from valgrind_lsp.session.marks import Mark, Marks
from valgrind_lsp.session.queue import Job, Queue
from valgrind_lsp.session.reporter import Reporter, warning_about
from valgrind_lsp.session.results import Entry, Key, Results
from valgrind_lsp.session.runs import Runs
from valgrind_lsp.session.settings import Settings
from valgrind_lsp.session.status import Status, status_of
from valgrind_lsp.session.transcript import Transcript
from valgrind_lsp.source.languages import is_code
from valgrind_lsp.targets.choosing import Candidates, candidates_containing, candidates_named
from valgrind_lsp.targets.lookup import targets_for_file
from valgrind_lsp.targets.target import Target
from valgrind_lsp.tools.tool import Tool
from valgrind_lsp.workspace.config import CONFIG_NAME
from valgrind_lsp.workspace.workspace import Workspace

QUIET_SECONDS = 1.0
MAX_CHOICES = 12

_NO_LIMIT = "Run without a time limit"


class Session:
    def __init__(self, editor: Editor, quiet_seconds: float = QUIET_SECONDS) -> None:
        self._editor = editor
        self.settings = Settings()
        self.folders = Folders()
        self.documents = Documents()
        self.results = Results()
        self.reporter = Reporter(editor)
        self._queue = Queue(self._perform, quiet_seconds)
        self.marks = Marks(self.results, self.documents, self._queue.awaits_run)
        self._consent = Consent(editor)
        self._runs = Runs(editor, self.results, self.reporter, self._offer)
        self._step: str | None = None
        self._background: set[asyncio.Task[None]] = set()

    def status(self, marks: list[Mark]) -> Status:
        stale = [self.marks.is_stale(entry.result) for _, entry in self.results.finished()]
        return status_of(self._step, self.reporter.outcome, marks, stale)

    def reread(self, path: Path) -> None:
        """The file on disk may have changed."""
        self.documents.seen_on_disk(path, Workspace(path.parent).read_source(path))

    async def saved(self, path: Path, *, automatic: bool) -> None:
        folder = self.folders.holding(path)
        try:
            allowed = folder and self._consent.known(folder, self.settings)
            if path.name == CONFIG_NAME:
                self._workspace(path)
            elif folder and allowed is not False and await self._candidates_on_save(path):
                if not allowed:
                    self._show_as_saved(path)
                if await self._consent.given(folder, self.settings, automatic=automatic):
                    job = Job("Valgrind", self._check_saves, {path: None}, automatic)
                    self._queue.add_save(job)
        except Problem as problem:
            self.reporter.start()
            self.reporter.problem(problem, on_save=True, automatic=automatic)
        self._show_as_saved(path)

    async def run(
        self, file: Path | None, name: str | None, tool: Tool, args: tuple[str, ...] | None
    ) -> None:
        if file is None and not self.folders.paths:
            raise Problem("There is no folder to look in. Open one, or name a file to run.")
        workspace = self._workspace(file or self._folder_with(name) / CONFIG_NAME)
        if file and not name and is_code(file):
            candidates = await candidates_containing(workspace, file)
        else:
            candidates = await candidates_named(workspace, name, workspace.root)
        if len(candidates.targets) > 1 and not candidates.needing:
            by_name = {target.name: target for target in candidates.targets[:MAX_CHOICES]}
            if (choice := await self._editor.ask("Run which program?", list(by_name))) is None:
                return
            candidates = Candidates([by_name[choice]])
        self._start(candidates, tool, replace(self._request(), args=args))

    def open(self, report: Path) -> None:
        async def work(job: Job, runner: Runner) -> str:
            runner.tell(Step(f"Reading {report.name}"))
            inside = self.folders.holding(report) or not self.folders.paths
            workspace = self._workspace(report if inside else self.folders.paths[0] / CONFIG_NAME)
            result = await show(workspace, [report])
            self.results.finish(Key(workspace.root, str(report), ""), Entry(result, report))
            return self.reporter.result(result, job)

        self._queue.add(Job("Valgrind", work))

    def cancel(self) -> None:
        self._queue.cancel_all()
        self._editor.redraw()

    def clear(self) -> None:
        self.results.drop(lambda *_: True)
        self.reporter.start()
        self.reporter.problems.clear()
        self._runs.forget()
        self._editor.redraw(costs=True)

    def forget(self) -> None:
        for folder in self.folders.paths:
            self._consent.forget(folder)
        self._runs.forget()

    async def close(self) -> None:
        self._queue.cancel_all()
        for task in self._background:
            task.cancel()
        await self._queue.until_idle()

    def in_background(self, work: Coroutine[object, object, None]) -> None:
        """For work that may wait on the user, and so must hold up neither a request nor a job."""

        async def reporting_failure() -> None:
            try:
                await work
            except Exception as error:
                self.reporter.start()
                self.reporter.problem(self._as_problem(error))
                self._editor.redraw()

        task = asyncio.create_task(reporting_failure())
        self._background.add(task)
        task.add_done_callback(self._background.discard)

    def _show_as_saved(self, path: Path) -> None:
        self.reread(path)
        self._editor.redraw(costs=self.marks.costs(path) is not None)

    def _workspace(self, path: Path) -> Workspace:
        root = self.folders.root_of(path)
        self.reporter.problems.pop(root / CONFIG_NAME, None)
        return Workspace.at(root)

    def _folder_with(self, target: str | None) -> Path:
        def has_it(folder: Path) -> bool:
            return bool(target) and (
                (folder / str(target)).exists() or target in Workspace.at(folder).config.targets
            )

        return next(filter(has_it, self.folders.paths), self.folders.paths[0])

    def _request(self) -> Request:
        return Request(valgrind_path=self.settings.valgrind_path, streams=True)

    def _start(self, candidates: Candidates, tool: Tool, request: Request) -> None:
        work = partial(self._runs.for_command, candidates, tool, request)
        self._queue.add(Job("Valgrind", work))

    async def _candidates_on_save(self, path: Path) -> Candidates | None:
        targets = await targets_for_file(self._workspace(path), path)
        return Candidates(targets, path) if targets else None

    async def _check_saves(self, job: Job, runner: Runner) -> str:
        saves = [found for path in job.saves if (found := await self._candidates_on_save(path))]
        request = replace(self._request(), on_save=True)
        return await self._runs.for_saves(saves, request, job, runner)

    def _offer(self, target: Target, tool: Tool, result: Result) -> None:
        async def offer_no_limit(question: str) -> None:
            if await self._editor.ask(question, [_NO_LIMIT]) == _NO_LIMIT:
                self._start(Candidates([target]), tool, self._request())

        warning = warning_about(result)
        if warning and self.reporter.is_news(target.name, warning):
            if result.status is RunStatus.TIMED_OUT:
                self.in_background(offer_no_limit(f"{warning} Saves will now skip {tool.name}."))
            else:
                self._editor.tell(warning, Severity.WARNING)

    async def _perform(self, job: Job) -> None:
        transcript = Transcript(self._editor)
        async with self._editor.show_progress(job.title, job.cancel) as progress:
            self.reporter.start()
            self._step = "Starting"
            job.runner = Runner(
                partial(self._hear, progress, transcript), background=bool(job.saves)
            )
            try:
                if job.cancelled:
                    raise Cancelled
                progress.outcome = await job.work(job, job.runner)
            except Cancelled:
                progress.outcome = "Cancelled"
            except Exception as error:
                progress.outcome = self.reporter.problem(
                    self._as_problem(error), on_save=bool(job.saves), automatic=job.automatic
                )
            transcript.close()
            job.saves, self._step = {}, None
            self.results.end_streams()
            self._editor.redraw(costs=any(e.result.profile for _, e in self.results.finished()))

    def _hear(self, progress: Progress, transcript: Transcript, event: Event) -> None:
        if isinstance(event, Step):
            self._step = event.message
            progress.report(event.message)
            self._editor.redraw()
        elif isinstance(event, Interim):
            self._runs.stream(event)
        else:
            transcript.take(event)

    def _as_problem(self, error: Exception) -> Problem:
        if isinstance(error, Problem):
            return error
        if isinstance(error, OSError):
            return Problem(f"{error.strerror or error}: {error.filename or 'a file of this run'}.")
        self._editor.log("".join(traceback.format_exception(error)), Severity.ERROR)
        return Problem(f"valgrind-lsp has a bug: {error!r}. Its log has the details.")
