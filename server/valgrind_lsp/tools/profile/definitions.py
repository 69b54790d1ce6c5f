"""Which definition in the source each of a profile's functions is."""

import re
from collections import defaultdict
from dataclasses import replace
from pathlib import Path

import numpy as np

from valgrind_lsp.findings.placing import Texts
from valgrind_lsp.model.names import base_name, outlined_from, short_name
from valgrind_lsp.model.stack import Location
from valgrind_lsp.source.line_keys import line_key
from valgrind_lsp.source.syntax import Definition, definitions_in
from valgrind_lsp.source.text import line_at
from valgrind_lsp.tools.profile.model import Profile
from valgrind_lsp.tools.profile.table import FUNCTION, LINE, Cost, Table


def with_definitions(profile: Profile, rows: Table, texts: Texts) -> Profile:
    """With the first lines of the user's functions, and a key for each line among `rows`."""
    functions, keys = list(profile.functions), {}
    for path in profile.own_files:
        text = texts.get(path) or ""
        definitions = definitions_in(path, text)
        lines_by_function = defaultdict(list)
        for line, function in rows.of_file(profile.file_id(path)).by(LINE, FUNCTION).keys.tolist():
            if line:
                keys[Location(path, line)] = line_key(line_at(text, line))
            if line and functions[function].path == path and not functions[function].line:
                lines_by_function[function].append(line)
        for index, lines in lines_by_function.items():
            line = _first_line(functions[index].name, lines, definitions)
            functions[index] = functions[index]._replace(line=line)
    # A function's first line tells it from others of its name, wherever it moves.
    for at in (each.location for each in functions if each.line and each.location):
        keys[at] = line_key(line_at(texts.get(at.path) or "", at.line))
    return replace(profile, functions=tuple(functions), line_keys=keys)


def _first_line(name: str, lines: list[int], definitions: tuple[Definition, ...]) -> int:
    for definition in definitions:
        if is_defined_by(definition, name, lines):
            return definition.first_line
    return min(lines)


def is_named(definition: Definition, symbol: str) -> bool:
    name = base_name(symbol)
    # Fortran ignores case, and its symbols end in an underscore.
    in_fortran = definition.name.lower() == name.removesuffix("_") or (
        definition.is_entry and symbol == "MAIN__"
    )
    return definition.name == name or in_fortran


def is_defined_by(definition: Definition, symbol: str, lines: list[int]) -> bool:
    """`lines` are those on which the symbol has costs."""
    return is_named(definition, symbol) and any(line in definition.lines for line in lines)


def is_part_of(symbol: str, definition: Definition) -> bool:
    """Whether it is that function, or a lambda or an OpenMP region within it."""
    symbol = outlined_from(symbol) or symbol
    return is_named(definition, symbol) or definition.name in re.split(r"::|\.", short_name(symbol))


def functions_of(profile: Profile, path: Path, definition: Definition) -> list[int]:
    """A template has one for each instantiation."""
    there = profile.defined_at.get(Location(path, definition.first_line), ())
    return [each for each in there if is_named(definition, profile.functions[each].name)]


def definition_cost(profile: Profile, path: Path, definition: Definition) -> Cost:
    """A definition's own lines, whichever function they ran in, and the code inlined into it."""
    lines, file = definition.lines, profile.file_id(path)
    rows = profile.lines.of_file(file)
    within = rows.on_lines(file, definition.first_line, definition.last_line)
    # Lambdas and OpenMP regions are functions of their own, so there may be several.
    defined = [
        index
        for index in np.unique(rows.keys[within, FUNCTION]).tolist()
        if profile.functions[index].path == path and profile.functions[index].line in lines
    ]
    inlined_elsewhere = rows.values[within & ~np.isin(rows.keys[:, FUNCTION], defined)]
    return profile.cost(profile.function_costs[defined].sum(axis=0) + inlined_elsewhere.sum(axis=0))
