"""The latest result of each tool on each program."""

import asyncio
import signal
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from pathlib import Path

from valgrind_lsp.analysis.comparing import compared
from valgrind_lsp.analysis.heaps import at_snapshot
from valgrind_lsp.analysis.suspects import Suspect, suspects
from valgrind_lsp.model.finding import Finding
from valgrind_lsp.model.notes import ChildUnchecked
from valgrind_lsp.model.problem import Problem
from valgrind_lsp.model.report import Suppression
from valgrind_lsp.model.result import Result, Status
from valgrind_lsp.pipeline.options import RunOptions

Rules = frozenset[Suppression]

_MANY_FINDINGS = 1000  # Too many to compare while the editor waits.


@dataclass(frozen=True, slots=True)
class ResultKey:
    root: Path
    subject: str  # A target's name, or a report's path.
    tool: str
    cut_short: bool = False  # Such a run's result is kept beside the last whole one.


@dataclass(frozen=True, slots=True)
class StoredResult:
    result: Result
    anchor: Path  # The file that shows findings which have no line of their own.
    options: RunOptions | None = None  # None for a report.
    fingerprint: str | None = None  # Set if an automatic save may reuse it: see `unchanged.py`.
    rules: Rules = frozenset()  # The suppressions that Valgrind was given.
    hidden: tuple[tuple[Finding, Rules], ...] = ()  # Findings suppressed since, and by what.
    previous: Result | None = None  # What its costs are compared with.
    pinned: "StoredResult | None" = None  # The run that the user chose for that.
    suspects: tuple[Suspect, ...] = ()  # The edits since the last run, if a finding is new.

    @property
    def is_from_save(self) -> bool:
        return self.options is not None and self.options.on_save

    def outdated(self) -> "StoredResult":
        if self.result.run.outdated:
            return self
        return replace(self, result=self.result.with_run(outdated=True))


class Results:
    def __init__(self) -> None:
        self._finished: dict[ResultKey, StoredResult] = {}  # Oldest first.
        self._interim: dict[ResultKey, StoredResult] = {}

    def get(self, key: ResultKey) -> StoredResult | None:
        return self._finished.get(key)

    def last_whole_run(self, key: ResultKey) -> StoredResult | None:
        """None if a later run was cut short."""
        return None if self.get(replace(key, cut_short=True)) else self.get(key)

    async def finish(self, key: ResultKey, stored: StoredResult) -> Result:
        result, before, beside = stored.result, self.get(key), replace(key, cut_short=True)
        if result.status is Status.FAILED:
            return result
        # A run of one test or function, or with other arguments, says nothing about the last.
        if before and _scope(before) == _scope(stored):
            previous = replace(before.result, findings=replace(before.result.findings, errors=()))
            if len(result.findings) + len(previous.findings) > _MANY_FINDINGS:
                result = await asyncio.to_thread(compared, result, previous)
            else:
                result = compared(result, previous)
            edits = suspects(result, previous)
            stored = replace(stored, result=result, previous=previous, suspects=edits)
            if before.previous and _is_unedited(stored, before):
                stored = replace(stored, previous=before.previous)
        if before and (pinned := before.pinned):
            stored = replace(stored, pinned=pinned)
            if _flags(pinned) == _flags(stored):  # One function cannot be compared with them all.
                stored = replace(stored, previous=pinned.result)
        self._interim.pop(key, None)
        self._finished.pop(beside, None)
        if before and stored.options and not _replaces(result, before.result):
            key = beside
        self._finished.pop(key, None)
        self._finished[key] = stored
        return result

    def keep_beside(self, key: ResultKey, stored: StoredResult) -> None:
        """Show it with the program's last result, until the next one."""
        self._interim.pop(key, None)
        self._finished[replace(key, cut_short=True)] = stored

    def stream(self, key: ResultKey, stored: StoredResult) -> None:
        self._interim[key] = stored

    def end_stream(self, key: ResultKey) -> None:
        self._interim.pop(key, None)

    def drop(self, unwanted: Callable[[ResultKey, StoredResult], bool]) -> None:
        self._finished = {k: e for k, e in self._finished.items() if not unwanted(k, e)}

    def revise(self, change: Callable[[StoredResult], StoredResult]) -> bool:
        """True if it changed any."""
        before = self._finished
        self._finished = {key: change(stored) for key, stored in before.items()}
        return any(self._finished[key] is not stored for key, stored in before.items())

    def pin(self) -> None:
        """Later profiles of each program are compared with the one that is shown now."""

        def pinned(stored: StoredResult) -> StoredResult:
            if not (stored.result.profile or stored.result.heap):
                return stored
            result = stored.result.with_run(pinned=True)
            alone = StoredResult(result, stored.anchor, stored.options)
            return replace(stored, result=result, previous=result, pinned=alone)

        if not self.revise(pinned):
            raise Problem("There is no profile to pin yet. Run Profile first.")

    def unpin(self) -> None:
        """The comparison that is shown stays until the next edit."""

        def unpinned(stored: StoredResult) -> StoredResult:
            if stored.pinned is None:
                return stored
            result = stored.result.with_run(pinned=False)
            previous = stored.previous.with_run(pinned=False) if stored.previous else None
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

    def newest_first(self) -> Iterator[StoredResult]:
        return reversed(self._finished.values())

    def of_last_check(self) -> list[Result]:
        """The newest result and, if a save brought it, the other tools' on that program."""
        if not self._finished:
            return []
        newest_key, newest = next(reversed(self._finished.items()))
        if not newest.is_from_save:
            return [newest.result]
        return [
            stored.result
            for key, stored in self._finished.items()
            if stored.is_from_save and replace(key, tool=newest_key.tool) == newest_key
        ]

    def roots(self) -> set[Path]:
        return {key.root for key in self._finished}

    @property
    def has_costs(self) -> bool:
        return any(stored.result.measurement for stored in self._finished.values())

    def shown(self) -> list[StoredResult]:
        """The last run's findings stay beside the new ones until the new run ends."""
        return [*self._interim.values(), *self.newest_first()]


def _replaces(result: Result, before: Result) -> bool:
    """A check that was cut short replaces only another such, as of a program that never ends."""
    if result.measurement or not _is_cut_short(result):
        return True
    return bool(result.findings) and _is_cut_short(before)


def _is_cut_short(result: Result) -> bool:
    if isinstance(result.verdict.problem, ChildUnchecked):
        return False  # The program itself ran to its end, and will do the same next time.
    stopped = (Status.INCOMPLETE, Status.TIMED_OUT, Status.CANCELLED)
    return result.status in stopped or result.run.exit_code == -signal.SIGTERM


def _is_unedited(stored: StoredResult, before: StoredResult) -> bool:
    """Whether a profile repeats the last. A report may be of any version of the source."""
    result = stored.result
    if not (stored.options and result.measurement and result.texts):
        return False
    return result.texts == before.result.texts


def _flags(stored: StoredResult) -> object:
    return stored.options.tool_flags if stored.options else None


def _scope(stored: StoredResult) -> object:
    result, flags = stored.result, _flags(stored)
    if (tests := result.run.tests) and tests.ran + tests.unaffected > 1:
        return flags, ()
    return flags, result.run.command[1:]
