"""`valgrind-lsp show`."""

import asyncio
from collections.abc import Sequence
from pathlib import Path

from valgrind_lsp.cli.progress import Progress
from valgrind_lsp.model.events import Step
from valgrind_lsp.model.result import Result
from valgrind_lsp.model.words import listed
from valgrind_lsp.pipeline.showing import show
from valgrind_lsp.workspace.workspace import Workspace, find_root


def show_reports(reports: Sequence[Path]) -> Result:
    workspace = Workspace.at(find_root(Path.cwd()))
    with Progress() as progress:
        if progress.is_animated:
            progress(Step(f"Reading {listed((report.name for report in reports), most=3)}"))
        return asyncio.run(show(workspace, [report.absolute() for report in reports]))
