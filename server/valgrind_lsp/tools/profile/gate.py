"""Whether a run costs more than its baseline allows."""

from collections.abc import Iterator

from valgrind_lsp.model import notes
from valgrind_lsp.model.notes import Note
from valgrind_lsp.model.result import Result


def gate_notes(result: Result, baseline: Result, limit_percent: float) -> Iterator[Note]:
    """A `CostGrew` among them fails the run. Each test is judged alone, as a sum hides it."""
    if not result.totals or not baseline.totals:
        return
    event = next(iter(baseline.totals))
    before, after = baseline.test_costs, result.test_costs
    pairs: dict[str | None, tuple[int, int]]
    if before and result.run.tests:
        pairs = {
            name: (before[name].get(event, 0), cost.get(event, 0))
            for name, cost in after.items()
            if name in before
        }
    else:
        pairs = {None: (baseline.totals[event], result.totals.get(event, 0))}
    for test, (then, now) in pairs.items():
        is_within_limit = 100 * (now - then) <= limit_percent * then
        if not is_within_limit:
            yield notes.CostGrew(event, then, now, limit_percent, test)
    if not result.run.tests:
        return
    if not before:
        yield notes.JudgedOnTheSum()
        return
    if new := tuple(name for name in after if name not in before):
        yield notes.TestsNotInBaseline(new)
    gone = tuple(name for name in before if name not in after)
    if gone and not result.run.shard:  # Other shards have the rest.
        yield notes.TestsOnlyInBaseline(gone)
