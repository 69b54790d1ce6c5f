"""What the user should know about a result. These are facts; `present/notes.py` has the words."""

from pathlib import Path
from typing import ClassVar

from msgspec import Struct

from valgrind_lsp.model.stack import Location
from valgrind_lsp.model.status import Status

Names = tuple[str, ...]


class Note(Struct, frozen=True, tag=True): ...


class Quoted(Note, frozen=True):
    """A sentence that was worded elsewhere: in a stored result, or by a `Problem`."""

    text: str


# Obstacles


class Obstacle(Note, frozen=True):
    """Why a run has no verdict."""

    status: ClassVar[Status]


class Blind(Obstacle, frozen=True):
    status = Status.BLIND


class NothingRan(Obstacle, frozen=True):
    status = Status.FAILED


class Incomplete(Obstacle, frozen=True):
    status = Status.INCOMPLETE


class SanitizerBuild(Blind, frozen=True):
    program: str
    sanitizer: str


class NotSanitized(Blind, frozen=True):
    program: str
    sanitizers: str


class SanitizerFailed(Blind, frozen=True):
    complaint: str


class StaticallyLinked(Blind, frozen=True):
    program: str


class UnknownInstruction(Blind, frozen=True):
    code: str


class NewFailed(Blind, frozen=True): ...


class TooManyThreads(Blind, frozen=True): ...


class UnreadableDebugInfo(Blind, frozen=True): ...


class NoDebugInfo(Blind, frozen=True):
    programs: Names


class NoParallelRegion(Blind, frozen=True): ...


class NoLibcSymbols(NothingRan, frozen=True):
    how_to_install: str


class HugeOpenFilesLimit(NothingRan, frozen=True): ...


class ValgrindDidNotStart(NothingRan, frozen=True):
    last_words: str
    exit_code: int


class LibraryNotLoaded(NothingRan, frozen=True):
    last_words: str


class TestNotRun(NothingRan, frozen=True):
    test: str
    cause: Note


class ScriptTestFailed(NothingRan, frozen=True):
    test: str
    complaint: str


class NoTestRanOwnCode(NothingRan, frozen=True): ...


class ShardsMissing(Incomplete, frozen=True):
    missing: tuple[int, ...]  # The first few.
    given: int
    parts: int


class ReportCut(Incomplete, frozen=True): ...


class ReportUnreadable(Incomplete, frozen=True):
    cause: str


class ErrorsNotRead(Incomplete, frozen=True):
    errors: int
    contexts: int
    contexts_read: int


class LeaksNotRead(Incomplete, frozen=True):
    lost_bytes: int
    bytes_read: int


class LeaksNotSought(Incomplete, frozen=True):
    bytes_in_use: int


class DiskFull(Incomplete, frozen=True):
    folder: Path | None = None


class OutOfMemory(Incomplete, frozen=True): ...


class ValgrindKilled(Incomplete, frozen=True):
    missed_leaks: bool = False


class WroteTooMuch(Incomplete, frozen=True):
    program: str
    megabytes: int
    missed_leaks: bool


class ChildUnchecked(Incomplete, frozen=True):
    program: str


class ChildKilled(ChildUnchecked, frozen=True): ...


class DaemonStopped(ChildUnchecked, frozen=True): ...


class ChildGaveUp(ChildUnchecked, frozen=True):
    exit_code: int


class TimedOut(Obstacle, frozen=True):
    status = Status.TIMED_OUT
    program: str
    seconds: float
    missed_leaks: bool = False


class RunCancelled(Obstacle, frozen=True):
    status = Status.CANCELLED
    missed_leaks: bool = False


class CrashedBeforeTrace(Obstacle, frozen=True):
    status = Status.CRASHED


# Doubts


class Doubt(Note, frozen=True):
    """Why a verdict may mean little. The editor interrupts the user for one."""


class NotExercised(Doubt, frozen=True):
    """The program probably gave up before it did its work."""

    target: str


class LackedInput(NotExercised, frozen=True): ...


class ExitedEarly(NotExercised, frozen=True):
    exit_code: int


class FindingsLackLines(Doubt, frozen=True):
    programs: Names


class FilesNotCopied(Doubt, frozen=True):
    files: Names


class WriteMayBeRefused(Doubt, frozen=True):
    target: str
    failed: bool


class OlderThanSource(Doubt, frozen=True):
    target: str


class UnsavedChanges(Doubt, frozen=True):
    files: Names


class AmbiguousFiles(Doubt, frozen=True):
    files: Names


class LeaksSwitchedOff(Doubt, frozen=True): ...


class ChildMayBeKilled(Doubt, frozen=True):
    program: str


class ProgramsNotFollowed(Doubt, frozen=True):
    programs: Names


class OpenMpUnseen(Doubt, frozen=True):
    cause: Note


# What a tool cannot see


class BlindSpot(Note, frozen=True):
    """What a clean result does not promise. Only a clean result shows it."""


class StackAndGlobalsUnchecked(BlindSpot, frozen=True): ...


