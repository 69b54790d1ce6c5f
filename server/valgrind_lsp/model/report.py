"""What Valgrind said about one process, in its own words and before any judgement."""

from collections.abc import Iterable
from dataclasses import dataclass, field

from msgspec import Struct

from valgrind_lsp.model.stack import Stack

NULL_PAGE = range(4096)  # Addresses that a null pointer and an offset give.


class Detail(Struct, frozen=True):
    """One more sentence about an error, such as where its block was allocated."""

    text: str
    stack: Stack = ()


class Leak(Struct, frozen=True):
    bytes: int  # Indirect losses included.
    blocks: int


class Suppression(Struct, frozen=True):
    kind: str  # Such as `Memcheck:Leak`.
    extras: tuple[str, ...]
    frames: tuple[str, ...]  # Such as `fun:_Znwm`: only Valgrind knows the mangled names.


class Error(Struct, frozen=True):
    kind: str
    text: str
    stack: Stack
    details: tuple[Detail, ...] = ()
    count: int = 1
    leak: Leak | None = None
    suppression: Suppression | None = None
    is_after_signal: bool = False  # The process was dying by then.


@dataclass(frozen=True, slots=True)
class FatalSignal:
    name: str
    stack: Stack = ()
    address: int | None = None
    hit_protected_page: bool = False


@dataclass(frozen=True, slots=True)
class Summary:
    """Valgrind's own totals, without what was suppressed. They are 0 where it gives none."""

    errors: int = 0
    contexts: int = 0  # Distinct errors, each of which it prints once.
    counts_leaks: bool = True  # Whether leak records are among those.
    lost: dict[str, Leak] = field(default_factory=dict)  # Definitely and possibly, by kind.
    unchecked_bytes: int = 0  # In use at exit, if there was no search for leaks.

    def unlisted_leaks(self, errors: Iterable[Error]) -> list[Error]:
        """The total of each kind that has no records, which is all that is known of it."""
        listed = {error.kind for error in errors}
        return [
            Error(kind, "", (), leak=total)
            for kind, total in self.lost.items()
            if total.blocks and kind not in listed
        ]


@dataclass(frozen=True, slots=True)
class Report:
    tool: str | None = None
    valgrind_version: str | None = None
    pid: int | None = None
    parent_pid: int | None = None
    rank: int | None = None
    command: tuple[str, ...] = ()
    errors: tuple[Error, ...] = ()
    errors_before_exit: int = 0  # How many of them came before the last search for leaks.
    signal: FatalSignal | None = None
    leaks_left_out_by: str | None = None  # A flag that Valgrind was given.
    is_quiet: bool = False  # A text log under `-q`, which does not tell what was looked for.
    last_words: str | None = None  # Of a sanitizer that gave up.
    suppressed: dict[str, int] = field(default_factory=dict)  # By the suppression's name.
    summary: Summary = field(default_factory=Summary)
    complete: bool = False
    new_failed: bool = False  # Valgrind cannot throw `std::bad_alloc`, so it ended the program.
