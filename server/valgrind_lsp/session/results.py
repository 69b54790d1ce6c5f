"""The results on show: the ledger's, and reports, each compared with the one before it."""

import asyncio
import operator
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import chain, filterfalse
from pathlib import Path

from valgrind_lsp.engine.request import Key
from valgrind_lsp.findings.comparing import Suspect, compared, suspects
from valgrind_lsp.model.finding import Finding, Findings
from valgrind_lsp.model.problem import Problem
from valgrind_lsp.model.report import Suppression
from valgrind_lsp.model.result import Result
from valgrind_lsp.tools.heap.sites import at_snapshot
from valgrind_lsp.workspace.config import CONFIG_NAME

Rules = frozenset[Suppression]

_MANY_FINDINGS = 1000  # Too many to compare while the editor waits.


@dataclass(frozen=True, slots=True)
class StoredResult:
    result: Result
    anchor: Path  # The file that shows findings which have no line of their own.
    tool_flags: tuple[str, ...] | None = None  # None for a report, which we did not run.
    rules: Rules = frozenset()  # The suppressions that Valgrind was given.
    hidden: tuple[tuple[Finding, Rules], ...] = ()  # Findings suppressed since, and by what.
    baseline: Result | None = None  # By which some of its findings are hints.
    previous: Result | None = None  # What its costs are compared with.
    pinned: "StoredResult | None" = None  # The run that the user chose for that.
    suspects: tuple[Suspect, ...] = ()  # The edits since the last run, if a finding is new.

    def outdated(self) -> "StoredResult":
        if (result := self.result).run.outdated:
            return self
        return replace(self, result=replace(result, run=replace(result.run, outdated=True)))

    def hiding(self, finding: Finding, rules: Rules) -> "StoredResult":
        def is_it(each: Finding) -> bool:
            return _place_of(each) == _place_of(finding)

        if not (hidden := [(each, rules) for each in self.result.findings if is_it(each)]):
            return self
        result = self.result.with_findings(filterfalse(is_it, self.result.findings))
        return replace(self, result=result, hidden=(*self.hidden, *hidden))

    def hiding_as(self, old: "StoredResult") -> "StoredResult":
        """On another text, a finding on the same line may be another one."""
        stored = self
        for finding, rules in old.hidden:
            path = finding.location.path if finding.location else old.anchor
            if rules <= self.rules and self.result.texts.get(path) == old.result.texts.get(path):
                stored = stored.hiding(finding, rules)
        return stored