class UndefinedValuesUnchecked(BlindSpot, frozen=True): ...


class OtherSchedulesUnchecked(BlindSpot, frozen=True): ...


class SynchronisationUnseen(Note, frozen=True):
    tool: str
    means: str


class ConstructsUnchecked(Note, frozen=True):
    directives: Names


class StaticLibgomp(Note, frozen=True): ...


class NewerLibgomp(Note, frozen=True): ...


class FoundInCopy(Note, frozen=True): ...


class FoundOnSecondTry(Note, frozen=True):
    settings: Names


class LlvmOpenMp(Note, frozen=True): ...


class NoValgrindHeaders(Note, frozen=True): ...


class PartlyUnreadDebugInfo(Note, frozen=True): ...


class UnknownSystemCall(Note, frozen=True):
    number: int


class OthersFindingsHidden(Note, frozen=True):
    leaked_bytes: int
    errors: int


class KeptByLibraries(Note, frozen=True):
    libraries: Names
    bytes: int


class ChildFailed(Note, frozen=True):
    program: str
    exit_code: int


# The lines reached


class ReachUnknown(Note, frozen=True):
    """Why the result does not say which lines ran."""


class NoLineSeen(ReachUnknown, frozen=True): ...


class LogIsTheUsers(ReachUnknown, frozen=True): ...


class OptimisedRunsOnce(ReachUnknown, frozen=True): ...


class RankStartedAProgram(ReachUnknown, frozen=True): ...


class UnknownProcessor(ReachUnknown, frozen=True):
    name: str


class ReachIsApproximate(Note, frozen=True): ...


class Unconfirmed(Doubt, frozen=True):
    """Uses of an undefined value that appeared only while the lines were being recorded."""

    places: tuple[Location | None, ...]


# Measurements


class UnoptimisedProfile(Note, frozen=True): ...


class CostOutsideOwnLines(Note, frozen=True):
    event: str
    cost: int
    total: int
    is_charged_to_callers: bool


class CallCycle(Note, frozen=True):
    functions: Names
    may_be_artefact: bool


class LoopCountsEstimated(Note, frozen=True): ...


class CostByRank(Note, frozen=True):
    event: str
    costs: tuple[tuple[int, int], ...]


class ForkedChildrenLeftOut(Note, frozen=True):
    count: int


class LargestProcess(Note, frozen=True):
    processes: int


class LargestTest(Note, frozen=True):
    test: str
    tests: int


class PeakIsSampled(Note, frozen=True): ...


class MappingsUnseen(Doubt, frozen=True):
    mapped: int


class SnapshotsNotRead(Note, frozen=True):
    count: int


class NoCallPaths(Note, frozen=True): ...


class LinesNotAtPeak(Note, frozen=True):
    held: int


class TimesVary(Note, frozen=True):
    has_instructions: bool


class TasksShowAsWaiting(Note, frozen=True): ...


class TimelineCut(Note, frozen=True): ...


# Tests


class AboutTests(Note, frozen=True):
    tests: Names


class TestsFailed(AboutTests, frozen=True): ...


class TestsSkippedThemselves(AboutTests, frozen=True): ...


class TestsRanNoOwnCode(AboutTests, frozen=True): ...


class TestsUnchecked(AboutTests, frozen=True): ...


class TestsDisabled(AboutTests, frozen=True): ...


class TestsWithoutProgram(AboutTests, frozen=True): ...


class TestsOnlyBuild(AboutTests, frozen=True): ...


class TestsNotInBaseline(AboutTests, frozen=True): ...


class TestsOnlyInBaseline(AboutTests, frozen=True): ...


class TestsSetAside(Doubt, frozen=True):
    tests: Names


class TestsUnaffected(Note, frozen=True):
    count: int


class ProgramsInNoTest(Note, frozen=True):
    programs: Names


class DisabledButAskedFor(Note, frozen=True):
    program: str


class OutputPartlyMatched(Note, frozen=True):
    test: str


class FixtureFailed(Note, frozen=True):
    fixture: str


class RequiredFileMissing(Note, frozen=True):
    file: Path


# Builds


class WhichBuild(Note, frozen=True):
    name: str


class TwinBuilt(Note, frozen=True):
    folder: Path


class OptionsSwitchedOn(Note, frozen=True):
    options: Names


class PresetsUnreadable(Note, frozen=True): ...


class PresetsUnusable(Note, frozen=True):
    presets: Names


class PresetFailed(Note, frozen=True):
    preset: str


class NoOptimisedTwin(Note, frozen=True): ...


class BuiltInPlace(Note, frozen=True):
    python: str
    missing_module: str


# What a front end adds


class SavedInputUsed(Note, frozen=True):
    args: Names | None
    has_input: bool


class SourceChanged(Note, frozen=True): ...


class UnusedSuppression(Note, frozen=True):
    name: str
    location: Location


class CostGrew(Note, frozen=True):
    event: str
    before: int
    after: int
    limit_percent: float
    test: str | None = None  # None for the whole run.


class JudgedOnTheSum(Note, frozen=True): ...
