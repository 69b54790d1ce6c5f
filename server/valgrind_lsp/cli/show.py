"""`valgrind-lsp show`."""

import sys
from collections.abc import Sequence
from contextlib import nullcontext
from functools import partial
from pathlib import Path

from valgrind_lsp.cli.terminal import console, plain
from valgrind_lsp.model.result import Result
from valgrind_lsp.model.words import listed
from valgrind_lsp.pipeline.load_reports import show
from valgrind_lsp.present.notes import FrontEnd, worded
from valgrind_lsp.workspace.workspace import Workspace, find_root


def show_reports(reports: Sequence[Path], *, in_full: bool) -> Result:
    workspace = Workspace.at(find_root(Path.cwd()))
    step = plain(f"Reading {listed((report.name for report in reports), most=3)}", "dim")
    with console(sys.stderr).status(step) if sys.stderr.isatty() else nullcontext():
        paths = [report.absolute() for report in reports]
        words = partial(worded, front_end=FrontEnd.COMMAND_LINE)
        return show(workspace, paths, in_full=in_full, worded=words)
