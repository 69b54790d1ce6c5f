"""A profile's costliest functions, lines and files, as tables."""

from collections.abc import Sequence

import numpy as np

from valgrind_lsp.model.names import short_name
from valgrind_lsp.model.profile import Profile
from valgrind_lsp.model.result import Result
from valgrind_lsp.model.table import FILE, LINE, Column
from valgrind_lsp.present.counters import Measure, measures
from valgrind_lsp.present.report.listings import code_at
from valgrind_lsp.present.report.parts import Entry, Head, Place, SortableTable, place_in

MAX_ROWS = 400


def name_of(profile: Profile, function: int) -> str:
    name = profile.functions[function].name
    return "unknown function" if name == "???" else short_name(name)


def heaviest(costs: Column, most: int) -> list[int]:
    order = np.argsort(-costs, kind="stable")[:most]
    return [index for index in order.tolist() if costs[index] > 0]


class CostTables:
    def __init__(self, result: Result, profile: Profile, event: str) -> None:
        self._result, self._profile = result, profile
        self._column = profile.events.index(event)
        self._measures: Sequence[Measure] = measures(event, profile.events)

    @property
    def heads(self) -> list[Head]:
        totals = self._profile.totals
        first, *misses = self._measures
        return [
            Head(first.name, first.meaning, first.of(totals)),
            *(Head(each.name, each.meaning) for each in misses),
        ]

    def figures(self, row: Column) -> list[int]:
        cost = self._profile.cost(row)
        return [measure.of(cost) for measure in self._measures]

    def functions(self) -> SortableTable:
        profile, graph, costs = self._profile, self._profile.graph, self._profile.function_costs
        own, *misses = self.heads
        heads = [Head(f"Self {own.name}", f"{own.meaning} in its own code", own.whole)]
        chosen = heaviest(costs[:, self._column], MAX_ROWS)
        if graph:
            heads += [
                Head(f"Inclusive {own.name}", "with all that it calls", own.whole),
                Head("Calls", "times that it was called"),
            ]
            callers = heaviest(graph.inclusive[:, self._column], MAX_ROWS // 2)
            chosen = sorted({*chosen, *callers}, key=lambda i: (-costs[i, self._column], i))

        def entry(index: int) -> Entry:
            function = profile.functions[index]
            first, *rest = self.figures(costs[index])
            calls = (
                [int(graph.inclusive[index, self._column]), graph.call_counts[index]]
                if graph
                else []
            )
            place = place_in(function.path, function.line, self._result)
            figures = [first, *calls, *rest]
            name = name_of(profile, index)
            return Entry(name, place, figures, function.name, index if graph else None)

        count = max(int(np.count_nonzero(costs[:, self._column])), len(chosen))
        return SortableTable(
            "Functions", "Function", [*heads, *misses], list(map(entry, chosen)), count
        )

    def lines(self) -> SortableTable:
        profile = self._profile
        rows = profile.lines.where(profile.lines.keys[:, LINE] > 0).by(FILE, LINE)

        def entry(index: int) -> Entry:
            file, line = rows.keys[index].tolist()
            at = profile.location(file, line)
            place = place_in(profile.files[file], line, self._result)
            code = code_at(self._result, at) if at else ""
            return Entry(code, place, self.figures(rows.values[index]))

        costs = rows.values[:, self._column]
        entries = list(map(entry, heaviest(costs, MAX_ROWS)))
        return SortableTable(
            "Lines", "Line", self._self_heads, entries, int(np.count_nonzero(costs))
        )

    def files(self) -> SortableTable:
        profile = self._profile
        sums = profile.lines.spread(FILE, len(profile.files))

        def entry(index: int) -> Entry:
            path = profile.files[index]
            place = place_in(path, None, self._result) if path else Place("no debug information")
            return Entry("", place, self.figures(sums[index]), str(path or ""))

        costs = sums[:, self._column]
        entries = list(map(entry, heaviest(costs, MAX_ROWS)))
        return SortableTable(
            "Files", "File", self._self_heads, entries, int(np.count_nonzero(costs))
        )

    @property
    def _self_heads(self) -> list[Head]:
        own, *misses = self.heads
        return [Head(f"Self {own.name}", f"{own.meaning}, calls left out", own.whole), *misses]
