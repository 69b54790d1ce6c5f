"""Follow a batch's cases while it runs: for its progress, and for the time limit of each."""

import time
from collections.abc import Callable
from pathlib import Path

from valgrind_lsp.system.process import Stop
from valgrind_lsp.testing.frameworks.framework import Framework
from valgrind_lsp.testing.frameworks.logs import CaseReport


class Follower:
    def __init__(
        self, framework: Framework, folder: Path, limit: float | None, count: Callable[[int], None]
    ) -> None:
        """`count` is told how many cases have ended."""
        self._file, self._limit, self._count = folder / "cases", limit, count
        self.log, self.args = framework.new_log(), framework.logging(self._file)
        self.take_output = None if framework.logs_to_file else self.log.feed
        self._read_bytes, self._events, self._since = 0, 0, time.monotonic()
        self._at_the_limit: CaseReport | None = None

    def watch(self) -> Stop | None:
        self._read_on()
        if self.log.events != self._events:
            self._events, self._since = self.log.events, time.monotonic()
            self._count(len(self.log.statuses))
        if self._limit is None or time.monotonic() - self._since < self._limit:
            return None
        self._at_the_limit = self.log.report()  # A framework would call our signal a crash.
        return Stop.TIMED_OUT

    def report(self) -> CaseReport:
        self._read_on()
        return self._at_the_limit or self.log.report()

    def unseen_output(self) -> str:
        """What the user would have seen, had the framework not written to our file."""
        failures = self.log.report().failures if self.take_output is None else ()
        lines = (f"{each.file}:{each.line}: {each.case} fails: {each.words}\n" for each in failures)
        return self.log.printed + "".join(lines)

    def _read_on(self) -> None:
        if self._file.exists():
            with self._file.open("rb") as stream:
                stream.seek(self._read_bytes)
                self._read_bytes += len(data := stream.read())
            self.log.feed(data)
