"""Work out which lines a run reaches, while it runs, from Valgrind's list of translated blocks.

Valgrind gives only a block's start. The block runs to its first jump, call or return, which a
disassembler finds.

Valgrind translates each block just before its first run, so the list costs next to nothing.
"""

import logging
import os
import re
import threading
from bisect import bisect_left, bisect_right
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass, field
from functools import cache, cached_property
from pathlib import Path
from typing import Any

from valgrind_lsp.model.problem import Cancelled, Problem
from valgrind_lsp.model.reach import Lines, Reach
from valgrind_lsp.model.stack import Location
from valgrind_lsp.system.binary import is_system_program, open_elf, symbol_names
from valgrind_lsp.system.line_table import NO_FILE, units_of
from valgrind_lsp.workspace.memo import stamp_of

# By ELF's name for the machine: Capstone's architecture and mode, and what may leave a block.
_MACHINES = {
    "EM_X86_64": ("X86", "64", r"(bnd |notrack )?(j|call|ret|loop|syscall|ud2|hlt|int|rep)"),
    "EM_AARCH64": ("ARM64", "ARM", r"b$|b\.|bl$|bl?r(a[ab]z?)?$|ret|[ct]bn?z|svc|brk|udf|hlt"),
}
_WINDOW = 48  # Bytes to decode at once. Most blocks are shorter.
_KEPT_MAPS = 16

FLAGS = (
    "--trace-flags=10000000",  # One line for each block,
    "--trace-notbelow=999999999",  # and no details.
    "--vex-guest-chase=no",  # Or a block follows jumps, and its start does not tell its extent.
)

# For example: ==== SB 2228 (evchecks 13362) [tid 1] 0x109159 before /src/a b/app+0x1159
_BLOCK = re.compile(rb"==== SB (?:[^/\n]*+(?>(?<! )/[^/\n]*+)*+(/.*)\+0x([0-9a-f]+)|.*)\n")
# Most are these, and a whole run of them goes in one step.
_SYSTEM_BLOCK = rb"==== SB [^/\n]*+/usr/lib(?:/|exec/).*+\n"
_SYSTEM_BLOCKS = re.compile(b"%b(?>%b)*+" % (_SYSTEM_BLOCK, _SYSTEM_BLOCK))

# The linker keeps the name of each source as a symbol, whether or not it has lines.
_SOURCE_SYMBOL = re.compile(rb"(?i)[\0/]([^\0/]+\.(?:c|cc|cpp|cxx|f|f\d\d))(?=\0)")
_START_UP = {"crtstuff.c", "abi-note.c", "init.c", "elf-init.c", "static-reloc.c"}

_log = logging.getLogger(__name__)

Block = tuple[Location, ...]  # Its lines, in the order of their code.


def without_blocks(log: bytes) -> tuple[bytes, set[tuple[bytes, bytes]]]:
    """Also gives the binary and the address of each block."""
    parts = _BLOCK.split(_SYSTEM_BLOCKS.sub(b"", log))
    blocks = set(zip(parts[1::3], parts[2::3], strict=True))
    return b"".join(parts[::3]), blocks - {(None, None)}


class UnknownMachine(Exception):
    """The binary is for a processor whose instructions we do not decode."""


class UnreadableLines(Exception):
    """The only binaries that could have the user's lines cannot be read. It names the first."""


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


@dataclass(frozen=True)
class CodeMap:
    """The user's lines in one binary."""

    addresses: list[int]  # Ascending. Each starts a stretch of code, which the next one ends.
    lines: list[tuple[Location, ...]]  # For each stretch; an optimiser gives one several lines.
    sections: list[tuple[int, bytes]]  # The address and the bytes of each that holds code.
    machine: str
    without_lines: frozenset[str]  # The base names of the sources that were compiled without `-g`.
    _blocks: dict[bytes, Block] = field(default_factory=dict)

    @classmethod
    def read(
        cls, binary: Path, own_path: Callable[[Path], Path | None], check: Callable[[], None]
    ) -> "CodeMap":
        """`own_path` gives the user's file for a name in the debug information, or None."""
        starts: dict[int, list[Location]] = {}
        named = {os.fsdecode(name) for name in _SOURCE_SYMBOL.findall(symbol_names(binary))}
        with open_elf(binary) as elf:
            code = [each for each in elf.iter_sections() if each["sh_flags"] & 4]  # SHF_EXECINSTR
            lowest = min((each["sh_addr"] for each in code), default=0)
            for unit in units_of(elf, check):
                paths = list(map(own_path, unit.files))
                named.difference_update(file.name for file in unit.files)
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
            return cls(addresses, lines, sections, elf["e_machine"], frozenset(named))

    @cached_property
    def with_code(self) -> frozenset[Location]:
        return frozenset(line for lines in self.lines for line in lines)

    def block_at(self, address: bytes, disassembler: Disassembler) -> Block:
        """The address is as Valgrind prints it."""
        if address not in self._blocks:
            stretches = self._stretches_in_block(int(address, 16), disassembler)
            self._blocks[address] = tuple(at for index in stretches for at in self.lines[index])
        return self._blocks[address]

    def _stretches_in_block(self, address: int, disassembler: Disassembler) -> range:
        """Indexes into `lines`."""
        first = bisect_right(self.addresses, address) - 1
        if 0 <= first < len(self.addresses) - 1:
            for start, code in self.sections:
                if start <= address < start + len(code):
                    end = address + disassembler.block_length(code, address - start)
                    return range(first, bisect_left(self.addresses, end))
        return range(0)


