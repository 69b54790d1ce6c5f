"""`valgrind-lsp targets`."""

import asyncio
import sys
from pathlib import Path

from rich.text import Text

from valgrind_lsp.build.choosing import nothing_to_run
from valgrind_lsp.build.lookup import all_targets
from valgrind_lsp.cli.delivery import CLEAN, NO_VERDICT
from valgrind_lsp.cli.terminal import complain, console, print_json
from valgrind_lsp.model.problem import Problem
from valgrind_lsp.views.terminal import plain
from valgrind_lsp.workspace.workspace import Workspace, find_root


def list_targets(form: str) -> int:
    try:
        workspace = Workspace.at(find_root(Path.cwd()))
        targets, unknown = asyncio.run(all_targets(workspace))
    except Problem as problem:
        complain(str(problem))
        return NO_VERDICT
    for project in unknown:
        complain(
            f"Listing the {project.name} project in {project.root} would execute its build "
            "files. `valgrind-lsp run` does that, and names its programs."
        )
    if form == "json":
        listing = [{"name": Path(target.name), "origin": target.origin} for target in targets]
        print_json({"root": workspace.root, "targets": listing})
    elif not targets and not unknown:
        complain(nothing_to_run(workspace))
    elif targets:
        width = max(len(target.name) for target in targets)
        for target in targets:
            name = plain(target.name.ljust(width), "bold")
            console(sys.stdout).print(Text.assemble(name, "  ", plain(target.origin, "dim")))
    return CLEAN
