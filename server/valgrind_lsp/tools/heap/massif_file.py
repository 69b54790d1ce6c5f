"""What massif writes: snapshots, some of which end in a tree of call paths."""

import io
import re
from collections.abc import Iterator
from dataclasses import replace
from typing import BinaryIO

from valgrind_lsp.formats.limits import blocks_of, within
from valgrind_lsp.formats.text_parts import parse_frame, with_command_on_one_line
from valgrind_lsp.model.measurement import MeasuredFile
from valgrind_lsp.model.notes import SnapshotsNotRead
from valgrind_lsp.model.problem import Problem
from valgrind_lsp.model.stack import Frame
from valgrind_lsp.tools.heap.model import Heap, Holder, Snapshot

MAX_TREE_DEPTH = 1000
MAX_SNAPSHOT_BYTES = 64 * 1024**2
SAMPLE_BYTES = 1024**2  # How much of the trees to parse for a summary.

_NODE = re.compile(r"( *)n(\d{1,9}): (\d{1,19}) ?(?:0x[0-9A-Fa-f]+: (.*))?")
_FIELD = re.compile(r"(?m)^(\w+)(?:=|: )(.*\S)")
_TREE = re.compile(rb"heap_tree=(empty|detailed|peak)")
_AFTER_COMMAND = rb"time_unit: .*\n#-"
_SIZES = ("time", "mem_heap_B", "mem_heap_extra_B", "mem_stacks_B")


def read_massif(stream: BinaryIO, *, every_tree: bool) -> MeasuredFile[Heap]:
    """Trees are nearly all of the work, and a summary needs only the peak's and a sample."""
    records = _records(stream)
    header = _fields(next(records))
    snapshots: list[Snapshot] = []
    trees, is_complete = _Trees(every_tree), False
    try:
        for record in records:
            start = _TREE.search(record)
            # A rule after the tree opens another snapshot.
            is_complete = start is not None and record.rfind(b"\n#", start.end()) < 0
            if start:
                fields = _fields(record[: start.start()])
                time, size, extra, stack = (_size(fields[name]) for name in _SIZES)
                snapshots.append(Snapshot(time, size, extra, stack))
                if start[1] != b"empty":
                    trees.add(len(snapshots) - 1, size, record[start.end() :])
    except (KeyError, ValueError):
        raise Problem(f"snapshot {len(snapshots)} is not valid") from None
    for index, tree in (kept := trees.kept()).items():
        try:
            snapshots[index] = replace(snapshots[index], holders=tuple(_holders(tree, index)))
        except EOFError:
            if index < len(snapshots) - 1:
                raise Problem(f"snapshot {index} is not valid") from None
            is_complete = False
            snapshots.pop()
    if not snapshots:
        raise Problem("it ends before its first snapshot")
    peak, duration = max(each.heap for each in snapshots), snapshots[-1].time
    heap = Heap(header.get("time_unit", "i"), peak, (), tuple(snapshots), duration=duration)
    command = tuple(header.get("cmd", "").split())
    notes = (SnapshotsNotRead(trees.count - len(kept)),) if trees.count > len(kept) else ()
    return MeasuredFile("massif", command, heap, is_complete, notes=notes)


class _Trees:
    """A sample of trees: the largest, the last, and every Nth, where N doubles as it fills."""

    def __init__(self, keeps_all: bool) -> None:
        self._keeps_all = keeps_all
        self._sample: list[tuple[int, bytes]] = []
        self._largest: list[tuple[int, bytes]] = []
        self._last: list[tuple[int, bytes]] = []
        self._most, self._last_heap, self._stride, self.count = -1, -1, 1, 0

    def add(self, index: int, heap: int, tree: bytes) -> None:
        if self._last_heap > self._most:
            self._most, self._largest = self._last_heap, self._last
        self._last_heap, self._last = heap, [(index, tree)]
        if self.count % self._stride == 0:
            self._sample.append((index, tree))
            if not self._keeps_all and sum(len(each) for _, each in self._sample) > SAMPLE_BYTES:
                self._sample, self._stride = self._sample[::2], 2 * self._stride
        self.count += 1

    def kept(self) -> dict[int, bytes]:
        return dict(sorted([*self._sample, *self._largest, *self._last]))


def _records(stream: BinaryIO) -> Iterator[bytes]:
    """The header, and then each snapshot."""
    record = bytearray()
    for block in with_command_on_one_line(blocks_of(stream), _AFTER_COMMAND):
        first, *others = (b"\n" + block).split(b"\nsnapshot=")
        record += first[1:] + (b"\n" if others else b"")
        within(len(record), MAX_SNAPSHOT_BYTES, "a snapshot")
        if others:
            yield bytes(record)
            yield from (each + b"\n" for each in others[:-1])
            record[:] = others[-1]
    yield bytes(record)


def _fields(text: bytes) -> dict[str, str]:
    return dict(_FIELD.findall(text.decode(errors="replace")))


def _size(digits: str) -> int:
    if not 0 <= (size := int(digits)) < 2**63:
        raise ValueError(digits)
    return size


def _holders(tree: bytes, index: int) -> Iterator[Holder]:
    """A node's children are its callers, so each way down the tree is one stack."""
    frames: list[Frame] = []
    unread = 1
    for line in filter(str.strip, io.StringIO(tree.decode(errors="replace"), newline="\n")):
        if not line.endswith(("\n", ")", "allocators.")):
            break
        if not (node := _NODE.match(line.rstrip())):
            raise Problem(f"snapshot {index} is not valid")
        indent, children, size, frame = node.groups()
        if (depth := len(indent)) > MAX_TREE_DEPTH:
            raise Problem(f"a tree is deeper than the limit of {MAX_TREE_DEPTH}")
        frames[max(depth - 1, 0) :] = [parse_frame(frame)] if frame and depth else []
        if children == "0" and size != "0":
            yield Holder(int(size), tuple(frames))
        if not (unread := unread + int(children) - 1):
            return
    raise EOFError
