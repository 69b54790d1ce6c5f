"""One result from the stored results of a suite's shards."""

from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from itertools import islice

from valgrind_lsp.analysis.unreached import lines_not_run
from valgrind_lsp.model.changes import NOT_REACHED
from valgrind_lsp.model.finding import Finding
from valgrind_lsp.model.notes import Note, Quoted, ShardsMissing
from valgrind_lsp.model.problem import Problem
from valgrind_lsp.model.result import Result, Shard, Status, Tests, Verdict
from valgrind_lsp.model.words import listed

_MOST_NAMED = 20


def merged_shards(results: Sequence[Result], worded: Callable[[Note], str]) -> Result:
    shards = _shards_of(results)
    # What cannot be merged, such as the command, comes from the shard that went worst.
    ordered = sorted(results, key=lambda each: (-each.status.badness, each.run.shard))
    checked = [each for each in ordered if each.run.tests and each.run.tests.is_any_checked]
    whole = Result.merged([_mergeable(each, worded) for each in checked or ordered])
    verdict = Verdict.merged([whole.verdict, *(e.verdict for e in ordered if e not in checked)])
    if verdict.status is Status.FAILED and checked:
        verdict = replace(verdict, status=Status.INCOMPLETE)
    if missing := _missing(shards):
        if verdict.problem:
            verdict = replace(verdict, notes=(missing, *verdict.notes))
        else:
            verdict = Verdict.prevented_by(missing, verdict.notes)
    tests = [each.run.tests for each in ordered if each.run.tests]
    whole = whole.with_findings([*whole.findings, *_hints_left(checked, whole)])
    whole = whole.with_run(tests=Tests.merged(tests) if tests else None, shard=None)
    return replace(whole, verdict=verdict)


def _shards_of(results: Sequence[Result]) -> list[Shard]:
    """Refuses results that are not parts of one run."""
    shards = [each.run.shard for each in results if each.run.shard]
    if len(shards) < len(results):
        raise Problem("Only the JSON results of `--shard` merge. Show any other alone.")
    if len(tools := {each.tool for each in results}) > 1:
        raise Problem(f"These shards come from {listed(sorted(tools))}. Show one tool at a time.")
    totals = {each.run.tests.total for each in results if each.run.tests}
    if len(totals) > 1 or len({shard.parts for shard in shards}) > 1:
        raise Problem("These shards are not of one run: they differ in N, or in their tests.")
    if len({(bool(each.profile), *each.totals) for each in results if each.totals}) > 1:
        raise Problem("These shards hold different costs. Give each the same flags and format.")
    shard, times = Counter(shards).most_common(1)[0]
    if times > 1:
        raise Problem(f"Shard {shard.part}/{shard.parts} is given more than once.")
    return shards


def _missing(shards: Sequence[Shard]) -> ShardsMissing | None:
    parts, given = shards[0].parts, {shard.part for shard in shards}
    absent = (part for part in range(1, parts + 1) if part not in given)
    named = tuple(islice(absent, _MOST_NAMED))
    return ShardsMissing(named, len(given), parts) if named else None


def _mergeable(result: Result, worded: Callable[[Note], str]) -> Result:
    """The notes on a shard's profile, and the changes that it missed, hold for it alone."""
    own = {Quoted(worded(note)) for note in result.profile.notes()} if result.profile else set()
    notes = tuple(note for note in result.verdict.notes if note not in own)
    result = replace(result, verdict=replace(result.verdict, notes=notes))
    return result.with_findings(each for each in result.findings if each.kind != NOT_REACHED)


def _hints_left(shards: Sequence[Result], whole: Result) -> Iterator[Finding]:
    """A change that one shard did not reach may have run in another."""
    hints = {f.location: f for each in shards for f in each.findings if f.kind == NOT_REACHED}
    if (reach := whole.run.reach) is None:
        return
    for at in sorted(filter(None, hints)):
        if at.path in whole.texts:
            is_missed = at.line in lines_not_run(reach, at.path, whole.texts[at.path])
        else:
            is_missed = at.line not in reach.reached.get(at.path, ())
        if is_missed:
            yield hints[at]
