"""How a project's test runner decides that a test has passed."""

import re
from dataclasses import dataclass
from enum import Enum, auto


class Grade(Enum):
    PASSED = auto()
    FAILED = auto()
    SKIPPED = auto()


@dataclass(frozen=True, slots=True)
class Expectation:
    """The patterns are Python's, and are looked for in all that the test printed."""

    status: int = 0
    should_fail: bool = False
    may_crash: bool = False  # Whether a crash satisfies `should_fail`.
    skip_status: int | None = None
    error_status: int | None = None  # An exit status that fails even under `should_fail`.
    pass_patterns: tuple[str, ...] = ()  # If given, these decide instead of the exit status.
    fail_patterns: tuple[str, ...] = ()
    skip_patterns: tuple[str, ...] = ()

    @property
    def reads_output(self) -> bool:
        return bool(self.pass_patterns or self.fail_patterns)

    def grade(self, status: int, output: str) -> Grade:
        """A negative status stands for a signal."""
        if status < 0 and not self.may_crash:
            return Grade.FAILED
        if status != self.status and status == self.error_status:
            return Grade.FAILED
        if status == self.skip_status or _matches(self.skip_patterns, output):
            return Grade.SKIPPED
        succeeded = self._flaw(status, output) is None
        return Grade.FAILED if succeeded == self.should_fail else Grade.PASSED

    def complaint(self, status: int, output: str) -> str:
        """What is wrong with a test that failed, as the words after its name."""
        return self._flaw(status, output) or "succeeds, but is expected to fail"

    def _flaw(self, status: int, output: str) -> str | None:
        if _matches(self.fail_patterns, output):
            return "fails, as its output reports a failure"
        if self.pass_patterns and status >= 0:
            if _matches(self.pass_patterns, output):
                return None
            return "fails, as its output lacks the text that it must print"
        if status == self.status:
            return None
        if self.status:
            return f"fails, with status {status} and not {self.status}"
        return f"fails, with status {status}"


def _matches(patterns: tuple[str, ...], output: str) -> bool:
    return any(re.search(pattern, output) for pattern in patterns)
