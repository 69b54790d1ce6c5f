"""The live state behind one editor. Its parts are wired together here, and none of them sees it."""

import asyncio
from collections.abc import Collection
from dataclasses import replace
from itertools import chain
from pathlib import Path

from valgrind_lsp.engine.ledger import Ledger
from valgrind_lsp.model.problem import Problem
from valgrind_lsp.session.baselines import Baselines
from valgrind_lsp.session.checks import Checks
from valgrind_lsp.session.commands import Commands
from valgrind_lsp.session.consent import Consent
from valgrind_lsp.session.documents import Documents
from valgrind_lsp.session.editor import Editor
from valgrind_lsp.session.fixes import Fixes
from valgrind_lsp.session.hot_lines import HotLines
from valgrind_lsp.session.live import LiveRuns
from valgrind_lsp.session.marks import Mark, Marks
from valgrind_lsp.session.notifier import Notifier
from valgrind_lsp.session.questions import Questions
from valgrind_lsp.session.reached_lines import ReachedLines
from valgrind_lsp.session.reports import Reports
from valgrind_lsp.session.result_tree import ResultTree
from valgrind_lsp.session.results import Results
from valgrind_lsp.session.saves import Saves
from valgrind_lsp.session.scheduler import Scheduler
from valgrind_lsp.session.settings import Settings
from valgrind_lsp.session.status import Status, status_of
from valgrind_lsp.session.suppressions import Suppressions
from valgrind_lsp.session.test_cases import TestCases
from valgrind_lsp.session.watcher import Watcher
from valgrind_lsp.session.workspaces import Workspaces
from valgrind_lsp.system.installation import find_valgrind
from valgrind_lsp.views.file_view import FileView
from valgrind_lsp.workspace import answers


class Session:
    def __init__(self, editor: Editor) -> None:
        self._editor = editor
        self.settings = Settings()
        self.files_changed = asyncio.Event()  # Wakes the watcher.

        def settings() -> Settings:
            return self.settings

        # What we know.
        self.workspaces = workspaces = Workspaces()
        self.documents = documents = Documents()
        self._ledger = ledger = Ledger()
        self.results = results = Results()

        # How work gets done, and how we talk to the user about it.
        self._notifier = notifier = Notifier(editor, workspaces)
        self.scheduler = scheduler = Scheduler(editor, notifier, self._before_job, self._after_job)
        self.consent = consent = Consent(editor, settings, notifier)
        self._questions = questions = Questions(editor, scheduler)

        # What the editor shows.
        self.marks = marks = Marks(results, documents, scheduler.queue.will_check)
        self.reached_lines = reached = ReachedLines(results, documents, marks)
        self.fixes = Fixes(workspaces, documents, marks, ledger, scheduler)
        self.hot_lines = HotLines(results, marks)
        self.tree = ResultTree(settings, results, marks, notifier)

        # What brings new results: a command, a save, or a change on disk.
        state = workspaces, documents, ledger, results
        self.live = live = LiveRuns(editor, workspaces, documents, results)
        checks = Checks(editor, settings, *state, notifier, questions, reached, scheduler, live)
        self.commands = commands = Commands(
            editor, workspaces, documents, results, marks, scheduler, checks, notifier
        )
        self.test_cases = TestCases(workspaces, results, marks, commands)
        self.suppressions = suppressions = Suppressions(editor, workspaces, results, marks)
        self.baselines = baselines = Baselines(editor, workspaces, results)
        self.reports = reports = Reports(
            editor, workspaces, documents, results, scheduler, notifier
        )
        self.saves = Saves(
            workspaces, consent, scheduler.queue, checks, results, notifier, commands, self._reread
        )
        self.watcher = Watcher(
            editor,
            *state,
            scheduler,
            notifier,
            reports,
            suppressions,
            baselines,
            self.files_changed,
        )

    def status(self, marks: list[Mark], missed: list[Mark]) -> Status:
        latest = map(self.results.under, self._notifier.checked)
        is_stale = any(self.marks.is_stale(each.result) for each in chain.from_iterable(latest))
        outcome = self._notifier.outcome
        status = status_of(self.scheduler.step, outcome, marks, missed, is_stale=is_stale)
        return replace(status, live=self.live.is_offered)

    def views(self, path: Path | None) -> list[FileView]:
        return self.marks.views(path, self.settings.event) if path else []

    def check_installation(self) -> None:
        try:
            find_valgrind(self.settings.valgrind_path)
        except Problem as problem:
            self._notifier.problem(problem, on_save=True)

    def cancel(self) -> None:
        self.scheduler.queue.cancel_all()
        self.fixes.stop()
        self._editor.redraw()

    def clear(self) -> None:
        self.fixes.stop()
        self._ledger.forget(lambda *_: True)
        self.results.drop(lambda _: True)
        self._notifier.reset()
        self.workspaces.problems.clear()
        self._questions.forget()
        self._editor.redraw(costs=True)

    def forget_answers(self) -> None:
        for root in {*self.workspaces.folders, *self.results.roots()}:
            answers.forget(root)
        self.consent.forget()
        self._questions.forget()

    async def discard(self, removed: Collection[Path]) -> None:
        """Drop all that belongs to folders which the editor has removed."""

        def is_gone(path: Path | None) -> bool:
            if path is None or self.workspaces.folder_of(path):
                return False
            return any(map(path.is_relative_to, removed))

        await self.scheduler.queue.cancel_and_wait(lambda job: is_gone(job.root))
        if any(map(is_gone, [*self.results.roots(), *self.workspaces.problems])):
            self._notifier.reset()
        self.fixes.stop()
        self.reports.forget(is_gone)
        self._ledger.forget(lambda root, _: is_gone(root))
        self.results.drop(lambda key: is_gone(key.root))
        for file in list(filter(is_gone, self.workspaces.problems)):
            del self.workspaces.problems[file]
        self._editor.redraw(costs=True)

    def _reread(self, saved: Path) -> None:
        self.documents.being_saved.discard(saved)
        self.documents.reread(saved)
        self._editor.redraw(costs=bool(self.views(saved)))

    def _before_job(self) -> None:
        self.fixes.stop()

    def _after_job(self) -> None:
        self.fixes.start()
        self.files_changed.set()
        self._editor.redraw(costs=self.results.has_costs)
