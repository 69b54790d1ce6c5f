"""What the user should know about a result: each note's facts, its words and its remedies.

A note's `code` is public, and comes from the name of its class. So a class keeps its name.
"""

import re
import shlex
from collections.abc import Iterable
from enum import Enum, auto
from pathlib import Path
from string import Formatter
from typing import Any, ClassVar

from msgspec import Struct, structs

from valgrind_lsp.model.counters import name_of
from valgrind_lsp.model.names import short_name
from valgrind_lsp.model.stack import Location
from valgrind_lsp.model.status import Status
from valgrind_lsp.model.words import capitalised, counted, listed, percent, readable_bytes

Names = tuple[str, ...]

STALE = "Stale: the source has changed since this run."

_OLD_DWARF = (
    "This Valgrind is older than the compiler's DWARF forms: build with `-gdwarf-4` and without "
    "`-gsplit-dwarf`, or install a newer Valgrind."
)
_NO_LINES = (
    "{programs} has no debug information, so nothing can be put on its lines. Build it with `-g`, "
    "and do not strip it."
)
_NO_REACH = "Which lines ran is not known"
_HOW_TO_ALLOW = (
    'To allow it, name the path in `writable = ["out/**"]`, in a target or under [defaults] in '
    "valgrind-lsp.toml. A run that you start may write anywhere."
)
_OPENMP_UNSEEN = "No race is shown, as helgrind cannot see this OpenMP's synchronisation: "


class FrontEnd(Enum):
    COMMAND_LINE = auto()
    EDITOR = auto()


class _Wording(Formatter):
    """Names become a list, and `{size:#byte}` becomes "1,024 bytes"."""

    def format_field(self, value: Any, format_spec: str) -> Any:
        if format_spec.startswith("#"):
            return counted(value, format_spec[1:])
        return listed(value) if isinstance(value, tuple) else format(value, format_spec)


def _code_of(class_name: str) -> str:
    return re.sub(r"(?<!^)(?=[A-Z])", "-", class_name).lower()


class Note(Struct, frozen=True, tag=_code_of):
    """States a fact. Each front end adds the remedy that works there."""

    text: ClassVar[str]  # With the note's fields in braces. Or else override `__str__`.
    on_command_line: ClassVar[str] = ""
    in_editor: ClassVar[str] = ""

    def __str__(self) -> str:
        return self._filled(self.text)

    @property
    def code(self) -> str:
        return str(self.__struct_config__.tag)

    def worded(self, front_end: FrontEnd) -> str:
        remedy = self.in_editor if front_end is FrontEnd.EDITOR else self.on_command_line
        return f"{self} {self._filled(remedy)}" if remedy else str(self)

    def _filled(self, words: str, **more: str) -> str:
        return _Wording().vformat(words, (), structs.asdict(self) | more)


def kinds_of_note(base: type[Note] = Note) -> list[type[Note]]:
    """Those that can be stated, and not those that only group others."""
    below = base.__subclasses__()
    return [kind for each in below for kind in kinds_of_note(each)] if below else [base]


def added_up(notes: Iterable[Note]) -> tuple[Note, ...]:
    """Those of several runs, each once. Noise of one kind is counted together, and so are tests.

    Of what libraries keep, the largest amount stands, as each run keeps much the same.
    """
    by_subject: dict[object, Note] = {}
    for note in notes:
        subject: object = note.what if isinstance(note, KnownNoise) else note
        subject = type(note) if isinstance(note, AboutTests | KeptByLibraries) else subject
        old = by_subject.get(subject)
        if isinstance(note, KnownNoise) and isinstance(old, KnownNoise):
            by_subject[subject] = KnownNoise(note.what, old.count + note.count)
        elif isinstance(note, AboutTests) and isinstance(old, AboutTests):
            by_subject[subject] = type(note)(tuple(dict.fromkeys([*old.tests, *note.tests])))
        elif isinstance(note, KeptByLibraries) and isinstance(old, KeptByLibraries):
            libraries = tuple(dict.fromkeys([*old.libraries, *note.libraries]))
            by_subject[subject] = KeptByLibraries(libraries, max(old.bytes, note.bytes))
        else:
            by_subject.setdefault(subject, note)
    return tuple(by_subject.values())


class Quoted(Note, frozen=True):
    """A sentence that was worded elsewhere, as in a stored result that has no codes."""

    sentence: str
    given_code: str = "quoted"
    text = "{sentence}"

    @property
    def code(self) -> str:
        return self.given_code


# Why a run has no verdict


class Obstacle(Note, frozen=True):
    status: ClassVar[Status]

    def beside_findings(self) -> Note | None:
        """What to say instead, if it only keeps a result from being called clean."""
        return None


class Blind(Obstacle, frozen=True):
    status = Status.BLIND


class NothingRan(Obstacle, frozen=True):
    status = Status.FAILED


class Incomplete(Obstacle, frozen=True):
    status = Status.INCOMPLETE


class Interruption(Obstacle, frozen=True, kw_only=True):
    missed_leaks: bool = False

    def __str__(self) -> str:
        leaks = ", and leaks were not fully checked" if self.missed_leaks else ""
        return self._filled(self.text, partly=f"so only part of the run was seen{leaks}")


