"""Heap profiles: the files of massif and DHAT, and the JSON's `heap`."""

import re
from dataclasses import asdict
from pathlib import Path
from typing import Annotated

import msgspec
from msgspec import UNSET, Struct, structs

from valgrind_lsp.formats import result_schema as schema
from valgrind_lsp.formats.limits import MAX_JSON_BYTES, decoded, within
from valgrind_lsp.formats.measurements import OpenFile
from valgrind_lsp.formats.result_json import read_location, read_stack, write_location, write_stack
from valgrind_lsp.formats.text_parts import parse_frame
from valgrind_lsp.model.measurement import MeasuredFile
from valgrind_lsp.model.problem import Problem
from valgrind_lsp.model.stack import Frame, Stack
from valgrind_lsp.tools.heap.massif_file import read_massif
from valgrind_lsp.tools.heap.model import Heap, Holder, Site, Snapshot, Usage, sites_of

_Count = Annotated[int, msgspec.Meta(ge=0)]

_RUST_FRAME = re.compile(r"(.*) \(([^\0]+?):(\d{1,9}):\d+\)")
# The crate keeps only the last three parts of a path, so `src/vec/mod.rs` could be anyone's.
_RUST_LIBRARY = re.compile(r"(<([^:]+ as )?)?(alloc|core|std|dhat|hashbrown)::|__rust_|__rg_")
_RUST_LIBRARY_PATH = re.compile(r"(alloc|core|std|[\w-]+-\d+\.\d+\.\d+)/src/")

MAX_PATHS = 8  # Of one site.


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
        return read_massif(file.stream, every_tree=file.in_full)
    return None


def to_json(heap: Heap) -> dict[str, object]:
    snapshots = [
        schema.Snapshot(
            each.time,
            each.heap,
            each.extra,
            each.stack,
            UNSET if each.holders is None else [_write_site(s, 0) for s in sites_of(each.holders)],
        )
        for each in heap.snapshots
    ]
    sites = [_write_site(site, MAX_PATHS) for site in heap.sites]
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
            None
            if each.sites is UNSET
            else tuple(Holder(s.bytes, (), read_location(s)) for s in each.sites),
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


def _write_site(site: Site, most_paths: int) -> schema.Site:
    paths = [
        schema.Holder(each.bytes, write_stack(each.stack)) for each in site.holders[:most_paths]
    ]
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
