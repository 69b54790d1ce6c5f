"""The functions, files and lines of a page, matched between the two profiles that it may show."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from difflib import SequenceMatcher
from pathlib import Path

import numpy as np

from valgrind_lsp.source.text import split_lines
from valgrind_lsp.tools.profile.costs import line_key
from valgrind_lsp.tools.profile.model import START_UP, Function, Profile
from valgrind_lsp.tools.profile.table import FILE, LINE, Column, Table
from valgrind_lsp.workspace.workspace import label

START_UP_ROW = 0  # All of the dynamic linker's functions.
NO_FILE = 0


@dataclass(frozen=True, eq=False)
class Numbered:
    """A profile, and the page's number for each of its functions and files."""

    profile: Profile
    functions: Column
    files: Column

    def lines(self) -> Table:
        """The user's lines have the work of the libraries that they call; others have their own."""
        profile = self.profile
        charged, lines = profile.charged, profile.lines
        parts = (
            charged.where(profile.in_own_lines(charged)),
            lines.where(~profile.in_own_lines(lines)),
        )
        return Table.joined(parts).renumbered(self.files, self.functions)


class Numbering:
    """What two profiles have in common gets one number, even if they are of two checkouts."""

    def __init__(self) -> None:
        self.functions = [Function(START_UP)]
        self.function_files = [NO_FILE]
        self.files: list[Path | None] = [None]
        self.file_names = [""]
        self._file_ids = {"": NO_FILE}
        self._function_ids: dict[object, int] = {}

    def add(self, profile: Profile, root: Path) -> Numbered:
        paths = dict.fromkeys((*profile.files, *(each.path for each in profile.functions)))
        files = {path: self._file_id(path, root) for path in paths}
        ids = np.full(len(profile.functions), START_UP_ROW, np.int64)
        seen: Counter[object] = Counter()
        # Functions without debug information differ only by their objects.
        order = sorted(range(len(ids)), key=lambda index: profile.functions[index].object or "")
        for index in order:
            if not profile.is_start_up[index]:
                function = profile.functions[index]
                key = function.name, files[function.path]
                seen[key] += 1
                ids[index] = self._function_id((key, seen[key]), function, files[function.path])
        return Numbered(profile, ids, np.array([files[p] for p in profile.files], np.int64))

    def _file_id(self, path: Path | None, root: Path) -> int:
        name = label(path, root) if path else ""
        if name not in self._file_ids:
            self._file_ids[name] = len(self.files)
            self.files.append(path)
            self.file_names.append(name)
        return self._file_ids[name]

    def _function_id(self, key: object, function: Function, file: int) -> int:
        if key not in self._function_ids:
            self._function_ids[key] = len(self.functions)
            self.functions.append(function)
            self.function_files.append(file)
        return self._function_ids[key]


def earlier_lines(rows: Table, before: Numbered, now: Numbered, texts: Sequence[str]) -> Table:
    """The earlier `rows` by file and present line. A line that is gone has its number negated.

    `texts` has the present source of each of the page's files.
    """
    then, present = _digests(before), _digests(now)
    moves = {file: _moves(lines, present[file], texts[file]) for file, lines in then.items()}
    rows = rows.by(FILE, LINE)
    keys = [
        (file, moves[file].get(line, -line) if file in moves else line)
        for file, line in rows.keys.tolist()
    ]
    return Table(np.array(keys, np.int64).reshape(-1, 2), rows.values).summed()


def _digests(side: Numbered) -> dict[int, dict[int, str]]:
    """Those of the user's lines that ran, by file and line."""
    found: dict[int, dict[int, str]] = defaultdict(dict)
    for at, digest in sorted(side.profile.line_keys.items()):
        found[int(side.files[side.profile.file_id(at.path)])][at.line] = digest
    return found


def _moves(before: dict[int, str], after: dict[int, str], text: str) -> dict[int, int]:
    if before == after:
        return {line: line for line in before}
    old, new, source = list(before), list(after), split_lines(text)
    bounds = [0, *new, len(source) + 1]
    matcher = SequenceMatcher(None, list(before.values()), list(after.values()), autojunk=False)
    moves: dict[int, int] = {}
    for kind, old_start, old_end, new_start, new_end in matcher.get_opcodes():
        olds, news = old[old_start:old_end], new[new_start:new_end]
        if kind != "equal":  # A line may still be there, and no longer run.
            between = range(bounds[new_start] + 1, min(bounds[new_end + 1], len(source) + 1))
            idle = {line_key(source[n - 1]): n for n in reversed(between) if n not in after}
            moves.update((n, idle.pop(before[n])) for n in olds if before[n] in idle)
            olds = [n for n in olds if n not in moves]
        # Lines that gave way to as many others were edited in place.
        if len(olds) == len(news):
            moves.update(zip(olds, news, strict=True))
    return moves