class CodeMaps:
    """The last few that were read. A large program's takes seconds, and its batches share it."""

    def __init__(self, own_path: Callable[[Path], Path | None]) -> None:
        self._own_path = cache(own_path)
        self._known: dict[tuple[Path, object], CodeMap] = {}
        self._turns: dict[Path, threading.Lock] = {}

    def of(self, binary: Path, check: Callable[[], None]) -> CodeMap:
        key = binary, stamp_of(binary)
        with self._turns.setdefault(binary, threading.Lock()):
            known = self._known.pop(key, None) or CodeMap.read(binary, self._own_path, check)
            self._known[key] = known
            for old in list(self._known)[:-_KEPT_MAPS]:
                self._known.pop(old, None)
            return known


class ReachRecorder:
    """Its work is done on a thread of its own, so that little is left when the program ends."""

    def __init__(
        self,
        code_maps: CodeMaps,
        is_own_name: Callable[[str], bool],
        binaries: Iterable[Path],
    ) -> None:
        self._code_maps, self._is_own_name = code_maps, is_own_name
        self._without_lines: set[str] = set()
        self._unreadable: list[str] = []
        self._maps: dict[bytes, CodeMap | None] = {}
        self._blocks: set[Block] = set()
        self._disassembler_for = cache(Disassembler)
        self._is_abandoned = False
        self._worker = ThreadPoolExecutor(1)
        self._work: list[Future[object]] = [self._worker.submit(self._prepare, list(binaries))]
        self._seen: set[bytes] = set()  # Only a binary that ran has lines that did not.

    def take(self, blocks: Collection[tuple[bytes, bytes]]) -> None:
        self._work.append(self._worker.submit(self._place, blocks))

    @property
    def is_busy(self) -> bool:
        return not self._work[0].done()

    def finish(self) -> "Recording":
        """Waits for the work. Raises `UnknownMachine` or `UnreadableLines`."""
        for work in self._work:
            work.result()
        maps = filter(None, (self._maps[name] for name in self._seen))
        with_code = frozenset[Location]().union(*(each.with_code for each in maps))
        if self._unreadable and not with_code:
            raise UnreadableLines(self._unreadable[0])
        unseen = frozenset(filter(self._is_own_name, self._without_lines - _START_UP))
        return Recording(with_code, frozenset(self._blocks), unseen)

    def close(self) -> None:
        self._is_abandoned = True
        self._worker.shutdown(wait=False, cancel_futures=True)

    def _prepare(self, binaries: list[Path]) -> None:
        for binary in binaries:
            if code_map := self._map_of(bytes(binary.resolve())):
                self._disassembler_for(code_map.machine)

    def _place(self, blocks: Collection[tuple[bytes, bytes]]) -> None:
        for name, address in blocks:
            if code_map := self._map_of(name):
                self._seen.add(name)
                disassembler = self._disassembler_for(code_map.machine)
                self._blocks.add(code_map.block_at(address, disassembler))

    def _map_of(self, name: bytes) -> CodeMap | None:
        if name not in self._maps:
            binary, self._maps[name] = Path(name.decode(errors="surrogateescape")), None
            if b"/vgpreload_" not in name and not is_system_program(binary) and binary.is_file():
                try:
                    code_map = self._code_maps.of(binary, self._stop_if_abandoned)
                    self._maps[name] = code_map if code_map.addresses else None
                    self._without_lines |= code_map.without_lines
                except Problem as problem:
                    self._unreadable.append(binary.name)
                    _log.info("No lines are known for %s: %s", binary, problem)
        return self._maps[name]

    def _stop_if_abandoned(self) -> None:
        if self._is_abandoned:
            raise Cancelled


@dataclass(frozen=True, slots=True)
class Recording:
    with_code: frozenset[Location]
    blocks: frozenset[Block]
    without_lines: frozenset[str] = frozenset()

    def reach(self, crashes: Collection[Location]) -> Reach | None:
        """None if no line was seen to run, since then the list of blocks cannot be trusted.

        A block counts from its start. So nothing is known of its lines after one that crashed.
        """
        reached, doubtful = set[Location](), set[Location]()
        for block in self.blocks:
            ends = [index + 1 for index, line in enumerate(block) if line in crashes]
            reached.update(block[: max(ends, default=len(block))])
            doubtful.update(block)
        unreached = _by_file(self.with_code - doubtful)
        return Reach(_by_file(reached), unreached, {}, self.without_lines) if reached else None


def _by_file(locations: Iterable[Location]) -> Lines:
    lines = defaultdict(set)
    for location in locations:
        lines[location.path].add(location.line)
    return {path: frozenset(numbers) for path, numbers in lines.items()}
