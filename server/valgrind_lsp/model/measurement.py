"""What a profiler measures. A result has at most one measurement."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import ClassVar, Generic, Self, TypeVar

from valgrind_lsp.model.notes import Note
from valgrind_lsp.model.stack import Stack

Move = Callable[[Path], Path]  # From where a file was to where it is.


class Measurement(ABC):
    __slots__ = ()

    kind: ClassVar[str]  # Its section of the JSON result, and the `MEASURES` of its tool's folder.

    @classmethod
    @abstractmethod
    def merged(cls, parts: Sequence[Self]) -> Self:
        """Those of several processes or tests as one."""

    @abstractmethod
    def moved(self, move: Move) -> Self:
        """With each of its paths passed through `move`."""

    @abstractmethod
    def paths(self) -> Iterable[Path]:
        """The files on whose lines it is shown."""

    def stacks(self) -> Iterable[Stack]:
        """Where it says that each function is."""
        return ()

    def notes(self) -> Iterable[Note]:
        """What a reader should know about these very numbers."""
        return ()


M = TypeVar("M", bound=Measurement)


@dataclass(frozen=True)
class MeasuredFile(Generic[M]):
    """One file that a profiler wrote, as its reader found it."""

    tool: str
    command: tuple[str, ...]
    measurement: M
    complete: bool
    pid: int | None = None
    rank: int | None = None
    notes: tuple[Note, ...] = ()
    restarts_at_forks: bool = False  # So the files of its children do not repeat its costs.
