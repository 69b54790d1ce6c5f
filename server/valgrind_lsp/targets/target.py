"""A target: something that can be built into a program and run."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Self

import msgspec

from valgrind_lsp.model.notes import Note
from valgrind_lsp.model.result import Build
from valgrind_lsp.run.process import Runner
from valgrind_lsp.targets.expectation import Expectation
from valgrind_lsp.workspace.config import TargetSettings
from valgrind_lsp.workspace.workspace import Workspace

Identity = tuple[Path, str]  # A target's workspace and name.


@dataclass(frozen=True, slots=True)
class Variant:
    """Which build of a target is wanted."""

    for_profile: bool = False  # For loose files: the flags that suit a profile.
    opt_level: str | None = None  # For loose files: the user's own choice.
    optimised: bool = False  # For a project: an optimised build, and not its debug build.
    sanitizers: str | None = None  # For `-fsanitize=`.


@dataclass(frozen=True, slots=True)
class Built:
    program: Path
    texts: Mapping[Path, str] = field(default_factory=dict)  # The user's source, as it was built.
    notes: tuple[Note, ...] = ()
    is_fresh: bool = True  # False if nothing built it, so that it may be older than its source.
    libraries: tuple[Path, ...] = ()  # The user's shared libraries that it loads.
    # Variables that it needs; the target's `env` overrides them. None removes a variable.
    env: Mapping[str, str | None] = field(default_factory=dict)
    args: tuple[str, ...] = ()  # These go before the target's `args`.
    tests: tuple["TestRun", ...] = ()  # If there are any, they run instead.
    test_total: int = 0
    build: Build | None = None
    build_folder: Path | None = None  # The build system's own, in which a run on save may write.
    is_wrapper: bool = False  # The program is not the project's own, but may start those that are.


@dataclass(frozen=True, slots=True)
class Rules:
    """When a test may run, and beside which others."""

    after: frozenset[str] = frozenset()  # Tests that go first, if they run at all.
    fixtures: frozenset[str] = frozenset()  # Tests that set up or clean up for it.
    locks: frozenset[str] = frozenset()
    processors: int = 1
    is_serial: bool = False


@dataclass(frozen=True, slots=True, eq=False)
class TestRun:
    """A test, as the project's own test runner would start it."""

    name: str
    built: Built
    cwd: Path
    cases: tuple[str, ...] = ()  # The project's tests that it stands for; most often just itself.
    rules: Rules = Rules()
    expectation: Expectation = field(default_factory=Expectation)
    is_chosen: bool = True  # False for a fixture that runs only for the sake of other tests.
    set_up_by: tuple[str, ...] = ()  # It does not run if one of these tests has failed.
    required_files: tuple[Path, ...] = ()
    may_use: tuple[Built, ...] = ()  # For a wrapper: the project's programs and shared libraries.


class Unrelated(Exception):
    """Building showed that the program does not contain the file that it was tried for."""


@dataclass(frozen=True)
class Target(ABC):
    workspace: Workspace
    name: str
    settings: TargetSettings

    @property
    @abstractmethod
    def origin(self) -> str:
        """How it was found, for the user."""

    @property
    def identity(self) -> Identity:
        return self.workspace.root, self.name

    @property
    def folder(self) -> Path:
        """Where it runs."""
        return self.workspace.root / (self.settings.cwd or ".")

    @property
    def is_loose(self) -> bool:
        """Whether we compile it ourselves, from loose files."""
        return False

    @property
    def can_be_sanitized(self) -> bool:
        """Whether we can build it with a sanitizer."""
        return self.is_loose

    def with_settings(self, **changes: object) -> Self:
        return replace(self, settings=msgspec.structs.replace(self.settings, **changes))

    @abstractmethod
    async def build(self, runner: Runner, variant: Variant, needing: Path | None = None) -> Built:
        """Raises `Unrelated` if the program turns out not to contain `needing`."""
