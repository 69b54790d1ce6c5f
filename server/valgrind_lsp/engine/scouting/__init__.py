"""Learn from native runs, in a sandbox, which functions each case enters and how long it takes.

Invariant: this only orders cases, and tells which are too slow. It spares none.
"""

import asyncio
import os
import re
import shutil
import struct
import subprocess
from array import array
from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

from valgrind_lsp.build.preloads import compiled, preloading
from valgrind_lsp.engine.native import Timed, run_natively
from valgrind_lsp.engine.running import ToolRun
from valgrind_lsp.model.case import Case
from valgrind_lsp.model.events import Step
from valgrind_lsp.model.names import base_name
from valgrind_lsp.model.problem import Problem
from valgrind_lsp.system.binary import open_elf
from valgrind_lsp.system.cache import run_folder
from valgrind_lsp.testing.batches import Batch
from valgrind_lsp.workspace.files import real_path

_SOURCE = Path(__file__).with_name("breakpoints.c")
_SYMBOL, _FUNCTION = struct.Struct("<IBxHQQ"), 2
# The libraries' templates are most of a program's functions, and no edit is to them.
_NOT_THE_USERS = re.compile(
    rb"_ZZ?N?K?(S[atsiodb]|9__gnu_cxx|7testing|5Catch|7doctest|5boost|4core|3std|5alloc)"
    rb"|_R|_start\0"
)


class Scouted(NamedTuple):
    seconds: float
    user_seconds: float
    system_seconds: float
    limit: float | None  # At which it was stopped. None if it ended by itself.
    functions: bytes  # A bit for each of its `Scouting`'s.


@dataclass
class Scouting:
    functions: dict[str, int] = field(default_factory=dict)  # Each one's bit, by `function_key`.
    cases: dict[str, Scouted] = field(default_factory=dict)  # By id.
    # What a sanitizer said of a whole test, in which the tool then found no fault.
    harmless: dict[str, str] = field(default_factory=dict)

    def mask_of(self, keys: Iterable[str]) -> int:
        return sum({1 << self.functions[key] for key in keys if key in self.functions})

    def enters(self, case: Case, mask: int) -> bool:
        scouted = self.cases.get(case.id)
        return scouted is not None and bool(int.from_bytes(scouted.functions) & mask)


def function_key(path: Path, name: str) -> str:
    """It holds through edits. Overloads share one, which can only put a case too early."""
    return f"{path.name} {base_name(name)}"


def can_scout(case: Case) -> bool:
    return case.test is not None and case.test.stands_alone and not case.built.is_wrapper


async def scout(
    cases: Sequence[Case], run: ToolRun, known: Scouting, limit: float, patience: float
) -> None:
    """Each gets `limit` seconds of processor, and none starts after `patience` seconds."""
    settings = run.target.settings
    # What it does beyond the sandbox would be done twice.
    if settings.writable or settings.launcher or run.runner.confinement is None:
        return
    run.runner.tell(Step("Finding the tests that reach the edit"))
    binaries = {path for case in cases for path in case.built.binaries}
    with suppress(Problem), run_folder() as folder:
        writing = asyncio.ensure_future(asyncio.to_thread(_write_tables, binaries, folder))

        async def prepared() -> dict[str, str]:
            library = await compiled(_SOURCE, run.runner, ["-g0", "-ldl"])
            await writing
            return {**preloading(library), "VALGRIND_LSP_SCOUT": str(folder)}

        rows = await run_natively(list(map(Batch.of, cases)), run, limit, patience, prepared)
        await asyncio.to_thread(_take_in, known, cases, rows, await writing, limit)


@dataclass(frozen=True, slots=True)
class _Table:
    binary: Path
    file: Path
    addresses: list[int]

    def entered_by(self, row: int) -> list[int]:
        with suppress(OSError):
            flags = Path(f"{self.file}.{row}").read_bytes()
            return [self.addresses[found.start()] for found in re.finditer(b"\1", flags)]
        return []


def _write_tables(binaries: Collection[Path], folder: Path) -> list[_Table]:
    names = {p: f"{p.name}.{p.stat().st_size}" for p in map(real_path, binaries) if p.is_file()}
    tables, uses = [], Counter(names.values())
    for binary, name in names.items():
        addresses = sorted(set(_own_functions(binary)))
        if addresses and uses[name] == 1:
            (folder / name).write_bytes(array("Q", addresses))
            tables.append(_Table(binary, folder / name, addresses))
    return tables


def _own_functions(binary: Path) -> Iterator[int]:
    """Their addresses. pyelftools takes a second for a large program's symbols."""
    with suppress(Problem), open_elf(binary) as elf:
        symbols, names = (elf.get_section_by_name(each) for each in (".symtab", ".strtab"))
        if symbols and names and elf["e_machine"] == "EM_X86_64" and elf.elfclass == 64:
            text = names.data()
            for name, kind, section, address, size in _SYMBOL.iter_unpack(symbols.data()):
                is_function = kind & 0xF == _FUNCTION and section and size
                if is_function and not _NOT_THE_USERS.match(text, name):
                    yield address


def _take_in(
    known: Scouting,
    cases: Sequence[Case],
    rows: Mapping[int, Timed],
    tables: Sequence[_Table],
    limit: float,
) -> None:
    masks = dict.fromkeys(rows, 0)
    holders = {row: set(map(real_path, cases[row].built.binaries)) for row in rows}
    for table in tables:
        entered = {row: table.entered_by(row) for row in rows if table.binary in holders[row]}
        keys = _keys_of(table.binary, sorted({at for each in entered.values() for at in each}))
        bits = {at: known.functions.setdefault(key, len(known.functions)) for at, key in keys}
        for row, addresses in entered.items():
            masks[row] |= sum({1 << bits[at] for at in addresses if at in bits})
    for row, (seconds, user, system, _, was_stopped) in rows.items():
        functions = masks[row].to_bytes((masks[row].bit_length() + 7) // 8)
        spent = seconds, user, system, limit if was_stopped else None
        known.cases[cases[row].id] = Scouted(*spent, functions)


def _keys_of(binary: Path, addresses: Sequence[int]) -> Iterator[tuple[int, str]]:
    if not (addresses and (addr2line := shutil.which("addr2line"))):
        return
    words = [addr2line, "--functions", "--demangle", f"--exe={binary}"]
    asked = "\n".join(map(hex, addresses)).encode()
    answer = subprocess.run(words, input=asked, capture_output=True, check=False)
    lines = os.fsdecode(answer.stdout).splitlines()
    for address, name, place in zip(addresses, lines[::2], lines[1::2], strict=False):
        yield address, function_key(Path(place.rpartition(":")[0]), name)
