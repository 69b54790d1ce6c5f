"""Threads that are never joined. A detached one that still runs at exit leaves the same block."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import pairwise
from pathlib import Path

from valgrind_lsp.findings.placing import Scope
from valgrind_lsp.model.report import Error
from valgrind_lsp.model.stack import Frame
from valgrind_lsp.source.includes import without_comments
from valgrind_lsp.source.syntax import function_at

_CREATES_THREAD = re.compile(r"_*(pthread|thrd)_create")
_CALL = re.compile(r"\b(pthread|thrd)_(create|detach)\s*\(([^;]*)")


@dataclass(frozen=True, slots=True)
class _Call:
    path: Path
    lines: range
    function: str | None  # The one that it is in.
    creates: bool  # Or else it detaches.
    thread: str  # The variable that holds it, or `pthread_self`.
    has_attributes: bool
    start: str  # The function in which a new thread starts.

    def detaches(self, created: "_Call") -> bool:
        if self.thread in ("pthread_self", "thrd_current"):
            return self.function == created.start
        return (self.path, self.function, self.thread) == (
            created.path,
            created.function,
            created.thread,
        )


def thread_creator(leak: Error) -> Frame | None:
    """The caller of `pthread_create`, if the block is the C library's record of a thread."""
    if leak.kind != "Leak_PossiblyLost":
        return None
    for callee, caller in pairwise(leak.stack):
        if _creates_thread(callee) and not _creates_thread(caller):
            return caller
    return None


def is_of_a_lost_thread(leak: Error, scope: Scope) -> bool:
    """Unless some `detach` may be for it: one that is not plainly for other threads."""
    creator = thread_creator(leak)
    if scope.interrupted or not (creator and creator.path and scope.ownership.owns(creator)):
        return False
    scope.texts.read([creator.path])
    texts = {
        p: without_comments(t)
        for p, t in scope.texts.known().items()
        if "_create" in t or "_detach" in t or "DETACHED" in t
    }
    calls = [call for path, text in texts.items() for call in _calls_in(path, text)]
    creations = [call for call in calls if call.creates]
    own = [each for each in creations if each.path == creator.path and creator.line in each.lines]
    may_start_detached = not own or any(each.has_attributes for each in own)
    if may_start_detached and any("PTHREAD_CREATE_DETACHED" in text for text in texts.values()):
        return False
    for call in (each for each in calls if not each.creates):
        # A variable may be used again, for a thread that this comes too early for.
        fitting = [each for each in creations if call.detaches(each)]
        earlier = [
            e for e in fitting if e.function == call.function and e.lines[0] <= call.lines[0]
        ]
        if not fitting or not set(own).isdisjoint(earlier or fitting):
            return False
    return True


def _creates_thread(frame: Frame) -> bool:
    return bool(_CREATES_THREAD.match(frame.function or ""))


def _calls_in(path: Path, text: str) -> Iterator[_Call]:
    for call in _CALL.finditer(text):
        first = text.count("\n", 0, call.start()) + 1
        function = function_at(path, text, first)
        arguments = re.sub(r"\[[^]]*\]", "", call[3].partition("{")[0]).split(",")
        if call[2] == "detach":
            arguments = arguments[0].split(")")[:1]
        names = [next(reversed(re.findall(r"\w+", each)), "") for each in arguments]
        thread, rest = names[0], [*names[1:], "", ""]
        attributes, start = rest[:2] if call[1] == "pthread" else ("0", rest[0])
        yield _Call(
            path,
            range(first, first + call[0].partition("{")[0].count("\n") + 1),
            function.name if function else None,
            call[2] == "create",
            thread,
            attributes not in ("0", "NULL", "nullptr"),
            start,
        )
