"""The unit of running, of results and of memory: a program, a test, or one of a test's cases."""

import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from enum import Enum, auto
from fnmatch import fnmatchcase
from functools import cached_property
from pathlib import Path

from valgrind_lsp.model.notes import Note, ProgramsNotBuilt
from valgrind_lsp.model.result import Build

SKIPPED, HARD_ERROR = 77, 99  # Exit statuses, under Automake and Meson.


class Grade(Enum):
    PASSED = auto()
    FAILED = auto()
    SKIPPED = auto()


@dataclass(frozen=True, slots=True)
class Expectation:
    """How a test runner decides that a test has passed. The patterns are Python's."""

    status: int = 0
    should_fail: bool = False
    may_fail: bool = False  # Its exit status is ignored.
    may_crash: bool = False  # Whether a crash satisfies `should_fail`.
    skip_status: int | None = None
    error_status: int | None = None  # An exit status that fails even under `should_fail`.
    pass_patterns: tuple[str, ...] = ()  # If given, these decide instead of the exit status.
    fail_patterns: tuple[str, ...] = ()
    skip_patterns: tuple[str, ...] = ()
    has_plan: bool = False  # As in TAP: `1..3` promises three results.

    @classmethod
    def of_tap(cls, *, should_fail: bool) -> "Expectation":
        """For the Test Anything Protocol."""
        failure = r"(?m)^(not ok\b(?!.*#\s*(?i:todo))|Bail out!)"
        return cls(
            should_fail=should_fail,
            fail_patterns=(failure,),
            skip_patterns=(r"(?m)^1\.\.0\b",),
            has_plan=True,
        )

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
        if self._broken_plan(output):
            return Grade.FAILED
        succeeded = self._flaw(status, output) is None
        return Grade.FAILED if succeeded == self.should_fail else Grade.PASSED

    def complaint(self, status: int, output: str) -> str:
        """What is wrong with a test that failed, as the words after its name."""
        flaw = self._flaw(status, output) or self._broken_plan(output)
        return flaw or "succeeds, but is expected to fail"

    def _broken_plan(self, output: str) -> str | None:
        if self.has_plan and (plan := re.search(r"(?m)^1\.\.(\d{1,9})\b", output)):
            reported = len(re.findall(r"(?m)^(?:not )?ok\b", output))
            if reported != int(plan[1]):
                return f"fails, as it plans {plan[1]} results and reports {reported}"
        return None

    def _flaw(self, status: int, output: str) -> str | None:
        if _matches(self.fail_patterns, output):
            return "fails, as its output reports a failure"
        if self.pass_patterns and status >= 0:
            if _matches(self.pass_patterns, output):
                return None
            return "fails, as its output lacks the text that it must print"
        if status == self.status or self.may_fail:
            return None
        if self.status:
            return f"fails, with status {status} and not {self.status}"
        return f"fails, with status {status}"


def _matches(patterns: tuple[str, ...], output: str) -> bool:
    return any(re.search(pattern, output) for pattern in patterns)


@dataclass(frozen=True, slots=True)
class Test:
    """As its build system lists it."""

    name: str
    command: tuple[str, ...]  # Empty if its program is not built yet.
    cwd: Path
    env: Mapping[str, str | None] = field(default_factory=dict)  # None removes a variable.
    expectation: Expectation = field(default_factory=Expectation)
    stdin: Path | None = None
    originals: tuple[Path, ...] = ()  # If it runs in a mirror: the user's files that it names.
    timeout: float | None = None  # In seconds, for a native run.
    is_disabled: bool = False
    only_builds: bool = False  # It runs a compiler, which there is no point in checking.
    inputs: tuple[Path, ...] = ()  # What the build system has to make first.
    required_files: tuple[Path, ...] = ()
    after: frozenset[str] = frozenset()  # Tests that go first, if they run at all.
    fixtures: frozenset[str] = frozenset()  # Those that it needs.
    sets_up: frozenset[str] = frozenset()
    cleans_up: frozenset[str] = frozenset()
    locks: frozenset[str] = frozenset()  # Two tests that share one never run at once.
    processors: int = 1
    is_serial: bool = False
    ordinal: int = 1  # Two folders, or two of Meson's suites, may each have a test of one name.

    @property
    def files(self) -> list[Path]:
        """Any of them may be a script or an input of the user's."""
        return [*self.originals, *(self.cwd / word for word in self.command if may_be_a_path(word))]

    @property
    def is_bound(self) -> bool:
        return bool(self.after or self.fixtures or self.cleans_up)

    @property
    def stands_alone(self) -> bool:
        """It can run at any time, beside any other test."""
        return not (self.is_bound or self.sets_up or self.locks or self.is_serial or self.stdin)

    def waits_for(self, other: "Test") -> bool:
        return bool(
            other.name in self.after
            or other.sets_up & (self.fixtures | self.cleans_up)
            or other.fixtures & self.cleans_up
        )


