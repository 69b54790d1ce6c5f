"""The cost files that cachegrind and callgrind write. The first is a subset of the second."""

import re
from array import array
from dataclasses import dataclass
from pathlib import Path
from typing import BinaryIO

import numpy as np

from valgrind_lsp.formats.limits import lines_of
from valgrind_lsp.model.problem import Problem
from valgrind_lsp.model.profile import Function, Profile

MAX_EVENTS = 64

_CACHE = re.compile(r"(\w+) cache: +(\d+) B, (\d+) B, (?:(\d+)-way|direct)")
_NAME = re.compile(r"(?:\((\d+)\) ?)?(.*)")
_NAME_TABLES = {
    **dict.fromkeys(("ob", "cob"), "objects"),
    **dict.fromkeys(("fl", "fi", "fe", "cfi", "cfl", "jfi"), "files"),
    **dict.fromkeys(("fn", "cfn", "jfn"), "functions"),
}
_UNKNOWN = "???"


@dataclass(frozen=True, slots=True)
class CostFile:
    tool: str
    command: tuple[str, ...]
    profile: Profile
    complete: bool
    pid: int | None
    rank: int | None = None


def read_cost_file(stream: BinaryIO, name: str) -> CostFile:
    reader = _Reader()
    for line_number, line in enumerate(lines_of(stream), start=1):
        if not line.endswith("\n") and not line.startswith(("summary:", "totals:")):
            break  # Cut, perhaps in the middle of a number.
        try:
            reader.take(line.strip())
        except (ValueError, OverflowError, KeyError, IndexError):
            raise Problem(f"line {line_number} is not valid: {line.strip()[:80]}") from None
    return reader.finish(name)


class _Reader:
    def __init__(self) -> None:
        self._headers: dict[str, str] = {}
        self._events: tuple[str, ...] = ()
        self._caches: dict[str, str] = {}
        self._names: dict[tuple[str, str], str] = {}
        self._files: dict[str, int] = {}
        self._functions: dict[tuple[str, str, str], int] = {}
        self._places = array("q")
        self._costs = array("q")
        self._object = self._function_file = self._file = _UNKNOWN
        self._function_key = (_UNKNOWN, _UNKNOWN, _UNKNOWN)
        self._positions = [0]
        self._line_column: int | None = 0
        self._in_call = False
        self._closed = False

    def take(self, line: str) -> None:
        if not line or line[0] == "#":
            return
        if line[0] in "0123456789+-*":
            self._take_cost(line.split())
            return
        key, separator, value = re.split(r"([=:])", line, maxsplit=1)
        if separator == ":":
            self._take_header(key, value.strip())
        elif key in _NAME_TABLES:
            self._take_name(key, value)
        elif key == "calls":
            self._in_call = True

    def _take_header(self, key: str, value: str) -> None:
        self._headers[key] = value
        if key == "events":
            events = tuple(value.split())
            if self._events not in ((), events) or not 0 < len(events) <= MAX_EVENTS:
                raise ValueError(events)
            self._events = events
        elif key == "positions":
            names = value.split()
            self._positions = [0] * len(names)
            self._line_column = names.index("line") if "line" in names else None
        elif key == "desc" and (cache := _CACHE.match(value)):
            self._caches[cache[1]] = f"{cache[2]},{cache[4] or 1},{cache[3]}"
        # Callgrind's `summary:` is in the header, where cachegrind's closes the file.
        elif key == "totals" or (key == "summary" and self._places):
            self._closed = True

    def _take_name(self, key: str, value: str) -> None:
        identifier, name = _NAME.findall(value)[0]
        if identifier and name:
            self._names[_NAME_TABLES[key], identifier] = name
        elif identifier:
            name = self._names[_NAME_TABLES[key], identifier]
        match key:
            case "ob":
                self._object = name
            case "fl":
                self._function_file = self._file = name
            case "fi" | "fe":
                self._file = name
            case "fn":
                self._file = self._function_file if self._function_file != _UNKNOWN else self._file
                self._function_key = (name, self._object, self._file)

    def _take_cost(self, fields: list[str]) -> None:
        for column, position in enumerate(fields[: len(self._positions)]):
            if position[0] in "+-":
                self._positions[column] += int(position, 16 if "x" in position else 10)
            elif position != "*":
                self._positions[column] = int(position, 16 if "x" in position else 10)
        self._closed = False
        if self._in_call:  # The callee's inclusive cost, which is not this line's own.
            self._in_call = False
            return
        counts = [0 if field == "." else int(field) for field in fields[len(self._positions) :]]
        if len(counts) > len(self._events):
            raise ValueError(counts)
        self._costs.extend(counts + [0] * (len(self._events) - len(counts)))
        self._places.extend(
            (
                self._files.setdefault(self._file, len(self._files)),
                0 if self._line_column is None else self._positions[self._line_column],
                self._functions.setdefault(self._function_key, len(self._functions)),
            )
        )

    def finish(self, name: str) -> CostFile:
        if not self._events:
            raise Problem("it ends before its `events:` line")
        profile = Profile(
            events=self._events,
            files=tuple(map(_path, self._files)),
            functions=tuple(
                Function(name, None if binary == _UNKNOWN else binary, _path(file))
                for name, binary, file in self._functions
            ),
            places=np.frombuffer(self._places, np.int64).reshape(-1, 3),
            costs=np.frombuffer(self._costs, np.int64).reshape(-1, len(self._events)),
            caches=self._caches,
        )
        from_callgrind = self._names or self._headers.keys() & {"version", "creator", "positions"}
        pid = re.search(r"\d{1,10}", self._headers.get("pid", name))  # Cachegrind has no header.
        return CostFile(
            tool="callgrind" if from_callgrind else "cachegrind",
            command=tuple(self._headers.get("cmd", "").split()),
            profile=profile.normalised(),
            complete=self._closed,
            pid=int(pid[0]) if pid else None,
        )


def _path(name: str) -> Path | None:
    return None if name in (_UNKNOWN, "") else Path(name.replace("\0", ""))
