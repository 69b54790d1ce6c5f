"""A target: something that can be built into a program and run."""

from abc import ABC, abstractmethod
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Self

from valgrind_lsp.model.case import Built, Case, Declaration, Listing
from valgrind_lsp.system.process import Runner
from valgrind_lsp.workspace.config import TargetSettings
from valgrind_lsp.workspace.workspace import Workspace


@dataclass(frozen=True, slots=True)
class Variant:
    """Which build of a target is wanted."""

    for_profile: bool = False  # For loose files: the flags that suit a profile.
    opt_level: str | None = None  # For loose files: the user's own choice.
    optimised: bool = False  # For a project: an optimised build, and not its debug build.
    sanitizers: str | None = None  # For `-fsanitize=`.


class Unrelated(Exception):
    """Building showed that the program does not contain the file that it was tried for."""


@dataclass(frozen=True)
class Target(ABC):
    workspace: Workspace
    name: str
    settings: TargetSettings
    part: Declaration | None = field(default=None, kw_only=True)  # The only test to run.

    @property
    @abstractmethod
    def origin(self) -> str:
        """How it was found, for the user."""

    @property
    def cwd(self) -> Path:
        """Where it runs."""
        return self.workspace.root / (self.settings.cwd or ".")

    @property
    def is_loose(self) -> bool:
        """Whether we compile it ourselves, from loose files."""
        return False

    @property
    def needs_host(self) -> bool:
        """Whether it is a shared library, which a command of the user's has to load."""
        return False

    @property
    def can_be_sanitized(self) -> bool:
        """Whether we can build it with a sanitizer."""
        return self.is_loose

    def with_settings(self, changes: TargetSettings) -> Self:
        return replace(self, settings=changes.over(self.settings))

    def variant_like(self, wanted: Variant) -> Variant:
        """The nearest build that it has, so that no two tools build the same one twice."""
        return wanted if self.can_be_sanitized else replace(wanted, sanitizers=None)

    async def cases(self, runner: Runner, variant: Variant, containing: Path | None) -> Listing:
        """Build it. A plain program is one case."""
        return self.as_one_case(await self.build(runner, variant, containing))

    def as_one_case(self, built: Built) -> Listing:
        part = self.part.name if self.part else None
        return Listing(built, (Case(self.name, built, self.cwd, part=part),))

    @abstractmethod
    async def build(
        self, runner: Runner, variant: Variant, containing: Path | None = None
    ) -> Built:
        """Raises `Unrelated` if the program turns out not to contain `containing`."""
