"""A profile's tables in a terminal. Each adds up to the whole program."""

from collections.abc import Iterable, Iterator
from dataclasses import replace

import numpy as np
from rich.text import Text

from valgrind_lsp.model import counters
from valgrind_lsp.model.result import Result
from valgrind_lsp.model.stack import Location
from valgrind_lsp.model.words import capitalised, percent
from valgrind_lsp.source.text import line_at
from valgrind_lsp.tools.profile.costs import CostRow, CostRows, cost_table, heaviest
from valgrind_lsp.tools.profile.model import START_UP, Profile
from valgrind_lsp.tools.profile.places import by_place, is_charged, places
from valgrind_lsp.tools.profile.table import FUNCTION, LINE, Column, Cost, Table
from valgrind_lsp.views.presenter import ONE_SCREEN
from valgrind_lsp.views.terminal import plain
from valgrind_lsp.workspace.workspace import label

MAX_SOURCE_WIDTH = 60
LEAST_SHARE = 0.001  # A row with less is shown only on request.
LEAST_LIBRARY_SHARE = 0.01  # The same for what lies below a library's file.


def tables(result: Result, profile: Profile, event: str, top: int) -> Iterator[Text]:
    table = _Printer(result, profile, event, top)
    least = LEAST_SHARE if top <= ONE_SCREEN else 0
    yield table.heading("Function, by self cost")
    yield table.row(profile.totals, plain("whole program", "bold"))
    yield from table.functions(least)
    yield Text()
    with_libraries = ", with the libraries that it calls" if is_charged(profile) else ""
    if with_libraries and not profile.own_files:
        yield table.heading(f"The program's function{with_libraries}")
        yield from table.programs()
        yield Text()
    elif profile.lines.keys[:, LINE].any():
        yield table.heading(f"Line{with_libraries}")
        yield from table.lines(least)
        yield Text()
    if top <= ONE_SCREEN:
        more = "files and call trees" if profile.graph else "files"
        yield plain(f"--top 25 shows more rows, and the {more}.", "dim")
        return
    yield table.heading("File, function, line")
    yield from table.files(cost_table(profile, event, result.root), 0)
    yield Text()
    if profile.caches:
        yield plain(f"Caches: {counters.caches_in_words(profile.caches)}.", "dim")
        yield Text()


class _Printer:
    def __init__(self, result: Result, profile: Profile, event: str, top: int) -> None:
        self._result, self._profile, self._event, self._top = result, profile, event, top
        self._column = profile.events.index(event)
        self._measures = counters.measures(event, profile.events)
        # In a difference, a row may be larger than the total.
        self._sizes = profile.cost(np.abs(profile.function_costs).sum(axis=0))
        self._widths = [
            max(len(self._figure(each.of(self._sizes))), len(each.name)) for each in self._measures
        ]

    def heading(self, subject: str) -> Text:
        names = (capitalised(each.name) for each in self._measures)
        return self._line(names, "Share", Text(subject), "bold")

    def row(self, cost: Cost, subject: Text, *, is_own: bool = True) -> Text:
        cells = (self._figure(each.of(cost)) for each in self._measures)
        return self._line(cells, self._share(cost[self._event]), subject, "" if is_own else "dim")

    def functions(self, least: float) -> Iterator[Text]:
        profile, column = self._profile, self._column
        ids = np.where(profile.is_start_up, -1, np.arange(len(profile.functions)))
        costs = Table(ids[:, None], profile.function_costs).summed()
        shown = self._shown(costs, least)
        for (index,), values in shown:
            subject = plain(START_UP if index < 0 else profile.labels[index])
            if profile.graph and index >= 0:
                whole = self._share(int(profile.graph.inclusive[index, column]))
                if whole != self._share(int(values[column])):
                    subject += plain(f"  {whole} with its calls", "cyan")
            is_own = index >= 0 and bool(profile.are_programs[index])
            yield self.row(profile.cost(values), subject, is_own=is_own)
        yield from self._rest(costs, shown, "")

    def programs(self) -> Iterator[Text]:
        profile, rows = self._profile, places(self._profile)
        costs = rows.where(profile.in_programs(rows)).by(FUNCTION)
        shown = self._shown(costs, 0)
        for (index,), values in shown:
            yield self.row(profile.cost(values), plain(profile.labels[index]))
        yield from self._rest(costs, shown, "")
        outside = rows.values[~profile.in_programs(rows)].sum(axis=0)
        yield self.row(
            profile.cost(outside), plain("outside them: start-up and exit"), is_own=False
        )

    def lines(self, least: float) -> Iterator[Text]:
        profile, costs = self._profile, by_place(self._profile)
        shown = self._shown(costs, least)
        for (file, line, function), values in shown:
            at = profile.location(file, line)
            if at and at.path in profile.own_files:
                place = plain(f"{label(at.path, self._result.root)}:{line}") + self._source(at)
                yield self.row(profile.cost(values), place)
                continue
            if at:
                rows = places(profile).of_file(file)
                rows = heaviest(rows.where(rows.on_lines(file, line, line)), self._column)
                name = f"{at.path.name}:{line} in {profile.labels[int(rows.keys[0, FUNCTION])]}"
            else:
                name = START_UP if profile.is_start_up[function] else profile.labels[function]
            yield self.row(profile.cost(values), plain(name), is_own=not profile.own_files)
        yield from self._rest(costs, shown, "")

    def files(self, rows: CostRows, depth: int, least: float = LEAST_SHARE) -> Iterator[Text]:
        shown = self._shown(rows.table, least)
        for row in replace(rows, table=shown).first(self._top):
            yield self.row(row.cost, self._subject(row, depth), is_own=row.is_own)
            below = LEAST_SHARE if row.is_own else LEAST_LIBRARY_SHARE
            is_notable = abs(row.cost[self._event]) >= below * self._sizes[self._event]
            if row.children and is_notable and row.label != START_UP:
                yield from self.files(row.children(), depth + 1, below)
        yield from self._rest(rows.table, shown, "  " * depth)

    def _subject(self, row: CostRow, depth: int) -> Text:
        subject = plain("  " * depth + row.label, "" if depth else "bold")
        return subject + self._source(row.location) if depth == 2 and row.location else subject

    def _shown(self, costs: Table, least: float) -> Table:
        rows = heaviest(costs, self._column).where(slice(self._top))
        return rows.where(np.abs(rows.values[:, self._column]) >= least * self._sizes[self._event])

    def _rest(self, costs: Table, shown: Table, indent: str) -> Iterator[Text]:
        rest: Column = costs.values.sum(axis=0) - shown.values.sum(axis=0)
        if count := np.count_nonzero(costs.values[:, self._column]) - len(shown.keys):
            yield self.row(self._profile.cost(rest), plain(f"{indent}{count:,} more"), is_own=False)

    def _figure(self, count: int) -> str:
        return counters.figure(count, is_signed=self._profile.is_difference)

    def _share(self, count: int) -> str:
        return percent(count, self._profile.totals[self._event])

    def _source(self, at: Location) -> Text:
        code = " ".join(line_at(self._result.texts.get(at.path, ""), at.line).split())
        return plain(f": {code[:MAX_SOURCE_WIDTH]}" if code else "", "cyan")

    def _line(self, cells: Iterable[str], share: str, subject: Text, style: str) -> Text:
        first, *rest = (cell.rjust(width) for cell, width in zip(cells, self._widths, strict=True))
        shares = [] if self._profile.is_difference else [share.rjust(6)]
        return Text.assemble(plain("  ".join([first, *shares, *rest, ""])), subject, style=style)
