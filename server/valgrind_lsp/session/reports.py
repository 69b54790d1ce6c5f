"""Reports that something else made: one that the user opens, and those that `reports` names."""

import asyncio
import re
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path

from valgrind_lsp.engine.reports import show, show_finished, size_of
from valgrind_lsp.engine.request import Key
from valgrind_lsp.model.events import Step
from valgrind_lsp.model.result import Result
from valgrind_lsp.model.status import Status
from valgrind_lsp.output.summary import summary
from valgrind_lsp.session.documents import Documents
from valgrind_lsp.session.editor import Editor
from valgrind_lsp.session.notifier import Notifier
from valgrind_lsp.session.queue import Job
from valgrind_lsp.session.results import Results, StoredResult
from valgrind_lsp.session.scheduler import Scheduler
from valgrind_lsp.session.workspaces import Workspaces
from valgrind_lsp.system.process import Runner
from valgrind_lsp.system.worker import offload
from valgrind_lsp.workspace.files import modified, path_in, walk
from valgrind_lsp.workspace.workspace import Workspace

_REPORTS = "reports of the configuration"


@dataclass
class Reports:
    editor: Editor
    workspaces: Workspaces
    documents: Documents
    results: Results
    scheduler: Scheduler
    notifier: Notifier
    # For each workspace, the configured reports that should be on show, with their mtimes.
    _wanted: dict[Path, dict[Path, int]] = field(default_factory=dict)

    def open(self, report: Path) -> None:
        is_outside = bool(self.workspaces.folders) and not self.workspaces.folder_of(report)
        workspace = self.workspaces.for_command(None if is_outside else report)

        async def work(job: Job) -> str:
            job.tell(Step(f"Reading {report.name}"))
            read, runner = partial(show, workspace, [report]), Runner(cancellation=job.cancellation)
            key = Key(workspace.root, str(report), "")
            result = await self._show(key, await offload(read, size_of([report]), runner), report)
            self.notifier.result(key, result, job)
            self.notifier.good_news([result])
            self.editor.redraw(costs=True, checked=[] if result.verdict.problem else [report])
            return summary(result)

        self.scheduler.queue.add(Job(work, workspace.root))

    async def reload(self, workspace: Workspace) -> set[Path]:
        """Load the configured reports if any changed. Return the folders where more may appear."""
        root = workspace.root
        before = self._wanted.setdefault(root, {})
        folders, reports = await asyncio.to_thread(_find_reports, workspace)
        if root in self._wanted and reports != before:
            self._wanted[root] = reports
            self.scheduler.in_background(self._load(workspace, reports))
        return folders

    def forget(self, is_gone: Callable[[Path], bool]) -> None:
        self._wanted = {root: each for root, each in self._wanted.items() if not is_gone(root)}

    async def _load(self, workspace: Workspace, reports: dict[Path, int]) -> None:
        root, paths = workspace.root, sorted(reports)
        read = partial(show_finished, workspace, paths)
        results = await offload(read, size_of(paths))
        if self._wanted.get(root) is not reports:
            return  # A newer load has started, or the folder was removed.
        self.results.drop(lambda key: (key.root, key.subject) == (root, _REPORTS))
        for result in results:
            await self._show(Key(root, _REPORTS, result.tool), result, paths[0])
            self.editor.log(f"From the reports: {summary(result)}")
        self.editor.redraw(costs=True)

    async def _show(self, key: Key, result: Result, report: Path) -> Result:
        self.documents.refresh(result.texts)
        if result.status is Status.FAILED:
            return result
        stored = await self.results.compared(key, StoredResult(result, report))
        self.results.put(key, [stored])
        return stored.result


def _find_reports(workspace: Workspace) -> tuple[set[Path], dict[Path, int]]:
    folders: set[Path] = set()
    reports: dict[Path, int] = {}
    for pattern in workspace.config.reports:
        fixed, *wild = re.split(r"[*?]", pattern, maxsplit=1)
        top = path_in(workspace.root, fixed.rpartition("/")[0])
        folders |= {folder for folder in top.parents if folder.is_relative_to(workspace.root)}
        for folder, subfolders, names in walk(top) if top.is_relative_to(workspace.root) else ():
            folders.add(folder)
            if wild and "/" not in wild[0] and "*" not in wild[0][:1]:
                subfolders.clear()
            paths = (folder / name for name in names)
            reports |= {p: modified(p) for p in paths if workspace.matches(p, [pattern])}
    return folders, reports
