"""A save: whether it may run anything, and the request and policy that it stands for."""

import logging
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from valgrind_lsp.build.choosing import TargetQuery
from valgrind_lsp.build.lookup import may_run
from valgrind_lsp.engine.plan import tools_on_save
from valgrind_lsp.engine.request import Request, Reuse, Started, Tally, on_save
from valgrind_lsp.model.events import Event
from valgrind_lsp.model.problem import Problem
from valgrind_lsp.session.checks import Checks
from valgrind_lsp.session.commands import TRIAL, Commands
from valgrind_lsp.session.consent import Consent
from valgrind_lsp.session.notifier import Notifier
from valgrind_lsp.session.queue import Queue, SaveJob
from valgrind_lsp.session.results import Results
from valgrind_lsp.session.workspaces import Workspaces
from valgrind_lsp.workspace.config import CONFIG_NAME

_log = logging.getLogger(__name__)


@dataclass
class Saves:
    workspaces: Workspaces
    consent: Consent
    queue: Queue
    checks: Checks
    results: Results
    notifier: Notifier
    commands: Commands
    show_as_saved: Callable[[Path], None]

    async def saved(self, path: Path, *, automatic: bool) -> None:
        _log.info("%s was saved %s", path, "automatically" if automatic else "by the user")
        try:
            if await self._may_run(path, automatic=automatic):
                self.queue.add(SaveJob(self._check_files, [path], automatic=automatic))
        except Problem as problem:
            self.notifier.reset()
            self.notifier.problem(problem, on_save=True, automatic=automatic)
        finally:
            self.show_as_saved(path)

    async def _may_run(self, path: Path, *, automatic: bool) -> bool:
        if path.name == CONFIG_NAME:
            self.workspaces.of(path)  # Raises what is wrong with it.
            return False
        if (folder := self.workspaces.folder_of(path)) is None:
            return False
        allowed = self.consent.known(folder)
        if allowed is False or not await may_run(self.workspaces.of(path), path):
            return False
        if allowed is None:  # We have to ask, and the marks should not wait for the answer.
            self.show_as_saved(path)
        return await self.consent.given(folder, automatic=automatic)

    async def _check_files(self, job: SaveJob) -> str:
        lines: list[str] = []
        for path in filter(self.workspaces.folder_of, job.files):  # Its folder may be closed now.
            try:
                lines += await self._check_file(path, job)
            except Problem as problem:
                lines.append(self.notifier.job_failed(problem, job))
        for path, targets in job.interrupted.items():
            if path not in job.files and targets - job.checked:
                retry = SaveJob(self._check_files, [path], automatic=job.automatic)
                retry.is_retry = True
                self.queue.add(retry)
        return "; ".join(lines) or "No program contains the saved file."

    async def _check_file(self, path: Path, job: SaveJob) -> list[str]:
        workspace = self.workspaces.of(path)
        root = job.root = workspace.root
        done = frozenset(name for where, name in job.checked if where == root)
        query = TargetQuery(workspace, root, path)
        request = Request(query, tools_on_save(workspace.config), skipped_targets=done)
        # Of two files saved together, the second one's edit is known before its turn comes.
        asks_for_a_run = len(job.files) == 1 and not job.follows_an_answer
        by_hand = Reuse.TESTS_IF_EDITED if asks_for_a_run else Reuse.TESTS
        reuse = Reuse.TESTS_AND_PROGRAMS if job.automatic else by_hand

        def keep_count(event: Event) -> None:
            if isinstance(event, Tally):
                job.checked |= {(root, name) for name in event.done}
                job.unfinished[path] = {(root, name) for name in event.waiting}
            elif isinstance(event, Started):
                job.has_run = True
                job.unfinished.setdefault(path, set()).add((root, event.target.name))

        job.listeners.append(keep_count)
        told = await self.checks.perform(request, on_save(self.workspaces.folders, reuse), job)
        job.listeners.remove(keep_count)
        job.unfinished[path] = set()
        names = {target.name for target in told.targets}
        self.results.drop(
            lambda key: key.tool == TRIAL and key.root == root and key.subject in names
        )
        self.commands.after_save(path, told.checked, job)
        return told.lines