class TimedOut(Interruption, frozen=True):
    program: str
    seconds: float
    status = Status.TIMED_OUT
    text = "{program} was stopped after {seconds:g} seconds, {partly}."
    on_command_line = "If it was not stuck, give it a longer `--timeout` or a smaller input."
    in_editor = "If it was not stuck, give it a longer `timeout` or a smaller input."


class RunCancelled(Interruption, frozen=True):
    status = Status.CANCELLED
    text = "The run was cancelled, {partly}."


class ValgrindKilled(Interruption, frozen=True):
    status = Status.INCOMPLETE
    text = (
        "Valgrind was killed, {partly}. If you did not kill it, the system may have run out of "
        "memory: try a smaller input."
    )


class WroteTooMuch(Interruption, frozen=True):
    program: str
    megabytes: int
    status = Status.INCOMPLETE
    text = (
        "{program} was stopped for writing more than {megabytes} MB, the limit for a run on "
        "save, {partly}. A run that you start has no such limit."
    )


class OnlyWaits(Incomplete, frozen=True):
    program: str
    event: str
    text = "{program} only waits for {event}, so this result is partial: it covers just its start."
    in_editor = "Run it yourself and use Check Now, or give it a `client` in valgrind-lsp.toml."


class PortTaken(NothingRan, frozen=True):
    program: str
    ports: Names
    text = (
        "{program} cannot listen, as {ports} is already in use by another program. Stop that one, "
        "or give this one another port."
    )


class ServerDidNotStart(NothingRan, frozen=True):
    program: str
    ending: str
    text = (
        "{program} {ending} before it was ready, so its client was not run. If it needs "
        "arguments, give it `args` in valgrind-lsp.toml."
    )


class ServerNeverReady(Incomplete, frozen=True):
    program: str
    seconds: float
    text = (
        "After {seconds:g} seconds, {program} neither listened nor waited for input, so its client "
        "was not run."
    )
    on_command_line = "If it needs longer, give it a `--timeout`."
    in_editor = "If it needs longer, give it a `timeout`."


class ServerDied(Incomplete, frozen=True):
    program: str
    ending: str
    text = "{program} {ending} while its client ran."


class ClientFailed(Incomplete, frozen=True):
    command: str
    ending: str
    text = "The client `{command}` {ending}. So the server may not have been exercised."


class ClientNotFound(ClientFailed, frozen=True):
    text = (
        "The client `{command}` {ending}. No shell runs it, so put a loop or a pipe in a script, "
        "and name that, as in `sh load.sh`."
    )


class ClientNeverCame(Incomplete, frozen=True):
    program: str
    text = "{program} never woke while its client ran. Make sure that the client reaches it."


class ServerDidNotEnd(Incomplete, frozen=True):
    program: str
    seconds: float
    text = (
        "{program} was still at work {seconds:g} seconds after SIGTERM, so its end was not checked."
    )


class NotAnswered(Incomplete, frozen=True):
    program: str
    call: str
    text = (
        "The leaks of {program} are not known. It was waiting in {call}, and did not end on "
        "SIGTERM. Valgrind can wake it only where `ptrace` is allowed, and only if it has kept "
        "its user and root folder."
    )


class CrashedBeforeTrace(Obstacle, frozen=True):
    status = Status.CRASHED
    text = "The program crashed, so it wrote no trace. Check its memory first."


class SanitizerBuild(Blind, frozen=True):
    """Valgrind cannot see into a program that was built with a sanitizer."""

    program: str
    sanitizer: str
    text = (
        "{program} was built with the {sanitizer} sanitizer, and Valgrind cannot see into such a "
        "program. Build it without `-fsanitize={sanitizer}`"
    )

    def __str__(self) -> str:
        tool = {"address": "asan", "thread": "tsan"}.get(self.sanitizer)
        return super().__str__() + (
            f", or run it as it is with the tool `{tool}`." if tool else "."
        )


class NotSanitized(Blind, frozen=True):
    program: str
    sanitizers: str
    text = (
        "{program} was not built with the sanitizer, and only loose files, CMake, Meson, Make and "
        "fpm can be built so for you. Build it with `-g -fsanitize={sanitizers}`."
    )


class SanitizerFailed(Blind, frozen=True):
    complaint: str
    text = (
        "The sanitizer could not check the program: {complaint}. If that is about memory mappings, "
        "lift any `ulimit -v`, and use a newer compiler or `sysctl vm.mmap_rnd_bits=28`."
    )


class SanitizerGaveUp(Blind, frozen=True):
    complaint: str
    text = "The sanitizer ended a process before it was checked: {complaint}."


class StaticallyLinked(Blind, frozen=True):
    program: str
    text = (
        "{program} is statically linked, so Valgrind cannot see its allocations or its threads. "
        "Link it without `-static` or `-static-pie`."
    )


class UnknownInstruction(Blind, frozen=True):
    instruction: str
    text = (
        "Valgrind does not know an instruction of this program ({instruction}), most often one of "
        "AVX-512; this is no fault in your code. Build without `-march=native` and `-mavx512*`, "
        "or with `-mno-avx512f`."
    )


