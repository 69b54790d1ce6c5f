"""The kinds of line in a cost file, and what each leaves in force for the lines after it."""

from dataclasses import dataclass
from enum import IntEnum, auto

import numpy as np
from numpy.typing import NDArray

from valgrind_lsp.formats.number_lines import NumberLines
from valgrind_lsp.model.table import Column

COST_LEADS = b"0123456789+-*"


class Kind(IntEnum):
    """Kinds that share a table of names are neighbours."""

    OTHER = 0  # A header, a comment, or an extension that we do not know.
    BLANK = auto()
    COST = auto()
    OBJECT = auto()
    CALLEE_OBJECT = auto()
    FILE = auto()
    INLINED_FILE = auto()
    CALLEE_FILE = auto()
    TARGET_FILE = auto()
    FUNCTION = auto()
    CALLEE = auto()
    TARGET = auto()
    CALLS = auto()
    JUMP = auto()


Kinds = NDArray[np.uint8]

_OPENINGS = {
    b"ob=": Kind.OBJECT,
    b"cob=": Kind.CALLEE_OBJECT,
    b"fl=": Kind.FILE,
    b"fi=": Kind.INLINED_FILE,
    b"fe=": Kind.INLINED_FILE,
    b"cfi=": Kind.CALLEE_FILE,
    b"cfl=": Kind.CALLEE_FILE,
    b"jfi=": Kind.TARGET_FILE,
    b"fn=": Kind.FUNCTION,
    b"cfn=": Kind.CALLEE,
    b"jfn=": Kind.TARGET,
    b"call": Kind.CALLS,
    b"jump": Kind.JUMP,
    b"jcnd": Kind.JUMP,
}
_BY_LEAD = np.zeros(256, np.uint8)
_BY_LEAD[list(COST_LEADS)], _BY_LEAD[list(b"\n")] = Kind.COST, Kind.BLANK


def kinds_of(text: NumberLines) -> Kinds:
    kinds: Kinds = _BY_LEAD.take(text.leads())
    keyed = np.flatnonzero(kinds == Kind.OTHER.value)
    openings, found = text.openings(keyed), np.zeros(len(keyed), np.uint8)
    for opening, kind in _OPENINGS.items():
        fits = openings & (256 ** len(opening) - 1) == int.from_bytes(opening, "little")
        found += fits * np.uint8(kind)
    kinds[keyed] = found
    return kinds


class Section:
    """The lines between two headers."""

    def __init__(self, text: NumberLines, kinds: Kinds, lines: range) -> None:
        self.text = text
        kinds = kinds[lines.start : lines.stop]
        keyed = np.flatnonzero(kinds > Kind.COST.value)
        self.costs: Column = np.flatnonzero(kinds == Kind.COST.value) + lines.start
        self._keyed, self._kinds = keyed + lines.start, kinds[keyed]

    @property
    def is_empty(self) -> bool:
        return not len(self.costs) and not len(self._keyed)

    def lines_of(self, first: Kind, last: Kind | None = None) -> Column:
        is_wanted = (first.value <= self._kinds) & (self._kinds <= (last or first).value)
        return self._keyed.compress(is_wanted)

    def with_their_costs(self, kind: Kind) -> tuple[Column, Column]:
        """The lines of that kind, and which of `costs` follows each."""
        lines = self.lines_of(kind)
        rows = self.costs.searchsorted(lines)
        is_ended = rows < len(self.costs)
        return lines[is_ended], rows[is_ended]


@dataclass(frozen=True, slots=True)
class Setting:
    """Each of `lines` sets a value, which holds until the next."""

    lines: Column
    values: Column  # One more than `lines`: the first is what held before them.

    def on(self, lines: Column) -> Column:
        bounds = np.concatenate([[0], lines.searchsorted(self.lines), [len(lines)]])
        return self.values.repeat(bounds[1:] - bounds[:-1])

    def once(self, lines: Column, otherwise: Column | int) -> Column:
        """For a setting that only the next of `lines` uses."""
        latest = self.lines.searchsorted(lines)
        return np.where(np.diff(latest, prepend=0) > 0, self.values[latest], otherwise)
