"""The objects, files and functions that a cost file names, as numbers."""

import re
from array import array
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from itertools import compress, count
from pathlib import Path

import numpy as np

from valgrind_lsp.formats.number_lines import NumberLines
from valgrind_lsp.model.profile import Function
from valgrind_lsp.model.table import Column, groups

UNKNOWN = 0  # The number of `???`.

_START = rb"(?m)^\w+=(?:\((\d{1,18})\) ?)?"
_NAME = re.compile(_START + rb"(.*)")
# `f'2'g'main` is the second level of `f`, called through `g'main`. Rust's lifetimes have ticks too.
_SYMBOL = re.compile(_START + rb"((?:[^'\n]++|(?<=[<&,:( ])'|'\d+(?='|$))*+)(.*)")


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
