"""Check a disposable copy of a loose program, with some of its source rewritten."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from valgrind_lsp.build.loose import LooseProgram
from valgrind_lsp.engine.plan import variant_for
from valgrind_lsp.engine.running import ToolRun, limit_of_second_try
from valgrind_lsp.model.case import Built
from valgrind_lsp.model.finding import Finding
from valgrind_lsp.model.notes import FoundInCopy
from valgrind_lsp.model.problem import BuildFailed
from valgrind_lsp.model.result import Result
from valgrind_lsp.model.status import Status
from valgrind_lsp.source.includes import string_literals
from valgrind_lsp.system.cache import run_folder
from valgrind_lsp.system.sandbox.scratch import make_scratch
from valgrind_lsp.testing.batches import Batch
from valgrind_lsp.tools.openmp.exposing import flags_for, with_races_exposed
from valgrind_lsp.workspace.config import TargetSettings
from valgrind_lsp.workspace.workspace import Workspace


def copy_of(
    target: LooseProgram, texts: Mapping[Path, str], top: Path, more_flags: Sequence[str] = ()
) -> LooseProgram:
    """`top` stands for `/`, and `texts` are all the copy's sources."""
    workspace = target.workspace

    def there(path: Path) -> Path:
        return top / path.relative_to("/")

    named = {name for text in texts.values() for name in string_literals(text)}
    make_scratch(workspace, [target.cwd.resolve()], top, named)
    for path, text in texts.items():
        there(path).parent.mkdir(parents=True, exist_ok=True)
        there(path).write_text(text, encoding="utf-8")
    flags = target.flags()
    includes = [f"-I{there(folder)}" for folder in flags.include_folders]
    stdin = target.settings.stdin and str(workspace.root / target.settings.stdin)
    copy = replace(
        target, workspace=Workspace(there(workspace.root)), main=there(target.main), database=None
    )
    cflags, cwd = [*includes, *flags.words, *more_flags], str(there(target.cwd.resolve()))
    return copy.with_settings(TargetSettings(cflags=cflags, cwd=cwd, stdin=stdin))


def original_of(path: Path, top: Path) -> Path:
    return "/" / path.relative_to(top) if path.is_relative_to(top) else path


async def run_copy(run: ToolRun, copy: LooseProgram) -> Result:
    variant = variant_for(run.tool, run.request)
    (case,) = (await copy.cases(run.runner, variant, None)).cases
    return (await replace(run, target=copy, show=None).run_one(Batch.of(case))).result


async def with_hidden_races(result: Result, built: Built, run: ToolRun, seconds: float) -> Result:
    """Races that only a rewritten copy shows, for a check that found nothing."""
    target = run.target
    if not (run.policy.tries_harder and run.tool.understands_openmp):
        return result
    if not isinstance(target, LooseProgram):  # Only those can we build from a copy.
        return result
    if result.status is not Status.COMPLETED or result.findings:
        return result
    if not (copies := with_races_exposed(built.texts)):
        return result
    texts = {**built.texts, **{each.path: each.text for each in copies}}
    rewritten = {each.path: each.exposed for each in copies}
    stdin = run.request.stdin if isinstance(run.request.stdin, Path) else None
    # Lanes that wait for each other are slow. The races found in time still count.
    timeout = limit_of_second_try(seconds, run.request.timeout)
    request = replace(run.request, stdin=stdin, keep_reports=None, timeout=timeout)
    silent = replace(run, request=request, is_quiet=True)
    with run_folder() as top:
        copy = copy_of(target, texts, top, sorted(flags_for(copies)))
        try:
            checked = await run_copy(silent, copy)
        except BuildFailed:  # The first verdict stands.
            return result

    def is_exposed(race: Finding) -> bool:
        places = filter(None, (race.location, *(each.location for each in race.related)))
        return any(at.line in lines for at in places for lines in rewritten.get(at.path, ()))

    found = checked.findings.moved(lambda path: original_of(path, top))
    races = [finding for finding in found if finding.kind == "Race" and is_exposed(finding)]
    return result.with_findings(races).with_notes([FoundInCopy()]) if races else result
