"""Heap profiles: the files of massif and DHAT, and the JSON's `heap`."""

import io
import re
from collections.abc import Iterator, Sequence
from dataclasses import asdict, replace
from pathlib import Path
from typing import Annotated, BinaryIO

import msgspec
from msgspec import UNSET, Struct, structs

from valgrind_lsp.formats import result_schema as schema
from valgrind_lsp.formats.limits import MAX_JSON_BYTES, blocks_of, decoded, within
from valgrind_lsp.formats.measurements import OpenFile
from valgrind_lsp.formats.result_json import read_location, read_stack, write_location, write_stack
from valgrind_lsp.formats.text_parts import parse_frame, with_command_on_one_line
from valgrind_lsp.model.measurement import MeasuredFile
from valgrind_lsp.model.notes import SnapshotsNotRead
from valgrind_lsp.model.problem import Problem
from valgrind_lsp.model.stack import Frame, Stack
from valgrind_lsp.tools.heap.model import Heap, Holder, Site, Snapshot, Usage, sites_of

MAX_TREE_DEPTH = 1000
MAX_SNAPSHOT_BYTES = 64 * 1024**2
SAMPLE_BYTES = 1024**2  # How much of the trees to parse for a summary.

_NODE = re.compile(r"( *)n(\d{1,9}): (\d{1,19}) ?(?:0x[0-9A-Fa-f]+: (.*))?")
_FIELD = re.compile(r"(?m)^(\w+)(?:=|: )(.*\S)")
_TREE = re.compile(rb"heap_tree=(empty|detailed|peak)")
_AFTER_COMMAND = rb"time_unit: .*\n#-"
_SIZES = ("time", "mem_heap_B", "mem_heap_extra_B", "mem_stacks_B")
_Count = Annotated[int, msgspec.Meta(ge=0)]

_RUST_FRAME = re.compile(r"(.*) \(([^\0]+?):(\d{1,9}):\d+\)")
# The crate keeps only the last three parts of a path, so `src/vec/mod.rs` could be anyone's.
_RUST_LIBRARY = re.compile(r"(<([^:]+ as )?)?(alloc|core|std|dhat|hashbrown)::|__rust_|__rg_")
_RUST_LIBRARY_PATH = re.compile(r"(alloc|core|std|[\w-]+-\d+\.\d+\.\d+)/src/")

MAX_PATHS = 8  # Of one site.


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


class _Point(msgspec.Struct):
    tb: _Count
    tbk: _Count
    fs: list[_Count]
    gb: _Count = 0
    tl: _Count = 0
    rb: _Count = 0
    wb: _Count = 0


class _Dhat(msgspec.Struct):
    pps: list[_Point]
    ftbl: list[str]
    mode: str = "heap"
    cmd: str = ""
    te: _Count = 0
    tu: str = "instrs"
    bkacc: bool = True


def read_dhat(data: bytes) -> MeasuredFile[Heap]:
    try:
        document = decoded(data, _Dhat, errors="replace")
        parse = _rust_frame if document.mode == "rust-heap" else parse_frame
        frames = [parse(text.partition(": ")[2]) for text in document.ftbl]
        stacks: list[Stack] = [tuple(frames[index] for index in point.fs) for point in document.pps]
    except (msgspec.DecodeError, IndexError) as error:
        raise Problem(f"it is a cut or damaged DHAT profile: {error}") from None
    if document.mode not in ("heap", "rust-heap"):
        raise Problem(f"it is from DHAT's `{document.mode}` mode, which does not describe the heap")
    sites = tuple(
        Site(None, p.gb, (Holder(p.tb, stack),), Usage(p.tbk, p.tb, p.gb, p.tl, p.rb, p.wb))
        for p, stack in zip(document.pps, stacks, strict=True)
    )
    heap = Heap(
        "i" if document.tu == "instrs" else document.tu,
        sum(point.gb for point in document.pps),
        sites,
        duration=document.te,
        counts_accesses=document.bkacc,
    )
    return MeasuredFile("dhat", tuple(document.cmd.split()), heap, complete=True)


