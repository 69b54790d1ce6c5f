"""A target: something that can be built into a program and run."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path

from valgrind_lsp.run.process import Runner
from valgrind_lsp.workspace.config import TargetSettings
from valgrind_lsp.workspace.workspace import Workspace


@dataclass(frozen=True, slots=True)
class Variant:
    """How to build what we compile ourselves."""

    for_profile: bool = False
    opt_level: str | None = None


@dataclass(frozen=True, slots=True)
class Built:
    program: Path
    texts: Mapping[Path, str] = field(default_factory=dict)  # The user's source, as it was built.
    notes: tuple[str, ...] = ()
    is_fresh: bool = True  # False if nothing built it, so that it may be older than its source.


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
    def identity(self) -> tuple[Path, str]:
        return self.workspace.root, self.name

    @property
    def folder(self) -> Path:
        """Where it runs."""
        return self.workspace.root / (self.settings.cwd or ".")

    @property
    def is_loose(self) -> bool:
        """Whether we compile it ourselves, and so do not trust it with the real folder on save."""
        return False

    @abstractmethod
    async def build(self, runner: Runner, variant: Variant, needing: Path | None = None) -> Built:
        """Raises `Unrelated` if the program turns out not to contain `needing`."""
