"""Where a bad address lies, and what allocated its block, from Valgrind's account of it."""

import re
from dataclasses import dataclass
from enum import Enum, auto

from valgrind_lsp.model.names import base_name
from valgrind_lsp.model.report import NULL_PAGE, Error
from valgrind_lsp.model.stack import Stack
from valgrind_lsp.model.words import counted, number, sized

_ADDRESS = re.compile(r"Address (0x[0-9a-fA-F]+) is (.*)")
_BLOCK = re.compile(
    r"(\d[\d,]{0,30}) bytes (inside|before|after) an? (?!unallocated).*?of size (\d[\d,]{0,30}) "
    r"(alloc'd|free'd|client-defined|in arena)"
)
# Said of a bad access that lies within a live block.
POISONED = "in bytes that the program has poisoned, as a pool does with those that are not in use"
TEMPORARY = "a temporary"  # The name of an address.
CLOSERS = {"fopen": "fclose", "fdopen": "fclose", "tmpfile": "fclose", "popen": "pclose"}

_OPENER = re.compile(rf"(_IO_new_|__new_)?({'|'.join(CLOSERS)})(64)?(@.*)?|__(fopen)_internal")
_SYMBOL = re.compile(r'.*inside data symbol "(.*)"')


class Region(Enum):
    BLOCK = auto()
    FREED_BLOCK = auto()
    STACK = auto()
    DEAD_STACK = auto()
    GLOBAL = auto()
    NULL = auto()
    ELSEWHERE = auto()
    UNKNOWN = auto()


@dataclass(frozen=True, slots=True)
class Address:
    region: Region
    value: int = 0
    offset: int = 0  # From the start of the block, so negative before it.
    block_size: int = 0
    symbol: str = ""
    stack: Stack = ()  # Where the block was freed, or else allocated.
    name: str = ""  # What to call the block, if it is a variable.

    @property
    def block(self) -> str:
        return self.name or sized(self.block_size, "block")

    def phrase(self, access_size: int = 1, *, may_start_earlier: bool = False) -> str:
        """Follows a verb and its object, as in "Reads 4 bytes ...".

        `may_start_earlier` says that this is the access's first bad byte, and not its first.
        """
        match self.region:
            case Region.BLOCK:
                return self._in_or_near_block(access_size, may_start_earlier)
            case Region.FREED_BLOCK if 0 <= self.offset < self.block_size:
                return f"in {self.block} that was already freed"
            case Region.FREED_BLOCK:
                near = self._in_or_near_block(access_size, may_start_earlier)
                return f"{near} that was already freed"
            case Region.NULL if self.value:
                return f"through a null pointer, at offset {self.value}"
            case Region.NULL:
                return "through a null pointer"
            case Region.DEAD_STACK:
                return "on a part of the stack that is no longer in use"
            case Region.STACK:
                return "on the stack"
            case Region.GLOBAL:
                return f"in `{self.symbol}`"
            case Region.ELSEWHERE:
                return "at an address that the program does not own"
            case Region.UNKNOWN:
                return "at an invalid address"

    def _in_or_near_block(self, access_size: int, may_start_earlier: bool) -> str:
        beyond = self.offset - self.block_size
        if self.offset < 0:
            gap = "just" if -self.offset <= access_size else f"starting {_bytes(-self.offset)}"
            return f"{gap} before the start of {self.block}"
        if beyond >= 0:
            at_the_end = "that run" if may_start_earlier else "just"
            gap = f"starting {_bytes(beyond)}" if beyond else at_the_end
            return f"{gap} past the end of {self.block}"
        if beyond + access_size > 0:
            return f"that run {_bytes(beyond + access_size)} past the end of {self.block}"
        return f"at offset {self.offset:,} of {self.block}"

    def is_inside(self, access_size: int) -> bool:
        return self.region is Region.BLOCK and 0 <= self.offset <= self.block_size - access_size


def address_of(error: Error) -> Address:
    for detail in error.details:
        if not (match := _ADDRESS.match(detail.text)):
            continue
        value, where = int(match[1], 16), match[2]
        if block := _BLOCK.match(where):
            if block[4] == "in arena":  # Valgrind's own bookkeeping, with its own sizes.
                return Address(Region.ELSEWHERE, value)
            distance, size = number(block[1]), number(block[3])
            offset = {"inside": distance, "before": -distance, "after": size + distance}[block[2]]
            region = Region.FREED_BLOCK if block[4] == "free'd" else Region.BLOCK
            return Address(region, value, offset, size, stack=detail.stack)
        if symbol := _SYMBOL.match(where):
            return Address(Region.GLOBAL, value, symbol=symbol[1])
        if re.match(r"on thread #?\d+'s stack|just below the stack", where):
            is_dead = any("below" in each.text and "stack p" in each.text for each in error.details)
            return Address(Region.DEAD_STACK if is_dead else Region.STACK, value)
        return Address(Region.NULL if value in NULL_PAGE else Region.ELSEWHERE, value)
    return Address(Region.UNKNOWN)


def _bytes(count: int) -> str:
    return counted(count, "byte")


def allocator_in(stack: Stack) -> str | None:
    """The allocating or releasing function on top of a stack, as source spells it: `new[]`."""
    if not stack or not stack[0].function:
        return None
    return base_name(stack[0].function).removeprefix("operator ")


def releaser_for(allocator: str) -> str:
    return {"new": "delete", "new[]": "delete[]"}.get(allocator, "free")


def closer_for(stack: Stack) -> str | None:
    """`fclose` or its like, if the block is one of the C library's open streams."""
    names = (frame.function or "" for frame in stack[1:3] if "libc" in (frame.object or ""))
    opener = next(filter(None, map(_OPENER.fullmatch, names)), None)
    return CLOSERS[opener[2] or opener[5]] if opener else None