class NewFailed(Blind, frozen=True):
    text = (
        "A `new` asked for more memory than Valgrind can give. Valgrind cannot throw "
        "`std::bad_alloc`, so it ended the program there. Ask for less, or use `std::nothrow`."
    )


class TooManyThreads(Blind, frozen=True):
    text = (
        "The program has more threads at once than Valgrind had room for; this is no fault in "
        'your code. Raise the limit with `valgrind_args = ["--max-threads=20000"]`.'
    )


class UnreadableDebugInfo(Blind, frozen=True):
    text = f"Valgrind cannot read this debug information. {_OLD_DWARF}"


class NoDebugInfo(Blind, frozen=True):
    programs: Names
    text = _NO_LINES

    def beside_findings(self) -> Note:
        return FindingsLackLines(self.programs)


class NoOwnLineRan(Blind, frozen=True):
    text = (
        "None of your lines was seen to run, so nothing of yours was checked. Make sure that the "
        "program gets to your code, and that this was built with `-g`."
    )

    def beside_findings(self) -> Note:
        return NoLineSeen()


class NotRebuilt(Blind, frozen=True):
    target: str
    text = (
        "{target} was not built from its source as that is now, so it says nothing of this code. "
        "Build it again. If your build does nothing, `touch` the sources first."
    )

    def beside_findings(self) -> Note:
        return OlderThanSource(self.target)


class OnlyRunnerChecked(Blind, frozen=True):
    programs: Names
    text = (
        "Only {programs} itself was checked, and none of the programs that it starts. Give "
        "Valgrind `--trace-children=yes`, or use `valgrind-lsp run`."
    )


class CannotJudgeRaces(Blind, frozen=True):
    """The tool cannot see how the threads wait for one another. It matters if it reports a race."""


class SynchronisationUnseen(CannotJudgeRaces, frozen=True):
    tool: str
    means: str
    advice: str
    text = (
        "{tool} cannot judge this program, which relies on {means}. It cannot see that "
        "synchronisation, so the races that it reported are not shown. {advice}"
    )


class StaticLibgomp(CannotJudgeRaces, frozen=True):
    text = _OPENMP_UNSEEN + "libgomp is linked statically. Link it as a shared library."


class NewerLibgomp(CannotJudgeRaces, frozen=True):
    text = _OPENMP_UNSEEN + "this program uses parts of libgomp that are newer than those we know."


class LlvmOpenmp(CannotJudgeRaces, frozen=True):
    text = _OPENMP_UNSEEN + "this program uses LLVM's libomp. Use the tool `tsan`."


class NoValgrindHeaders(CannotJudgeRaces, frozen=True):
    text = _OPENMP_UNSEEN + (
        "Valgrind's headers were not found. Install them: the package is `valgrind-devel` where "
        "they do not come with Valgrind."
    )


class AnnotationsNotBuilt(CannotJudgeRaces, frozen=True):
    cause: str
    text = _OPENMP_UNSEEN + "{cause}"


class NoParallelRegion(Blind, frozen=True):
    text = (
        "No OpenMP region was seen. Build with GCC and `-fopenmp`, with libgomp as a shared "
        "library (clang's libomp is not traced), and let the program end by returning or by `exit`."
    )


class NoLibcSymbols(NothingRan, frozen=True):
    how_to_install: str
    text = "Valgrind needs the debug symbols of the C library. {how_to_install}"


class HugeOpenFilesLimit(NothingRan, frozen=True):
    text = (
        "Valgrind cannot start under this huge limit on open files. Lower it with `ulimit -n "
        "65536`, or start the container with `--ulimit nofile=65536`."
    )


class ValgrindDidNotStart(NothingRan, frozen=True):
    cause: str
    text = "Valgrind did not start: {cause}. Check the program, `valgrind_args` and `launcher`."


class LibraryNotLoaded(NothingRan, frozen=True):
    last_words: str
    text = "The program did not start: {last_words}. Set LD_LIBRARY_PATH in `env`."


class FixtureFailed(NothingRan, frozen=True):
    test: str
    fixture: str
    text = "The test {test} did not run: its fixture {fixture} failed. Mend that first."


class RequiredFileMissing(NothingRan, frozen=True):
    test: str
    file: Path
    text = "The test {test} did not run: it requires {file}, which does not exist."


class TestNotStarted(NothingRan, frozen=True):
    test: str
    cause: str
    text = "The test {test} did not run: {cause}"


class ScriptTestFailed(NothingRan, frozen=True):
    test: str
    complaint: str
    text = (
        "The test {test} {complaint}, and ran none of the project's code that can be checked. "
        "Mend it. If it passes by itself, as one that builds with a sanitizer may, run a program."
    )


class NoTestRanOwnCode(NothingRan, frozen=True):
    text = (
        "No test ran any of the project's code, so nothing was checked. Add a test that starts "
        "one of its programs, or name a program to run."
    )


class ProgramsNotBuilt(Incomplete, frozen=True):
    programs: Names
    cause: str
    text = "{programs} did not build, so only the other tests were checked: {cause}."


