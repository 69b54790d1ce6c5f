"""A profile as the data that the page's explorer draws.

A table is an object of columns. A column of costs is a list with one column for each event.
"""

from dataclasses import dataclass
from functools import cache, lru_cache
from pathlib import Path, PurePath

import numpy as np
from pygments.lexers import get_lexer_by_name
from pygments.token import Token, _TokenType

from valgrind_lsp.model import counters
from valgrind_lsp.model.result import Result, Totals
from valgrind_lsp.source.languages import Language, is_fixed_form, is_header, source_language
from valgrind_lsp.source.text import split_lines, with_newlines
from valgrind_lsp.tools.profile.allocation_event import with_allocations
from valgrind_lsp.tools.profile.call_tree import trips_in_words
from valgrind_lsp.tools.profile.changes import Comparison
from valgrind_lsp.tools.profile.events import with_last_level
from valgrind_lsp.tools.profile.graph import ALLOCATIONS
from valgrind_lsp.tools.profile.matching import NO_FILE, START_UP_ROW, Numbered, Numbering
from valgrind_lsp.tools.profile.model import Profile, labels_of
from valgrind_lsp.tools.profile.page.trees import BRIEF, FULL, trees_of
from valgrind_lsp.tools.profile.places import is_charged, places
from valgrind_lsp.tools.profile.table import CALLEE, FILE, FUNCTION, LINE, Column, Table

_LEXERS = {Language.C: "c", Language.CPP: "cpp", Language.FORTRAN: "fortran", Language.RUST: "rust"}
# The first that fits applies. profile.css has a colour for each letter.
_LETTERS = (
    (Token.Comment.Preproc, "m"),
    (Token.Comment.PreprocFile, "s"),
    (Token.Comment, "c"),
    (Token.Keyword.Type, "t"),
    (Token.Keyword, "k"),
    (Token.String, "s"),
    (Token.Number, "n"),
    (Token.Name.Function, "f"),
    (Token.Name.Builtin, "t"),
)
_PLAIN = " "

Lines = list[list[str]]  # Each line's pieces. The first character of a piece says its colour.

# Characters of source, costliest files first. Pygments takes about four seconds a million.
MAX_COLOURED = 1_000_000
MAX_SOURCE = 6_000_000

Data = dict[str, object]


def plain(text: str) -> Lines:
    return [[_PLAIN + line] for line in split_lines(text.rstrip())]


@lru_cache(maxsize=128)  # An editor writes the page again after each run.
def highlighted(path: Path, text: str) -> Lines:
    language = Language.CPP if is_header(path) else source_language(path)
    if language is None:
        return plain(text)
    name = "fortranfixed" if is_fixed_form(path) else _LEXERS[language]
    lines: Lines = [[]]
    tokens = get_lexer_by_name(name, stripnl=False).get_tokens(with_newlines(text).rstrip())
    for kind, token in tokens:
        for index, part in enumerate(token.split("\n")):
            if index:
                lines.append([])
            _append(lines[-1], _letter(kind), part)
    return lines[:-1]  # Pygments ends the last line too.


def _append(pieces: list[str], letter: str, text: str) -> None:
    if pieces and (pieces[-1][0] == letter or text.isspace()):
        pieces[-1] += text
    elif text:
        pieces.append(letter + text)


@cache
def _letter(kind: _TokenType) -> str:
    return next((letter for family, letter in _LETTERS if kind in family), _PLAIN)


@dataclass(frozen=True, slots=True)
class ProfileSection:
    caches: str
    data: Data


def profile_section(
    result: Result, profile: Profile, wanted_event: str, earlier: Result | None
) -> ProfileSection:
    profile, totals_before = _with_all_events(profile), earlier.totals if earlier else {}
    comparison = before = None
    if earlier and earlier.profile:
        comparison = Comparison(result, profile, earlier, _with_all_events(earlier.profile))
        numbering, now, before = comparison.numbering, comparison.now, comparison.before
        totals_before = before.profile.totals
    else:
        now = (numbering := Numbering()).add(profile, result.root)
    events = now.profile.events
    start = counters.chosen_event(wanted_event, events)
    lines, are_charged = _known_lines(now), is_charged(profile)
    by_file = lines.spread(FILE, len(numbering.files))[:, events.index(start)]
    data: Data = {
        "events": [_event(each, now.profile.totals, totals_before) for each in events],
        "start": start,
        "hottest": _hottest(now, events.index(start)),
        "earlierName": "the pinned run" if earlier and earlier.run.pinned else "the earlier run",
        "functions": _functions(numbering, now),
        "files": _files(numbering, now, result, by_file),
        "costs": _costs(numbering, now, events),
        "lines": _table(lines, file=FILE, line=LINE, function=FUNCTION),
        "areLibrariesCharged": are_charged,
        "isDifference": profile.is_difference,
        "elsewhere": _table(_elsewhere(now, are_charged), file=FILE, line=LINE, function=FUNCTION),
        "calls": _calls(now),
        "loops": _loops(now),
        "trees": [trees_of(now, before, e, FULL if e == start else BRIEF) for e in events],
        "before": None,
    }
    if comparison and before:

        def aligned(rows: Table) -> Table:
            return Table(rows.keys, _aligned(rows.values, before.profile, events))

        rows = comparison.on_present_lines(_known_lines(before).by(FILE, LINE))
        others = aligned(_elsewhere(before, are_charged))
        data["before"] = {
            "costs": _costs(numbering, before, events),
            "lines": _table(aligned(rows), file=FILE, line=LINE),
            "elsewhere": _table(others, file=FILE, line=LINE, function=FUNCTION),
            "ownFiles": before.files[before.profile.own_file_ids].tolist(),
        }
    return ProfileSection(counters.caches_in_words(profile.caches), data)


