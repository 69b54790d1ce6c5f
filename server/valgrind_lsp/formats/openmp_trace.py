"""What our tracing library writes: one file a process, one record a line."""

import os
import re
from dataclasses import dataclass, field
from enum import IntEnum
from pathlib import Path


class Kind(IntEnum):
    REGION = 1  # A whole region, as the thread that starts it sees it.
    BODY = 2  # One thread's part of it.
    BARRIER = 3
    CRITICAL = 4
    LOCK = 5
    ORDERED = 6
    TASKWAIT = 7
    TASK = 8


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
    began: int = 0  # By the calendar; all other times count from here.
    duration: int = 0
    sites: list[Site] = field(default_factory=list)
    threads: list[list[tuple[Site, int, int]]] = field(default_factory=list)
    is_cut: bool = False


def read_trace(path: Path) -> ProcessTrace:
    rank = re.search(r"rank(\d+)", path.name)
    trace = ProcessTrace(int(rank[1]) if rank else None)
    records = [
        line.split(" ", 3 if line.startswith("place") else -1)
        for line in os.fsdecode(path.read_bytes()).split("\n")[:-1]
    ]
    places = {int(r[1]): Place(r[3], int(r[2])) for r in records if r[0] == "place"}
    slots: dict[int, Site] = {}
    for name, *fields in (
        record for record in records if record[0] in ("run", "thread", "site", "span")
    ):
        numbers = list(map(int, fields))
        match name:
            case "run":
                trace.began, trace.duration = numbers
            case "thread":
                trace.threads.append([])
                trace.is_cut |= bool(numbers[0])
            case "site":
                slot, kind, address, region, *rest = numbers
                slots[slot] = Site(Kind(kind), places.get(address), places.get(region), *rest)
                trace.sites.append(slots[slot])
            case "span":
                trace.threads[-1].append((slots[numbers[0]], numbers[1], numbers[2]))
    return trace