def _rust_frame(text: str) -> Frame:
    """Split `NAME (FILE:LINE:COLUMN)`."""
    if not (parts := _RUST_FRAME.fullmatch(text)):
        return parse_frame(text)
    name, path, line = parts.groups()
    function = None if name == "???" else name
    if path == "???" or _RUST_LIBRARY.match(name) or _RUST_LIBRARY_PATH.match(path):
        return Frame(function)
    return Frame(function, path=Path(path), line=int(line))


class _Sections(Struct):
    heap: schema.Heap


def read(file: OpenFile) -> MeasuredFile[Heap] | None:
    if file.head.startswith("{") and '"dhatFileVersion"' in file.head:
        within(file.size, MAX_JSON_BYTES, "for JSON, it")
        return read_dhat(file.stream.read())
    # Another tool's file may have such a line among the program's arguments.
    if re.search(
        r"^time_unit: .*\s*(?:^#|^snapshot=\d+\s+(?:#|time=)|\Z)", file.head, re.MULTILINE
    ):
        pid = re.search(r"\d{1,10}", file.name)
        return replace(read_massif(file.stream, every_tree=file.in_full), pid=pid and int(pid[0]))
    return None


def to_json(heap: Heap) -> dict[str, object]:
    snapshots = [
        schema.Snapshot(
            each.time,
            each.heap,
            each.extra,
            each.stack,
            UNSET if each.holders is None else _write_sites(each.holders, heap),
        )
        for each in heap.snapshots
    ]
    sites = [_write_site(site, site.holders[:MAX_PATHS]) for site in heap.sites]
    for written, site in zip(sites, heap.sites, strict=True):
        if site.location and site.location in heap.line_keys:
            written.key = heap.line_keys[site.location]
    section = schema.Heap(
        heap.time_unit,
        heap.peak,
        snapshots,
        sites,
        heap.shown,
        heap.duration,
        UNSET if heap.counts_accesses else False,
    )
    return {"heap": section}


def from_json(result: bytes) -> Heap:
    document = decoded(result, _Sections).heap
    snapshots = tuple(
        Snapshot(
            each.time,
            each.heap,
            each.extra,
            each.stack,
            None if each.sites is UNSET else tuple(map(_read_holder, each.sites)),
        )
        for each in document.snapshots
    )
    if document.shown is not None and document.shown >= len(snapshots):
        raise IndexError("`shown` names no snapshot")
    sites = tuple(map(_read_site, document.sites))
    return Heap(
        document.time_unit,
        document.peak,
        sites,
        snapshots,
        document.shown,
        document.duration,
        counts_accesses=document.counts_accesses is not False,
        line_keys={at: s.key for s in document.sites if s.key and (at := read_location(s))},
    )


def _write_sites(holders: tuple[Holder, ...], heap: Heap) -> list[schema.Site]:
    """A snapshot's have no callers. One that is not on a line of the user's keeps its function."""

    def paths(site: Site) -> list[Holder]:
        is_named = site.frame and site.location not in heap.line_keys
        return [Holder(site.bytes, (site.frame,))] if site.frame and is_named else []

    return [_write_site(site, paths(site)) for site in sites_of(holders)]


def _read_holder(site: schema.Site) -> Holder:
    return Holder(
        site.bytes, read_stack(site.paths[0].stack) if site.paths else (), read_location(site)
    )


def _write_site(site: Site, holders: Sequence[Holder]) -> schema.Site:
    paths = [schema.Holder(each.bytes, write_stack(each.stack)) for each in holders]
    usage = schema.Usage(**asdict(site.usage)) if site.usage else UNSET
    return schema.Site(
        bytes=site.bytes, paths=paths or UNSET, usage=usage, **write_location(site.location)
    )


def _read_site(site: schema.Site) -> Site:
    location = read_location(site)
    holders = tuple(
        Holder(each.bytes, read_stack(each.stack), location) for each in site.paths or ()
    )
    usage = None if site.usage is UNSET else Usage(**structs.asdict(site.usage))
    return Site(location, site.bytes, holders, usage)
