"""Reports that something else made: one that the user opens, and those that `reports` names."""

import asyncio
import os
import re
from functools import partial
from pathlib import Path

from valgrind_lsp.model.events import Step
from valgrind_lsp.model.problem import Problem
from valgrind_lsp.pipeline import load_reports
from valgrind_lsp.present.summary import summary
from valgrind_lsp.run.worker import offload
from valgrind_lsp.session.queue import Job
from valgrind_lsp.session.results import Entry, Key
from valgrind_lsp.session.runs import show
from valgrind_lsp.session.session import Session
from valgrind_lsp.workspace.config import CONFIG_NAME
from valgrind_lsp.workspace.files import modified, walk
from valgrind_lsp.workspace.workspace import Workspace

_REPORTS = "reports of the configuration"


def open_report(session: Session, report: Path) -> None:
    async def work(job: Job) -> str:
        job.runner.tell(Step(f"Reading {report.name}"))
        is_outside = session.folders.paths and not session.folders.holding(report)
        workspace = session.workspace_for(None if is_outside else report)
        read = partial(load_reports.show, workspace, [report])
        result = await offload(read, load_reports.size_of([report]), job.runner)
        key = Key(workspace.root, str(report), "")
        return summary(await show(session, key, Entry(result, report), job))

    session.jobs.queue.add(Job(work))


class ConfiguredReports:
    def __init__(self, session: Session) -> None:
        self._session = session
        self._seen: dict[Path, dict[Path, int]] = {}  # By workspace, with their mtimes.

    async def look(self, root: Path) -> set[Path]:
        """Loads those that changed, and gives the folders in which more may appear."""
        try:
            workspace = self._session.workspace_of(root / CONFIG_NAME)
        except Problem as problem:
            self._session.reporter.problems[root / CONFIG_NAME] = problem
            return set()
        folders, reports = await asyncio.to_thread(_find_reports, workspace)
        if reports != self._seen.get(root, {}):
            self._seen[root] = reports
            self._session.jobs.in_background(self._load(workspace, sorted(reports)))
        return folders

    async def _load(self, workspace: Workspace, paths: list[Path]) -> None:
        session, root = self._session, workspace.root
        results = await offload(
            partial(load_reports.show_finished, workspace, paths), load_reports.size_of(paths)
        )
        session.results.drop(lambda key, _: (key.root, key.subject) == (root, _REPORTS))
        for result in results:
            session.documents.refresh(result.texts)
            await session.results.finish(Key(root, _REPORTS, result.tool), Entry(result, paths[0]))
            session.editor.log(f"From the reports: {summary(result)}")
        session.editor.redraw(costs=True)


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
