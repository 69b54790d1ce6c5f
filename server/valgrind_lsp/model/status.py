"""How a run ended."""

from enum import StrEnum


class Status(StrEnum):
    """From the best to the worst, which is how the statuses of several runs merge."""

    COMPLETED = "completed"
    CRASHED = "crashed"
    INCOMPLETE = "incomplete"  # The report was cut.
    BLIND = "blind"  # Valgrind cannot see into this program.
    FAILED = "failed"  # Nothing ran.
    TIMED_OUT = "timed-out"
    CANCELLED = "cancelled"

    @property
    def badness(self) -> int:
        return list(Status).index(self)


class CaseStatus(StrEnum):
    """How one case ended. A case that passes may still have findings."""

    PASSED = "passed"
    FAILED = "failed"
    CRASHED = "crashed"
    TIMED_OUT = "timed-out"
    SKIPPED = "skipped"

    @property
    def is_failure(self) -> bool:
        return self in (CaseStatus.FAILED, CaseStatus.CRASHED)