class ProgramsNotStarted(Incomplete, frozen=True):
    programs: Names
    text = "No test started {programs}, though a test's source names it. Run it by its name."


class ShardsMissing(Incomplete, frozen=True):
    missing: Names  # The first few, and how many more there are.
    text = "These shards do not cover the suite. Show them together with {missing}."

    def __str__(self) -> str:
        return self.text.format(missing=listed(self.missing, most=len(self.missing)))


class ReportCut(Incomplete, frozen=True):
    text = (
        "Valgrind's report stops early, so it may hold only some of the findings. Valgrind was "
        "probably killed, or the program replaced itself with another; run it again."
    )


class ReportUnreadable(Incomplete, frozen=True):
    cause: str
    text = "{cause} So this result may lack findings."


class ErrorsNotRead(Incomplete, frozen=True):
    errors: int
    contexts: int
    contexts_read: int
    text = (
        "Valgrind counted {errors:#error} in {contexts:#place}, but {contexts_read:,} of those "
        "places could be read. Show the whole report, with that of the parent if the process was "
        "forked. If leaks count as errors, give Valgrind `--show-leak-kinds=all`."
    )


class LeaksNotRead(Incomplete, frozen=True):
    lost_bytes: int
    bytes_read: int
    text = (
        "Valgrind counted {lost_bytes:#lost byte}, but the records that could be read hold "
        "{bytes_read:,}. Show the whole report."
    )


class LeaksNotSought(Incomplete, frozen=True):
    bytes_in_use: int
    text = (
        "Valgrind did not look for leaks, and the program ended with {bytes_in_use:#byte} in use. "
        "Give Valgrind `--leak-check=full`."
    )


class LeaksLeftOut(Incomplete, frozen=True):
    flag: str
    text = "Valgrind was told to leave lost blocks out of its report, by `{flag}`. Remove that."


class SourcesNotLinked(Incomplete, frozen=True):
    sources: Names
    error: str
    text = "The code of {sources} runs before `main`, but could not be linked in: {error}."


class SandboxInTheWay(Incomplete, frozen=True):
    target: str
    paths: Names
    text = (
        "A run on save may not change {paths}, and {target} failed after it tried to. That need "
        f"not be a fault of yours. {_HOW_TO_ALLOW}"
    )


class DiskFull(Incomplete, frozen=True):
    disk: str = "The disk"
    text = "{disk} is full. Free some space, and run again."


class OutOfMemory(Incomplete, frozen=True):
    text = "Valgrind ran out of memory. Try a smaller input."


class CasesNotRun(Incomplete, frozen=True):
    cases: Names
    text = "The test framework never said that it ran {cases}."


class NoSuchCase(Incomplete, frozen=True):
    globs: Names
    text = "You asked for {globs}, and no test or case has such a name."


class TooSlowNatively(Obstacle, frozen=True):
    case: str
    seconds: float
    status = Status.TIMED_OUT
    text = "{case} computes for {seconds:.1f} seconds without Valgrind, so is too slow for a save."
    in_editor = "Run the tests yourself, or set a longer `timeout`."


class ChildUnchecked(Incomplete, frozen=True):
    program: str


class ChildNotFollowed(ChildUnchecked, frozen=True):
    text = "{program} was started by a program that Valgrind did not follow, so was not checked."


class FailedOnSecondRun(Incomplete, frozen=True):
    test: str
    text = (
        "{test} had to run again, with its script under Valgrind, and only then failed. If the "
        "first run left files in its way, remove them. From now on it runs just once."
    )


class ChildNotSanitized(ChildUnchecked, frozen=True):
    text = (
        "{program} was started, but the sanitizer did not check it. Build it with the same "
        "`-fsanitize=`, and let it inherit the environment. Memcheck needs neither."
    )


class ChildKilled(ChildUnchecked, frozen=True):
    text = (
        "A child process of {program} was killed before it could report, so its leaks were not "
        "checked. Let it exit, or end it with SIGTERM and not SIGKILL."
    )


class DaemonStopped(ChildUnchecked, frozen=True):
    text = (
        "A child process of {program} outlived the program and was stopped, so only part of its "
        "run was seen. Wait for it, or run it in the foreground. A server needs a `client` in "
        "valgrind-lsp.toml."
    )


class ChildGaveUp(ChildUnchecked, frozen=True):
    exit_code: int
    text = (
        "A child process of {program} exited with status {exit_code}, and its parent never asked "
        "for that status. So it probably gave up before its work was checked. If it is a server, "
        "give it the `args` that it needs, and a `client`, in valgrind-lsp.toml."
    )


# Why a verdict may mean little


class Doubt(Note, frozen=True):
    """The editor interrupts the user for one."""


class NotExercised(Doubt, frozen=True):
    target: str
    on_command_line = (
        "Give it `args` or `stdin` in valgrind-lsp.toml, or run "
        "`valgrind-lsp run {target} --stdin FILE -- ARGUMENTS`."
    )
    in_editor = "Run it in a terminal, or give it `args` or `stdin` in valgrind-lsp.toml."


