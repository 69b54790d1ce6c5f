"""Fit a raw profile to the workspace, and answer the questions that front ends ask of it."""

from collections import defaultdict
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from valgrind_lsp.findings.ownership import Ownership
from valgrind_lsp.findings.placing import Texts
from valgrind_lsp.model.names import base_name
from valgrind_lsp.model.stack import Location
from valgrind_lsp.source.languages import source_language
from valgrind_lsp.source.syntax import Definition, definitions_in
from valgrind_lsp.source.text import line_at
from valgrind_lsp.tools.profile.graph import ALLOCATIONS
from valgrind_lsp.tools.profile.model import Function, Profile
from valgrind_lsp.tools.profile.table import FUNCTION, LINE, Cost
from valgrind_lsp.workspace.folders import digest


@dataclass(frozen=True, slots=True)
class HotLine:
    location: Location
    cost: int


def localised(profile: Profile, ownership: Ownership) -> Profile:
    profile = profile.moved(ownership.resolve_path)
    if not profile.trace and not profile.graph:
        profile = _with_inlined_code_reunited(profile)
    return replace(profile, own_files=frozenset(filter(ownership.owns_path, profile.paths())))


def with_definitions(profile: Profile, texts: Texts) -> Profile:
    functions, keys = list(profile.functions), {}
    for path in profile.own_files:
        text = texts.get(path) or ""
        definitions = definitions_in(path, text)
        lines_by_function = defaultdict(list)
        for _, line, function in profile.lines.of_file(profile.file_id(path)).keys.tolist():
            if line:
                keys[Location(path, line)] = line_key(line_at(text, line))
            if line and functions[function].path == path:
                lines_by_function[function].append(line)
        for index, lines in lines_by_function.items():
            line = _first_line(functions[index].name, lines, definitions)
            functions[index] = functions[index]._replace(line=line)
    return replace(profile, functions=tuple(functions), line_keys=keys)


def line_key(line: str) -> str:
    """What a line is known by in another run, wherever it has moved."""
    return digest(*line.split())[:8]


def _with_inlined_code_reunited(profile: Profile) -> Profile:
    """Cachegrind lists a function again under each header that it inlined code from."""
    paths_by_name: dict[tuple[str, str | None], list[Path]] = defaultdict(list)
    for function in profile.functions:
        if function.path and function.name != "???":
            paths_by_name[function.name, function.object].append(function.path)

    def reunited(function: Function) -> Function:
        paths = paths_by_name.get((function.name, function.object), [])
        # Two sources may each have a static function of this name.
        homes = [path for path in paths if source_language(path)]
        return function._replace(path=homes[0]) if len(homes) == 1 else function

    return replace(profile, functions=tuple(map(reunited, profile.functions))).normalised()


def _first_line(name: str, lines: list[int], definitions: tuple[Definition, ...]) -> int:
    for definition in definitions:
        if is_defined_by(definition, name, lines):
            return definition.first_line
    return min(lines)


def _is_named(definition: Definition, symbol: str) -> bool:
    name = base_name(symbol)
    # Fortran ignores case, and its symbols end in an underscore.
    in_fortran = definition.name.lower() == name.removesuffix("_") or (
        definition.is_entry and symbol == "MAIN__"
    )
    return definition.name == name or in_fortran


def is_defined_by(definition: Definition, symbol: str, lines: list[int]) -> bool:
    """`lines` are those on which the symbol has costs."""
    return _is_named(definition, symbol) and any(line in definition.lines for line in lines)


def functions_of(profile: Profile, path: Path, definition: Definition) -> list[int]:
    """A template has one for each instantiation."""
    rows = profile.lines.of_file(profile.file_id(path)).keys
    functions = ((i, profile.functions[i]) for i in np.unique(rows[:, FUNCTION]).tolist())
    place = path, definition.first_line
    return [i for i, f in functions if (f.path, f.line) == place and _is_named(definition, f.name)]


def definition_cost(profile: Profile, path: Path, definition: Definition) -> Cost:
    """A definition's own lines, whichever function they ran in, and the code inlined into it."""
    lines = definition.lines
    rows = profile.lines.of_file(profile.file_id(path))
    within = (lines.start <= rows.keys[:, LINE]) & (rows.keys[:, LINE] < lines.stop)
    # Lambdas and OpenMP regions are functions of their own, so there may be several.
    defined = [
        index
        for index in np.unique(rows.keys[within, FUNCTION]).tolist()
        if profile.functions[index].path == path and profile.functions[index].line in lines
    ]
    inlined_elsewhere = rows.values[within & ~np.isin(rows.keys[:, FUNCTION], defined)]
    return profile.cost(profile.function_costs[defined].sum(axis=0) + inlined_elsewhere.sum(axis=0))


def events_of(profile: Profile) -> tuple[str, ...]:
    """Those that a user can choose."""
    return (*profile.events, ALLOCATIONS) if profile.graph else profile.events


def total_of(profile: Profile, event: str) -> int:
    if profile.graph and event == ALLOCATIONS:
        return sum(each.calls for each in profile.graph.allocations)
    return profile.totals[event]


def counts_by_line(profile: Profile, path: Path, event: str) -> dict[int, int]:
    if profile.graph and event == ALLOCATIONS:
        file = profile.file_id(path)
        return {each.line: each.calls for each in profile.graph.allocations if each.file == file}
    return {line: cost[event] for line, cost in profile.charged_costs(path).items() if line}


def hottest_lines(profile: Profile, event: str, most: int) -> list[HotLine]:
    lines = [
        HotLine(Location(path, line), count)
        for path in profile.own_files
        for line, count in counts_by_line(profile, path, event).items()
        if count > 0
    ]
    return sorted(lines, key=lambda hot: (-hot.cost, hot.location))[:most]
