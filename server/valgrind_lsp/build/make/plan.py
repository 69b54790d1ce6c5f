"""What a Makefile would compile and link, and how to ask for each part. Paths are in the mirror."""

import re
from collections.abc import Iterable
from dataclasses import dataclass, field
from enum import Enum, auto
from functools import cached_property
from pathlib import Path

from valgrind_lsp.build.compiler import include_folders
from valgrind_lsp.build.system import reachable
from valgrind_lsp.model.case import Test


class Kind(Enum):
    OBJECT = auto()
    ARCHIVE = auto()
    SHARED_LIBRARY = auto()
    PROGRAM = auto()
    COPY = auto()  # By `cp`, `mv` or `ln`.


class Purpose(Enum):
    """Which of the Makefile's goals leads to a step."""

    DEFAULT = auto()
    TESTS = auto()
    OTHER = auto()


@dataclass(frozen=True, slots=True)
class Invocation:
    """One start of `make`, by us or by a Makefile, with what its parent passed down."""

    cwd: Path
    arguments: tuple[str, ...] = ()  # Options and variables, but no goals.
    env: tuple[tuple[str, str], ...] = ()  # What differs from ours.


@dataclass(frozen=True, slots=True)
class Goal:
    invocation: Invocation
    names: tuple[str, ...] = ()  # Empty for the default goal.


@dataclass(frozen=True, slots=True)
class Action:
    """A command that makes a file."""

    kind: Kind
    output: Path
    inputs: tuple[Path, ...]
    words: tuple[str, ...] = ()
    compiler: str | None = None


@dataclass(frozen=True, slots=True)
class Step:
    action: Action
    folder: Path  # Of its Makefile.
    goal: Goal  # The target whose recipe holds the action.
    wider_goal: Goal  # The goal of the top Makefile that led to it.
    purpose: Purpose
    is_run_at_once: bool = False  # The recipe that links it goes on to run it.
    # If `make` cannot be asked for just this, as in a shell's loop: where we run its command.
    by_hand_in: Path | None = None
    may_disturb: bool = True  # The rest of its recipe may write a file that another recipe uses.
    own_goal: Goal | None = None  # If `goal` is that of a parent, which starts a bare `make`.

    @property
    def include_folders(self) -> list[Path]:
        return include_folders(self.action.words, self.folder)


@dataclass(frozen=True, slots=True)
class Chore:
    """A rule of the default goal that compiles nothing, and may write code."""

    goal: Goal
    names: frozenset[str]  # Of the files of code that it mentions.


@dataclass(frozen=True)
class Plan:
    steps: dict[Path, Step]  # By output, in the order in which `make` takes them.
    makefiles: frozenset[Path]
    # The variables that name a compiler by its whole path, which PATH cannot redirect.
    compiler_variables: dict[Path, dict[str, str]]  # By the Makefile's folder.
    generated: dict[Path, Goal] = field(default_factory=dict)  # Code that a rule writes.
    chores: tuple[Chore, ...] = ()
    tests: tuple[Test, ...] = ()
    preparations: tuple[Goal, ...] = ()  # What the test goals make first, other than programs.

    def programs(self) -> dict[Path, Path]:
        """Each, by its own path and by those of its copies."""
        actions = [step.action for step in self.steps.values()]
        linked = {each.output: each.output for each in actions if each.kind is Kind.PROGRAM}
        copies = (a for a in actions if a.kind is Kind.COPY and a.inputs[0] in linked)
        return linked | {each.output: each.inputs[0] for each in copies}

    def folders(self) -> set[Path]:
        """All that it is known to read or write in."""
        steps = self.steps.values()
        files = [*self.steps, *self.makefiles, *self.generated]
        files += (each for step in steps for each in step.action.inputs)
        searched = (folder for step in steps for folder in step.include_folders)
        files += (file for test in self.tests for file in test.originals)
        cwds = (test.cwd for test in self.tests)
        return {*(file.parent for file in files), *searched, *cwds, *self.compiler_variables}

    def parts_of(self, output: Path, *, through_archives: bool = True) -> list[Path]:
        """The output, and then every file that it is built from."""

        def inputs(path: Path) -> Iterable[Path]:
            step = self.steps.get(path)
            if step is None or (step.action.kind is Kind.ARCHIVE and not through_archives):
                return ()
            return step.action.inputs

        return reachable(output, inputs)

    def steps_for(self, outputs: Iterable[Path]) -> list[Step]:
        """The steps that build these outputs, in order, including shared libraries' symlinks."""
        needed = {part for output in outputs for part in self.parts_of(output)}
        for step in self.steps.values():
            action = step.action
            is_link = action.kind is Kind.COPY and is_shared_library(action.output)
            if is_link and not needed.isdisjoint(action.inputs):
                needed.add(action.output)
        return [step for output, step in self.steps.items() if output in needed]

    @cached_property
    def compilers(self) -> set[str]:
        return {step.action.compiler for step in self.steps.values() if step.action.compiler}


def is_shared_library(path: Path) -> bool:
    return bool(re.search(r"\.so(\.\d+)*$", path.name))