class LackedInput(NotExercised, frozen=True):
    text = "The program read standard input and was given none, so it was probably not exercised."


class ExitedEarly(NotExercised, frozen=True):
    exit_code: int
    text = (
        "The program exited with status {exit_code}, so it was probably not exercised. If that "
        "status is right, set `expect_exit`."
    )


class WantsArguments(NotExercised, frozen=True):
    text = "{target} printed its usage and failed, so it probably needs arguments."


class ServerEndedBadly(Doubt, frozen=True):
    program: str
    ending: str
    text = "{program} {ending} when it was stopped, so it may have given up on its own end."


class SomeNotAsked(Doubt, frozen=True):
    program: str
    text = "A process of {program} could not be asked, so its leaks are not in this answer."


class FindingsLackLines(Doubt, frozen=True):
    programs: Names
    text = _NO_LINES


class FilesNotCopied(Doubt, frozen=True):
    files: Names
    text = (
        "A run on save uses a copy of the folder's small files, which left out {files}. A run "
        "that you start uses the real folder."
    )


class WriteRefused(Doubt, frozen=True):
    target: str
    paths: Names
    text = (
        "A run on save may not change {paths}. {target} tried to, so it may have done less than "
        f"in a terminal. {_HOW_TO_ALLOW}"
    )


class PassedInCopy(Note, frozen=True):
    target: str
    text = (
        "{target} failed under our overlay, which hides the owners of other users' files, and "
        "passed in a copy of its folder. If it does not look at owners, it may fail now and then."
    )


class WriteMayBeRefused(Doubt, frozen=True):
    target: str
    symptom: str
    text = (
        "A run on save cannot change your files, and a refused write may be why {target} "
        f"{{symptom}}. {_HOW_TO_ALLOW}"
    )


class OlderThanSource(Doubt, frozen=True):
    target: str
    text = "{target} is older than its source. Rebuild it, or set `build`."


class UnsavedChanges(Doubt, frozen=True):
    files: Names
    text = "The unsaved changes in {files} were not checked. Save first."


class AmbiguousFiles(Doubt, frozen=True):
    files: Names
    text = (
        "Several files here could be {files}, so none was chosen. Say which with `source_map`, or "
        "give Valgrind `--fullpath-after=`."
    )


class LeaksSwitchedOff(Doubt, frozen=True):
    option: str
    text = "Leaks were not checked, as ASAN_OPTIONS or LSAN_OPTIONS has `{option}`."


class ChecksSwitchedOff(Doubt, frozen=True):
    options: Names
    text = "The sanitizer's own variables switch some of its checks off: {options}."


class LeaksNotSearched(Doubt, frozen=True):
    programs: Names
    text = (
        "Leaks were not checked in {programs}, as a process of it ended without its exit handlers: "
        "by `_exit`, `exec` or a signal. Memcheck does not need those."
    )


class LeaksMayBeUnchecked(Note, frozen=True):
    text = "This log does not show whether leaks were checked. Without `-q`, it would."


class FramesLackLines(Doubt, frozen=True):
    programs: Names
    text = (
        "The report has no lines for {programs}. Build with `-g` and without `-gsplit-dwarf`. If a "
        "sanitizer gave only offsets, have `llvm-symbolizer` on PATH when it runs, or pass its log "
        "through `asan_symbolize` or `ndk-stack`."
    )


class OtherFilesOfThatName(Doubt, frozen=True):
    files: Names
    text = (
        "Nothing is put on {files} here, as the report's functions and lines do not fit it. The "
        "report is of another program, or of another version."
    )


class ChildMayBeKilled(Doubt, frozen=True):
    program: str
    text = (
        "A child process of {program} did not finish its report. Either it became one of the "
        "system's programs, or it was killed and its leaks were not checked."
    )


class Unconfirmed(Doubt, frozen=True):
    places: Names
    text = (
        "Left out, as a second and more exact run did not see it: a condition on an undefined "
        "value in optimised code, in {places}. If the program varies from run to run, it may be "
        "real."
    )


class MappingsUnseen(Doubt, frozen=True):
    """Massif misses the memory that the program took with `mmap`."""

    mapped: int

    def __str__(self) -> str:
        return (
            "Massif misses most of this program's memory: it took up to "
            f"{readable_bytes(self.mapped)} with `mmap`. To count that too, set "
            "`heap_pages = true` under `[options]` in `valgrind-lsp.toml`."
        )


class TestsSetAside(Doubt, frozen=True):
    tests: Names
    text = (
        "Set aside, as too slow for a save: {tests}. The other tests are still checked. Run the "
        "tests yourself, or set a longer `timeout`."
    )


# What a tool cannot see, and what else it saw


class BlindSpot(Note, frozen=True):
    """What a clean result does not promise. Only a clean result shows it."""

    seen_by: ClassVar[str | None] = None  # The tool that makes up for it.


class StackAndGlobalsUnchecked(BlindSpot, frozen=True):
    seen_by = "asan"
    text = (
        "Memcheck sees only the code that this run reached, and does not see overruns of arrays "
        "that are global or on the stack. The tool `asan` sees those."
    )


