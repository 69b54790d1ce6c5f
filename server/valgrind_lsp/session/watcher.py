"""Notice what changes behind the editor's back: programs, sources, configuration and reports.

Only the folders of files that matter are watched, so the size of the tree costs nothing.
"""

import asyncio
import os
import re
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

from valgrind_lsp.model.problem import Problem
from valgrind_lsp.model.result import Result
from valgrind_lsp.session.context import Context
from valgrind_lsp.workspace.config import CONFIG_NAME
from valgrind_lsp.workspace.files import modified, walk
from valgrind_lsp.workspace.workspace import Workspace

SETTLE_SECONDS = 0.5  # An editor's own save is then already known, and a writer has paused.
MAX_FOLDERS = 2000


class Watcher:
    def __init__(self, context: Context, load: Callable[[Workspace, list[Path]], None]) -> None:
        self._context, self._load = context, load
        self._folders: frozenset[Path] = frozenset()
        self._task: asyncio.Task[None] | None = None
        self._stop = asyncio.Event()
        self._changed = asyncio.Event()
        self._seen: dict[Path, int] = {}
        self._reports: dict[Path, dict[Path, int]] = {}  # By workspace, with their mtimes.

    def look_again(self) -> None:
        self._changed.set()

    async def run(self) -> None:
        try:
            while True:
                if not self._context.jobs.step:  # What a job changes is judged when it ends.
                    await self._look()
                await self._changed.wait()
                await asyncio.sleep(SETTLE_SECONDS)
                self._changed.clear()
        finally:
            self._stop.set()

    async def _look(self) -> None:
        context = self._context
        results = [entry.result for _, entry in context.results.finished()]
        sources = {path for result in results for path in result.texts}
        roots = {*context.folders.paths, *(result.root for result in results)}
        binaries = {path for result in results for path in result.binaries}
        folders = roots | {path.parent for path in sources | binaries}
        for root in roots:
            folders |= await self._look_at_workspace(root)
        self._watch(frozenset(sorted(filter(os.path.isdir, folders))[:MAX_FOLDERS]))

        now = await asyncio.to_thread(lambda: {path: modified(path) for path in sources | binaries})
        if context.jobs.step:
            return
        changed = [path for path in sources if self._seen.get(path) != now[path]]
        self._seen = now
        for path in changed:
            context.documents.reread(path)

        def is_deleted(result: Result) -> bool:
            return result.entry is not None and now.get(result.entry.path) == 0

        def aged(result: Result) -> Result:
            is_rebuilt = any(now.get(path, made) != made for path, made in result.binaries.items())
            return replace(result, outdated=True) if is_rebuilt and not result.outdated else result

        context.results.drop(lambda _, entry: is_deleted(entry.result))
        outdated = context.results.revise(aged)
        context.editor.redraw(costs=any(r.has_costs for r in results) and bool(changed or outdated))

    async def _look_at_workspace(self, root: Path) -> set[Path]:
        """Gives the folders in which its reports may appear."""
        try:
            workspace = self._context.workspace_of(root / CONFIG_NAME)
        except Problem as problem:
            self._context.reporter.problems[root / CONFIG_NAME] = problem
            return set()
        folders, reports = await asyncio.to_thread(_find_reports, workspace)
        if reports != self._reports.get(root, {}):
            self._reports[root] = reports
            self._load(workspace, sorted(reports))
        return folders

    def _watch(self, folders: frozenset[Path]) -> None:
        if folders != self._folders:
            self._stop.set()
            self._folders, self._stop = folders, asyncio.Event()
            self._task = asyncio.create_task(self._listen(folders, self._stop))

    async def _listen(self, folders: frozenset[Path], stop: asyncio.Event) -> None:
        from watchfiles import awatch

        try:
            is_first = True  # One more look, for what changed before the watch began.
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
                    self._changed.set()
                is_first = False
        except Exception as error:  # The system may be out of watches.
            self._context.editor.log(f"Changes made outside the editor go unnoticed: {error}")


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
