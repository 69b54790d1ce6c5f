"""Keep the results in step with the suppression files, without running anything."""

from contextlib import suppress as ignoring
from dataclasses import dataclass, replace
from pathlib import Path

from valgrind_lsp.findings.suppressions import suppress, suppressions_for
from valgrind_lsp.formats.suppressions import read_entries
from valgrind_lsp.model.finding import Severity
from valgrind_lsp.model.problem import Problem
from valgrind_lsp.session.editor import Editor
from valgrind_lsp.session.marks import Marks
from valgrind_lsp.session.results import Results, Rules, StoredResult
from valgrind_lsp.session.workspaces import Workspaces
from valgrind_lsp.workspace.workspace import DEFAULT_SUPPRESSIONS, Workspace, label


@dataclass
class Suppressions:
    editor: Editor
    workspaces: Workspaces
    results: Results
    marks: Marks

    def add(self, path: Path, finding_id: str, line: int) -> None:
        """Write the finding's rules to the suppression file, and hide it at once."""
        here = self.marks.on_lines(path, range(line, line + 1))
        if (mark := next((each for each in here if each.finding.id == finding_id), None)) is None:
            raise Problem("That finding is gone, so there is nothing to suppress.")
        finding, result = mark.finding, mark.result
        file = suppress(finding, result, self.workspaces.at(result.root))
        rules = frozenset(suppressions_for(finding, result))

        self.results.revise(
            lambda each: each.hiding(finding, rules) if each.result is result else each
        )
        self.editor.tell(f"Suppressed in {label(file, result.root)}.", Severity.HINT)
        self.editor.redraw()

    def reread(self, workspace: Workspace) -> None:
        """If a rule was removed, show what we hid for it. What Valgrind hid needs a new run."""
        in_force = rules_in_force(workspace)

        def unhide(stored: StoredResult) -> StoredResult:
            if stored.result.root != workspace.root:
                return stored
            if back := [finding for finding, rules in stored.hidden if not rules <= in_force]:
                result = stored.result.with_findings([*stored.result.findings, *back])
                hidden = tuple(each for each in stored.hidden if each[1] <= in_force)
                stored = replace(stored, result=result, hidden=hidden)
            if stored.result.findings.suppressed and not stored.rules <= in_force:
                return stored.outdated()
            return stored

        self.results.revise(unhide)


def files_of(workspace: Workspace) -> list[Path]:
    """Its suppression files, whether they exist or not."""
    return [workspace.root / n for n in (*workspace.config.suppressions, DEFAULT_SUPPRESSIONS)]


def rules_in_force(workspace: Workspace) -> Rules:
    rules = []
    for file in filter(Path.is_file, files_of(workspace)):
        with ignoring(Problem, OSError):  # A run reports what is wrong with the file.
            rules += [entry.suppression for entry in read_entries(file)]
    return frozenset(rules)