class UndefinedValuesUnchecked(BlindSpot, frozen=True):
    seen_by = "memcheck"
    text = (
        "AddressSanitizer sees only the code that this run reached, and does not see uses of "
        "uninitialised values. Memcheck sees those."
    )


class OtherSchedulesUnchecked(BlindSpot, frozen=True):
    text = "No races were seen in this run; other inputs or timings may still have some."


class ConstructsUnchecked(Note, frozen=True):
    places: Names
    text = "Helgrind cannot see races {places}."


class FoundByTryingHarder(Note, frozen=True): ...


class FoundInCopy(FoundByTryingHarder, frozen=True):
    text = (
        "These races were seen in a copy, in which `simd` lanes, `teams` and neighbouring "
        "iterations run on different threads, and each `atomic` takes a lock."
    )


class FoundOnSecondTry(FoundByTryingHarder, frozen=True):
    settings: Names
    text = "These races were seen only in a second run, with {settings}."


class ToolSkipped(Note, frozen=True):
    tool: str
    cause: str
    text = "{tool} did not run. {cause}"


class RacesUnchecked(Note, frozen=True):
    means: str
    text = "Races were not checked, as no tool that runs here can see {means}."


class NothingChanged(Note, frozen=True):
    target: str
    tool: str
    text = "Nothing changed in {target}, so {tool} did not run again."


class PartlyUnreadDebugInfo(Note, frozen=True):
    text = (
        "Valgrind did not understand all of the DWARF debug information, so lines and inlined "
        f"calls may be missing. {_OLD_DWARF}"
    )


class UnknownSystemCall(Note, frozen=True):
    number: int
    text = (
        "Valgrind does not know system call {number} and made it fail, so the program may have "
        "behaved differently. A newer Valgrind may know it."
    )


class StillRunning(Note, frozen=True):
    text = "This is what the program has done so far. It runs on."


class CheckedBeforeStop(Note, frozen=True):
    text = "The program does not end by itself, so this is what it had done when it was stopped."


class MeasuredFromLater(Note, frozen=True):
    text = "Leaks, costs and heap use count only what happened after Measure From Now."


class OnlyWhatIsHeld(Note, frozen=True):
    text = (
        "Massif looks closely only at a new peak of the whole run. So it can miss what was "
        "allocated and freed again since Measure From Now."
    )


class RanInOwnNetwork(Note, frozen=True):
    ports: Names
    text = (
        "Another program has {ports}, so this run had a network of its own, from which no other "
        "service can be reached."
    )


class StoppedAt(Note, frozen=True):
    places: Names
    text = "When it was stopped, the program was at {places}."


class KnownNoise(Note, frozen=True):
    what: str
    count: int
    text = "Left out as known noise: {count:#report} of {what}."


class OthersFindingsHidden(Note, frozen=True):
    """Leaks and errors in which no line of the user's has a part are not shown."""

    leaked_bytes: int
    errors: int

    def __str__(self) -> str:
        things = [f"{counted(self.leaked_bytes, 'byte')} of leaks"] if self.leaked_bytes else []
        things += [counted(self.errors, "error")] if self.errors else []
        return f"Not shown, as no line of your code has a part in them: {listed(things)}."


class KeptByLibraries(Note, frozen=True):
    libraries: Names
    bytes: int
    text = "Not shown: {bytes:#byte} that {libraries} still held at exit."


class ChildFailed(Note, frozen=True):
    program: str
    exit_code: int
    text = "A child process of {program} exited with status {exit_code}."


# The lines reached


class ReachUnknown(Note, frozen=True): ...


class NoLineSeen(ReachUnknown, frozen=True):
    text = f"{_NO_REACH}: no code that ran has debug information about your files."


class LinesUnreadable(ReachUnknown, frozen=True):
    program: str
    text = (
        _NO_REACH + ", as we cannot read the debug information of {program}. If that is compressed "
        "with zstd, link with `--compress-debug-sections=zlib`."
    )


class LogIsTheUsers(ReachUnknown, frozen=True):
    text = f"{_NO_REACH}, as `valgrind_args` changes the log that would list them."


class OptimisedRunsOnce(ReachUnknown, frozen=True):
    text = (
        f"{_NO_REACH}. In optimised code, recording them may need a second run, and this input "
        "cannot be given twice. Give it as a file."
    )


class RankStartedAProgram(ReachUnknown, frozen=True):
    text = f"{_NO_REACH}: under a launcher, a second process can empty the list."


class UnknownProcessor(ReachUnknown, frozen=True):
    name: str
    text = _NO_REACH + ": that works on x86-64 and AArch64, and not on {name}."


class ReachIsApproximate(Note, frozen=True):
    text = "The lines reached are approximate, as an optimiser moves and merges the code of lines."


# Measurements


class UnoptimisedProfile(Note, frozen=True):
    text = (
        "This profile is of an unoptimised build, so its costs are not those of the program that "
        "you ship."
    )


