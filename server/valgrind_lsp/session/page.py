"""The session's results as the HTML report, in a file that an editor can open."""

import asyncio
import os
from dataclasses import replace
from pathlib import Path

from valgrind_lsp.model.result import Result
from valgrind_lsp.model.words import encodable
from valgrind_lsp.present.summary import STALE
from valgrind_lsp.run.folders import cache_subfolder
from valgrind_lsp.session.session import Session
from valgrind_lsp.workspace.folders import digest


async def write_page(session: Session) -> Path:
    """With the newest profile and heap profile, and the newest result of each other tool."""
    newest: dict[object, Result] = {}
    for key, entry in session.results.finished():
        result = entry.result
        sort = (
            "profile"
            if result.profile
            else "heap"
            if result.heap
            else "timeline"
            if result.parallelism
            else key
        )
        newest.setdefault(
            sort,
            replace(result, notes=(STALE, *result.notes))
            if session.marks.is_stale(result)
            else result,
        )
    path = cache_subfolder("pages") / f"{digest(*session.folders.paths)}.html"
    await asyncio.to_thread(_write, path, list(newest.values()), session.settings.event)
    return path


def _write(path: Path, results: list[Result], event: str) -> None:
    from valgrind_lsp.present.report import write_html  # Imports Jinja2.

    draft = path.with_suffix(f".{os.getpid()}.{id(results)}")
    draft.write_text(encodable(write_html(results, event)), encoding="utf-8")
    draft.replace(path)
