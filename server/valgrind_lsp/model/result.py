"""The outcome of one tool on one program."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING

from valgrind_lsp.model.finding import Finding
from valgrind_lsp.model.heap import Heap
from valgrind_lsp.model.parallelism import Parallelism
from valgrind_lsp.model.report import Error
from valgrind_lsp.model.stack import Location

if TYPE_CHECKING:  # NumPy is slow to import, and a check does not need it.
    from valgrind_lsp.model.profile import Profile


class Status(StrEnum):
    COMPLETED = "completed"
    CRASHED = "crashed"
    TIMED_OUT = "timed-out"
    CANCELLED = "cancelled"
    INCOMPLETE = "incomplete"  # The report was cut.
    BLIND = "blind"  # Valgrind cannot see into this program.
    FAILED = "failed"  # Nothing ran.


@dataclass(frozen=True, slots=True)
class Tests:
    ran: int
    total: int  # In the project.
    failed: tuple[str, ...] = ()


@dataclass(frozen=True, slots=True)
class Build:
    """Which build of the program ran."""

    name: str  # Such as "CMake Debug, in build".
    optimised: bool | None = None  # None if that is not known.


@dataclass(frozen=True, slots=True)
class Unused:
    """A suppression that matched nothing."""

    name: str
    location: Location


@dataclass(frozen=True, slots=True)
class Result:
    tool: str
    root: Path
    status: Status
    problem: str | None = None  # Why there is no verdict, and the remedy.
    doubt: str | None = None  # Why the verdict may mean little; the notes say it too.
    notes: tuple[str, ...] = ()
    findings: tuple[Finding, ...] = ()
    profile: "Profile | None" = None
    heap: Heap | None = None
    parallelism: Parallelism | None = None
    valgrind_version: str | None = None
    command: tuple[str, ...] = ()
    started: tuple[str, ...] = ()  # Each program that Valgrind ran, as its process named it.
    exit_code: int | None = None  # Negative for a signal.
    target: str | None = None
    build: Build | None = None
    entry: Location | None = None  # Where `main` is defined.
    texts: Mapping[Path, str] = field(default_factory=dict)  # The source that lines refer to.
    outdated: bool = False  # The program is older than its source.
    lacked_input: bool = False
    output: str = ""  # The start and the end of what the program printed.
    suppressed: int = 0
    unused: tuple[Unused, ...] = ()
    errors: tuple[Error, ...] = ()  # Those behind the findings that Valgrind can suppress.
    fixed: tuple[Finding, ...] | None = None  # None if there is no earlier result to compare with.
    tests: Tests | None = None
    binaries: Mapping[Path, int] = field(default_factory=dict)  # The user's own, with their mtimes.

    @property
    def has_faults(self) -> bool:
        return any(f.severity.fails_the_run and f.is_new is not False for f in self.findings)

    def doubted(self, why: str) -> "Result":
        doubt = f"{self.doubt} {why}" if self.doubt else why
        return replace(self, doubt=doubt, notes=(*self.notes, why))

    @property
    def has_costs(self) -> bool:
        return bool(self.profile or self.heap or self.parallelism)

    @property
    def has_content(self) -> bool:
        return bool(self.findings) or self.has_costs

    @property
    def remarks(self) -> tuple[str, ...]:
        """All that the user should know, the most pressing first."""
        return (self.problem, *self.notes) if self.problem else self.notes
