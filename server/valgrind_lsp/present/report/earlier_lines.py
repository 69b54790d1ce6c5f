"""Where the lines of an earlier profile are now. A line is known by its text."""

from collections import defaultdict
from collections.abc import Sequence
from difflib import SequenceMatcher

import numpy as np

from valgrind_lsp.analysis.costs import line_key
from valgrind_lsp.model.table import FILE, LINE, Table
from valgrind_lsp.present.report.numbering import Numbered
from valgrind_lsp.source.text import split_lines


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
