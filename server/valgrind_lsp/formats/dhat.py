"""What DHAT writes, and Rust's `dhat` crate."""

import re
from pathlib import Path
from typing import Annotated

import msgspec

from valgrind_lsp.formats.json_text import decoded
from valgrind_lsp.formats.text_frames import parse_frame
from valgrind_lsp.model.heap import Heap, Holder, Site, Usage
from valgrind_lsp.model.measurement import MeasuredFile
from valgrind_lsp.model.problem import Problem
from valgrind_lsp.model.stack import Frame, Stack

_Count = Annotated[int, msgspec.Meta(ge=0)]

_RUST_FRAME = re.compile(r"(.*) \(([^\0]+?):(\d{1,9}):\d+\)")
# The crate keeps only the last three parts of a path, so `src/vec/mod.rs` could be anyone's.
_RUST_LIBRARY = re.compile(r"(<([^:]+ as )?)?(alloc|core|std|dhat|hashbrown)::|__rust_|__rg_")
_RUST_LIBRARY_PATH = re.compile(r"(alloc|core|std|[\w-]+-\d+\.\d+\.\d+)/src/")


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
