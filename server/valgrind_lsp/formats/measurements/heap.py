"""Heap profiles: the files of massif and DHAT, and the JSON's `heap`."""

import re
from dataclasses import asdict

from msgspec import UNSET, Struct, structs

from valgrind_lsp.formats import result_schema as schema
from valgrind_lsp.formats.dhat import read_dhat
from valgrind_lsp.formats.json_text import decoded
from valgrind_lsp.formats.limits import MAX_JSON_BYTES, within
from valgrind_lsp.formats.massif import read_massif
from valgrind_lsp.formats.measurements import OpenFile
from valgrind_lsp.formats.places_json import read_location, read_stack, write_location, write_stack
from valgrind_lsp.model.heap import Heap, Holder, Site, Snapshot, Usage, sites_of
from valgrind_lsp.model.measurement import MeasuredFile

MAX_PATHS = 8  # Of one site.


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
