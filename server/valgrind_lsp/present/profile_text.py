"""A profile as a table of file, function and line."""

from collections.abc import Iterable, Iterator

from rich.text import Text

from valgrind_lsp.model.profile import Profile
from valgrind_lsp.model.result import Result
from valgrind_lsp.model.words import percent
from valgrind_lsp.present import counters
from valgrind_lsp.present.cost_table import CostRow, cost_table
from valgrind_lsp.present.terminal_text import plain
from valgrind_lsp.source.text import line_at

MAX_SOURCE_WIDTH = 60


def profile_lines(result: Result, profile: Profile, wanted: str) -> Iterator[Text]:
    event = counters.chosen_event(wanted, profile.events)
    measures = counters.measures(event, profile.events)
    widths = [max(len(f"{m.of(profile.totals):,}"), len(m.name)) for m in measures]

    def row_of(cells: Iterable[str], share: str, label: Text, style: str = "") -> Text:
        first, *rest = (cell.rjust(width) for cell, width in zip(cells, widths, strict=True))
        figures = plain("  ".join([first, share.rjust(6), *rest, ""]))
        return Text.assemble(figures, label, style=style)

    yield row_of((each.name for each in measures), "Share", Text("File, function, line"), "bold")
    total = CostRow("whole program", profile.totals, is_own=True)
    for depth, row in _flattened([total, *cost_table(profile, event, result.root)]):
        label = plain("  " * depth + row.label, "" if depth else "bold")
        if depth == 2 and row.location and row.location.path in result.texts:
            source = line_at(result.texts[row.location.path], row.location.line)
            label += plain(f": {' '.join(source.split())[:MAX_SOURCE_WIDTH]}", "cyan")
        share = percent(row.cost[event], profile.totals[event])
        cells = (f"{each.of(row.cost):,}" for each in measures)
        yield row_of(cells, share, label, "" if row.is_own else "dim")
    yield Text()
    for each in measures:
        if each.meaning != each.name:
            yield (plain(f"{each.name}: {each.meaning}.", "dim"))
    if profile.graph and profile.own_files:
        yield (plain("Your rows include the library calls that they make.", "dim"))
    if profile.caches:
        yield (plain(f"Caches: {counters.caches_in_words(profile.caches)}.", "dim"))
    yield Text()


def _flattened(rows: Iterable[CostRow], depth: int = 0) -> Iterator[tuple[int, CostRow]]:
    for row in rows:
        yield depth, row
        yield from _flattened(row.children, depth + 1)
