"""Memcheck's errors in plain sentences."""

import re
from collections.abc import Callable, Iterator

from valgrind_lsp.model.finding import Fault, Focus, Severity, Shape
from valgrind_lsp.model.names import short_name
from valgrind_lsp.model.report import Detail, Error
from valgrind_lsp.model.words import counted
from valgrind_lsp.tools.memcheck.addresses import (
    POISONED,
    Region,
    address_of,
    allocator_in,
    releaser_for,
)
from valgrind_lsp.tools.tool import in_valgrinds_words

_ORIGIN = re.compile(r"Uninitiali[sz]ed value was created by an? (\w+)")

_ORIGINS = {
    "heap": "this allocation",
    "stack": "a local variable of this function",
    "client": "this client request",
}
_BY_ADDRESS = ("InvalidRead", "InvalidWrite", "InvalidFree")
_SHAPES = {  # Any other error is in a call.
    "InvalidRead": Shape.READ,
    "InvalidWrite": Shape.WRITE,
    "UninitCondition": Shape.CONDITION,
    "UninitValue": Shape.ACCESS,
}
_STORY = {
    "free'd": "freed here",
    "alloc'd": "allocated here",
    "Block was alloc'd at": "allocated here",
    "client-defined": "allocated here",
    "Previously closed": "closed here",
    "Originally opened": "opened here",
}


def explain(error: Error) -> Fault:
    if error.kind not in _WORDINGS:
        return in_valgrinds_words(error)
    wording = _WORDINGS[error.kind]
    message = wording if isinstance(wording, str) else wording(error)
    return Fault(
        error.kind,
        Severity.ERROR,
        message or error.text or error.kind,
        error.stack,
        tuple(_story(error)),
        Focus(_SHAPES.get(error.kind, Shape.CALL)),
        error.count,
        nature=address_of(error).region.name if error.kind in _BY_ADDRESS else "",
        lacks_origin="uninitialised" in error.text.lower()
        and not any(_ORIGIN.match(detail.text) for detail in error.details),
    )


def _story(error: Error) -> Iterator[Detail]:
    for detail in reversed(error.details):  # Valgrind starts with the latest event.
        if not detail.stack:
            continue
        if origin := _ORIGIN.search(detail.text):
            yield Detail(
                f"the uninitialised value comes from {_ORIGINS.get(origin[1], 'here')}",
                detail.stack,
            )
        else:
            told = (words for ending, words in _STORY.items() if detail.text.endswith(ending))
            yield Detail(next(told, detail.text or "also here"), detail.stack)


def _access(error: Error) -> str | None:
    if not (size := re.search(r"of size (\d{1,20})", error.text)):
        return None
    verb = "Reads" if error.kind == "InvalidRead" else "Writes"
    address, length = address_of(error), int(size[1])
    why = f", {POISONED}" if address.is_inside(length) else ""
    return f"{verb} {counted(length, 'byte')} {address.phrase(length)}{why}"


def _invalid_free(error: Error) -> str:
    address = address_of(error)
    # An array of objects starts with its length, so the wrong `delete` misses its start.
    if address.region is Region.BLOCK and (mismatch := _mismatched_free(error)):
        return mismatch
    match address.region:
        case Region.FREED_BLOCK:
            return f"Frees {address.block} that was already freed"
        case Region.BLOCK if 0 < address.offset <= address.block_size:
            into = counted(address.offset, "byte")
            return f"Frees a pointer {into} into {address.block}, not the start of the block"
        case Region.STACK | Region.DEAD_STACK:
            return "Frees a local variable, which was not allocated on the heap"
        case Region.GLOBAL:
            return f"Frees `{address.symbol}`, which was not allocated on the heap"
        case _:
            return "Frees a pointer that no allocation returned"


def _mismatched_free(error: Error) -> str | None:
    address = address_of(error)
    used, allocator = allocator_in(error.stack), allocator_in(address.stack)
    if not used or not allocator or used in (releaser_for(allocator), "realloc"):
        return None
    return (
        f"Releases {address.block} from `{allocator}` with `{used}`; "
        f"it needs `{releaser_for(allocator)}`"
    )


def _wrong_size(error: Error) -> str:
    return _mismatched_free(error) or f"Deletes {address_of(error).block} as one of another size"


def _jump(error: Error) -> str:
    if address_of(error).region is Region.NULL:
        return "Calls a null function pointer"
    return "Jumps to an invalid address, through a bad function pointer or an overwritten stack"


def _system_call(error: Error) -> str | None:
    if not (
        match := re.match(r"Syscall param ([\w.]+)\((.*)\) (contains|points to) (\w+)", error.text)
    ):
        return None
    call, parameter, _, fault = match.groups()
    if fault == "uninitialised":
        return f"Passes uninitialised bytes to the system call `{call}`, in `{parameter}`"
    where = address_of(error).phrase()
    return f"Makes the system call `{call}` use memory {where}, through `{parameter}`"


def _client_check(error: Error) -> str:
    if error.text.lower().startswith("uninitialised"):
        return "The program's own check finds uninitialised bytes"
    return f"The program's own check finds invalid memory {address_of(error).phrase()}"


def _overlap(error: Error) -> str | None:
    call = re.search(r"overlap in (\w+)", error.text)
    return f"Copies with `{call[1]}` between buffers that overlap" if call else None


def _fishy(error: Error) -> str | None:
    match = re.search(r"Argument '(\w+)' of function (.+) has .*: (-?\d+)", error.text)
    if not match:
        return None
    function = short_name(match[2]).replace("__builtin_vec_new", "new[]").removeprefix("__builtin_")
    return f"Passes a negative or absurdly large {match[1]} ({match[3]}) to `{function}`"


def _alignment(error: Error) -> str | None:
    match = re.match(r"Invalid alignment value: (\d+)(?: \((.*)\))?", error.text)
    if not match:
        return None
    return f"Asks for an alignment of {match[1]}, which {match[2] or 'is not valid'}"


_WORDINGS: dict[str, str | Callable[[Error], str | None]] = {
    "InvalidRead": _access,
    "InvalidWrite": _access,
    "InvalidFree": _invalid_free,
    "MismatchedFree": _mismatched_free,
    "InvalidJump": _jump,
    "UninitCondition": "Makes a decision on an uninitialised value",
    "UninitValue": "Uses an uninitialised value as a pointer or an index",
    "SyscallParam": _system_call,
    "ClientCheck": _client_check,
    "Overlap": _overlap,
    "FishyValue": _fishy,
    "InvalidMemPool": "Uses a memory pool that was never created",
    "CoreMemError": "Hands the system memory that the program does not own",
    "ReallocSizeZero": "Calls `realloc` with size 0, which frees on some systems and not on others",
    "InvalidSize": "Allocates 0 bytes, which systems treat differently",
    "UnsafeZeroSize": "Allocates 0 bytes, which systems treat differently",
    "InvalidAlignment": _alignment,
    "InvalidSizeAndAlignment": "Allocates a size that is not a multiple of the alignment",
    "MismatchedAllocateDeallocateSize": _wrong_size,
    "MismatchedAllocateDeallocateAlignment": (
        "Releases a block with another alignment than it was allocated with"
    ),
    "FdBadClose": "Closes a file descriptor that was already closed",
    "FdBadUse": "Uses a file descriptor that is not open",
    "FdNotClosed": "Opens a file descriptor that is never closed",
}
