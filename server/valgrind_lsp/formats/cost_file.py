"""The cost files that cachegrind and callgrind write. The first is a subset of the second."""

import re
from array import array
from dataclasses import dataclass
from pathlib import Path
from typing import BinaryIO

import numpy as np

from valgrind_lsp.formats.limits import lines_of
from valgrind_lsp.model.problem import Problem
from valgrind_lsp.model.profile import Function, Profile, Trace
from valgrind_lsp.model.table import FILE, FUNCTION, LINE, Table

MAX_EVENTS = 64

_CACHE = re.compile(r"(\w+) cache: +(\d+) B, (\d+) B, (?:(\d+)-way|direct)")
_NAME = re.compile(r"(?:\((\d+)\) ?)?(.*)")
_KEY = re.compile(r"(\w+)([=:])(.*)")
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
        if line[-1:] != "\n" and not line.startswith(("summary:", "totals:")):
            break  # Cut, perhaps in the middle of a number.
        try:
            reader.take(line)
        except (ValueError, OverflowError, LookupError):
            raise Problem(f"line {line_number} is not valid: {line.strip()[:80]}") from None
    return reader.finish(name)


class _Rows:
    def __init__(self, key_width: int) -> None:
        self.keys, self.values, self._key_width = array("q"), array("q"), key_width

    def table(self, width: int) -> Table:
        keys = np.frombuffer(self.keys, np.int64).reshape(-1, self._key_width)
        return Table(keys, np.frombuffer(self.values, np.int64).reshape(-1, width))