class CostOutsideOwnLines(Note, frozen=True):
    """A share of the cost lies outside the user's lines."""

    event: str
    cost: int
    total: int
    is_charged_to_callers: bool

    def __str__(self) -> str:
        charged = " What your lines cause there is charged to them."
        return (
            f"{percent(self.cost, self.total)} of the cost, in {name_of(self.event)}, lies outside "
            "your lines: in libraries, in system headers and in starting the program."
            + (charged if self.is_charged_to_callers else "")
        )


class ProfileIsDifference(Note, frozen=True):
    text = (
        "Some counts are negative, so this profile is read as the difference of two runs: "
        "+ is more in the second, and - is less."
    )


class EditedSince(Note, frozen=True):
    """A stored result is shown beside sources that have changed."""

    files: Names

    def __str__(self) -> str:
        return (
            f"This result is from before an edit of {listed(self.files, most=5)}. The line numbers "
            "are those of that time, and a line whose old text is unknown is shown empty."
        )


class NewerThanProfile(Note, frozen=True):
    """Sources were saved after Valgrind wrote the profile."""

    files: Names

    def __str__(self) -> str:
        return (
            f"This profile is older than {listed(self.files, most=5)}. If lines have moved since, "
            "its costs are beside the wrong ones: profile again."
        )


class Cycle(Note, frozen=True):
    functions: Names

    def __str__(self) -> str:
        names = listed((f"`{short_name(each)}`" for each in self.functions), most=5)
        return f"{names} {self.text}"


class CallCycle(Cycle, frozen=True):
    """Some functions call one another in a cycle."""

    text = "call one another in a cycle."


class ApparentCallCycle(Cycle, frozen=True):
    """Some functions seem to call one another in a cycle, through a function that they share."""

    text = "call one another in a cycle. That may be an artefact of a shared function."
    on_command_line = "`--separate-callers` tells."
    in_editor = "The lens above each of them can separate its callers, which tells."


class LoopCountsEstimated(Note, frozen=True):
    text = (
        "Iterations marked ≈ are those of the compiled loop, which an optimiser may have unrolled "
        "or vectorised. An unoptimised build gives exact counts."
    )
    on_command_line = "For loose files, that is `--opt-level 0`."
    in_editor = 'For loose files, that is `cflags = ["-O0"]` in valgrind-lsp.toml.'


class CostByRank(Note, frozen=True):
    """Each MPI rank's share of the cost."""

    event: str
    costs: tuple[tuple[int, int], ...]

    def __str__(self) -> str:
        total = sum(cost for _, cost in self.costs)
        shares = (f"rank {rank} {percent(cost, total)}" for rank, cost in self.costs)
        return f"Of the cost, in {name_of(self.event)}: {listed(shares, most=16)}."


class ForkedChildrenLeftOut(Note, frozen=True):
    """Cachegrind leaves out the cost of forked children."""

    count: int

    def __str__(self) -> str:
        return (
            f"The cost of {counted(self.count, 'forked child', 'forked children')} is left out, "
            "as a child's profile repeats what its parent did before the fork. "
            "`--tool callgrind` includes it."
        )


class LargestProcess(Note, frozen=True):
    processes: int
    text = "Each of {processes:,} processes has a heap of its own; this is the largest."


class LargestTest(Note, frozen=True):
    test: str
    tests: int
    text = "Each of {tests:,} tests has a heap of its own; this is the largest, of {test}."


class PeakIsSampled(Note, frozen=True):
    text = "Massif samples, so its peak is the largest sampled. DHAT's is exact."


class SnapshotsNotRead(Note, frozen=True):
    count: int
    text = "The lines of {count:,} snapshots were not read."
    on_command_line = "`--format html` has them."


class NoCallPaths(Note, frozen=True):
    text = "No snapshot has call paths. Give massif `--detailed-freq=1` to see the lines."


class LinesNotAtPeak(Note, frozen=True):
    held: int
    text = "The lines are those of the largest snapshot with call paths, at {held:,} bytes."


class TimesVary(Note, frozen=True):
    """Times come from a native run, and vary with the machine's load."""

    has_instructions: bool

    def __str__(self) -> str:
        steady = " Imbalance by instructions does not." if self.has_instructions else ""
        return f"Times come from a native run, and vary with the machine's load.{steady}"


class TasksShowAsWaiting(Note, frozen=True):
    text = "Tasks run inside barriers, so their time shows as waiting."


class TimelineCut(Note, frozen=True):
    text = "The timeline holds only the start of the run; the totals are whole."


class CostGrew(Note, frozen=True):
    """A cost grew by more than `--max-increase`."""

    event: str
    before: int
    after: int
    limit_percent: float
    test: str | None = None  # None for the whole run.

    def __str__(self) -> str:
        name, before, after = capitalised(name_of(self.event)), self.before, self.after
        subject = f"{name} of the test {self.test}" if self.test else name
        share = f" by {percent(after - before, before)}," if before else ""
        growth = f"{share} from {before:,} to {after:,}"
        return f"{subject} grew{growth}; the limit is {self.limit_percent:g}%."


class JudgedOnTheSum(Note, frozen=True):
    text = (
        "The baseline has no figures for each test, so only their sum was judged. Record it "
        "again, with `--format baseline`."
    )


# Tests


class AboutTests(Note, frozen=True):
    tests: Names


