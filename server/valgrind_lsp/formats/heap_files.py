"""What massif and DHAT write."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from typing import BinaryIO

import msgspec

from valgrind_lsp.formats.limits import lines_of
from valgrind_lsp.formats.text_log import parse_frame
from valgrind_lsp.model.heap import Heap, Holder, Site, Snapshot, Usage
from valgrind_lsp.model.problem import Problem
from valgrind_lsp.model.stack import Frame, Stack

MAX_TREE_DEPTH = 1000

_NODE = re.compile(r"( *)n(\d+): (\d+) ?(?:0x[0-9A-Fa-f]+: (.*))?")
_SIZES = ("time", "mem_heap_B", "mem_heap_extra_B", "mem_stacks_B")


@dataclass(frozen=True, slots=True)
class HeapFile:
    tool: str
    command: tuple[str, ...]
    heap: Heap  # No holder has its location yet.
    complete: bool


def read_massif(stream: BinaryIO) -> HeapFile:
    fields: dict[str, str] = {}
    snapshots: list[Snapshot] = []
    lines = lines_of(stream)
    complete = False
    try:
        for line in lines:
            key, _, value = line.strip().replace(": ", "=", 1).partition("=")
            fields[key] = value
            ends_a_snapshot = key == "heap_tree" and value in ("empty", "detailed", "peak")
            if ends_a_snapshot:
                time, heap, extra, stack = (int(fields[name]) for name in _SIZES)
                holders = None if value == "empty" else tuple(_holders(lines))
                snapshots.append(Snapshot(time, heap, extra, stack, holders))
            complete = ends_a_snapshot if key else complete
    except EOFError:
        complete = False
    except (KeyError, ValueError):
        raise Problem(f"snapshot {len(snapshots)} is not valid") from None
    if not snapshots:
        raise Problem("it ends before its first snapshot")
    peak, duration = max(each.heap for each in snapshots), snapshots[-1].time
    heap_profile = Heap(fields.get("time_unit", "i"), peak, (), tuple(snapshots), duration=duration)
    return HeapFile("massif", tuple(fields.get("cmd", "").split()), heap_profile, complete)


def _holders(lines: Iterator[str]) -> Iterator[Holder]:
    """A node's children are its callers, so each way down the tree is one stack."""
    frames: list[Frame] = []
    unread = 1
    while unread:
        line = next(lines, "")
        if not line.endswith(("\n", ")", "allocators.")):
            raise EOFError
        if not line.strip():
            continue
        if not (node := _NODE.match(line.rstrip())):
            raise ValueError(line)
        if (depth := len(node[1])) > MAX_TREE_DEPTH:
            raise Problem(f"a tree is deeper than the limit of {MAX_TREE_DEPTH}")
        children, size = int(node[2]), int(node[3])
        frames[max(depth - 1, 0) :] = [parse_frame(node[4])] if node[4] and depth else []
        unread += children - 1
        if size and not children:
            yield Holder(size, tuple(frames))


class _Point(msgspec.Struct):
    tb: int
    tbk: int
    fs: list[int]
    gb: int = 0
    tl: int = 0
    rb: int = 0
    wb: int = 0


class _Dhat(msgspec.Struct):
    pps: list[_Point]
    ftbl: list[str]
    mode: str = "heap"
    cmd: str = ""
    te: int = 0


def read_dhat(data: bytes) -> HeapFile:
    try:
        document = msgspec.json.decode(data.decode("utf-8-sig", "replace"), type=_Dhat)
        frames = [parse_frame(text.partition(": ")[2]) for text in document.ftbl]
        stacks: list[Stack] = [tuple(frames[index] for index in point.fs) for point in document.pps]
    except (msgspec.DecodeError, IndexError, RecursionError) as error:
        raise Problem(f"it is a cut or damaged DHAT profile: {error}") from None
    if document.mode != "heap":
        raise Problem(f"it is from DHAT's `{document.mode}` mode, which does not describe the heap")
    sites = tuple(
        Site(None, p.gb, (Holder(p.tb, stack),), Usage(p.tbk, p.tb, p.gb, p.tl, p.rb, p.wb))
        for p, stack in zip(document.pps, stacks, strict=True)
    )
    heap = Heap("i", sum(point.gb for point in document.pps), sites, duration=document.te)
    return HeapFile("dhat", tuple(document.cmd.split()), heap, complete=True)
