"""The latest result of each tool on each program."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from pathlib import Path

from valgrind_lsp.analysis.comparing import compared
from valgrind_lsp.model.result import Result
from valgrind_lsp.pipeline.request import Request


@dataclass(frozen=True, slots=True)
class Key:
    root: Path
    subject: str  # A target's name, or a report's path.
    tool: str


@dataclass(frozen=True, slots=True)
class Entry:
    result: Result
    anchor: Path  # The file that shows findings which have no line of their own.
    request: Request | None = None  # None for a report.
    previous: Result | None = None


class Results:
    def __init__(self) -> None:
        self._finished: dict[Key, Entry] = {}  # Oldest first.
        self._interim: dict[Key, Entry] = {}

    def get(self, key: Key) -> Entry | None:
        return self._finished.get(key)

    def finish(self, key: Key, entry: Entry) -> Result:
        before = self._finished.pop(key, None)
        # A run of one test or function, or with other arguments, says nothing about the last.
        if before and _scope(before) == _scope(entry):
            previous = replace(before.result, errors=())
            entry = replace(entry, result=compared(entry.result, previous), previous=previous)
        self._finished[key] = entry
        self._interim.pop(key, None)
        return entry.result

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


def _scope(entry: Entry) -> object:
    result = entry.result
    several_tests = result.tests and result.tests.ran > 1
    return entry.request and entry.request.tool_flags, () if several_tests else result.command[1:]
