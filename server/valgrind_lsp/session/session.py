"""The live state behind one editor, and the commands that only change that state."""

import asyncio
from dataclasses import replace
from pathlib import Path

from valgrind_lsp.analysis.heaps import at_snapshot
from valgrind_lsp.model.finding import Severity
from valgrind_lsp.model.problem import Problem
from valgrind_lsp.model.result import Result
from valgrind_lsp.pipeline.options import RunOptions
from valgrind_lsp.pipeline.suppressing import suppress
from valgrind_lsp.present.file_view import FileView
from valgrind_lsp.run.installation import find_valgrind
from valgrind_lsp.session.consent import Consent
from valgrind_lsp.session.documents import Documents
from valgrind_lsp.session.editor import Editor
from valgrind_lsp.session.folders import Folders
from valgrind_lsp.session.jobs import Jobs
from valgrind_lsp.session.marks import Mark, Marks
from valgrind_lsp.session.questions import Questions
from valgrind_lsp.session.reporter import Reporter
from valgrind_lsp.session.results import Key, Results
from valgrind_lsp.session.settings import Settings
from valgrind_lsp.session.status import Status, status_of
from valgrind_lsp.targets.target import Target
from valgrind_lsp.workspace import answers
from valgrind_lsp.workspace.config import CONFIG_NAME
from valgrind_lsp.workspace.workspace import Workspace, label

QUIET_SECONDS = 1.0  # After an automatic save.


class Session:
    def __init__(self, editor: Editor) -> None:
        self.editor = editor
        self.settings = Settings()
        self.folders = Folders()
        self.documents = Documents()
        self.results = Results()
        self.reporter = Reporter(editor)
        self.look_again = asyncio.Event()  # Set when files that matter may have changed.
        self.jobs = Jobs(editor, self.results, self.reporter, self.look_again, QUIET_SECONDS)
        self.marks = Marks(self.results, self.documents, self.jobs.queue.awaits_run)
        self.consent = Consent(editor)
        self.questions = Questions(editor, self.jobs)
        self.timed_out: dict[Key, Target] = {}  # What saves skip, as it was configured then.

    def workspace_of(self, path: Path) -> Workspace:
        """With its configuration as it is now."""
        root = self.folders.root_of(path)
        self.reporter.problems.pop(root / CONFIG_NAME, None)
        return Workspace.at(root)

    def workspace_for(self, file: Path | None, target: str | None = None) -> Workspace:
        if file:
            return self.workspace_of(file)
        if not (folders := self.folders.paths):
            raise Problem("There is no folder to look in. Open one, or name a file to run.")
        for folder in folders if target else ():
            if (folder / str(target)).exists() or target in Workspace.at(folder).config.targets:
                return self.workspace_of(folder / CONFIG_NAME)
        return self.workspace_of(folders[0] / CONFIG_NAME)

    def options(self) -> RunOptions:
        return RunOptions(valgrind_path=self.settings.valgrind_path, streams=True)

    def status(self, marks: list[Mark]) -> Status:
        newest = next(self.results.finished(), None)
        is_stale = newest is not None and self.marks.is_stale(newest[1].result)
        return status_of(self.jobs.step, self.reporter.outcome, marks, is_stale=is_stale)

    def views(self, path: Path | None) -> list[FileView]:
        return self.marks.views(path, self.settings.event) if path else []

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
        self.timed_out.clear()
        self.questions.forget()
        self.editor.redraw(costs=True)

    def forget(self) -> None:
        for root in {*self.folders.paths, *(key.root for key, _ in self.results.finished())}:
            answers.forget(root)
        self.consent.forget()
        self.timed_out.clear()
        self.questions.forget()