class _Reader:
    def __init__(self) -> None:
        self._headers: dict[str, str] = {}
        self._events: tuple[str, ...] = ()
        self._caches: dict[str, str] = {}
        self._names: dict[tuple[str, str], str] = {}
        self._files: dict[str, int] = {_UNKNOWN: 0}
        self._functions: dict[tuple[str, str, str], int] = {}
        self._costs, self._calls, self._jumps = _Rows(4), _Rows(5), _Rows(5)
        self._object = self._function_file = self._file = _UNKNOWN
        self._function: int | None = None
        self._callee: dict[str, str] = {}  # What `cob=`, `cfi=` and `cfn=` say of the next call.
        self._columns = ["line"]
        self._position = {"line": 0, "instr": 0}
        self._call: tuple[int, int] | None = None  # Callee and count; its cost line comes next.
        self._jump: tuple[int, int] | None = None  # Target and count; its position comes next.
        self._closed = False

    def take(self, line: str) -> None:
        if line[0] in "0123456789+-*":
            self._take_cost(line.split())
        elif (text := line.strip()) and text[0] != "#":
            key, separator, value = _KEY.findall(text)[0]
            if separator == ":":
                self._take_header(key, value.strip())
            elif key in _NAME_TABLES:
                self._take_name(key, value)
            elif key == "calls":
                self._take_call(int(value.split()[0]))
            elif key in ("jump", "jcnd") and self._columns[0] == "instr":
                # `jcnd=TAKEN/EXECUTED`, though the manual has them the other way round.
                counts, target = value.split()[:2]
                self._jump = _moved(self._position["instr"], target), int(counts.partition("/")[0])

    def _take_header(self, key: str, value: str) -> None:
        self._headers[key] = value
        if key == "events":
            events = tuple(value.split())
            if self._events not in ((), events) or not 0 < len(events) <= MAX_EVENTS:
                raise ValueError(events)
            self._events = events
        elif key == "positions":
            self._columns = value.split() or ["line"]
            self._position = dict.fromkeys(("line", "instr", *self._columns), 0)
        elif key == "desc" and (cache := _CACHE.match(value)):
            self._caches[cache[1]] = f"{cache[2]},{cache[4] or 1},{cache[3]}"
        # Callgrind's `summary:` is in the header, where cachegrind's closes the file.
        elif key == "totals" or (
            key == "summary" and self._costs.keys and "part" not in self._headers
        ):
            self._closed = True

    def _take_name(self, key: str, value: str) -> None:
        identifier, name = _NAME.findall(value)[0]
        if identifier and name:
            self._names[_NAME_TABLES[key], identifier] = name
        elif identifier:
            name = self._names.get(
                (_NAME_TABLES[key], identifier), _UNKNOWN
            )  # As old writers leave it.
        match key:
            case "ob":
                self._object = name
            case "fl":
                self._function_file = self._file = name
            case "fi" | "fe":
                self._file = name
            case "fn":
                self._file = self._function_file if self._function_file != _UNKNOWN else self._file
                self._function = self._function_id(name, self._object, self._file)
            case "cob" | "cfi" | "cfl" | "cfn":
                self._callee[_NAME_TABLES[key]] = name

    def _take_call(self, count: int) -> None:
        callee, self._callee = self._callee, {}
        name = callee.get("functions", _UNKNOWN)
        binary, file = callee.get("objects", self._object), callee.get("files", self._file)
        self._call = self._function_id(name, binary, file), count

    def _take_cost(self, fields: list[str]) -> None:
        position = self._position
        for column, field in zip(self._columns, fields, strict=False):
            position[column] = _moved(position[column], field)
        counts = [0 if field == "." else int(field) for field in fields[len(self._columns) :]]
        if (missing := len(self._events) - len(counts)) < 0:
            raise ValueError(counts)
        if self._function is None:
            self._function = self._function_id(_UNKNOWN, self._object, self._file)
        file = self._files.setdefault(self._file, len(self._files))
        key = (file, position["line"], self._function, position["instr"])
        self._closed = False
        if self._call:  # The callee's inclusive cost, which is not this line's own.
            self._calls.keys.extend((*key, self._call[0]))
            self._calls.values.extend([self._call[1], *counts] + [0] * missing)
        elif self._jump:
            self._jumps.keys.extend((*key, self._jump[0]))
            self._jumps.values.append(self._jump[1])
        if not self._call and counts:
            self._costs.keys.extend(key)
            self._costs.values.extend(counts + [0] * missing)
        self._call = self._jump = None

    def _function_id(self, name: str, binary: str, file: str) -> int:
        return self._functions.setdefault((name, binary, file), len(self._functions))

    def finish(self, name: str) -> CostFile:
        if not (width := len(self._events)):
            raise Problem("it ends before its `events:` line")
        marks = self._headers.keys() & {"version", "creator", "positions"}
        from_callgrind = bool(self._names or marks or self._calls.keys)
        costs = self._costs.table(width)
        profile = Profile(
            events=self._events,
            files=tuple(map(_path, self._files)),
            functions=tuple(
                Function(name, None if binary == _UNKNOWN else binary, _path(file))
                for name, binary, file in self._functions
            ),
            lines=costs.by(FILE, LINE, FUNCTION),
            caches=self._caches,
            trace=Trace(costs, self._calls.table(1 + width), self._jumps.table(1))
            if from_callgrind
            else None,
        )
        pid = re.search(r"\d{1,10}", self._headers.get("pid", name))  # Cachegrind has no header.
        return CostFile(
            tool="callgrind" if from_callgrind else "cachegrind",
            command=tuple(self._headers.get("cmd", "").split()),
            profile=profile.normalised(),
            # Other producers write no closing total, so their files cannot be seen to be cut.
            complete=self._closed
            or (from_callgrind and "pid" not in self._headers and bool(self._costs.keys)),
            pid=int(pid[0]) if pid else None,
        )


def _moved(position: int, field: str) -> int:
    if field == "*":
        return position
    number = int(field, 16 if "x" in field else 10)
    return position + number if field[0] in "+-" else number & (2**63 - 1)


def _path(name: str) -> Path | None:
    return None if name in (_UNKNOWN, "") else Path(name.replace("\0", ""))
