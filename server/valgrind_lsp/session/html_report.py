"""The session's results as the HTML report, in a file that an editor can open."""

import asyncio
import os
from pathlib import Path

from valgrind_lsp.model.notes import FrontEnd, SourceChanged
from valgrind_lsp.model.result import Result
from valgrind_lsp.model.words import encodable
from valgrind_lsp.session.marks import Marks
from valgrind_lsp.session.results import Results
from valgrind_lsp.system.cache import cache_subfolder
from valgrind_lsp.workspace.folders import digest


async def write_report(results: Results, marks: Marks, event: str, folders: list[Path]) -> Path:
    """It has the newest measurement of each kind, and every other result."""
    newest: dict[object, tuple[Result, Result | None]] = {}
    for stored in results.newest_first():
        result = stored.result
        kind = result.measurement.kind if result.measurement else id(stored)
        if marks.is_stale(result):
            result = result.with_notes([SourceChanged()], first=True)
        newest.setdefault(kind, (result, stored.previous))
    path = cache_subfolder("pages") / f"{digest(*folders)}.html"
    await asyncio.to_thread(_write, path, list(newest.values()), event)
    return path


def _write(path: Path, pairs: list[tuple[Result, Result | None]], event: str) -> None:
    from valgrind_lsp.output.html import write_html  # Imports Jinja2.

    results, earlier = [result for result, _ in pairs], [before for _, before in pairs]
    page = write_html(results, event, FrontEnd.EDITOR, earlier)
    draft = path.with_suffix(f".{os.getpid()}.{id(pairs)}")
    draft.write_text(encodable(page), encoding="utf-8")
    draft.replace(path)