def _with_all_events(profile: Profile) -> Profile:
    return with_allocations(with_last_level(profile))


def _event(event: str, totals: Totals, before: Totals) -> Data:
    return {
        "code": event,
        "name": counters.name_of(event),
        "meaning": counters.MEANINGS.get(event, event),
        "total": totals[event],
        "before": before.get(event),
        "areCallsEstimated": event == ALLOCATIONS,
    }


def _functions(numbering: Numbering, now: Numbered) -> Data:
    functions, graph = numbering.functions, now.profile.graph
    cycles, calls = np.zeros((2, len(functions)), np.int64)
    if graph:
        np.add.at(calls, now.functions, graph.call_counts)
        for number, cycle in enumerate(graph.cycles, 1):
            cycles[now.functions[list(cycle.members)]] = number
        cycles[START_UP_ROW] = calls[START_UP_ROW] = 0
    return {
        "name": labels_of(functions).all(),
        "symbol": [each.name for each in functions],
        "object": [PurePath(each.object or "").name for each in functions],
        "file": numbering.function_files,
        "line": [each.line or 0 for each in functions],
        "calls": calls.tolist(),
        "cycle": cycles.tolist(),
        "programs": np.unique(now.functions[now.profile.are_programs]).tolist(),
        "inlined": now.functions[sorted(now.profile.inlined)].tolist(),
    }


def _files(numbering: Numbering, now: Numbered, result: Result, costs: Column) -> list[Data]:
    paths = numbering.files
    sources: dict[int, Lines] = {}
    size = 0
    for index in np.argsort(-costs, kind="stable").tolist():
        path = paths[index]
        if path and (text := result.texts.get(path)) and size + len(text) <= MAX_SOURCE:
            size += len(text)
            sources[index] = highlighted(path, text) if size <= MAX_COLOURED else plain(text)
    return [
        {
            "name": name,
            "path": str(path) if path in now.profile.own_files else None,
            "source": sources.get(index),
        }
        for index, (name, path) in enumerate(zip(numbering.file_names, paths, strict=True))
    ]


def _costs(numbering: Numbering, side: Numbered, events: tuple[str, ...]) -> Data:
    profile = side.profile

    def by_number(numbers: Column, costs: Column, count: int) -> Column:
        return _aligned(Table(numbers[:, None], costs).spread(0, count), profile, events)

    count = len(numbering.functions)
    own = inclusive = by_number(side.functions, profile.function_costs, count)
    if profile.graph:
        inclusive = by_number(side.functions, profile.graph.inclusive, count)
        inclusive[START_UP_ROW] = own[START_UP_ROW]  # The linker's entry calls the whole program.
    of_files = profile.lines.spread(FILE, len(profile.files))
    return {
        "own": own.T.tolist(),
        "inclusive": inclusive.T.tolist() if profile.graph else None,
        "files": by_number(side.files, of_files, len(numbering.files)).T.tolist(),
    }


def _aligned(costs: Column, profile: Profile, events: tuple[str, ...]) -> Column:
    """With a column for each of `events`. Those that the profile lacks are zero."""
    order = [profile.events.index(each) if each in profile.events else -1 for each in events]
    return np.pad(costs, ((0, 0), (0, 1)))[:, order]


def _known_lines(side: Numbered) -> Table:
    """The user's lines have the work of the libraries that they call; others have their own."""
    profile = side.profile
    charged, lines = places(profile), profile.lines
    parts = charged.where(profile.in_programs(charged)), lines.where(~profile.in_programs(lines))
    lines = Table.joined(parts).renumbered(side.files, side.functions)
    is_known = (lines.keys[:, FILE] != NO_FILE) & (lines.keys[:, LINE] > 0)
    return lines.where(is_known & (lines.keys[:, FUNCTION] != START_UP_ROW))


def _hottest(now: Numbered, column: int) -> int | None:
    """The program's function that costs most, with the libraries that it calls."""
    profile = now.profile
    costs = places(profile).spread(FUNCTION, len(profile.functions))[:, column]
    sizes = np.abs(costs) * profile.are_programs
    return int(now.functions[sizes.argmax()]) if sizes.any() else None


def _elsewhere(side: Numbered, are_charged: bool) -> Table:
    """The rows that the list of lines needs beside those, to add up.

    They are the cost on no line and, if the user's lines are charged, what is left of the others.
    """
    rows = side.places()
    is_foreign = ~np.isin(rows.keys[:, FILE], side.files[side.profile.own_file_ids])
    return rows.where((rows.keys[:, LINE] == 0) | (is_foreign & are_charged))


def _calls(now: Numbered) -> Data | None:
    if now.profile.graph is None:
        return None
    calls = now.profile.graph.calls.with_callees(now.functions).renumbered(now.files, now.functions)
    calls = calls.where(calls.keys[:, FUNCTION] != START_UP_ROW)
    costs = Table(calls.keys, calls.values[:, 1:])
    table = _table(costs, file=FILE, line=LINE, caller=FUNCTION, callee=CALLEE)
    return {**table, "count": calls.values[:, 0].tolist()}


def _loops(now: Numbered) -> list[Data]:
    return [
        {
            "file": int(now.files[loop.file]),
            "line": loop.line,
            "lastLine": loop.last_line,
            "trips": trips_in_words(loop),
            "isHot": loop.hot,
        }
        for loop in (now.profile.graph.loops if now.profile.graph else ())
    ]


def _table(table: Table, **columns: int) -> Data:
    keys = {name: table.keys[:, column].tolist() for name, column in columns.items()}
    return {**keys, "cost": table.values.T.tolist()}
