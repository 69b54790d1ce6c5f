"""Notice what changes behind the editor's back: programs, sources, configuration and reports.

Only the folders of files that matter are watched, so the size of the tree costs nothing.
"""

import asyncio
import logging
import os
import time
from dataclasses import dataclass, field
from pathlib import Path

from valgrind_lsp.engine.ledger import Ledger
from valgrind_lsp.findings.baselines import baseline_file, baseline_of
from valgrind_lsp.model.finding import Severity
from valgrind_lsp.model.problem import Problem
from valgrind_lsp.model.result import Result
from valgrind_lsp.model.stack import Location
from valgrind_lsp.session.baselines import Baselines
from valgrind_lsp.session.documents import Documents
from valgrind_lsp.session.editor import Editor
from valgrind_lsp.session.notifier import Notifier
from valgrind_lsp.session.reports import Reports
from valgrind_lsp.session.results import Results, StoredResult
from valgrind_lsp.session.scheduler import Scheduler
from valgrind_lsp.session.suppressions import Suppressions, files_of
from valgrind_lsp.session.workspaces import Workspaces
from valgrind_lsp.workspace.config import CONFIG_NAME
from valgrind_lsp.workspace.files import modified

SETTLE_SECONDS = 0.5  # Long enough for a writer to pause, and for the editor to report its save.
MAX_FOLDERS = 2000

_log = logging.getLogger(__name__)


@dataclass
class Watcher:
    editor: Editor
    workspaces: Workspaces
    documents: Documents
    ledger: Ledger
    results: Results
    scheduler: Scheduler
    notifier: Notifier
    reports: Reports
    suppressions: Suppressions
    baselines: Baselines
    files_changed: asyncio.Event
    _folders: frozenset[Path] = frozenset()
    _stop: asyncio.Event = field(default_factory=asyncio.Event)
    _mtimes: dict[Path, int] = field(default_factory=dict)  # Of each source, when last read.

    async def run(self) -> None:
        try:
            while True:
                if not self.scheduler.step:  # A job changes files itself, and wakes us afterwards.
                    with self.notifier.reporting_errors(once=True):
                        await self._scan()
                await self.files_changed.wait()
                await asyncio.sleep(SETTLE_SECONDS)
                self.files_changed.clear()
        finally:
            self._stop.set()

    async def _scan(self) -> None:
        results = [stored.result for stored in self.results.newest_first()]
        sources = {path for result in results for path in result.texts}
        files = sources | {path for result in results for path in result.run.binaries}
        folders = self._roots() | {path.parent for path in files}
        for root in self._roots():
            if root in self._roots():  # The editor may remove it while we scan another.
                folders |= await self._scan_workspace(root)
        self._watch(frozenset(sorted(filter(os.path.isdir, folders))[:MAX_FOLDERS]))

        mtimes = await asyncio.to_thread(lambda: {path: modified(path) for path in files})
        if not self.scheduler.step:
            was_edited = self._reread_sources({path: mtimes[path] for path in sources})
            was_rebuilt = self._age_results(mtimes)
            self.editor.redraw(
                costs=any(r.measurement for r in results) and (was_edited or was_rebuilt)
            )

    def _roots(self) -> set[Path]:
        return {*self.workspaces.folders, *self.results.roots()}

    async def _scan_workspace(self, root: Path) -> set[Path]:
        """Returns the folders of its suppression files, its baseline and its reports."""
        try:
            workspace = self.workspaces.at(root)
        except Problem as problem:
            self.workspaces.problems[root / CONFIG_NAME] = problem
            return set()
        self.suppressions.reread(workspace)
        self.baselines.reread(workspace)
        files = files_of(workspace)
        try:
            files += filter(None, [baseline_file(workspace)])
            baseline_of(workspace)
        except Problem as problem:
            self.workspaces.problems[root / CONFIG_NAME] = Problem(
                problem.message, Location(root / CONFIG_NAME, 1)
            )
        return {file.parent for file in files} | await self.reports.reload(workspace)

    def _reread_sources(self, mtimes: dict[Path, int]) -> bool:
        # Marks would flicker to stale if we read a saved file before its check is queued.
        saving = self.documents.being_saved
        settled = {p: at for p, at in mtimes.items() if p not in saving and not _is_recent(at)}
        if settled != mtimes:
            self.files_changed.set()
        changed = [path for path in settled if self._mtimes.get(path) != settled[path]]
        self._mtimes = settled
        self.documents.forget_all_but(mtimes.keys())
        for path in changed:
            self.documents.reread(path)
            if not mtimes[path]:
                message = f"{path} was deleted or renamed, so its results are out of date."
                self.editor.log(message, Severity.WARNING)
        return bool(changed)

    def _age_results(self, mtimes: dict[Path, int]) -> bool:
        """Drop the results of deleted programs, and outdate those of rebuilt ones."""

        def is_deleted(result: Result) -> bool:
            """While the editor has the file open, the user can still save it again."""
            main = result.run.entry.path if result.run.entry else None
            return main is not None and mtimes.get(main) == 0 and not self.documents.is_open(main)

        def aged(stored: StoredResult) -> StoredResult:
            is_rebuilt = any(
                mtimes.get(p, at) != at for p, at in stored.result.run.binaries.items()
            )
            return stored.outdated() if is_rebuilt else stored

        results = self.results
        gone = {key[:2] for key in results.all_keys() if is_deleted(results.under(key)[0].result)}
        for root in {root for root, _ in gone}:  # A suite goes only with its last program.
            gone -= {key[:2] for key, e in self.ledger.entries_in(root) if not is_deleted(e.result)}
        results.drop(lambda key: key[:2] in gone)
        self.ledger.forget(lambda root, subject: (root, subject) in gone)
        return self.results.revise(aged)

    def _watch(self, folders: frozenset[Path]) -> None:
        if folders != self._folders:
            self._stop.set()
            self._folders, self._stop = folders, asyncio.Event()
            self.scheduler.in_background(self._listen(folders, self._stop))

    async def _listen(self, folders: frozenset[Path], stop: asyncio.Event) -> None:
        from watchfiles import awatch

        try:
            is_first = True  # One more scan, for what changed before the watch began.
            async for changes in awatch(
                *folders,
                watch_filter=None,
                recursive=False,
                stop_event=stop,
                ignore_permission_denied=True,
                rust_timeout=1000,
                yield_on_timeout=True,
            ):
                if changes or is_first:
                    self.files_changed.set()
                is_first = False
        except (OSError, RuntimeError):  # The system may be out of watches.
            _log.warning("Changes made outside the editor go unnoticed", exc_info=True)


def _is_recent(modified_ns: int) -> bool:
    return abs(time.time() - modified_ns / 1e9) < SETTLE_SECONDS
