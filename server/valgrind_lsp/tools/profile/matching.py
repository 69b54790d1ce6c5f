"""Which function and line of an earlier profile is which of the present one.

The two may be of two checkouts. An earlier one may have no sources, only digests of its lines.
"""

from bisect import bisect_right
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping
from dataclasses import dataclass
from difflib import SequenceMatcher
from functools import cache
from pathlib import Path, PurePath
from typing import NamedTuple, TypeVar

import numpy as np

from valgrind_lsp.model.names import short_name
from valgrind_lsp.model.stack import Location
from valgrind_lsp.source.line_keys import line_key
from valgrind_lsp.source.text import split_lines
from valgrind_lsp.tools.profile.model import START_UP, Function, Profile
from valgrind_lsp.tools.profile.places import ANY_FUNCTION, by_place
from valgrind_lsp.tools.profile.table import FILE, FUNCTION, LINE, Column, Table
from valgrind_lsp.workspace.workspace import label

T = TypeVar("T", bound=Hashable)

START_UP_ROW = 0  # All of the dynamic linker's functions.
NO_FILE = 0

Moves = dict[Location, Location]  # From an earlier line to the present one.


class _Identity(NamedTuple):
    """One function of the source is one, in however many programs it ran."""

    file: str
    line: int
    name: str
    object: str
    heading: str  # The digest of its first line.


# From the surest match to the loosest. A function may move, and its signature may change.
_LIKENESSES: tuple[Callable[[_Identity], Hashable], ...] = (
    lambda each: (each.name, each.file, each.object, each.heading),
    lambda each: (each.name, each.file, each.object),
    lambda each: each._replace(heading=""),
    lambda each: each.name,
    lambda each: each.file and (short_name(each.name), each.file),
    lambda each: each.line and short_name(each.name),
    lambda each: each.name.startswith("0x") and (each.object,),  # An edit moves the nameless.
)


def _identities(functions: Iterable[Function], profile: Profile, root: Path) -> Iterator[_Identity]:
    name_of = cache(lambda path: label(path, root))
    for name, binary, path, line, _ in functions:
        where = ("", PurePath(binary or "").name) if path is None else (name_of(path), "")
        heading = profile.line_keys.get(Location(path, line), "") if path and line else ""
        yield _Identity(where[0], line or 0, name, where[1], heading)


def _paired(
    before: Iterable[T], now: Iterable[T], likenesses: Iterable[Callable[[T], Hashable]]
) -> dict[T, T]:
    """Several that are alike are paired in order, if there are as many on each side."""
    pairs: dict[T, T] = {}
    sides = [list(before), list(now)]
    for likeness in likenesses if all(sides) else ():
        alike: dict[Hashable, tuple[list[T], list[T]]] = defaultdict(lambda: ([], []))
        for index, side in enumerate(sides):
            for each in side:
                alike[likeness(each)][index].append(each)
        for key, (olds, news) in alike.items():
            if key and len(olds) == len(news):
                pairs.update(zip(olds, news, strict=True))
        taken = set(pairs.values())
        sides = [[e for e in sides[0] if e not in pairs], [e for e in sides[1] if e not in taken]]
    return pairs


@dataclass(frozen=True, eq=False)
class Numbered:
    """A profile, and the common number of each of its functions and files."""

    profile: Profile
    functions: Column
    files: Column

    def places(self) -> Table:
        """As `by_place`. What has no line is known by its function alone."""
        table = by_place(self.profile).renumbered(
            self.files, np.append(self.functions, ANY_FUNCTION)
        )
        return table.with_column(FILE, table.keys[:, FILE] * (table.keys[:, LINE] > 0)).summed()


class Numbering:
    """What two profiles have in common gets one number. The present one is added first."""

    def __init__(self) -> None:
        self.functions = [Function(START_UP)]
        self.function_files = [NO_FILE]
        self.files: list[Path | None] = [None]
        self.file_names = [""]
        self._file_ids = {"": NO_FILE}
        self._present: dict[_Identity, int] = {}

    def add(self, profile: Profile, root: Path) -> Numbered:
        paths = dict.fromkeys((*profile.files, *(each.path for each in profile.functions)))
        files = {path: self._file_id(path, root) for path in paths}
        indexes = np.flatnonzero(~profile.is_start_up).tolist()
        functions = [profile.functions[index] for index in indexes]
        identities = list(_identities(functions, profile, root))
        pairs = (
            _paired(sorted(set(identities)), sorted(self._present), _LIKENESSES)
            if self._present
            else {}
        )
        numbers = {old: self._present[new] for old, new in pairs.items()}
        for identity, function in zip(identities, functions, strict=True):
            if numbers.setdefault(identity, len(self.functions)) == len(self.functions):
                self.functions.append(function)
                self.function_files.append(files[function.path])
        self._present = self._present or numbers
        ids = np.full(len(profile.functions), START_UP_ROW, np.int64)
        ids[indexes] = [numbers[each] for each in identities]
        return Numbered(profile, ids, np.array([files[p] for p in profile.files], np.int64))

    def _file_id(self, path: Path | None, root: Path) -> int:
        name = label(path, root) if path else ""
        if name not in self._file_ids:
            self._file_ids[name] = len(self.files)
            self.files.append(path)
            self.file_names.append(name)
        return self._file_ids[name]


