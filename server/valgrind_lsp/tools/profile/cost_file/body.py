"""The body of a cost file: lines of costs, among lines that say whose they are.

The format is a state machine. Here each piece of its state is a `Setting`, which knows what it was
on any line, so that thousands of lines are read at once.
"""

import re
from array import array
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from itertools import chain, compress, count
from pathlib import Path
from typing import NamedTuple

import numpy as np

from valgrind_lsp.formats.limits import MAX_LINE_NUMBER
from valgrind_lsp.model.problem import Problem
from valgrind_lsp.tools.profile.cost_file.lines import Kind, NumberLines, Section, Setting
from valgrind_lsp.tools.profile.model import Function, Trace
from valgrind_lsp.tools.profile.table import FUNCTION, Column, Table, groups

UNKNOWN = 0  # The number of `???`.

_START = rb"(?m)^\w+=(?:\((\d{1,18})\) ?)?"
_NAME = re.compile(_START + rb"(.*)")
# `f'2'g'main` is the second level of `f`, called through `g'main`.
# Rust's lifetimes have ticks too, and so do the quotes in a Python profile's names.
_SYMBOL = re.compile(_START + rb"((?>[^'\n]++|(?<=[<&,:( ])'|'(?=[ >)])|'\d+(?='|$))*+)(.*)")

MAX_SUM = 2**62  # Of all the counts in a file, so that no sum of some of them overflows.
MAX_CHAINED_CALLS = 100_000  # Past this many, costs are not kept for each chain of callers.

Key = list[Column]  # A table's key columns, with a row for each of some cost lines.


class Names:
    """`fl=(3) main.c` gives a name an id, and `fl=(3)` means that name from then on."""

    def __init__(self) -> None:
        self._numbers = defaultdict(count(1).__next__, {b"???": UNKNOWN})
        self._by_id: dict[int, int] = defaultdict(int)  # Old writers leave some undefined.

    @property
    def uses_ids(self) -> bool:
        return bool(self._by_id)

    def all(self, start: int = 0) -> list[str]:
        names = list(self._numbers)[start:]
        # No path can hold a NUL.
        return [name.decode(errors="replace").replace("\0", "") for name in names]

    def read(self, text: NumberLines, lines: Column) -> Column:
        """The number for each of these lines."""
        ids = text.maybe_field(lines, 1)
        is_id = (text.widths[lines] == 2) & (ids >= 0) & (text.last_bytes(lines) == ord(")"))
        numbers = np.empty(len(lines), np.int64)
        if definitions := b"".join(text.texts(lines[~is_id])):
            new_ids, defined = self._defined(definitions)
            numbers[~is_id] = defined
            pairs = zip(map(int, filter(None, new_ids)), compress(defined, new_ids), strict=True)
            self._by_id.update(pairs)
        numbers[is_id] = _column(map(self._by_id.__getitem__, ids[is_id].tolist()))
        return numbers

    def _defined(self, lines: bytes) -> tuple[Sequence[bytes], Sequence[int]]:
        ids, names = zip(*_NAME.findall(lines), strict=True)
        return ids, list(self._numbered(names))

    def _numbered(self, names: Iterable[bytes]) -> Iterable[int]:
        return map(self._numbers.__getitem__, map(bytes.rstrip, names))


class Symbols(Names):
    """A symbol is a name and, with `--separate-callers`, a chain of callers."""

    def __init__(self) -> None:
        super().__init__()
        # Chains are kept as hashes, since their text would be most of our memory.
        self._names, self._chains = array("q", [UNKNOWN]), array("q", [0])

    def names(self, symbols: Column) -> Column:
        return np.frombuffer(self._names, np.int64)[symbols]

    def chains(self, symbols: Column) -> Column:
        return np.frombuffer(self._chains, np.int64)[symbols]

    def _defined(self, lines: bytes) -> tuple[Sequence[bytes], Sequence[int]]:
        ids, names, chains = zip(*_SYMBOL.findall(lines), strict=True)
        self._names.extend(self._numbered(names))
        self._chains.extend(map(hash, chains))
        return ids, range(len(self._names) - len(ids), len(self._names))


