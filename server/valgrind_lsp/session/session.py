"""The live state behind one editor, and what a save does to it."""

from dataclasses import replace
from pathlib import Path

from valgrind_lsp.analysis.heaps import at_snapshot
from valgrind_lsp.model.finding import Severity
from valgrind_lsp.model.problem import Problem
from valgrind_lsp.model.result import Result
from valgrind_lsp.pipeline.showing import show_finished
from valgrind_lsp.pipeline.suppressing import suppress
from valgrind_lsp.present.file_view import FileView
from valgrind_lsp.present.summary import summary
from valgrind_lsp.run.installation import find_valgrind
from valgrind_lsp.run.process import Runner
from valgrind_lsp.session.consent import Consent
from valgrind_lsp.session.context import Context
from valgrind_lsp.session.editor import Editor
from valgrind_lsp.session.marks import Mark, Marks
from valgrind_lsp.session.orders import Orders
from valgrind_lsp.session.queue import Job
from valgrind_lsp.session.results import Entry, Key
from valgrind_lsp.session.runs import Runs
from valgrind_lsp.session.status import Status, status_of
from valgrind_lsp.session.trials import Trials
from valgrind_lsp.session.watcher import Watcher
from valgrind_lsp.targets.choosing import NoProgram, Wish
from valgrind_lsp.targets.lookup import may_run
from valgrind_lsp.workspace import answers
from valgrind_lsp.workspace.config import CONFIG_NAME
from valgrind_lsp.workspace.workspace import Workspace, label

_REPORTS = "reports of the configuration"


class Session(Context):
    def __init__(self, editor: Editor) -> None:
        super().__init__(editor)
        self.marks = Marks(self.results, self.documents, self.jobs.queue.awaits_run)
        self._consent = Consent(editor)
        self._runs = Runs(self, lambda *run: self.orders.offer_help(*run))
        self.orders: Orders = Orders(self, self._runs)
        self.trials = Trials(self, self._runs, self.marks)
        self.watcher = Watcher(self, self._load_reports)
        self.jobs.after_each.append(self.watcher.look_again)

    def status(self, marks: list[Mark]) -> Status:
        newest = next(self.results.finished(), None)
        is_stale = newest is not None and self.marks.is_stale(newest[1].result)
        return status_of(self.jobs.step, self.reporter.outcome, marks, is_stale=is_stale)

    def views(self, path: Path | None) -> list[FileView]:
        return self.marks.views(path, self.settings.event) if path else []

    async def saved(self, path: Path, *, automatic: bool) -> None:
        folder = self.folders.holding(path)
        try:
            allowed = folder and self._consent.known(folder, self.settings)
            if path.name == CONFIG_NAME:
                self.watcher.look_again()
                self.workspace_of(path)
            elif folder and allowed is not False and await may_run(self.workspace_of(path), path):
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

    def suppress(self, path: Path, finding_id: str, line: int) -> None:
        here = self.marks.on_lines(path, range(line, line + 1))
        if not (marks := [mark for mark in here if mark.finding.id == finding_id]):
            raise Problem("That finding is gone, so there is nothing to suppress.")
        finding, result = marks[0].finding, marks[0].result
        file = suppress(finding, result, self.workspace_of(result.root / CONFIG_NAME))

        def without_it(each: Result) -> Result:
            is_it = (finding.kind, finding.location, finding.id)
            kept = (f for f in each.findings if (f.kind, f.location, f.id) != is_it)
            return replace(each, findings=tuple(kept)) if each is result else each

        self.results.revise(without_it)
        self.editor.tell(f"Suppressed in {label(file, result.root)}.", Severity.HINT)
        self.editor.redraw()

    def show_snapshot(self, index: int | None) -> None:
        """Of the newest massif run; with no index, its peak."""
        results = (entry.result for _, entry in self.results.finished())
        newest = next((each for each in results if each.heap and each.heap.is_sampled), None)
        if newest is None or newest.heap is None:
            raise Problem("There are no snapshots yet. Profile the heap first.")
        snapshots = newest.heap.snapshots
        if index is not None and not (
            index < len(snapshots) and snapshots[index].holders is not None
        ):
            raise Problem(f"There is no snapshot {index} with call paths.")
        moved = replace(newest, heap=at_snapshot(newest.heap, index))
        self.results.revise(lambda each: moved if each is newest else each)
        self.editor.redraw(costs=True)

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
        self.editor.redraw(costs=bool(self.views(path)))

    async def _check_saves(self, job: Job, runner: Runner) -> str:
        outcomes: list[str] = []
        request = replace(self.request(), on_save=True)
        for path in list(job.saves):
            try:
                save = await self._runs.candidates(self._wish(path), job, runner)
                outcomes += await self._runs.for_save(save, request, job, runner)
            except NoProgram as nothing:
                self.editor.log(str(nothing))
            except Problem as problem:
                outcomes += [self.reporter.problem(problem, on_save=True, automatic=job.automatic)]
        for path, target in job.displaced.items():
            if path not in job.saves and target not in job.checked:
                again = Job(self._check_saves, {path: None}, job.automatic, is_second_try=True)
                self.jobs.queue.add(again)
        return "; ".join(outcomes) or "No program contains the saved file."

    def _wish(self, path: Path) -> Wish:
        workspace = self.workspace_of(path)
        return Wish(workspace, workspace.root, path)

    def _load_reports(self, workspace: Workspace, paths: list[Path]) -> None:
        async def load() -> None:
            results = await show_finished(workspace, paths)
            self.results.drop(lambda key, _: (key.root, key.subject) == (workspace.root, _REPORTS))
            for result in results:
                self.documents.refresh(result.texts)
                self.results.finish(
                    Key(workspace.root, _REPORTS, result.tool), Entry(result, paths[0])
                )
                self.editor.log(f"From the reports: {summary(result)}")
            self.editor.redraw(costs=True)

        self.jobs.in_background(load())
