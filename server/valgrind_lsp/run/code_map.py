"""From the blocks of machine code that Valgrind ran to the lines that they belong to.

Valgrind gives only a block's start. The block runs to its first jump, call or return, which a
disassembler finds.
"""

import re
from bisect import bisect_left, bisect_right
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from valgrind_lsp.model.stack import Location
from valgrind_lsp.run.binary import open_elf
from valgrind_lsp.run.line_table import NO_FILE, units_of

# By ELF's name for the machine: Capstone's architecture and mode, and what may leave a block.
_MACHINES = {
    "EM_X86_64": ("X86", "64", r"(bnd |notrack )?(j|call|ret|loop|syscall|ud2|hlt|int|rep)"),
    "EM_AARCH64": ("ARM64", "ARM", r"b$|b\.|bl$|bl?r(a[ab]z?)?$|ret|[ct]bn?z|svc|brk|udf|hlt"),
}
_WINDOW = 48  # Bytes to decode at once. Most blocks are shorter.


class UnknownMachine(Exception):
    """The binary is for a processor whose instructions we do not decode."""


class Disassembler:
    def __init__(self, machine: str) -> None:
        import capstone

        if machine not in _MACHINES:
            raise UnknownMachine(machine.removeprefix("EM_"))
        architecture, mode, endings = _MACHINES[machine]
        self._capstone: Any = capstone.Cs(
            getattr(capstone, f"CS_ARCH_{architecture}"), getattr(capstone, f"CS_MODE_{mode}")
        )
        self._ends_block = re.compile(endings).match

    def block_length(self, code: bytes, start: int) -> int:
        """In bytes, for the block at that offset of `code`."""
        end = start
        while True:
            before = end
            for _, size, mnemonic, _ in self._capstone.disasm_lite(code[end : end + _WINDOW], 0):
                end += int(size)
                if self._ends_block(mnemonic):
                    return end - start
            if end == before:  # The code ends, or has an instruction that Capstone does not know.
                return max(end - start, 1)


@dataclass(frozen=True, slots=True)
class CodeMap:
    """The user's lines in one binary."""

    addresses: list[int]  # Ascending. Each starts a stretch of code, which the next one ends.
    lines: list[tuple[Location, ...]]  # For each stretch; an optimiser gives one several lines.
    sections: list[tuple[int, bytes]]  # The address and the bytes of each that holds code.
    machine: str

    @classmethod
    def read(
        cls, binary: Path, own_path: Callable[[Path], Path | None], check: Callable[[], None]
    ) -> "CodeMap":
        """`own_path` gives the user's file for a name in the debug information, or None."""
        starts: dict[int, list[Location]] = {}
        with open_elf(binary) as elf:
            code = [each for each in elf.iter_sections() if each["sh_flags"] & 4]  # SHF_EXECINSTR
            lowest = min((each["sh_addr"] for each in code), default=0)
            for unit in units_of(elf, check):
                paths = list(map(own_path, unit.files))
                # Code that the linker discarded keeps its lines, at an address near 0.
                kept = (s for s in unit.sequences() if s[0][0] >= lowest) if any(paths) else ()
                for rows in kept:
                    for address, file, line in rows:
                        here = starts.setdefault(address, [])
                        is_code = file != NO_FILE and line and address < rows[-1][0]
                        if is_code and (path := paths[file]):
                            here.append(Location(path, line))
            sections = [(each["sh_addr"], each.data()) for each in code] if starts else []
            addresses = sorted(starts)
            lines = [tuple(starts[address]) for address in addresses]
            return cls(addresses, lines, sections, elf["e_machine"])

    def stretches_in_block(self, address: int, disassembler: Disassembler) -> range:
        """Indexes into `lines`."""
        first = bisect_right(self.addresses, address) - 1
        if 0 <= first < len(self.addresses) - 1:
            for start, code in self.sections:
                if start <= address < start + len(code):
                    end = address + disassembler.block_length(code, address - start)
                    return range(first, bisect_left(self.addresses, end))
        return range(0)
