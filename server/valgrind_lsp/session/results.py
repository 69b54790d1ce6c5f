"""The latest result of each tool on each program."""

import asyncio
import signal
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from pathlib import Path

from valgrind_lsp.analysis.comparing import compared
from valgrind_lsp.model.result import Result, Status
from valgrind_lsp.pipeline.options import RunOptions

_MANY_FINDINGS = 1000  # Too many to compare while the editor waits.


@dataclass(frozen=True, slots=True)
class Key:
    root: Path
    subject: str  # A target's name, or a report's path.
    tool: str
    cut_short: bool = False  # Such a run's result is kept beside the last whole one.


@dataclass(frozen=True, slots=True)
class Entry:
    result: Result
    anchor: Path  # The file that shows findings which have no line of their own.
    options: RunOptions | None = None  # None for a report.
    inputs: str | None = None  # The fingerprint of a run on save.
    previous: Result | None = None


class Results:
    def __init__(self) -> None:
        self._finished: dict[Key, Entry] = {}  # Oldest first.
        self._interim: dict[Key, Entry] = {}

    def get(self, key: Key) -> Entry | None:
        return self._finished.get(key)

    def verdict_on(self, key: Key, inputs: str | None) -> Result | None:
        """The last run's result, if that had these inputs and reached a verdict."""
        entry = None if self.get(replace(key, cut_short=True)) else self.get(key)
        return entry.result if entry and inputs and entry.inputs == inputs else None

    async def finish(self, key: Key, entry: Entry) -> Result:
        result, before, beside = entry.result, self.get(key), replace(key, cut_short=True)
        if result.status is Status.FAILED:
            return result
        if result.problem or result.outdated:
            entry = replace(entry, inputs=None)
        # A run of one test or function, or with other arguments, says nothing about the last.
        if before and _scope(before) == _scope(entry):
            previous = replace(before.result, errors=())
            if len(result.findings) + len(previous.findings) > _MANY_FINDINGS:
                result = await asyncio.to_thread(compared, result, previous)
            else:
                result = compared(result, previous)
            entry = replace(entry, result=result, previous=previous)
        self._interim.pop(key, None)
        self._finished.pop(beside, None)
        if before and entry.options and not _stands_in(result, before.result):
            key = beside
        self._finished.pop(key, None)
        self._finished[key] = entry
        return result

    def stream(self, key: Key, entry: Entry) -> None:
        self._interim[key] = entry

    def end_streams(self) -> None:
        self._interim.clear()

    def drop(self, unwanted: Callable[[Key, Entry], bool]) -> None:
        self._finished = {k: e for k, e in self._finished.items() if not unwanted(k, e)}

    def revise(self, change: Callable[[Result], Result]) -> bool:
        """True if any result is another now."""
        before = dict(self._finished)
        self._finished = {key: replace(e, result=change(e.result)) for key, e in before.items()}
        return any(self._finished[key].result is not e.result for key, e in before.items())

    def finished(self) -> Iterator[tuple[Key, Entry]]:
        """Newest first."""
        return reversed(self._finished.items())

    def shown(self) -> list[Entry]:
        """The last run's findings stay beside the new ones until the new run ends."""
        return [*self._interim.values(), *reversed(self._finished.values())]


def _stands_in(result: Result, before: Result) -> bool:
    """A program that never ends by itself has only runs that were cut short, so those do."""
    if result.has_costs or not _is_cut_short(result):
        return True
    return bool(result.findings) and _is_cut_short(before)


def _is_cut_short(result: Result) -> bool:
    stopped = (Status.INCOMPLETE, Status.TIMED_OUT, Status.CANCELLED)
    return result.status in stopped or result.exit_code == -signal.SIGTERM


def _scope(entry: Entry) -> object:
    result = entry.result
    several_tests = result.tests and result.tests.ran > 1
    return entry.options and entry.options.tool_flags, () if several_tests else result.command[1:]
