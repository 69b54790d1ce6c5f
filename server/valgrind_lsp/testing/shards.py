"""One result from the stored results of a suite's shards."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import islice

from valgrind_lsp.model.finding import Finding
from valgrind_lsp.model.notes import FrontEnd, ShardsMissing
from valgrind_lsp.model.problem import Problem
from valgrind_lsp.model.reach import NOT_REACHED
from valgrind_lsp.model.result import Result, Shard, Tests
from valgrind_lsp.model.words import listed
from valgrind_lsp.reach.unreached import lines_not_run
from valgrind_lsp.testing.suites import merged_with_unchecked

_MOST_NAMED = 20


def merged_shards(results: Sequence[Result]) -> Result:
    shards = _shards_of(results)
    ordered = sorted(results, key=lambda each: (-each.status.badness, each.run.shard))
    ordered = list(_with_each_fixture_once(ordered))
    checked = [each for each in ordered if each.run.tests and each.run.tests.is_any_checked]
    others = [_mergeable(each) for each in ordered if each not in checked]
    whole = merged_with_unchecked(list(map(_mergeable, checked)), others)
    if missing := _missing(shards):
        has_problem = whole.verdict.problem is not None
        whole = (
            whole.with_notes([missing], first=True) if has_problem else whole.prevented_by(missing)
        )
    tests = [each.run.tests for each in ordered if each.run.tests]
    run = replace(whole.run, tests=Tests.merged(tests) if tests else None, shard=None)
    return replace(whole, run=run).with_findings([*whole.findings, *_hints_left(checked, whole)])


def _with_each_fixture_once(results: Sequence[Result]) -> Iterator[Result]:
    """A fixture runs in every shard that needs it."""
    seen: set[str] = set()
    for result in results:
        yield result.with_findings(
            f for f in result.findings if not (f.tests and seen.issuperset(f.tests))
        )
        seen.update(name for finding in result.findings for name in finding.tests)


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
    names = [f"{part}/{parts}" for part in islice(absent, _MOST_NAMED)]
    if more := parts - len(given) - len(names):
        names.append(f"{more:,} more")
    return ShardsMissing(tuple(names)) if names else None


def _mergeable(result: Result) -> Result:
    """The notes on a shard's profile, and the changes that it missed, hold for it alone."""
    own = {
        n.worded(FrontEnd.COMMAND_LINE) for n in (result.profile.notes() if result.profile else ())
    }
    notes = tuple(note for note in result.verdict.notes if str(note) not in own)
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
