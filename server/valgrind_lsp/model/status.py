"""How a run ended."""

from enum import StrEnum


class Status(StrEnum):
    """From the best to the worst, which is how the statuses of several runs merge."""

    COMPLETED = "completed"
    CRASHED = "crashed"
    INCOMPLETE = "incomplete"
    BLIND = "blind"
    FAILED = "failed"
    TIMED_OUT = "timed-out"
    CANCELLED = "cancelled"

    @property
    def badness(self) -> int:
        return list(Status).index(self)


STATUS_MEANINGS = {
    Status.COMPLETED: "The program ran to its end.",
    Status.CRASHED: "A signal ended the program.",
    Status.INCOMPLETE: "Part of the run was not checked, or its report was cut short.",
    Status.BLIND: "The tool cannot see into this program.",
    Status.FAILED: "Nothing ran.",
    Status.TIMED_OUT: "It was stopped at its time limit, so leaks were not fully checked.",
    Status.CANCELLED: "You stopped it, so leaks were not fully checked.",
}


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
