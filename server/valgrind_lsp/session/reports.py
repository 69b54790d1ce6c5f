"""Reports that something else made: one that the user opens, and those that `reports` names."""

import asyncio
import os
import re
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path

from valgrind_lsp.model.events import Step
from valgrind_lsp.pipeline import load_reports
from valgrind_lsp.present.summary import summary
from valgrind_lsp.run.worker import offload
from valgrind_lsp.session.documents import Documents
from valgrind_lsp.session.editor import Editor
from valgrind_lsp.session.job import CommandJob, Job
from valgrind_lsp.session.results import ResultKey, Results, StoredResult
from valgrind_lsp.session.runs import Runs
from valgrind_lsp.session.scheduler import Scheduler
from valgrind_lsp.session.workspaces import Workspaces
from valgrind_lsp.workspace.files import modified, walk
from valgrind_lsp.workspace.workspace import Workspace

_REPORTS = "reports of the configuration"


@dataclass
class Reports:
    editor: Editor
    workspaces: Workspaces
    documents: Documents
    results: Results
    scheduler: Scheduler
    runs: Runs
    # For each workspace, the configured reports that should be on show, with their mtimes.
    _wanted: dict[Path, dict[Path, int]] = field(default_factory=dict)

    def open(self, report: Path) -> None:
        is_outside = bool(self.workspaces.folders) and not self.workspaces.folder_of(report)
        workspace = self.workspaces.for_command(None if is_outside else report)

        async def work(job: Job) -> str:
            job.runner.tell(Step(f"Reading {report.name}"))
            read = partial(load_reports.show, workspace, [report])
            result = await offload(read, load_reports.size_of([report]), job.runner)
            key = ResultKey(workspace.root, str(report), "")
            return summary(await self.runs.show(key, StoredResult(result, report), job))

        self.scheduler.queue.add(CommandJob(work, workspace.root))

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
        read = partial(load_reports.show_finished, workspace, paths)
        results = await offload(read, load_reports.size_of(paths))
        if self._wanted.get(root) is not reports:
            return  # A newer load has started, or the folder was removed.
        self.results.drop(lambda key, _: (key.root, key.subject) == (root, _REPORTS))
        for result in results:
            self.documents.refresh(result.texts)
            key = ResultKey(root, _REPORTS, result.tool)
            await self.results.finish(key, StoredResult(result, paths[0]))
            self.editor.log(f"From the reports: {summary(result)}")
        self.editor.redraw(costs=True)


def _find_reports(workspace: Workspace) -> tuple[set[Path], dict[Path, int]]:
    folders: set[Path] = set()
    reports: dict[Path, int] = {}
    for pattern in workspace.config.reports:
        fixed, *wild = re.split(r"[*?]", pattern, maxsplit=1)
        top = Path(os.path.normpath(workspace.root / fixed.rpartition("/")[0]))
        folders |= {folder for folder in top.parents if folder.is_relative_to(workspace.root)}
        for folder, subfolders, names in walk(top) if top.is_relative_to(workspace.root) else ():
            folders.add(folder)
            if wild and "/" not in wild[0] and "*" not in wild[0][:1]:
                subfolders.clear()
            paths = (folder / name for name in names)
            reports |= {p: modified(p) for p in paths if workspace.matches(p, [pattern])}
    return folders, reports
