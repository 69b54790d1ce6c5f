"""What the engine needs to know of a tool."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar

from valgrind_lsp import registry
from valgrind_lsp.findings.placing import Scope
from valgrind_lsp.model.finding import Fault, Severity
from valgrind_lsp.model.measurement import MeasuredFile, Measurement
from valgrind_lsp.model.notes import BlindSpot, CannotJudgeRaces, Note
from valgrind_lsp.model.problem import Problem
from valgrind_lsp.model.report import Error, Report
from valgrind_lsp.model.result import Result
from valgrind_lsp.tools.probe import Probe
from valgrind_lsp.workspace.config import Options

if TYPE_CHECKING:  # Reading a report needs no processes, and asyncio is slow to import.
    from valgrind_lsp.system.binary import Binary
    from valgrind_lsp.system.process import Runner
    from valgrind_lsp.system.valgrind import ReportFolder


@dataclass(frozen=True, slots=True)
class Program:
    binary: "Binary"
    texts: Mapping[Path, str]
    is_loose: bool = False
    can_be_sanitized: bool = False


@dataclass(frozen=True, slots=True)
class Preparation:
    """What one program needs of a tool beyond its usual flags."""

    flags: tuple[str, ...] = ()
    defaults: Mapping[str, str] = field(default_factory=dict)  # Variables; the user's own win.
    searches: Mapping[str, str] = field(default_factory=dict)  # Put before the user's own lists.
    notes: tuple[Note, ...] = ()
    # Defaults for a second, slower try, if a check that the user started finds nothing.
    second_try: Mapping[str, str] = field(default_factory=dict)
    cannot_judge_races: CannotJudgeRaces | None = None


@dataclass(frozen=True, slots=True)
class Measured:
    """The outcome of reading a profiler's output files."""

    measurement: Measurement
    command: tuple[str, ...]
    notes: tuple[Note, ...] = ()
    advice: tuple[Fault, ...] = ()


class Tool:
    name: ClassVar[str]
    role: ClassVar[str | None] = None  # For a checker: "memory" or "threads".
    action: ClassVar[str]  # As a menu would offer it.
    activity: ClassVar[str]  # As progress would report it.
    blind_spot: ClassVar[BlindSpot | None] = None
    finds_leaks: ClassVar[bool] = False  # Only a run that gets to its end has them all.
    understands_openmp: ClassVar[bool] = False
    records_reach: ClassVar[bool] = False
    misses_mappings: ClassVar[bool] = False  # The user is told if they outweigh the heap.
    profiles: ClassVar[bool] = False  # It measures, and does not look for faults.
    # Such a tool wants an optimised build, and does not need to replace `malloc`.
    counts_instructions: ClassVar[bool] = False
    runs_natively: ClassVar[bool] = False  # And not under Valgrind.
    sanitizers: ClassVar[str | None] = None  # It needs a build with this `-fsanitize=`.
    environment: ClassVar[dict[str, str]] = {}  # The user's own values win.
    # Flags that add to the findings but cost much time, so are used only when they would help.
    detail_flags: ClassVar[tuple[str, ...]] = ()
    detail_activity: ClassVar[str] = ""  # As `activity`, for the run with those flags.

    def flags(self, folder: "ReportFolder", options: Options) -> list[str]:
        """By default, those by which every profiler of Valgrind's is told where to write."""
        return [
            f"--{self.name}-out-file={folder.pattern(self.name, 'out')}",
            f"--log-file={folder.pattern(self.name, 'log')}",
        ]

    async def prepare(self, program: Program, valgrind: str, runner: "Runner") -> Preparation:
        return Preparation()

    def faults(self, reports: Sequence[Report], scope: Scope) -> Iterable[Fault]:
        errors = (error for report in reports for error in report.errors)
        return () if self.profiles else map(in_valgrinds_words, errors)

    def notes(self, reports: Sequence[Report], scope: Scope) -> Iterable[Note]:
        """About what `faults` left out."""
        return ()

    def measure(self, files: Sequence[MeasuredFile[Any]], scope: Scope) -> Measured:
        """From the files of one run's processes to one measurement, with the workspace's paths."""
        parts = [file.measurement for file in files]
        whole = type(parts[0]).merged(parts).moved(scope.ownership.resolve_path)
        return Measured(whole, files[0].command)

    def runs_on_save(self, program: Program) -> bool:
        """Whether a save runs it when the configuration does not say."""
        return False

    def cannot_judge_races(self, program: Program) -> CannotJudgeRaces | None:
        return None

    def probe(self) -> "Probe | None":
        """None if it tells nothing before the program's end."""
        return None if self.profiles else Probe()

    def narrowing(self, function: str | None, *, by_callers: bool) -> tuple[str, ...]:
        """Flags to measure one function only, or to keep call chains apart."""
        if function or by_callers:
            raise Problem(f"{self.name} cannot be narrowed like that. Use callgrind.")
        return ()

    def needs_detail(self, result: Result) -> bool:
        return False

    def with_detail(self, result: Result, detailed: Result) -> Result:
        """Add what a second run with `detail_flags` found to the first one's result."""
        return result


@cache
def load_tool(name: str) -> Tool:
    tool: Tool = registry.tool_class(name)()
    return tool


def xml_flags(tool: str, folder: "ReportFolder") -> list[str]:
    xml = folder.pattern(tool, "xml")
    return ["--xml=yes", f"--xml-file={xml}", f"--log-file={folder.shared_log}"]


def in_valgrinds_words(error: Error) -> Fault:
    """For a kind that we have no better words for."""
    related = tuple(detail for detail in error.details if detail.stack)
    message = error.text or error.kind
    return Fault(error.kind, Severity.WARNING, message, error.stack, related, count=error.count)
