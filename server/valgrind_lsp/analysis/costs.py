"""Fit a raw profile to the workspace, and answer the questions that front ends ask of it."""

from collections import defaultdict
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from valgrind_lsp.analysis.ownership import Ownership
from valgrind_lsp.analysis.placing import Texts
from valgrind_lsp.model.names import base_name
from valgrind_lsp.model.profile import FILE, FUNCTION, LINE, Cost, Function, Profile
from valgrind_lsp.model.stack import Location
from valgrind_lsp.source.languages import source_language
from valgrind_lsp.source.syntax import Definition, syntax_of


@dataclass(frozen=True, slots=True)
class HotLine:
    location: Location
    cost: int


def localised(profile: Profile, ownership: Ownership, texts: Texts) -> Profile:
    profile = _with_inlined_code_reunited(profile.with_paths(ownership.resolve_path))
    own = frozenset(path for path in profile.files if path and ownership.owns_path(path))
    functions = list(profile.functions)
    for path in own:
        syntax = syntax_of(path, texts.get(path) or "")
        lines_by_function = defaultdict(list)
        for _, line, function in profile.places[profile.rows_of(path)].tolist():
            if line and functions[function].path == path:
                lines_by_function[function].append(line)
        for index, lines in lines_by_function.items():
            definitions = syntax.definitions if syntax else ()
            line = _first_line(functions[index].name, lines, definitions)
            functions[index] = replace(functions[index], line=line)
    return replace(profile, functions=tuple(functions), own_files=own)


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
        return replace(function, path=homes[0]) if len(homes) == 1 else function

    return replace(profile, functions=tuple(map(reunited, profile.functions))).normalised()


def _first_line(name: str, lines: list[int], definitions: tuple[Definition, ...]) -> int:
    for definition in definitions:
        spanned = range(definition.first_line, definition.last_line + 1)
        # Fortran ignores case, and its symbols end in an underscore.
        is_named = definition.name.lower() == base_name(name).lower().removesuffix("_")
        is_named |= definition.name == base_name(name) or (definition.is_entry and name == "MAIN__")
        if is_named and any(line in spanned for line in lines):
            return definition.first_line
    return min(lines)


def definition_cost(profile: Profile, path: Path, definition: Definition) -> Cost:
    """A definition's own lines, whichever function they ran in, and the code inlined into it."""
    lines = range(definition.first_line, definition.last_line + 1)
    rows = profile.rows_of(path)
    places, costs = profile.places[rows], profile.costs[rows]
    within = (lines.start <= places[:, LINE]) & (places[:, LINE] < lines.stop)
    # Lambdas and OpenMP regions are functions of their own, so there may be several.
    defined = [
        index
        for index in np.unique(places[within, FUNCTION]).tolist()
        if profile.functions[index].path == path and profile.functions[index].line in lines
    ]
    inlined_elsewhere = within & ~np.isin(places[:, FUNCTION], defined)
    total = profile.function_costs[defined].sum(axis=0) + costs[inlined_elsewhere].sum(axis=0)
    return profile.cost(total)


def own_cost(profile: Profile) -> Cost:
    """The cost of the user's lines."""
    own = [index for index, path in enumerate(profile.files) if path in profile.own_files]
    rows = np.isin(profile.places[:, FILE], own) & (profile.places[:, LINE] > 0)
    return profile.cost(profile.costs[rows].sum(axis=0))


def hottest_lines(profile: Profile, event: str, most: int) -> list[HotLine]:
    lines = [
        HotLine(Location(path, line), cost[event])
        for path in profile.own_files
        for line, cost in profile.line_costs(path).items()
        if line and cost[event] > 0
    ]
    return sorted(lines, key=lambda hot: (-hot.cost, hot.location))[:most]
