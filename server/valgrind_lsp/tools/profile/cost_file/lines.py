"""A block of a cost file, cut into lines and numbers by NumPy, as a loop in Python is too slow."""

from collections.abc import Iterator
from dataclasses import dataclass
from enum import IntEnum, auto
from functools import cache

import numpy as np
from numpy.typing import NDArray

from valgrind_lsp.model.problem import Problem
from valgrind_lsp.tools.profile.table import Column, Mask

NOT_A_NUMBER = np.iinfo(np.int64).min

_LONG = NOT_A_NUMBER + 1
_MAX_DIGITS = 19
_SPACES = b" \t\r=/()"
# Sixteen classes of byte, so that four bytes make an index of 16 bits. A digit is its own class.
_OTHER, _SPACE, _BREAK, _PLUS, _MINUS, _STAR = range(10, 16)
_CLASSES = {
    **dict(zip(b"0123456789\n+-*", [*range(10), _BREAK, _PLUS, _MINUS, _STAR], strict=True)),
    **dict.fromkeys(_SPACES, _SPACE),
    ord("."): 0,  # How cachegrind once wrote zero.
}
_CLASS_OF = bytes(_CLASSES.get(byte, _OTHER) for byte in range(256))
_NO_DIGIT, _END = 16, 17
_DIGIT_OF = np.full(256, _NO_DIGIT, np.uint8)
_DIGIT_OF[list(b"0123456789abcdefABCDEF")] = [*range(16), *range(10, 16)]
_DIGIT_OF[list(_SPACES + b"\n")] = _END

COST_LEADS = b"0123456789+-*"


class NumberLines:
    """Lines are known by their index. A field is a run of bytes between spaces or `=/()`."""

    def __init__(self, block: bytes, first_line: int) -> None:
        """`block` is whole lines."""
        self._block, self._first_line = b"".join([b"\n", block, b"    "]), first_line
        self._bytes = np.frombuffer(self._block, np.uint8)
        classes = np.frombuffer(self._block.translate(_CLASS_OF), np.uint8)
        is_start = classes == _BREAK  # A break counts as a field, which tells where lines begin.
        is_gap = is_start | (classes == _SPACE)
        is_start[1:] |= is_gap[:-1] > is_gap[1:]
        starts = np.flatnonzero(is_start)
        pairs = classes[:-1] * 16 + classes[1:]
        self._heads = (pairs[:-2].astype(np.uint16) * 256 + pairs[2:]).take(starts)
        self._values = _short_numbers().take(self._heads)
        long = np.flatnonzero(self._values == _LONG)
        self._values[long] = self._long_numbers(starts[long])
        breaks = np.flatnonzero(self._heads >> 12 == _BREAK)
        self._offsets, self._firsts = starts.take(breaks) + 1, breaks[:-1] + 1
        self.widths: Column = breaks[1:] - self._firsts

    def __len__(self) -> int:
        return len(self.widths)

    def leads(self) -> NDArray[np.uint8]:
        """Each line's first byte."""
        return self._bytes.take(self._offsets[:-1])

    def openings(self, lines: Column) -> NDArray[np.uint32]:
        """The first four bytes of each, as a little-endian number."""
        words = np.ndarray(len(self._block) - 3, np.dtype("<u4"), self._block, strides=(1,))
        openings: NDArray[np.uint32] = words[self._offsets[lines]]
        return openings

    def last_bytes(self, lines: Column) -> NDArray[np.uint8]:
        return self._bytes.take(self._offsets[lines + 1] - 2)

    def texts(self, lines: Column) -> list[bytes]:
        """With their endings."""
        bounds = zip(self._offsets[lines].tolist(), self._offsets[lines + 1].tolist(), strict=True)
        return [self._block[start:end] for start, end in bounds]

    def maybe_field(self, lines: Column, column: int) -> Column:
        """The lines must have at least `column` fields."""
        return self._values.take(self._firsts.take(lines) + column)

    def field(self, lines: Column, column: Column | int) -> tuple[Column, Mask]:
        """A field's number, and whether it is relative: `+3`, `-3`, or `*` for unchanged."""
        self.refuse(lines, self.widths.take(lines) <= column)
        fields = self._firsts.take(lines) + column
        values = self._values.take(fields)
        self.refuse(lines, values == NOT_A_NUMBER)
        return values, self._heads.take(fields) >= _PLUS << 12

    def columns(self, lines: Column, first: int, labels: Column) -> Iterator[tuple[Column, Column]]:
        """For each column from `first`: the labels of the lines that reach it, and its numbers."""
        fields = self._firsts.take(lines) + first
        while len(reaching := np.flatnonzero(self._heads.take(fields) >> 12 != _BREAK)):
            labels, fields = labels.take(reaching), fields.take(reaching)
            values = self._values.take(fields)
            if values.min() == NOT_A_NUMBER:
                raise self.invalid(
                    int(self._firsts.searchsorted(fields[values.argmin()], "right")) - 1
                )
            yield labels, values
            fields += 1

    def refuse(self, lines: Column, is_bad: Mask) -> None:
        if is_bad.any():
            raise self.invalid(int(lines[is_bad.argmax()]))

    def invalid(self, line: int) -> Problem:
        text = self.texts(np.array([line]))[0][:80].decode(errors="replace").strip()
        return Problem(f"line {self._first_line + line} is not valid: {text}")

    def _long_numbers(self, starts: Column) -> Column:
        leads = self._bytes.take(starts)
        starts = starts + (leads < ord("0"))  # Past a sign.
        is_hex = self._bytes[1:].take(starts) == ord("x")
        values = np.empty(len(starts), np.int64)
        values[is_hex] = self._digits(starts[is_hex] + 2, 16)
        values[~is_hex] = self._digits(starts[~is_hex], 10)
        return np.where(leads == ord("-"), -values, values)  # NOT_A_NUMBER is its own negative.

    def _digits(self, at: Column, base: int) -> Column:
        """All the numbers advance a digit at a time, and each stays put at its end."""
        values, digits = np.zeros(len(at), np.int64), _DIGIT_OF.take(self._bytes.take(at))
        is_empty = digits >= base
        for _ in range(_MAX_DIGITS):
            if not (goes_on := digits < base).any():
                break
            values *= goes_on * np.uint8(base - 1) + 1
            values += goes_on * digits
            at += goes_on
            digits = _DIGIT_OF.take(self._bytes.take(at))
        if base == 16:
            values &= 2**63 - 1  # A kernel's address has its top bit set.
        return np.where(is_empty | (digits != _END) | (values < 0), NOT_A_NUMBER, values)


@cache
def _short_numbers() -> Column:
    """A table from the classes of four bytes to their number. Most fields are that short."""
    table = np.full((16,) * 4, NOT_A_NUMBER, np.int64)
    table[:10] = table[_PLUS : _MINUS + 1] = _LONG
    numbers = {
        b"%s%0*d" % (mark, length, number): sign * number
        for mark, sign in ((b"", 1), (b"+", 1), (b"-", -1))
        for length in range(1, 4 - len(mark))
        for number in range(10**length)
    }
    for spelling, number in {**numbers, b"*": 0}.items():
        table[tuple(spelling.translate(_CLASS_OF))][_SPACE : _BREAK + 1] = number
    return table.ravel()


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