def on_present_lines(rows: Table, before: Numbered, now: Numbered, moves: Moves) -> Table:
    """Numbered rows of the earlier profile. A line that is gone has its number negated."""

    def numbered(at: Location, side: Numbered) -> tuple[int, int]:
        return int(side.files[side.profile.file_id(at.path)]), at.line

    moved = {numbered(old, before): numbered(new, now) for old, new in moves.items()}
    own_files = {numbered(at, before)[FILE] for at in before.profile.line_keys}
    keys = rows.keys.copy()
    is_own = np.isin(keys[:, FILE], list(own_files))
    places = [
        moved.get((file, line), (file, -line)) for file, line in keys[is_own, :FUNCTION].tolist()
    ]
    keys[is_own, :FUNCTION] = np.array(places, np.int64).reshape(-1, 2)
    return Table(keys, rows.values).summed()


class _Lines:
    """The user's lines that ran, each under the last function that starts at or before it."""

    def __init__(self, profile: Profile, root: Path) -> None:
        self.keys = profile.line_keys
        by_path = defaultdict(list)
        for at in sorted(self.keys):
            by_path[at.path].append(at)
        own = [each for each in profile.functions if each.line and each.path in by_path]
        self.functions = sorted(set(_identities(own, profile, root)))
        starts: dict[str, list[int]] = defaultdict(lambda: [0])
        for each in self.functions:
            starts[each.file].append(each.line)
        self.parts: dict[tuple[str, int], list[Location]] = defaultdict(list)
        for path, lines in by_path.items():
            firsts = starts[name := label(path, root)]
            for at in lines:
                self.parts[name, firsts[bisect_right(firsts, at.line) - 1]].append(at)


def line_moves(
    now: Profile, root: Path, earlier: Profile, earlier_root: Path, texts: Mapping[Path, str]
) -> Moves:
    """A line is known by its function and its text. `texts` are the present sources."""
    old, new = _Lines(earlier, earlier_root), _Lines(now, root)
    parts = {part: part for part in old.parts if not part[1]}
    for was, became in _paired(old.functions, new.functions, _LIKENESSES).items():
        parts[was.file, was.line] = became.file, became.line
    moves: Moves = {}
    edits = []
    for present, former in {after: before for before, after in parts.items()}.items():
        olds, news = old.parts[former], new.parts[present]
        digests = [old.keys[at] for at in olds], [new.keys[at] for at in news]
        if digests[0] == digests[1]:
            moves.update(zip(olds, news, strict=True))
            continue
        for kind, a, b, c, d in SequenceMatcher(None, *digests, autojunk=False).get_opcodes():
            if kind == "equal":
                moves.update(zip(olds[a:b], news[c:d], strict=True))
            elif news:
                around = news[max(c - 1, 0)], news[min(d, len(news) - 1)]
                edits.append((olds[a:b], news[c:d], around))

    # A line may have moved to another function, or past its neighbours.
    taken = set(moves.values())
    gone = [(old.keys[at], at) for at in sorted(old.keys) if at not in moves]
    fresh = [(new.keys[at], at) for at in sorted(new.keys) if at not in taken]
    moves |= {a[1]: b[1] for a, b in _paired(gone, fresh, [lambda each: each[0]]).items()}
    taken = set(moves.values())
    for olds, news, (first, last) in edits:
        # It may still be there, and no longer run.
        source = split_lines(texts.get(first.path, ""))[: last.line]
        between = (Location(first.path, n) for n in range(len(source), first.line, -1))
        idle = {line_key(source[at.line - 1]): at for at in between if at not in new.keys}
        for at in (at for at in olds if at not in moves and old.keys[at] in idle):
            moves[at] = idle.pop(old.keys[at])
        # Lines that gave way to as many others were edited in place.
        olds, news = [at for at in olds if at not in moves], [at for at in news if at not in taken]
        if len(olds) == len(news):
            moves.update(zip(olds, news, strict=True))
    return moves
