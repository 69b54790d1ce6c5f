"""A profile as a tree of file, function and line, with the user's code first."""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from valgrind_lsp.model.names import short_name
from valgrind_lsp.model.stack import Location
from valgrind_lsp.tools.profile.model import START_UP, Profile
from valgrind_lsp.tools.profile.table import FUNCTION, LINE, Column, Cost, Table
from valgrind_lsp.workspace.workspace import label

MAX_ROWS = 25  # Under any one row.
_OWN_SHARE, _OTHER_SHARE = 0.001, 0.01  # A row with less of the event's total is left out.


@dataclass(frozen=True, slots=True)
class CostRow:
    label: str
    cost: Cost
    is_own: bool
    location: Location | None = None
    children: tuple["CostRow", ...] = ()


def cost_table(profile: Profile, event: str, root: Path) -> list[CostRow]:
    files = [row for path in profile.files if (row := _file_row(profile, path, event, root))]
    linking = profile.cost(profile.function_costs[profile.is_start_up].sum(axis=0))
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
        name = "unknown function" if function.name == "???" else short_name(function.name)
        functions.append(CostRow(name, cost, is_own, located(first), lines))
    name = label(path, root) if path else "no debug information"
    return CostRow(name, profile.cost(costs.sum(axis=0)), is_own, located(1), tuple(functions))
