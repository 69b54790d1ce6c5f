"""What Valgrind said about one process, in its own words and before any judgement."""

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


@dataclass(frozen=True, slots=True)
class FatalSignal:
    name: str
    stack: Stack = ()
    address: int | None = None
    hit_protected_page: bool = False


@dataclass(frozen=True, slots=True)
class Report:
    tool: str | None = None
    valgrind_version: str | None = None
    pid: int | None = None
    parent_pid: int | None = None
    rank: int | None = None
    command: tuple[str, ...] = ()
    errors: tuple[Error, ...] = ()
    signal: FatalSignal | None = None
    suppressed: dict[str, int] = field(default_factory=dict)  # By the suppression's name.
    complete: bool = False
    new_failed: bool = False  # Valgrind cannot throw `std::bad_alloc`, so it ended the program.
