"""Where the lines of an earlier profile are now. A line is known by its text."""

from collections import defaultdict
from difflib import SequenceMatcher

import numpy as np

from valgrind_lsp.model.table import FILE, LINE, Table
from valgrind_lsp.present.report.numbering import Numbered


def earlier_lines(rows: Table, before: Numbered, now: Numbered) -> Table:
    """The earlier `rows` by file and present line. A line that is gone has its number negated."""
    then, present = _digests(before), _digests(now)
    moves = {file: _moves(lines, present[file]) for file, lines in then.items()}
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


def _moves(before: dict[int, str], after: dict[int, str]) -> dict[int, int]:
    if before == after:
        return {line: line for line in before}
    old, new = list(before), list(after)
    matcher = SequenceMatcher(None, list(before.values()), list(after.values()), autojunk=False)
    moves: dict[int, int] = {}
    for _, old_start, old_end, new_start, new_end in matcher.get_opcodes():
        # Lines that gave way to as many others were edited in place.
        if old_end - old_start == new_end - new_start:
            moves.update(zip(old[old_start:old_end], new[new_start:new_end], strict=True))
    return moves