class Functions:
    """A function is a name in an object and a file."""

    def __init__(self, is_own: Callable[[Path | None], bool]) -> None:
        self.objects, self.files, self.symbols = Names(), Names(), Symbols()
        self._is_own = is_own
        self._numbers: dict[tuple[int, ...], int] = defaultdict(count().__next__)
        self._paths: list[Path | None] = []
        self._own_files: list[bool] = []

    def numbers(self, symbols: Column, objects: Column, files: Column) -> Column:
        keys, group = groups([self.symbols.names(symbols), objects, files])
        return _column(map(self._numbers.__getitem__, zip(*keys.T.tolist(), strict=True)))[group]

    def nameless(self) -> int:
        return self._numbers[UNKNOWN, UNKNOWN, UNKNOWN]

    def paths(self) -> list[Path | None]:
        fresh = self.files.all(len(self._paths))
        self._paths += (None if name in ("???", "") else Path(name) for name in fresh)
        return self._paths

    def are_own(self, files: Column) -> Column:
        fresh = self.paths()[len(self._own_files) :]
        self._own_files += map(self._is_own, fresh)
        return _column(self._own_files)[files]

    def all(self) -> tuple[Function, ...]:
        names, objects, paths = self.symbols.all(), [None, *self.objects.all(1)], self.paths()
        return tuple(
            Function(names[name], objects[binary], paths[file])
            for name, binary, file in self._numbers
        )


def _column(numbers: Iterable[int]) -> Column:
    return np.fromiter(numbers, np.int64)


class _Context(NamedTuple):
    """The current object, file and function, as `ob=`, `fl=` and `fn=` lines set them."""

    binary: Setting
    file: Setting
    symbol: Setting
    function: Setting
    is_own: Setting
    callee_binary: Setting
    callee_file: Setting
    callee_symbol: Setting


