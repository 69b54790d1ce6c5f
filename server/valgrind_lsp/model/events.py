"""What a job tells its front end while it works."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from valgrind_lsp.model.result import Result


@dataclass(frozen=True, slots=True)
class Step:
    """A phase of the work begins."""

    message: str
    may_prompt: bool = False  # The user may be typing to the program: leave the terminal alone.


@dataclass(frozen=True, slots=True)
class CommandStarted:
    words: tuple[str, ...]
    cwd: Path


@dataclass(frozen=True, slots=True)
class Output:
    """Something that a build or the program printed."""

    data: bytes


@dataclass(frozen=True, slots=True)
class Interim:
    """The findings so far of a run that goes on."""

    result: Result


Event = Step | CommandStarted | Output | Interim
Listener = Callable[[Event], None]
