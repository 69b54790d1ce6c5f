"""Separate the MPI library's internal errors from faults in the user's buffers."""

import re
from itertools import chain, takewhile

from valgrind_lsp.findings.noise import MPI, count
from valgrind_lsp.findings.ownership import Ownership
from valgrind_lsp.findings.placing import Scope
from valgrind_lsp.model.finding import Fault
from valgrind_lsp.model.stack import Frame, Stack

_OBJECT = re.compile(r"/(lib(mpi|mpich|open-pal|open-rte|pmix|prrte|ucp|ucs|uct|fabric|psm)|mca_)")
_FUNCTION = re.compile(r"(?i)(p?mpi[dr]?|ompi|opal|orte|pmix|mca)_")
_HOUSEKEEPING = re.compile(r"(?i)(p?mpi|ompi_mpi|ompi)_(init|finalize|abort)")


def without_mpi_noise(faults: list[Fault], scope: Scope) -> list[Fault]:
    if not any(map(_is_mpi, set(chain.from_iterable(fault.stack for fault in faults)))):
        return faults
    left_out = [fault for fault in faults if _is_noise(fault, scope.ownership)]
    count(MPI, scope, sum(fault.severity.fails_the_run for fault in left_out))
    gone = set(map(id, left_out))
    return [fault for fault in faults if id(fault) not in gone]


def _is_noise(fault: Fault, ownership: Ownership) -> bool:
    def beneath_the_user(stack: Stack) -> list[Frame]:
        return list(takewhile(lambda frame: not ownership.owns(frame), stack))

    top = beneath_the_user(fault.stack)
    others = [beneath_the_user(detail.stack) for detail in fault.related]
    if len(top) == len(fault.stack):  # One of the library's own threads, unless it uses our block.
        return all(
            len(o) == len(d.stack) or any(map(_is_mpi, o))
            for o, d in zip(others, fault.related, strict=True)
        )
    if not any(map(_is_mpi, top)):
        return False
    if any(_HOUSEKEEPING.match(frame.function or "") for frame in top):
        return True
    if fault.bytes is not None:
        return not any("alloc_mem" in (frame.function or "").lower() for frame in top)
    # Inside a call such as MPI_Send, it is the user's fault unless the memory is the library's.
    return bool(others) and all(any(map(_is_mpi, frames)) for frames in others)


def _is_mpi(frame: Frame) -> bool:
    in_library = frame.path is None or not frame.path.is_absolute()
    return bool(
        _OBJECT.search(frame.object or "") or (in_library and _FUNCTION.match(frame.function or ""))
    )
