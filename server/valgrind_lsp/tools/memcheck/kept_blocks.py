"""Whose fault is a block that a library allocated, and still points to at exit?"""

import re
from itertools import pairwise, takewhile
from pathlib import Path

from valgrind_lsp.analysis.ownership import is_library_frame
from valgrind_lsp.analysis.scope import Scope
from valgrind_lsp.model.report import Error
from valgrind_lsp.model.stack import Frame

POSSIBLE, REACHABLE = "Leak_PossiblyLost", "Leak_StillReachable"

_CREATES_THREAD = re.compile(r"_*(pthread|thrd)_create")
_DETACHES = re.compile(r"(pthread|thrd)_detach\s*\(|PTHREAD_CREATE_DETACHED")
_LIBRARY = re.compile(r"(lib[^/]*?)(-[\d.]+)?\.so[\d.]*")
# What these allocate, they allocate for their caller: `strdup`, a string, an array, an object.
_ALLOCATES_FOR_CALLER = re.compile(r"lib(c|stdc\+\+|c\+\+\w*|gfortran|gomp|omp|std|python.*)")


def thread_creator(leak: Error) -> Frame | None:
    """The caller of `pthread_create`, if the block is the C library's record of a thread."""
    if leak.kind != POSSIBLE:
        return None
    for callee, caller in pairwise(leak.stack):
        if _creates_thread(callee) and not _creates_thread(caller):
            return caller
    return None


def is_of_a_lost_thread(leak: Error, scope: Scope) -> bool:
    creator = thread_creator(leak)
    if scope.interrupted or not (creator and creator.path and scope.ownership.owns(creator)):
        return False
    # A detached thread that still runs at exit leaves the same block.
    scope.texts.read([creator.path])
    return not any(map(_DETACHES.search, scope.texts.known().values()))


def keeping_library(leak: Error, scope: Scope) -> str | None:
    """The system's library that allocated the block and never lost it, such as `libreadline`."""
    if scope.foreign or leak.kind not in (POSSIBLE, REACHABLE):
        return None
    for frame in takewhile(is_library_frame, leak.stack):
        named = _LIBRARY.fullmatch(Path(frame.object or "").name)
        if named and not _ALLOCATES_FOR_CALLER.fullmatch(named[1]):
            return named[1]
    return None


def _creates_thread(frame: Frame) -> bool:
    return bool(_CREATES_THREAD.match(frame.function or ""))