@dataclass(frozen=True, slots=True)
class Declaration:
    """One test in a source file. With parameters or types, it stands for many cases."""

    name: str
    line: int
    globs: tuple[str, ...]  # For the names of its cases.


@dataclass(frozen=True, slots=True)
class Member:
    """One of the cases of a test's program, as its framework lists it."""

    name: str
    file: str = ""  # As the compiler was given it. Not every framework tells.
    line: int = 0
    has_alarm: bool = False  # The framework ends it after a time, by `alarm`.
    namesakes: tuple[tuple[str, int], ...] = ()  # The file and line of each other of its name.
    brings_others: bool = False  # No filter runs it alone.


@dataclass(frozen=True, slots=True)
class Built:
    program: Path
    texts: Mapping[Path, str] = field(default_factory=dict)  # The user's source, as it was built.
    notes: tuple[Note, ...] = ()
    is_fresh: bool = True  # False if nothing built it, so that it may be older than its source.
    is_outdated: bool = False  # It is known not to be built from `texts`.
    libraries: tuple[Path, ...] = ()  # The user's shared libraries that it loads.
    # Variables that it needs; the target's `env` overrides them. None removes a variable.
    env: Mapping[str, str | None] = field(default_factory=dict)
    args: tuple[str, ...] = ()  # These go before the user's.
    build: Build | None = None
    build_folder: Path | None = None  # The build system's own.
    lacks_saved_file: bool = False  # The linker left it out. This only orders the tests.
    is_wrapper: bool = False  # The program is not the project's own, but may start those that are.

    @property
    def binaries(self) -> tuple[Path, ...]:
        return self.program, *self.libraries


@dataclass(frozen=True, eq=False)
class Case:
    name: str  # Of its program or its test.
    built: Built
    cwd: Path
    test: Test | None = None  # None for a program that is no project's test.
    is_chosen: bool = True  # False for a fixture that runs only for the sake of other tests.
    part: str | None = None  # Names a run that no list has: one picked test, or other arguments.
    fixtures: frozenset[str] = frozenset()  # The cases that set up or clean up for it.
    may_use: tuple[Built, ...] = ()  # For a wrapper: the project's programs and shared libraries.
    # If its test has several cases, they differ only in `member`.
    framework: str | None = None
    member: Member | None = None
    members_in_all: int = 0  # How many the test's own command runs.

    @property
    def title(self) -> str:
        return self.member.name if self.member else self.name

    @cached_property
    def id(self) -> str:
        """The same in every kind of build, and however the case was chosen or batched."""
        name = (self.part or self.name) + (f": {self.member.name}" if self.member else "")
        return f"{self.built.program.name}: {name}" if self.test else name


def may_be_a_path(word: str) -> bool:
    """Of a longer one, the kernel does not even say whether it exists."""
    return len(word) < 2000 and max(map(len, word.encode(errors="replace").split(b"/"))) < 255


def matches(name: str, globs: Iterable[str]) -> bool:
    """Only `*` and `?` are special, as the names of cases often have brackets."""
    return any(fnmatchcase(name, glob.replace("[", "[[]")) for glob in globs)


def program_in(test_id: str) -> str:
    return test_id.partition(": ")[0]


@dataclass(frozen=True, slots=True)
class Listing:
    """The cases of a target that has been built."""

    built: Built  # All of its programs together.
    cases: tuple[Case, ...]
    tests_in_all: int = 0  # How many the project has. 0 if these cases are no tests.
    in_full: frozenset[Path] = frozenset()  # The programs all of whose tests are among the cases.
    unbuilt: ProgramsNotBuilt | None = None  # Their tests are not.
    skipped: tuple[Case, ...] = ()  # Nor are these, which `skip_tests` names.
    presumed: tuple[str, ...] = ()  # Only the tests' source names these programs. One must run.