class Body:
    def __init__(self, is_own: Callable[[Path | None], bool]) -> None:
        self.functions = Functions(is_own)
        self.event_count = 0
        self._sum = 0.0
        self._columns: Sequence[str] = ("line",)
        self._held: dict[object, int] = {}  # Each setting and position, after the last line read.
        self._costs, self._calls, self._jumps, self._links = _Rows(4), _Rows(5), _Rows(5), _Rows(4)
        self._chained = _Rows(7)

    def start_positions(self, columns: Sequence[str]) -> None:
        self._columns = columns
        self._held |= {"line": 0, "instr": 0}

    def read(self, section: Section) -> None:
        """A call or a jump must be in the same section as the cost line that ends it."""
        context, text, costs = self._context(section), section.text, section.costs
        if not len(costs):
            return
        counts = text.widths.take(costs) - len(self._columns)
        text.refuse(costs, (counts < 0) | (counts > self.event_count))
        lines = self._positions(section, "line")[1:]
        lines[(lines < 0) | (lines > MAX_LINE_NUMBER)] = 0
        addresses, is_own = self._positions(section, "instr"), context.is_own.on(costs)
        key = [context.file.on(costs), lines, context.function.on(costs), addresses[1:] * is_own]

        calls, rows = section.with_their_costs(Kind.CALLS)
        self._add_calls(text, context, calls, costs[rows], [column[rows] for column in key])
        counts[rows] = 0  # A call's line has the callee's inclusive cost, which is not its own.
        rows = np.flatnonzero(counts > 0)
        self._costs.add(self._summed(text, costs.take(rows), [each.take(rows) for each in key]))

        if self._columns[0] == "instr" and is_own.any():
            jumps, rows = section.with_their_costs(Kind.JUMP)
            jumps, rows = (each.compress(is_own[rows]) for each in (jumps, rows))
            self._add_jumps(text, jumps, addresses[rows], [column[rows] for column in key])

    def trace(self) -> Trace:
        return Trace(
            self._costs.table(self.event_count),
            self._calls.table(1 + self.event_count),
            self._jumps.table(1),
            self._chained.table(1 + self.event_count),
            self._links.table(0).keys,
        )

    def _context(self, section: Section) -> _Context:
        functions, named = self.functions, np.empty(len(section.text), np.int64)
        for names, first, last in (
            (functions.objects, Kind.OBJECT, Kind.CALLEE_OBJECT),
            (functions.files, Kind.FILE, Kind.TARGET_FILE),
            (functions.symbols, Kind.FUNCTION, Kind.TARGET),
        ):
            lines = section.lines_of(first, last)
            named[lines] = names.read(section.text, lines)

        def set_by(kind: Kind) -> Setting:
            lines = section.lines_of(kind)
            return self._setting(kind, lines, named[lines])

        binary, home, symbol = map(set_by, (Kind.OBJECT, Kind.FILE, Kind.FUNCTION))
        # A function starts in its own file again, whatever the one before it had inlined.
        starts = symbol.lines
        named[starts] = homes = home.on(starts)
        moves = section.lines_of(Kind.FILE, Kind.INLINED_FILE)
        moves = np.sort(np.concatenate([moves, starts[homes != UNKNOWN]]), kind="stable")
        file = self._setting("file", moves, named[moves])
        homes = file.on(starts)
        numbers = functions.numbers(symbol.values[1:], binary.on(starts), homes)
        if self._held.get("function", -1) < 0:  # No `fn=` has come yet.
            is_unnamed = len(section.costs) > 0 and not (starts[:1] < section.costs[0]).any()
            self._held["function"] = functions.nameless() if is_unnamed else -1
        return _Context(
            binary,
            file,
            symbol,
            self._setting("function", starts, numbers),
            self._setting("is own", starts, functions.are_own(homes)),
            *map(set_by, (Kind.CALLEE_OBJECT, Kind.CALLEE_FILE, Kind.CALLEE)),
        )

    def _setting(self, name: object, lines: Column, values: Column) -> Setting:
        setting = Setting(lines, np.concatenate([[self._held.get(name, UNKNOWN)], values]))
        self._held[name] = int(setting.values[-1])
        return setting

    def _positions(self, section: Section, name: str) -> Column:
        """The one before the section, then each cost line's, which may be a step from the last."""
        if name not in self._columns:
            return np.zeros(len(section.costs) + 1, np.int64)
        steps, is_step = section.text.field(section.costs, self._columns.index(name))
        steps = np.concatenate([[self._held.get(name, 0)], steps])
        absolute = np.flatnonzero(~is_step) + 1
        # One cumulative sum resolves all relative positions, if each absolute one resets it.
        steps[absolute] -= np.add.reduceat(steps, np.concatenate([[0], absolute]))[:-1]
        positions: Column = steps.cumsum()
        self._held[name] = int(positions[-1])
        return positions

    def _add_calls(
        self, text: NumberLines, context: _Context, calls: Column, costs: Column, key: Key
    ) -> None:
        symbols = context.callee_symbol.once(calls, UNKNOWN)
        callees = self.functions.numbers(
            symbols,
            context.callee_binary.once(calls, context.binary.on(calls)),
            context.callee_file.once(calls, context.file.on(calls)),
        )
        counts, _ = text.field(calls, 1)
        text.refuse(calls, counts < 0)  # A cost may be negative, in a difference of profiles.
        self._calls.add(self._summed(text, costs, [*key, callees], counts))
        chains = self.functions.symbols.chains
        links = np.column_stack(
            [key[FUNCTION], chains(context.symbol.on(calls)), callees, chains(symbols)]
        )
        self._links.add(Table(links, links[:, :0]))
        if len(self._links) > MAX_CHAINED_CALLS:
            self._chained = _Rows(7)
        elif links[:, 1::2].any():
            chained = [*key, callees, links[:, 1], links[:, 3]]
            self._chained.add(self._summed(text, costs, chained, counts))

    def _add_jumps(self, text: NumberLines, jumps: Column, origins: Column, key: Key) -> None:
        # `jcnd=TAKEN/EXECUTED TARGET`, though the manual has the counts the other way round.
        taken = self._bounded(text.field(jumps, 1)[0])
        targets, is_step = text.field(jumps, np.maximum(text.widths[jumps] - len(self._columns), 2))
        keys = np.column_stack([*key, targets + origins * is_step])
        self._jumps.add(Table(keys, taken[:, None]).summed())

    def _summed(self, text: NumberLines, costs: Column, key: Key, *leading: Column) -> Table:
        keys, group = groups(key)
        sums = np.zeros((len(leading) + self.event_count, len(keys)), np.int64)
        columns = chain(
            ((group, values) for values in leading), text.columns(costs, len(self._columns), group)
        )
        for total, (rows, values) in zip(sums, columns, strict=False):
            np.add.at(total, rows, self._bounded(values))
        return Table(keys, sums.T)

    def _bounded(self, counts: Column) -> Column:
        self._sum += np.abs(counts).sum(dtype=np.float64)
        if self._sum > MAX_SUM:
            raise Problem(f"its counts add up to more than the limit of {MAX_SUM:,}")
        return counts


class _Rows:
    """A table that grows without being copied."""

    def __init__(self, key_width: int) -> None:
        self._keys, self._values, self._key_width = array("q"), array("q"), key_width

    def __len__(self) -> int:
        return len(self._keys) // self._key_width

    def add(self, table: Table) -> None:
        self._keys.frombytes(table.keys.tobytes())
        self._values.frombytes(table.values.tobytes())

    def table(self, width: int) -> Table:
        keys = np.frombuffer(self._keys, np.int64).reshape(-1, self._key_width)
        return Table(keys, np.frombuffer(self._values, np.int64).reshape(len(keys), width))
