"""Lines whose memory is still in reach, but grows between checks of a running program."""

import re
from collections import defaultdict, deque
from collections.abc import Iterator, Mapping, Sequence
from itertools import pairwise, takewhile

from valgrind_lsp.findings.placing import Scope
from valgrind_lsp.findings.wrappers import frames_to_skip
from valgrind_lsp.model.finding import AMOUNT, GROWTH, Fault, Focus, Severity, Shape
from valgrind_lsp.model.report import Detail, Error, Leak
from valgrind_lsp.model.stack import Location, Stack
from valgrind_lsp.model.words import counted
from valgrind_lsp.tools.memcheck.leaks import POSSIBLE, REACHABLE

MAX_CHECKS = 10  # Older ones are forgotten.

Held = Mapping[Stack, Leak]

_NOTHING = Leak(0, 0)
# The C library makes these on first use, for itself: a stream's buffer, the time zone, a locale.
_LIBCS_OWN = re.compile(
    r"_IO_w?file_doallocate|_dl_|_*tz(set|file)|__tz_convert|_*nss_|_nl_|__gconv|__res(olv)?_"
)


class Series:
    def __init__(self) -> None:
        self._checks: deque[Mapping[int, Held]] = deque(maxlen=MAX_CHECKS)  # By process.

    def add(self, leaks: Mapping[int, Sequence[Error]], *, only_if_changed: bool) -> None:
        check = {pid: _held_in(errors) for pid, errors in leaks.items()}
        if check and not (only_if_changed and self._checks and check == self._checks[-1]):
            self._checks.append(check)

    def faults(self, scope: Scope) -> Iterator[Fault]:
        if len(self._checks) < 2:
            return
        # A new worker starts with its parent's blocks, which is no growth.
        pids = self._checks[-1].keys() & self._checks[-2].keys()
        checks = list(takewhile(lambda check: pids <= check.keys(), reversed(self._checks)))[::-1]
        raw = list({stack: None for check in checks for pid in pids for stack in check[pid]})
        ownership = scope.ownership
        stacks = list(map(ownership.resolved_stack, raw))
        lines: dict[Location | None, list[tuple[list[Leak], Stack, int]]] = defaultdict(list)
        skips = frames_to_skip(stacks, ownership, scope.texts)
        for key, stack, skip in zip(raw, stacks, skips, strict=True):
            if any(map(ownership.owns, stack)):
                series = [_sum([c[pid].get(key, _NOTHING) for pid in pids]) for c in checks]
                lines[ownership.location(stack, skip)].append((series, stack, skip))
        for paths in lines.values():
            _, stack, skip = max(paths, key=lambda path: path[0][-1].bytes - path[0][0].bytes)
            series = list(map(_sum, zip(*(path[0] for path in paths), strict=True)))
            if fault := _growth(series, stack, skip):
                yield fault


def _growth(series: Sequence[Leak], stack: Stack, skip: int) -> Fault | None:
    """What has grown just once, and then stayed the same, was only allocated late."""
    rises = [after.bytes > before.bytes for before, after in pairwise(series)]
    now = series[-1]
    if rises[-1]:
        before, when = series[-2], "since the check before"
    elif sum(rises) > 1 and now.bytes >= max(each.bytes for each in series):
        before, when = series[0], f"over the last {len(series)} checks"
    else:
        return None
    size, blocks = now.bytes - before.bytes, now.blocks - before.blocks
    held = f"{counted(now.bytes, 'byte')} in {counted(now.blocks, 'block')}"
    message = f"Grew by {AMOUNT if blocks > 0 else counted(size, 'byte')} {when}, and holds {held}"
    sizes = " → ".join(f"{each.bytes:,}" for each in series)
    counts = " → ".join(f"{each.blocks:,}" for each in series)
    told = Detail(f"held at each check: {sizes} bytes, in {counts} blocks", stack[skip:])
    return Fault(
        GROWTH,
        Severity.INFORMATION,
        message,
        stack,
        (told,),
        Focus(Shape.CALL),
        max(blocks, 1),
        size,
        skip=skip,
    )


def _held_in(leaks: Sequence[Error]) -> Held:
    held: dict[Stack, Leak] = {}
    for error in leaks:
        is_libcs = any(_LIBCS_OWN.match(frame.function or "") for frame in error.stack)
        if error.leak and error.kind in (REACHABLE, POSSIBLE) and not is_libcs:
            held[error.stack] = _sum([held.get(error.stack, _NOTHING), error.leak])
    return held


def _sum(amounts: Sequence[Leak]) -> Leak:
    return Leak(sum(each.bytes for each in amounts), sum(each.blocks for each in amounts))
