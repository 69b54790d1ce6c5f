"""Find races between `simd` lanes, and against an `atomic`, by checking a rewritten copy."""

from collections.abc import Awaitable, Callable
from dataclasses import replace
from pathlib import Path

from valgrind_lsp.model.finding import Finding
from valgrind_lsp.model.notes import FoundInCopy
from valgrind_lsp.model.problem import BuildFailed
from valgrind_lsp.model.result import Result, Status
from valgrind_lsp.pipeline.options import RunOptions
from valgrind_lsp.pipeline.program_copy import copy_of, original_of
from valgrind_lsp.run.folders import run_folder
from valgrind_lsp.source.directives import has_directives
from valgrind_lsp.source.exposing import with_races_exposed
from valgrind_lsp.targets.loose import LooseProgram
from valgrind_lsp.targets.target import Built, Target

BuildAndRun = Callable[[Target, RunOptions], Awaitable[Result]]


async def with_hidden_races(
    result: Result, target: LooseProgram, built: Built, options: RunOptions, run: BuildAndRun
) -> Result:
    """For a race check that found nothing."""
    texts = dict(built.texts)
    rewritten: dict[Path, list[range]] = {}
    for path in [path for path, text in texts.items() if has_directives(text)]:
        texts[path], rewritten[path] = with_races_exposed(path, texts[path])
    if result.status is not Status.COMPLETED or result.findings or not any(rewritten.values()):
        return result
    stdin = options.stdin if isinstance(options.stdin, Path) else None
    silent = replace(options, stdin=stdin, quiet=True, streams=False, keep_reports=None)
    with run_folder() as top:
        copy = copy_of(target, texts, top)
        try:
            checked = await run(
                copy.with_settings(env={**copy.settings.env, "OMP_NUM_THREADS": "4"}), silent
            )
        except BuildFailed:  # The first verdict stands.
            return result

    def is_exposed(race: Finding) -> bool:
        places = filter(None, (race.location, *(each.location for each in race.related)))
        return any(at.line in lines for at in places for lines in rewritten.get(at.path, ()))

    found = checked.findings.moved(lambda path: original_of(path, top))
    races = [finding for finding in found if finding.kind == "Race" and is_exposed(finding)]
    return result.with_findings(races).with_notes([FoundInCopy()]) if races else result
