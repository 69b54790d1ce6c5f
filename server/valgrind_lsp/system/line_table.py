"""A binary's DWARF line table: which line each of its instructions belongs to."""

import io
import os
import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from elftools.elf.elffile import ELFFile

_COPY, _ADVANCE_PC, _ADVANCE_LINE, _SET_FILE, _CONST_ADD_PC, _FIXED_ADVANCE_PC = 1, 2, 3, 4, 8, 9
_END_SEQUENCE, _SET_ADDRESS = 1, 2

# Its code, its tag, whether it has children, and the name and form of each attribute. N stands for
# a number, and the form 0x21 has one more.
_ABBREVIATION = re.compile(
    rb"(?s)(?!\0)NN.(?>(?!\0)N(?:\x21N|N))*+\0\0".replace(b"N", rb"[\x80-\xff]*[\0-\x7f]")
)

Row = tuple[int, int, int]  # An address, and the file and line of the code from there on.
NO_FILE = -1


@dataclass(frozen=True, slots=True)
class Unit:
    """The line table of one compilation unit."""

    files: list[Path]  # By the number that a row has.
    _table: Any

    def sequences(self) -> Iterator[list[Row]]:
        """Each is a stretch of contiguous code. Its last row has `NO_FILE`, and gives its end.

        This follows section 6.2 of DWARF 5. Decoding with pyelftools takes twenty times as long.
        """
        table, header = self._table, self._table.header
        table.stream.seek(table.program_start_offset)
        program = iter(table.stream.read(table.program_end_offset - table.program_start_offset))
        first_special, step = header["opcode_base"], header["minimum_instruction_length"]
        line_base, line_range = header["line_base"], header["line_range"]
        rows: list[Row] = []
        address, file, line = 0, 1, 1
        for opcode in program:
            if opcode >= first_special:
                advance, lines = divmod(opcode - first_special, line_range)
                address, line = address + advance * step, line + line_base + lines
                rows.append((address, file, line))
            elif opcode == 0:
                extended = bytes(next(program) for _ in range(_number(program)))
                if extended[0] == _SET_ADDRESS:
                    address = int.from_bytes(extended[1:], "little")
                elif extended[0] == _END_SEQUENCE:
                    yield [*rows, (address, NO_FILE, 0)]
                    rows, address, file, line = [], 0, 1, 1
            elif opcode == _COPY:
                rows.append((address, file, line))
            elif opcode == _ADVANCE_PC:
                address += _number(program) * step
            elif opcode == _ADVANCE_LINE:
                line += _number(program, signed=True)
            elif opcode == _SET_FILE:
                file = _number(program)
            elif opcode == _CONST_ADD_PC:
                address += (255 - first_special) // line_range * step
            elif opcode == _FIXED_ADVANCE_PC:
                address += next(program) + 256 * next(program)
            else:
                for _ in range(header["standard_opcode_lengths"][opcode - 1]):
                    _number(program)


def unit_heads(elf: "ELFFile") -> Iterator[Any]:
    """Its compilation units, of which only the first entry and the line table can be read."""
    if not elf.has_section(".debug_line"):
        return
    section = elf.get_section_by_name(".debug_abbrev")
    abbreviations = bytes(section.data()) if section else b""
    for unit in elf.get_dwarf_info(relocate_dwarf_sections=False, follow_links=False).iter_CUs():
        _keep_to_the_first_abbreviation(unit, abbreviations)
        yield unit


def units_of(elf: "ELFFile", check: Callable[[], None] = lambda: None) -> Iterator[Unit]:
    """`check` is called before each, and may raise to stop the reading."""
    for unit in unit_heads(elf):
        check()
        if (table := unit.dwarfinfo.line_program_for_CU(unit)) is None:
            continue
        built_in = unit.get_top_DIE().attributes.get("DW_AT_comp_dir")
        base = os.fsdecode(built_in.value) if built_in else ""
        folders = [os.fsdecode(folder) for folder in table.header["include_directory"]]
        is_old = table.header["version"] < 5  # Folders and files then counted from 1.
        if is_old:
            folders.insert(0, "")
        entries = table.header["file_entry"]
        files = [_path(base, folders[each.dir_index], each.name) for each in entries]
        yield Unit(files[:1] + files if is_old else files, table)


@lru_cache(maxsize=8192)
def _path(base: str, folder: str, name: bytes) -> Path:
    """Most units name the same headers."""
    return Path(base, folder, os.fsdecode(name))


def _keep_to_the_first_abbreviation(unit: Any, section: bytes) -> None:
    """We read only a unit's first entry, and pyelftools takes 20 ms to parse the shapes of all."""
    from elftools.dwarf.abbrevtable import AbbrevTable

    stream = unit.dwarfinfo.debug_info_sec.stream
    stream.seek(unit.cu_die_offset)
    wanted, start = _number(iter(stream.read(8))), unit["debug_abbrev_offset"]
    while entry := _ABBREVIATION.match(section, start):
        if _number(iter(entry[0])) == wanted:
            unit._abbrev_table = AbbrevTable(unit.structs, io.BytesIO(entry[0] + b"\0"), 0)
            return
        start = entry.end()


def _number(data: Iterator[int], *, signed: bool = False) -> int:
    """In LEB128: seven bits a byte, the lowest first."""
    value = shift = 0
    for byte in data:
        value |= (byte & 0x7F) << shift
        shift += 7
        if byte < 0x80:
            return value - (1 << shift) if signed and byte & 0x40 else value
    return value