class TestsFailed(AboutTests, frozen=True):
    """Some tests failed under Valgrind."""

    def __str__(self) -> str:
        return f"Failed under Valgrind: {listed(self.tests, most=50)}."


class TestsSkippedThemselves(AboutTests, frozen=True):
    text = "These tests skipped themselves: {tests}."


class TestsSkipped(AboutTests, frozen=True):
    text = "Skipped, as `skip_tests` says: {tests}."


class TestsRanAgain(AboutTests, frozen=True):
    text = (
        "Went wrong beside other tests or in another order, and not when run as the project "
        "would: {tests}."
    )


class FailsOnlyUnderTheTool(AboutTests, frozen=True):
    text = "Counted as passed, as they fail under the tool but pass without it: {tests}."


class TestsRanNoOwnCode(AboutTests, frozen=True):
    text = "Not counted, as they ran none of the project's code: {tests}."


class TestsUnchecked(AboutTests, frozen=True):
    text = "Could not be checked: {tests}."


class TestsDisabled(AboutTests, frozen=True):
    text = "Tests left out, as they are disabled: {tests}."


class TestsWithoutProgram(AboutTests, frozen=True):
    text = "Tests left out, as their programs were not found: {tests}."


class TestsOnlyBuild(AboutTests, frozen=True):
    text = "Tests left out, as they only run a build: {tests}."


class TestsNotInBaseline(AboutTests, frozen=True):
    text = "New since the baseline, so their cost was not judged: {tests}."


class TestsOnlyInBaseline(AboutTests, frozen=True):
    text = "In the baseline, but removed or not measured in this run: {tests}."


class TestsUnaffected(Note, frozen=True):
    count: int
    text = "{count:#test} did not run again, as no change reaches their code or their data."
    on_command_line = "Without `--since`, all the tests run."
    in_editor = "Save again, with no edit, to run all the tests that hold the file."


class ProgramsInNoTest(Note, frozen=True):
    programs: Names
    text = "Not run by themselves, as no test names them: {programs}."


class DisabledButAskedFor(Note, frozen=True):
    program: str
    text = "Every test of {program} is disabled, and ran only because you asked."


class RanByItself(Note, frozen=True):
    program: str
    tests: tuple[str, ...]
    text = "{program} ran by itself, as these tests did not start it, and have no verdict: {tests}."


class OutputPartlyMatched(Note, frozen=True):
    test: str
    text = "{test} printed so much that only the start and the end were matched."


# Builds


class WhichBuild(Note, frozen=True):
    name: str
    text = "The build: {name}."


class SourcesLeftOut(Note, frozen=True):
    sources: Names
    error: str
    text = "Nothing calls {sources}, which would not link, and so was left out: {error}."


class TwinBuilt(Note, frozen=True):
    folder: Path
    text = "Made a separate build with debug information, in {folder}."


class OptionsSwitchedOn(Note, frozen=True):
    options: Names
    text = "No test held this code, so the separate build turns on {options}."


class DocsSwitchedOff(Note, frozen=True):
    options: Names
    text = "CMake failed with {options} turned on, so the separate build does without."


class OptionsFailed(Note, frozen=True):
    options: Names
    text = "With {options} turned on, no test of this code could be built, so the tests stay off."


class SanitizersSwitchedOff(Note, frozen=True):
    options: Names
    text = "Valgrind cannot see past a sanitizer, so the separate build has none in {options}."


class PresetsUnreadable(Note, frozen=True):
    text = (
        "The presets were passed over, as CMake cannot read them. `cmake --list-presets` shows why."
    )


class PresetsUnusable(Note, frozen=True):
    presets: Names
    text = "Presets passed over, as CMake cannot use them here: {presets}."


class PresetFailed(Note, frozen=True):
    preset: str
    text = (
        "The preset {preset} was passed over, as CMake could not configure with it. "
        "`cmake --preset {preset}` shows why."
    )


class BuildSystemChosen(Note, frozen=True):
    name: str
    others: Names
    reason: str
    text = (
        "{name} builds this, {reason}, and not {others}. To choose, set `build_system` under "
        "[defaults] in valgrind-lsp.toml."
    )


class BuildSystemUnknown(Note, frozen=True):
    """The program was compiled as loose files, as we do not drive its build system."""

    advice: str
    text = "This was compiled as loose files. {advice}"


class BuiltInPlace(Note, frozen=True):
    python: str
    missing_module: str
    text = "Your own build was used, as {python} lacks {missing_module} to build it again."


# What a front end adds


class SavedInputUsed(Note, frozen=True):
    """The run used the arguments or the input that the user kept."""

    args: Names | None
    has_input: bool

    def __str__(self) -> str:
        things = [] if self.args is None else [f"arguments ({shlex.join(self.args)})"]
        things += ["input"] if self.has_input else []
        return f"Saves use the {listed(things)} that you kept; Forget Answers drops them."


class SourceChanged(Note, frozen=True):
    text = STALE


class UnusedSuppression(Note, frozen=True):
    name: str
    location: Location
    text = "{location.path}:{location.line}: `{name}` matched nothing in this run."
