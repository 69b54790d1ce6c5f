"""A profile: its flame graph, tree, tables and annotated source."""

from collections.abc import Sequence
from dataclasses import dataclass

from valgrind_lsp.model.profile import Profile
from valgrind_lsp.model.result import Result
from valgrind_lsp.model.table import FILE, LINE
from valgrind_lsp.present.call_tree import CallTrees
from valgrind_lsp.present.counters import caches_in_words, chosen_event
from valgrind_lsp.present.report.cost_tables import CostTables, heaviest
from valgrind_lsp.present.report.flame import Bar, flame_bars, pruned_tree
from valgrind_lsp.present.report.listings import Listing, annotated
from valgrind_lsp.present.report.neighbours import Neighbours, neighbours
from valgrind_lsp.present.report.parts import Head, SortableTable, TreeRow

MAX_FILES = 25
_LINES_A_FILE = 100


@dataclass(frozen=True, slots=True)
class ProfileSection:
    result: Result
    event: str
    total: int
    caches: str
    heads: Sequence[Head]
    tables: Sequence[SortableTable]
    listings: Sequence[Listing]
    files_left_out: int
    tree: Sequence[TreeRow]
    is_pruned: bool
    flame: Sequence[Bar]
    neighbours: Neighbours | None


def profile_section(result: Result, profile: Profile, wanted_event: str) -> ProfileSection:
    event = chosen_event(wanted_event, profile.events)
    total, costs = profile.totals[event], CostTables(result, profile, event)
    functions = costs.functions()
    tree: list[TreeRow] = []
    is_pruned, cards = False, None
    if graph := profile.graph:
        tree, is_pruned = pruned_tree(result, profile, CallTrees(profile, graph, event), total)
    flame = flame_bars(tree, total, event)
    if graph:
        chosen = {entry.function for entry in functions.entries} | {b["function"] for b in flame}
        cards = neighbours(result, profile, graph, event, (i for i in chosen if i is not None))
    listings, left_out = _listings(result, profile, event, costs)
    return ProfileSection(
        result,
        event,
        total,
        caches_in_words(profile.caches),
        costs.heads,
        [functions, costs.lines(), costs.files()],
        listings,
        left_out,
        tree,
        is_pruned,
        flame,
        cards,
    )


def _listings(
    result: Result, profile: Profile, event: str, costs: CostTables
) -> tuple[list[Listing], int]:
    """Those of the costliest files, and how many more there are."""
    table = profile.graph.charged if profile.graph else profile.lines
    column = profile.events.index(event)
    by_file = table.spread(FILE, len(profile.files))[:, column]
    paths = [
        path
        for index in heaviest(by_file, len(by_file))
        if (path := profile.files[index]) and result.texts.get(path)
    ]
    listings = []
    for path in paths[:MAX_FILES]:
        rows = table.of_file(profile.file_id(path)).by(LINE)
        figures = {line: costs.figures(row) for (line,), row in rows}
        wanted = {int(rows.keys[i, 0]) for i in heaviest(rows.values[:, column], _LINES_A_FILE)}
        starts = sorted({f.line for f in profile.functions if f.path == path and f.line})
        if listing := annotated(result, path, figures, {*wanted, *starts[:_LINES_A_FILE]}):
            listings.append(listing)
    return listings, len(paths[MAX_FILES:])
