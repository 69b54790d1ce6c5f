"""The cost files that cachegrind and callgrind write. The first is a subset of the second."""

import re
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path
from typing import BinaryIO

import numpy as np

from valgrind_lsp.formats.limits import MAX_LINE_BYTES, blocks_of
from valgrind_lsp.formats.text_parts import with_command_on_one_line
from valgrind_lsp.model.measurement import MeasuredFile
from valgrind_lsp.model.problem import Problem
from valgrind_lsp.tools.profile.cost_file.body import Body
from valgrind_lsp.tools.profile.cost_file.lines import (
    COST_LEADS,
    Kind,
    Kinds,
    NumberLines,
    Section,
    kinds_of,
)
from valgrind_lsp.tools.profile.model import Profile
from valgrind_lsp.tools.profile.table import ADDRESS, FILE, FUNCTION, LINE

MAX_EVENTS = 64

_CACHE = re.compile(r"(\w+) cache: +(\d{1,19}) B, (\d{1,19}) B, (?:(\d{1,19})-way|direct)")
_HEADER = re.compile(r"(\w+)([=:])(.*)")
_AFTER_COMMAND = rb"events: Ir\b.*\n(?:fl=|summary:)"
_THROUGH_LAST_COST = re.compile(rb"(?s:.*\n)?[%s].*\n" % re.escape(COST_LEADS))


def read_cost_file(
    stream: BinaryIO, name: str, is_own: Callable[[Path | None], bool]
) -> MeasuredFile[Profile]:
    """Addresses and jumps, which are most of a profile, are kept only for the user's functions."""
    reader, texts = _Reader(is_own), _texts(stream)
    with ThreadPoolExecutor(1) as helper:  # NumPy lets it cut the next block on another core.
        coming = helper.submit(next, texts, None)
        while (text := coming.result()) is not None:
            coming = helper.submit(next, texts, None)
            reader.take(*text)
    return reader.finish(name)


def _texts(stream: BinaryIO) -> Iterator[tuple[NumberLines, Kinds] | None]:
    first_line = 1
    blocks = with_command_on_one_line(blocks_of(stream), _AFTER_COMMAND)
    for block in _whole_calls(blocks):
        text = NumberLines(block, first_line)
        yield text, kinds_of(text)
        first_line += len(text)


def _whole_calls(blocks: Iterator[bytes]) -> Iterator[bytes]:
    """A call takes several lines, so each block is made to end with a cost line."""
    rest = b""
    for block in blocks:
        if not block.endswith(b"\n"):  # Cut, perhaps in the middle of a number.
            rest += block + b"\n" if block.startswith((b"summary:", b"totals:")) else b""
            break
        block = block.replace(b"\r\n", b"\n") if b"\r" in block else block
        if (found := _THROUGH_LAST_COST.match(block)) or len(rest) > MAX_LINE_BYTES:
            end = found.end() if found else len(block)
            yield rest + block[:end]
            rest = block[end:]
        else:
            rest += block
    yield rest


class _Reader:
    def __init__(self, is_own: Callable[[Path | None], bool]) -> None:
        self._headers: dict[str, str] = {}
        self._events: tuple[str, ...] = ()
        self._caches: dict[str, str] = {}
        self._body = Body(is_own)
        self._has_costs = self._is_closed = self._restarts_at_forks = False

    def take(self, text: NumberLines, kinds: Kinds) -> None:
        others = np.flatnonzero(kinds == Kind.OTHER.value)
        start = 0
        for line, raw in zip(others.tolist(), text.texts(others), strict=True):
            if not (words := raw.decode(errors="replace").strip()) or words[0] == "#":
                continue
            if not (header := _HEADER.match(words)):
                raise text.invalid(line)
            if header[2] == ":":
                self._take_body(Section(text, kinds, range(start, line)))
                start = line + 1
                if not self._take_header(header[1], header[3].strip()):
                    raise text.invalid(line)
        self._take_body(Section(text, kinds, range(start, len(text))))

    def _take_body(self, section: Section) -> None:
        if not section.is_empty:
            self._body.read(section)
        if len(section.costs):
            self._has_costs, self._is_closed = True, False

    def _take_header(self, key: str, value: str) -> bool:
        self._headers[key] = value
        if key == "events":
            events = tuple(value.split())
            if len(events) > MAX_EVENTS:
                raise Problem(f"it counts more events than the limit of {MAX_EVENTS}")
            if not events or self._events not in ((), events):
                return False
            self._events, self._body.event_count = events, len(events)
        elif key == "positions":
            self._body.start_positions(value.split() or ["line"])
        elif key == "desc" and (cache := _CACHE.match(value)):
            self._caches[cache[1]] = f"{cache[2]},{cache[4] or 1},{cache[3]}"
        elif key == "desc" and value == "Trigger: --dump-before=fork":
            self._restarts_at_forks = True
        # Callgrind's `summary:` is in the header, where cachegrind's closes the file.
        elif key == "totals" or (
            key == "summary" and self._has_costs and "part" not in self._headers
        ):
            self._is_closed = True
        return True

    def finish(self, name: str) -> MeasuredFile[Profile]:
        if not self._events:
            raise Problem("it ends before its `events:` line")
        functions, trace = self._body.functions, self._body.trace()
        marks = self._headers.keys() & {"version", "creator", "positions"}
        from_callgrind = bool(functions.symbols.uses_ids or marks or len(trace.calls.keys))
        costs = trace.instructions
        is_own = (costs.keys[:, ADDRESS] | functions.are_own(costs.keys[:, FILE])) != 0
        profile = Profile(
            events=self._events,
            files=tuple(functions.paths()),
            functions=functions.all(),
            lines=costs.by(FILE, LINE, FUNCTION),
            caches=self._caches,
            trace=replace(trace, instructions=costs.where(is_own)) if from_callgrind else None,
        )
        pid = re.search(r"\d{1,10}", self._headers.get("pid", name))  # Cachegrind has no header.
        return MeasuredFile(
            tool="callgrind" if from_callgrind else "cachegrind",
            command=tuple(self._headers.get("cmd", "").split()),
            measurement=profile,
            # Other producers write no closing total, so their files cannot be seen to be cut.
            complete=self._is_closed
            or (from_callgrind and "pid" not in self._headers and self._has_costs),
            pid=int(pid[0]) if pid else None,
            restarts_at_forks=self._restarts_at_forks,
        )
