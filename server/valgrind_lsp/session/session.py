"""The live state behind one editor, and what a save does to it."""

from dataclasses import replace
from pathlib import Path

from valgrind_lsp.model.problem import Problem
from valgrind_lsp.run.installation import find_valgrind
from valgrind_lsp.run.process import Runner
from valgrind_lsp.session.consent import Consent
from valgrind_lsp.session.context import Context
from valgrind_lsp.session.editor import Editor
from valgrind_lsp.session.marks import Mark, Marks
from valgrind_lsp.session.orders import Orders
from valgrind_lsp.session.queue import Job
from valgrind_lsp.session.runs import Runs
from valgrind_lsp.session.status import Status, status_of
from valgrind_lsp.targets.choosing import Candidates
from valgrind_lsp.targets.lookup import targets_for_file
from valgrind_lsp.workspace import answers
from valgrind_lsp.workspace.config import CONFIG_NAME


class Session(Context):
    def __init__(self, editor: Editor) -> None:
        super().__init__(editor)
        self.marks = Marks(self.results, self.documents, self.jobs.queue.awaits_run)
        self._consent = Consent(editor)
        self._runs = Runs(self, lambda *run: self.orders.offer_help(*run))
        self.orders: Orders = Orders(self, self._runs)

    def status(self, marks: list[Mark]) -> Status:
        stale = [self.marks.is_stale(entry.result) for _, entry in self.results.finished()]
        return status_of(self.jobs.step, self.reporter.outcome, marks, stale)

    async def saved(self, path: Path, *, automatic: bool) -> None:
        folder = self.folders.holding(path)
        try:
            allowed = folder and self._consent.known(folder, self.settings)
            if path.name == CONFIG_NAME:
                self.workspace_of(path)
            elif folder and allowed is not False and await self._candidates_on_save(path):
                if not allowed:
                    self._show_as_saved(path)
                if await self._consent.given(folder, self.settings, automatic=automatic):
                    self.jobs.queue.add_save(Job(self._check_saves, {path: None}, automatic))
        except Problem as problem:
            self.reporter.start()
            self.reporter.problem(problem, on_save=True, automatic=automatic)
        self._show_as_saved(path)

    def check_installation(self) -> None:
        try:
            find_valgrind(self.settings.valgrind_path)
        except Problem as problem:
            self.reporter.problem(problem, on_save=True)

    def cancel(self) -> None:
        self.jobs.queue.cancel_all()
        self.editor.redraw()

    def clear(self) -> None:
        self.results.drop(lambda *_: True)
        self.reporter.start()
        self.reporter.problems.clear()
        self._runs.forget()
        self.editor.redraw(costs=True)

    def forget(self) -> None:
        for root in {*self.folders.paths, *(key.root for key, _ in self.results.finished())}:
            answers.forget(root)
        self._consent.forget()
        self._runs.forget()

    def _show_as_saved(self, path: Path) -> None:
        self.documents.reread(path)
        self.editor.redraw(costs=self.marks.costs(path) is not None)

    async def _candidates_on_save(self, path: Path) -> Candidates | None:
        targets = await targets_for_file(self.workspace_of(path), path)
        return Candidates(targets, path) if targets else None

    async def _check_saves(self, job: Job, runner: Runner) -> str:
        saves = [found for path in job.saves if (found := await self._candidates_on_save(path))]
        request = replace(self.request(), on_save=True)
        outcome = await self._runs.for_saves(saves, request, job, runner)
        for path in job.displaced.keys() - job.saves:
            save = await self._candidates_on_save(path)
            if save and job.checked.isdisjoint(target.identity for target in save.targets):
                again = Job(self._check_saves, {path: None}, job.automatic, is_second_try=True)
                self.jobs.queue.add(again)
        return outcome
