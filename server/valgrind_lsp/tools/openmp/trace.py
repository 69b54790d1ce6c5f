"""What our tracing library writes: one file a process, one record a line."""

import os
import re
from dataclasses import dataclass, field
from enum import IntEnum
from pathlib import Path

from valgrind_lsp.model.problem import Problem

MAX_THREADS = 2**16


class Kind(IntEnum):
    REGION = 1  # A whole region, as the thread that starts it sees it.
    BODY = 2  # One thread's part of it.
    BARRIER = 3
    CRITICAL = 4
    LOCK = 5
    ORDERED = 6
    TASKWAIT = 7
    TASK = 8
    SINGLE = 9  # From the start of such a block to its thread's next barrier.


@dataclass(frozen=True, slots=True, order=True)
class Place:
    binary: str
    offset: int


@dataclass(frozen=True, slots=True)
class Site:
    kind: Kind
    place: Place | None
    region: Place | None
    member: int
    depth: int
    entries: int
    nanoseconds: int
    first: int


@dataclass(slots=True)
class ProcessTrace:
    rank: int | None
    began: int = 0  # Wall-clock time; all other times count from here.
    duration: int = 0
    sites: list[Site] = field(default_factory=list)
    threads: list[list[tuple[Site, int, int]]] = field(default_factory=list)
    is_cut: bool = False


def read_trace(path: Path) -> ProcessTrace:
    rank = re.search(r"rank(\d+)", path.name)
    trace = ProcessTrace(int(rank[1]) if rank else None)
    lines = list(enumerate(os.fsdecode(path.read_bytes()).split("\n")[:-1], start=1))
    places: dict[int, Place] = {}
    slots: dict[int, Site] = {}
    # A place may come after the sites that name it.
    for number, line in sorted(lines, key=lambda each: not each[1].startswith("place ")):
        try:
            _take(line, trace, places, slots)
        except (ValueError, LookupError):
            raise Problem(
                f"Line {number} of the OpenMP trace is not valid. The program may have written "
                "over the tracing library's memory; check it with memcheck."
            ) from None
    return trace


def _take(line: str, trace: ProcessTrace, places: dict[int, Place], slots: dict[int, Site]) -> None:
    name, _, rest = line.partition(" ")
    numbers = map(_number, rest.split(" "))
    match name:
        case "place":
            at, offset, binary = rest.split(" ", 2)
            places[_number(at)] = Place(binary, _number(offset))
        case "run":
            trace.began, trace.duration = numbers
        case "thread":
            trace.threads.append([])
            trace.is_cut |= bool(next(numbers))
        case "site":
            slot, kind, address, region, member, depth, entries, time, first = numbers
            if not 0 <= member < MAX_THREADS:
                raise ValueError(member)
            where = places.get(address), places.get(region)
            slots[slot] = Site(Kind(kind), *where, member, depth, entries, time, first)
            trace.sites.append(slots[slot])
        case "span":
            slot, start, end = numbers
            trace.threads[-1].append((slots[slot], start, end))


def _number(digits: str) -> int:
    if abs(number := int(digits)) >= 2**64:
        raise ValueError(digits)
    return number
