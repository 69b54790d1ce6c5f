"""Notice what changes behind the editor's back: programs, sources, configuration and reports.

Only the folders of files that matter are watched, so the size of the tree costs nothing.
"""

import asyncio
import os
import time
from dataclasses import replace
from pathlib import Path

from valgrind_lsp.model.finding import Severity
from valgrind_lsp.model.result import Result
from valgrind_lsp.session.reports import ConfiguredReports
from valgrind_lsp.session.session import Session
from valgrind_lsp.workspace.files import modified

SETTLE_SECONDS = 0.5  # An editor's own save is then already known, and a writer has paused.
MAX_FOLDERS = 2000


class Watcher:
    def __init__(self, session: Session) -> None:
        self._session = session
        self._folders: frozenset[Path] = frozenset()
        self._task: asyncio.Task[None] | None = None
        self._stop = asyncio.Event()
        self._changed = session.look_again
        self._seen: dict[Path, int] = {}
        self._reports = ConfiguredReports(session)

    async def run(self) -> None:
        try:
            while True:
                if not self._session.jobs.step:  # What a job changes is judged when it ends.
                    await self._look()
                await self._changed.wait()
                await asyncio.sleep(SETTLE_SECONDS)
                self._changed.clear()
        finally:
            self._stop.set()

    async def _look(self) -> None:
        session = self._session
        results = [entry.result for _, entry in session.results.finished()]
        sources = {path for result in results for path in result.texts}
        roots = {*session.folders.paths, *(result.root for result in results)}
        binaries = {path for result in results for path in result.binaries}
        folders = roots | {path.parent for path in sources | binaries}
        for root in roots:
            folders |= await self._reports.look(root)
        self._watch(frozenset(sorted(filter(os.path.isdir, folders))[:MAX_FOLDERS]))

        now = await asyncio.to_thread(lambda: {path: modified(path) for path in sources | binaries})
        if session.jobs.step:
            return
        # Marks would flicker if we read a saved file before its run is planned.
        fresh = {p for p in sources if p in session.documents.being_saved or _is_recent(now[p])}
        if fresh:
            self._changed.set()
        changed = [path for path in sources - fresh if self._seen.get(path) != now[path]]
        self._seen = {path: now[path] for path in sources - fresh}
        session.documents.forget_all_but(sources)
        for path in changed:
            session.documents.reread(path)
            if not now[path]:
                message = f"{path} was deleted or renamed, so its results are out of date."
                session.editor.log(message, Severity.WARNING)

        def is_deleted(result: Result) -> bool:
            """While the editor has the file open, the user can still save it again."""
            main = result.entry.path if result.entry else None
            return main is not None and now.get(main) == 0 and not session.documents.is_open(main)

        def aged(result: Result) -> Result:
            is_rebuilt = any(now.get(path, made) != made for path, made in result.binaries.items())
            return replace(result, outdated=True) if is_rebuilt and not result.outdated else result

        session.results.drop(lambda _, entry: is_deleted(entry.result))
        outdated = session.results.revise(aged)
        session.editor.redraw(costs=any(r.has_costs for r in results) and bool(changed or outdated))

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
            self._session.editor.log(f"Changes made outside the editor go unnoticed: {error}")


def _is_recent(modified_ns: int) -> bool:
    return abs(time.time() - modified_ns / 1e9) < SETTLE_SECONDS
