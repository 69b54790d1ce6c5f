"""`valgrind-lsp doctor`."""

import asyncio
import sys
from pathlib import Path

from rich.text import Text

from valgrind_lsp.cli.delivery import CLEAN, NO_VERDICT
from valgrind_lsp.cli.health import check_health
from valgrind_lsp.cli.terminal import complain, console, plain, print_json
from valgrind_lsp.model.words import listed
from valgrind_lsp.workspace.workspace import find_root


def examine(form: str, valgrind_path: str | None) -> int:
    checks = asyncio.run(check_health(find_root(Path.cwd()), valgrind_path))
    if form == "json":
        print_json({"checks": checks})
    else:
        width = max(len(check.name) for check in checks)
        for check in checks:
            failed = ("missing", "bold red") if check.required else ("absent ", "yellow")
            line = plain(f"  {check.name.ljust(width)}  {check.detail}")
            console(sys.stdout).print(
                Text.assemble(("ok     ", "green") if check.ok else failed, line)
            )
    if failures := [check.name for check in checks if check.required and not check.ok]:
        complain(f"Nothing can be checked until this is put right: {listed(failures)}.")
    return NO_VERDICT if failures else CLEAN
