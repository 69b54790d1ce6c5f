"""Fit a raw profile to the workspace, and answer the questions that front ends ask of it."""

from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from valgrind_lsp.findings.ownership import Ownership
from valgrind_lsp.findings.placing import Texts
from valgrind_lsp.model.names import base_name, short_name
from valgrind_lsp.model.stack import Location
from valgrind_lsp.source.languages import source_language
from valgrind_lsp.source.syntax import Definition, definitions_in
from valgrind_lsp.source.text import line_at
from valgrind_lsp.tools.profile.graph import ALLOCATIONS
from valgrind_lsp.tools.profile.model import START_UP, Function, Profile
from valgrind_lsp.tools.profile.table import FUNCTION, LINE, Column, Cost, Table
from valgrind_lsp.workspace.folders import digest
from valgrind_lsp.workspace.workspace import label

MAX_ROWS = 25  # Under any one row.
_OWN_SHARE, _OTHER_SHARE = 0.001, 0.01  # A row with less of the event's total is left out.
MAX_CHANGES = 15

_Costs = dict[object, tuple[str, Location | None, int]]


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


def events_of(profile: Profile) -> tuple[str, ...]:
    """Those that a user can choose."""
    return (*profile.events, ALLOCATIONS) if profile.graph else profile.events


def total_of(profile: Profile, event: str) -> int:
    if profile.graph and event == ALLOCATIONS:
        return profile.graph.allocation_count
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


@dataclass(frozen=True, slots=True)
class CostRow:
    label: str
    cost: Cost
    is_own: bool
    location: Location | None = None
    children: tuple["CostRow", ...] = ()


def cost_table(profile: Profile, event: str, root: Path) -> list[CostRow]:
    """A tree of file, function and line, with the user's code first."""
    files = [row for path in profile.files if (row := _file_row(profile, path, event, root))]
    linking = profile.start_up_cost
    if linking[event] >= max(profile.totals[event] * _OTHER_SHARE, 1):
        files.append(CostRow(START_UP, linking, is_own=False))
    files.sort(key=lambda row: -row.cost[event])
    own = [row for row in files if row.is_own]
    return own[:MAX_ROWS] + [row for row in files if not row.is_own][:MAX_ROWS]


def _file_row(profile: Profile, path: Path | None, event: str, root: Path) -> CostRow | None:
    is_own = path in profile.own_files
    column = profile.events.index(event)
    least = max(profile.totals[event] * (_OWN_SHARE if is_own else _OTHER_SHARE), 1)
    # With a call graph, the user's rows include the libraries' work that they cause.
    table = profile.graph.charged if profile.graph and is_own else profile.lines
    rows = table.of_file(profile.file_id(path))
    rows = rows.where(~profile.is_start_up[rows.keys[:, FUNCTION]])
    places, costs = rows.keys, rows.values
    if not is_own and costs[:, column].sum() < least:
        return None

    def heaviest(keys: Column, values: Column) -> Iterator[tuple[int, Cost]]:
        summed = Table(keys[:, None], values).summed()
        keys, sums = summed.keys, summed.values
        for index in np.argsort(-sums[:, column], kind="stable")[:MAX_ROWS]:
            if sums[index, column] >= least:
                yield int(keys[index, 0]), profile.cost(sums[index])

    def located(line: int | None) -> Location | None:
        return Location(path, line) if path and line and path.is_absolute() else None

    functions = []
    for index, cost in heaviest(places[:, FUNCTION], costs):
        mine = (places[:, FUNCTION] == index) & (places[:, LINE] > 0)
        lines = tuple(
            CostRow(f"line {line}", line_cost, is_own, located(line))
            for line, line_cost in heaviest(places[mine, LINE], costs[mine])
            if is_own
        )
        function = profile.functions[index]
        first = function.line if function.path == path else None
        first = first or (int(places[mine, LINE].min()) if mine.any() else None)
        functions.append(CostRow(function.label, cost, is_own, located(first), lines))
    name = label(path, root) if path else "no debug information"
    return CostRow(name, profile.cost(costs.sum(axis=0)), is_own, located(1), tuple(functions))


@dataclass(frozen=True, slots=True)
class Change:
    name: str
    location: Location | None  # None if it is gone.
    before: int
    after: int


@dataclass(frozen=True, slots=True)
class Changes:
    event: str
    total: Change
    functions: list[Change]  # By self cost; the largest changes first.
    lines: list[Change]


def cost_changes(
    now: Profile, root: Path, earlier: Profile, earlier_root: Path, event: str
) -> Changes | None:
    """What got cheaper and what got dearer between two profiles, perhaps of two checkouts."""
    if event not in now.events or event not in earlier.events:
        return None
    functions, lines = (
        _changes(costs(earlier, earlier_root, event), costs(now, root, event))
        for costs in (_by_function, _by_line)
    )
    total = Change("whole program", None, earlier.totals[event], now.totals[event])
    return Changes(event, total, functions, lines)


def _changes(before: _Costs, after: _Costs) -> list[Change]:
    def each() -> Iterator[Change]:
        for key, (name, location, cost) in after.items():
            yield Change(name, location, before[key][2] if key in before else 0, cost)
        for key in before.keys() - after.keys():
            yield Change(f"{before[key][0]} (gone)", None, before[key][2], 0)

    moved = [change for change in each() if change.before != change.after]
    return sorted(moved, key=lambda c: (-abs(c.after - c.before), c.name))[:MAX_CHANGES]


def _by_function(profile: Profile, root: Path, event: str) -> _Costs:
    costs: _Costs = {}
    column = profile.function_costs[:, profile.events.index(event)].tolist()
    for function, cost in zip(profile.functions, column, strict=True):
        key = function.name, label(function.path, root) if function.path else None
        so_far = costs[key][2] if key in costs else 0
        costs[key] = short_name(function.name), function.location, so_far + cost
    return costs


def _by_line(profile: Profile, root: Path, event: str) -> _Costs:
    """A line is known by its text, since its number changes with every edit above it."""
    costs: _Costs = {}
    seen: Counter[object] = Counter()
    for path in sorted({at.path for at in profile.line_keys}):
        for line, cost in counts_by_line(profile, path, event).items():
            text = label(path, root), profile.line_keys.get(Location(path, line), line)
            seen[text] += 1
            costs[text, seen[text]] = f"{label(path, root)}:{line}", Location(path, line), cost
    return costs
