"""What a job tells its front end while it works."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path


class Event:
    __slots__ = ()


@dataclass(frozen=True, slots=True)
class Step(Event):
    """A phase of the work begins."""

    message: str
    may_prompt: bool = False  # The user may be typing to the program: leave the terminal alone.
    only_counts: bool = False  # It repeats the last step with a higher count, so needs no line.


@dataclass(frozen=True, slots=True)
class CommandStarted(Event):
    words: tuple[str, ...]
    cwd: Path


@dataclass(frozen=True, slots=True)
class Output(Event):
    """Something that a build or the program printed."""

    data: bytes


Listener = Callable[[Event], None]