class Results:
    def __init__(self) -> None:
        self._finished: dict[Key, list[StoredResult]] = {}  # Oldest first.
        self.interim: dict[Key, StoredResult] = {}  # What the runs that go on have found.

    def under(self, key: Key) -> list[StoredResult]:
        return self._finished.get(key, [])

    def put(self, key: Key, shown: Sequence[StoredResult]) -> None:
        self.interim.pop(key, None)
        self._finished.pop(key, None)
        if shown:
            self._finished[key] = list(shown)

    async def compared(self, key: Key, stored: StoredResult) -> StoredResult:
        """With what is on show under the key."""
        if not (shown := self.under(key)):
            return stored
        result, before = stored.result, shown[0]
        # A run of one function, or with other arguments, says nothing about the last.
        if _scope(before) == _scope(stored):
            items = [*before.result.findings]
            for other in shown[1:]:
                places = set(map(_place_of, items))
                items += (each for each in other.result.findings if _place_of(each) not in places)
            previous = replace(before.result, findings=Findings(tuple(items)))
            if len(result.findings) + len(items) > _MANY_FINDINGS:
                result = await asyncio.to_thread(_compared, result, previous)
            else:
                result = _compared(result, previous)
            edits = suspects(result, previous)
            stored = replace(stored, result=result, previous=previous, suspects=edits)
            if before.previous and _is_unedited(stored, before):
                stored = replace(stored, previous=before.previous)
        if pinned := before.pinned:
            stored = replace(stored, pinned=pinned)
            if pinned.tool_flags == stored.tool_flags:  # One function cannot be compared with all.
                stored = replace(stored, previous=pinned.result)
        return stored

    def drop(self, is_unwanted: Callable[[Key], bool]) -> None:
        self._finished = {key: each for key, each in self._finished.items() if not is_unwanted(key)}

    def revise(self, change: Callable[[StoredResult], StoredResult]) -> bool:
        """True if it changed any."""
        before = list(self.newest_first())
        self._finished = {key: list(map(change, each)) for key, each in self._finished.items()}
        return any(map(operator.is_not, before, self.newest_first()))

    def pin(self) -> None:
        """Later profiles of each program are compared with the one that is shown now."""

        def pinned(stored: StoredResult) -> StoredResult:
            if not (stored.result.profile or stored.result.heap):
                return stored
            result = _pinned(stored.result, is_pinned=True)
            alone = StoredResult(result, stored.anchor, stored.tool_flags)
            return replace(stored, result=result, previous=result, pinned=alone)

        if not self.revise(pinned):
            raise Problem("There is no profile to pin yet. Run Profile first.")

    def unpin(self) -> None:
        """The comparison that is shown stays until the next edit."""

        def unpinned(stored: StoredResult) -> StoredResult:
            if stored.pinned is None:
                return stored
            result = _pinned(stored.result, is_pinned=False)
            previous = stored.previous and _pinned(stored.previous, is_pinned=False)
            return replace(stored, result=result, previous=previous, pinned=None)

        if not self.revise(unpinned):
            raise Problem("No run is pinned.")

    def select_snapshot(self, index: int | None) -> None:
        """Of the newest massif run; with no index, its peak."""
        for stored in self.newest_first():
            if (heap := stored.result.heap) and heap.is_sampled:
                break
        else:
            raise Problem("There are no snapshots yet. Profile the heap first.")
        snapshots = heap.snapshots
        if index is not None and (index >= len(snapshots) or snapshots[index].holders is None):
            raise Problem(f"There is no snapshot {index} with call paths.")
        moved = replace(stored, result=replace(stored.result, measurement=at_snapshot(heap, index)))
        self.revise(lambda each: moved if each is stored else each)

    def all_keys(self) -> list[Key]:
        return list(self._finished)

    def newest_first(self) -> Iterator[StoredResult]:
        return chain.from_iterable(reversed(self._finished.values()))

    def roots(self) -> set[Path]:
        return {key.root for key in self._finished}

    @property
    def has_costs(self) -> bool:
        return any(stored.result.measurement for stored in self.newest_first())

    def shown(self) -> list[StoredResult]:
        """The last run's findings stay beside the new ones until the new run ends."""
        return [*self.interim.values(), *self.newest_first()]


def with_true_fixes(shown: list[StoredResult]) -> list[StoredResult]:
    """What the first result lacks may live on, at another line, in a result beside it."""
    if len(shown) < 2 or not (fixed := shown[0].result.findings.fixed):
        return shown
    first, *others = shown
    kinds = {each.kind for other in others for each in other.result.findings}
    findings = replace(first.result.findings, fixed=tuple(f for f in fixed if f.kind not in kinds))
    return [replace(first, result=replace(first.result, findings=findings)), *others]


def anchor_of(result: Result) -> Path:
    return next(iter(result.texts), result.root / CONFIG_NAME)


def _place_of(finding: Finding) -> object:
    return finding.kind, finding.location or finding.id


def _compared(result: Result, previous: Result) -> Result:
    """What a test finds the first time that it runs may have been there all along."""
    result, tests = compared(result, previous), previous.run.tests
    if tests is None or set(tests.names).issuperset(
        result.run.tests.names if result.run.tests else ()
    ):
        return result
    known = set(tests.names)
    return result.with_findings(
        replace(each, is_new=None) if known.isdisjoint(each.tests) else each
        for each in result.findings
    )


def _pinned(result: Result, *, is_pinned: bool) -> Result:
    return replace(result, run=replace(result.run, pinned=is_pinned))


def _is_unedited(stored: StoredResult, before: StoredResult) -> bool:
    """Whether a profile repeats the last. A report may be of any version of the source."""
    result = stored.result
    is_profile = stored.tool_flags is not None and result.measurement is not None
    return is_profile and bool(result.texts) and result.texts == before.result.texts


def _scope(stored: StoredResult) -> object:
    result, tests = stored.result, stored.result.run.tests
    if tests is None:
        return stored.tool_flags, result.run.command[1:]
    return stored.tool_flags, tests.names if result.measurement else None
