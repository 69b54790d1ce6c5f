"""`run --since`: mark the changed lines that did not run."""

from valgrind_lsp.analysis.unreached import stretches_not_run
from valgrind_lsp.cli.terminal import complain
from valgrind_lsp.model.result import Result
from valgrind_lsp.present.reach import not_reached
from valgrind_lsp.source.changes import changes_since
from valgrind_lsp.workspace.workspace import Workspace


def with_missed_changes(result: Result, workspace: Workspace, commit: str) -> Result:
    if result.run.reach is None or result.run.outdated:
        if not result.verdict.problem:
            complain("`--since` marks nothing, as it is not known which lines this run reached.")
        return result
    changes = changes_since(workspace, commit, result.texts)
    missed = stretches_not_run(result.run.reach, changes)
    texts = {change.path: change.after for change in changes}
    hints = [not_reached(stretch, texts[stretch.path], result.root) for stretch in missed]
    result = result.with_findings([*result.findings, *hints])
    return result.with_run(missed=missed, texts={**texts, **result.texts})
