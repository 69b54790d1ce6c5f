"""`valgrind-lsp show`."""

import asyncio
from collections.abc import Sequence
from pathlib import Path

from valgrind_lsp.cli.delivery import Delivery
from valgrind_lsp.cli.progress import Progress
from valgrind_lsp.model.events import Step
from valgrind_lsp.model.problem import Problem
from valgrind_lsp.model.result import Result, Status
from valgrind_lsp.model.words import listed
from valgrind_lsp.pipeline.showing import show
from valgrind_lsp.workspace.workspace import Workspace, find_root


def show_reports(reports: Sequence[Path], delivery: Delivery) -> int:
    root = find_root(Path.cwd())
    try:
        with Progress() as progress:
            if progress.is_animated:
                progress(Step(f"Reading {listed((report.name for report in reports), most=3)}"))
            result = asyncio.run(show(Workspace.at(root), [each.absolute() for each in reports]))
    except (Problem, OSError) as problem:
        result = Result("unknown", root, Status.FAILED, str(problem))
    return delivery.deliver(result)
