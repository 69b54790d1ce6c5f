"""What DHAT writes."""

from typing import Annotated

import msgspec

from valgrind_lsp.formats.json_text import decoded
from valgrind_lsp.formats.text_frames import parse_frame
from valgrind_lsp.model.heap import Heap, Holder, Site, Usage
from valgrind_lsp.model.measurement import MeasuredFile
from valgrind_lsp.model.problem import Problem
from valgrind_lsp.model.stack import Stack

_Count = Annotated[int, msgspec.Meta(ge=0)]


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


def read_dhat(data: bytes) -> MeasuredFile[Heap]:
    try:
        document = decoded(data, _Dhat, errors="replace")
        frames = [parse_frame(text.partition(": ")[2]) for text in document.ftbl]
        stacks: list[Stack] = [tuple(frames[index] for index in point.fs) for point in document.pps]
    except (msgspec.DecodeError, IndexError) as error:
        raise Problem(f"it is a cut or damaged DHAT profile: {error}") from None
    if document.mode != "heap":
        raise Problem(f"it is from DHAT's `{document.mode}` mode, which does not describe the heap")
    sites = tuple(
        Site(None, p.gb, (Holder(p.tb, stack),), Usage(p.tbk, p.tb, p.gb, p.tl, p.rb, p.wb))
        for p, stack in zip(document.pps, stacks, strict=True)
    )
    heap = Heap("i", sum(point.gb for point in document.pps), sites, duration=document.te)
    return MeasuredFile("dhat", tuple(document.cmd.split()), heap, complete=True)
