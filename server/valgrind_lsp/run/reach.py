"""Work out which lines a run reaches, while it runs, from Valgrind's list of translated blocks.

Valgrind translates each block just before its first run, so the list costs next to nothing.
"""

import logging
import re
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass
from functools import cache
from pathlib import Path

from valgrind_lsp.model.problem import Cancelled, Problem
from valgrind_lsp.model.reach import Lines, Reach
from valgrind_lsp.model.stack import Location
from valgrind_lsp.run.binary import is_system_program
from valgrind_lsp.run.code_map import CodeMap, Disassembler

FLAGS = (
    "--trace-flags=10000000",  # One line for each block,
    "--trace-notbelow=999999999",  # and no details.
    "--vex-guest-chase=no",  # Or a block follows jumps, and its start does not tell its extent.
)

# For example: ==== SB 2228 (evchecks 13362) [tid 1] 0x109159 before /src/a b/app+0x1159
BLOCK = re.compile(rb"==== SB \d+ [^\n]*?(?: (/[^\n]*)\+0x([0-9a-f]+))?\n")

_log = logging.getLogger(__name__)

Block = tuple[Location, ...]  # Its lines, in the order of their code.


class ReachRecorder:
    """Its work is done on a thread of its own, so that little is left when the program ends."""

    def __init__(self, own_path: Callable[[Path], Path | None], binaries: Iterable[Path]) -> None:
        self._own_path = cache(own_path)
        self._maps: dict[bytes, CodeMap | None] = {}
        self._blocks: set[Block] = set()
        self._disassembler_for = cache(Disassembler)
        self._is_abandoned = False
        self._worker = ThreadPoolExecutor(1)
        self._work: list[Future[object]] = [self._worker.submit(self._prepare, list(binaries))]
        self._seen: set[bytes] = set()  # Only a binary that ran has lines that did not.

    def take(self, blocks: list[tuple[bytes, bytes]]) -> None:
        """Each is a binary and an address in it, as `BLOCK` finds them."""
        self._work.append(self._worker.submit(self._place, blocks))

    def finish(self) -> "Recording":
        """Waits for the work. Raises `UnknownMachine`."""
        for work in self._work:
            work.result()
        maps = filter(None, (self._maps[name] for name in self._seen))
        with_code = {line for each in maps for lines in each.lines for line in lines}
        return Recording(frozenset(with_code), frozenset(self._blocks))

    def close(self) -> None:
        self._is_abandoned = True
        self._worker.shutdown(wait=False, cancel_futures=True)

    def _prepare(self, binaries: list[Path]) -> None:
        for binary in binaries:
            if code_map := self._map_of(bytes(binary.resolve())):
                self._disassembler_for(code_map.machine)

    def _place(self, blocks: list[tuple[bytes, bytes]]) -> None:
        for name, address in blocks:
            if code_map := self._map_of(name):
                self._seen.add(name)
                disassembler = self._disassembler_for(code_map.machine)
                stretches = code_map.stretches_in_block(int(address, 16), disassembler)
                self._blocks.add(tuple(at for index in stretches for at in code_map.lines[index]))

    def _map_of(self, name: bytes) -> CodeMap | None:
        if name not in self._maps:
            binary, self._maps[name] = Path(name.decode(errors="surrogateescape")), None
            if name and not is_system_program(binary) and binary.is_file():
                try:
                    code_map = CodeMap.read(binary, self._own_path, self._stop_if_abandoned)
                    self._maps[name] = code_map if code_map.addresses else None
                except Problem as problem:
                    _log.info("No lines are known for %s: %s", binary, problem)
        return self._maps[name]

    def _stop_if_abandoned(self) -> None:
        if self._is_abandoned:
            raise Cancelled


@dataclass(frozen=True, slots=True)
class Recording:
    with_code: frozenset[Location]
    blocks: frozenset[Block]

    def reach(self, crashes: Collection[Location]) -> Reach | None:
        """None if no line was seen to run, since then the list of blocks cannot be trusted.

        A block counts from its start. So nothing is known of its lines after one that crashed.
        """
        reached, doubtful = set[Location](), set[Location]()
        for block in self.blocks:
            ends = [index + 1 for index, line in enumerate(block) if line in crashes]
            reached.update(block[: max(ends, default=len(block))])
            doubtful.update(block)
        return Reach(_by_file(reached), _by_file(self.with_code - doubtful)) if reached else None


def _by_file(locations: Iterable[Location]) -> Lines:
    lines = defaultdict(set)
    for location in locations:
        lines[location.path].add(location.line)
    return {path: frozenset(numbers) for path, numbers in lines.items()}
