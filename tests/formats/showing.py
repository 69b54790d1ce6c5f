"""All that `valgrind-lsp show` does with a file, without the cost of starting it."""

import io

from valgrind_lsp.cli.terminal import console
from valgrind_lsp.engine.reports import show
from valgrind_lsp.formats.result_json import read_result, write_result
from valgrind_lsp.model.problem import Problem
from valgrind_lsp.output.sarif import write_sarif
from valgrind_lsp.output.text import print_result
from valgrind_lsp.views.presenter import ONE_SCREEN
from valgrind_lsp.workspace.workspace import Workspace

SOURCE = "int main(void) {\n" + "    for (int i = 0; i < 9; i++) f(malloc(i)[i]);\n" * 10 + "}\n"


def workspace_in(folder):
    """It has the file that generated reports name, so that their lines are the user's."""
    (folder / "main.c").write_text(SOURCE)
    return Workspace.at(folder)


def as_json(result):
    return write_result(result)


def shown(workspace, data):
    """The result, or None for a refusal. Any exception is a bug."""
    path = workspace.root / "report"
    path.write_bytes(data)
    try:
        result = show(workspace, [path])
    except Problem:
        return None
    print_result(console(io.StringIO()), result, "Ir", None, ONE_SCREEN)
    write_sarif(result)
    read_result(as_json(result))  # What we write must do as a baseline.
    return result
