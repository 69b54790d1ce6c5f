"""What goes into a check, and the events that come out of it."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from enum import Enum, auto
from pathlib import Path
from typing import NamedTuple

from valgrind_lsp.build.choosing import TargetQuery
from valgrind_lsp.build.target import Target
from valgrind_lsp.model.case import Listing
from valgrind_lsp.model.events import Event
from valgrind_lsp.model.notes import Note
from valgrind_lsp.model.problem import Problem, Question
from valgrind_lsp.model.result import Result, Shard
from valgrind_lsp.system.sandbox.confinement import Confinement
from valgrind_lsp.system.stdin import InputSource

SAVE_SECONDS = 30


@dataclass(frozen=True, slots=True)
class Request:
    """What to run, and how that differs from what its target says."""

    query: TargetQuery
    tools: tuple[str, ...]  # Names or roles. With none, the target is only chosen.
    answers: Mapping[str, Sequence[str]] = field(default_factory=dict)  # To questions, by topic.
    test: str | None = None  # The only one to run, of those that the query's file defines.
    just_one: bool = False  # If several targets fit, the user has to choose.
    skipped_targets: frozenset[str] = frozenset()
    only_cases: frozenset[str] | None = None  # By id.
    cases: tuple[str, ...] = ()  # Globs, for the names of the only tests or cases to run.
    args: tuple[str, ...] | None = None
    stdin: InputSource = None  # A file wins over the target's `stdin`; a descriptor does not,
    is_typed: bool = False  # unless the user asked to type.
    has_terminal: bool = False  # The program's output is shown on one.
    timeout: float | None = None
    opt_level: str | None = None
    may_optimise: bool = True  # False if a profile has to measure the build that checks use.
    keep_reports: Path | None = None
    valgrind_path: str | None = None
    tool_flags: tuple[str, ...] = ()
    debugger_flags: tuple[str, ...] = ()
    jobs: int | None = None
    shard: Shard | None = None
    since: str | None = None  # A commit. Tests that the changes since then affect have to run.

    @property
    def gives_input(self) -> bool:
        return self.args is not None or self.is_typed or isinstance(self.stdin, Path)


class Reuse(Enum):
    """Which last results may stand in for a run."""

    NOTHING = auto()
    # Those of the tests that no edit can have affected. But a save with no edit asks for a run:
    # the user may have changed data, which we cannot see.
    TESTS_IF_EDITED = auto()
    TESTS = auto()
    TESTS_AND_PROGRAMS = auto()  # Also that of a program which is built just as it was.


@dataclass(frozen=True, slots=True)
class Policy:
    """All that tells a save from a command. The defaults are the command line's."""

    sandbox: Confinement | None = None
    is_background: bool = False  # Everything runs at low priority.
    time_limit: float | None = None  # For each case. The target's `timeout` replaces it.
    skips_slow: bool = False  # A case that reached the limit waits until it changes.
    splits: bool = False  # The cases of one test may run in several processes.
    reuse: Reuse = Reuse.NOTHING
    is_unasked: bool = False  # So it prefers tests to a question, and runs only what suits.
    tries_harder: bool = True  # A race check that finds nothing may run again in another way.
    follows_up: bool = False  # Whatever else is shown about the file is checked again too.
    streams: bool = False  # Findings come while it runs, with the means to suppress them.
    remembers: bool = False  # The user's stored answers apply, and the ledger outlives the check.


COMMAND = Policy(streams=True, remembers=True)


def on_save(protected: Sequence[Path], reuse: Reuse) -> Policy:
    return replace(
        COMMAND,
        sandbox=Confinement(tuple(protected)),
        is_background=True,
        time_limit=SAVE_SECONDS,
        skips_slow=True,
        splits=True,
        reuse=reuse,
        is_unasked=True,
        tries_harder=False,
        follows_up=True,
    )


class Key(NamedTuple):
    """What the results that add up have in common."""

    root: Path
    subject: str  # A program, or a project's tests.
    tool: str


@dataclass(frozen=True, slots=True)
class Tally(Event):
    """How far the request's own targets are, by name. Follow-ups are not counted."""

    done: frozenset[str]
    waiting: frozenset[str]


@dataclass(frozen=True, slots=True)
class Chosen(Event):
    target: Target


@dataclass(frozen=True, slots=True)
class Started(Event):
    """The target is built, and its cases begin to run."""

    target: Target
    listing: Listing


@dataclass(frozen=True, slots=True)
class LeftRunning(Event):
    """The program will probably run until the user stops it."""


@dataclass(frozen=True, slots=True)
class Found(Event):
    """The findings so far of a tool that is still at work."""

    key: Key
    result: Result


@dataclass(frozen=True, slots=True)
class Checked(Event):
    """One tool is done with one target, and the ledger has the outcome."""

    key: Key
    result: Result
    request: Request  # It runs the same target again.
    is_second_opinion: bool = False


@dataclass(frozen=True, slots=True)
class SkippedAsSlow(Event):
    """The very same program has reached the time limit before."""

    key: Key
    name: str  # Of the target.


@dataclass(frozen=True, slots=True)
class Revised(Event):
    """The ledger has changed under this key, though nothing ran under it."""

    key: Key


@dataclass(frozen=True, slots=True)
class Noted(Event):
    note: Note


@dataclass(frozen=True, slots=True)
class Offered(Event):
    """The check goes on without an answer. With one, it could do more."""

    question: Question


@dataclass(frozen=True, slots=True)
class Failed(Event):
    """A target has no verdict. The check goes on with the others."""

    problem: Problem
