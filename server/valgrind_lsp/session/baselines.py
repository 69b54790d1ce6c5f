"""Accept the findings on show, and keep the results in step with the baseline's file."""

import asyncio
import codecs
from contextlib import suppress
from dataclasses import dataclass, replace

from valgrind_lsp.findings.baselines import accepting, baseline_file, baseline_of, with_hints
from valgrind_lsp.formats.result_json import write_result
from valgrind_lsp.model.finding import Severity
from valgrind_lsp.model.problem import Problem
from valgrind_lsp.model.result import Result
from valgrind_lsp.model.words import counted
from valgrind_lsp.session.editor import Editor
from valgrind_lsp.session.results import Results, StoredResult
from valgrind_lsp.session.workspaces import Workspaces
from valgrind_lsp.system.replacing import write_whole
from valgrind_lsp.tools.catalogue import TOOLS
from valgrind_lsp.workspace.config import CONFIG_NAME
from valgrind_lsp.workspace.workspace import Workspace

USUAL_NAME = "valgrind-baseline.json"


@dataclass
class Baselines:
    editor: Editor
    workspaces: Workspaces
    results: Results

    async def accept(self) -> None:
        checks = [
            stored.result
            for key in self.results.all_keys()
            if key.tool in TOOLS and not TOOLS[key.tool].profiles
            for stored in self.results.under(key)
        ]
        if not checks:
            raise Problem("There are no findings to accept yet. Run a check first.")
        for root in dict.fromkeys(each.root for each in checks):
            own = [each for each in checks if each.root == root]
            count = await asyncio.to_thread(_write, self.workspaces.at(root), own)
            self.reread(workspace := self.workspaces.at(root))
            where = f"{workspace.config.baseline}. Commit it, with {CONFIG_NAME}"
            self.editor.tell(
                f"Accepted {counted(count, 'finding')} in {where}.", Severity.INFORMATION
            )
        self.editor.redraw()

    def reread(self, workspace: Workspace) -> None:
        baseline = baseline_if_sound(workspace)

        def revised(stored: StoredResult) -> StoredResult:
            if stored.result.root != workspace.root or stored.baseline is baseline:
                return stored
            return replace(stored, result=with_hints(stored.result, baseline), baseline=baseline)

        self.results.revise(revised)


def baseline_if_sound(workspace: Workspace) -> Result | None:
    """With a damaged one every finding shows in full, and the watcher says why."""
    with suppress(Problem):
        return baseline_of(workspace)
    return None


def _write(workspace: Workspace, results: list[Result]) -> int:
    file, config = baseline_file(workspace), workspace.root / CONFIG_NAME
    if file is None and (workspace.root / USUAL_NAME).exists():
        raise Problem(
            f"{USUAL_NAME} exists already. Name it or another as `baseline` in {CONFIG_NAME}."
        )
    baseline = accepting(results, baseline_of(workspace), workspace.root)
    try:
        (file or config).parent.mkdir(parents=True, exist_ok=True)
        write_whole(file or workspace.root / USUAL_NAME, write_result(baseline))
        if file is None:
            old = config.read_bytes() if config.exists() else b""
            rest = old.removeprefix(codecs.BOM_UTF8)
            line = f'baseline = "{USUAL_NAME}"'.encode() + (b"\r\n" if b"\r\n" in old else b"\n")
            write_whole(config, old.removesuffix(rest) + line + rest)
    except OSError as error:
        raise Problem(f"Cannot write {error.filename or file}: {error.strerror}.") from None
    return len(baseline.findings)
