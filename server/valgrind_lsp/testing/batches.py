"""Which cases share a process, and when each process may start."""

import asyncio
import os
import re
from collections import Counter, defaultdict
from collections.abc import Awaitable, Callable, Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import groupby
from pathlib import Path

from valgrind_lsp.model.case import Built, Case, Test
from valgrind_lsp.testing.frameworks import FRAMEWORKS
from valgrind_lsp.testing.frameworks.framework import Args, Framework
from valgrind_lsp.testing.frameworks.googletest import GoogleTest

MAX_SEPARATE_CASES = 8  # In a profile. Beyond this many, a program's tests share one process.
CASES_PER_PART = 8  # With fewer, starting the tool again costs more than it saves,
SECONDS_PER_PART = 2  # unless they are known to be slow.
MAX_NEIGHBOURS = 16  # A larger suite is shared among the cores.
MAX_FILTER_BYTES = 100_000  # The kernel takes no argument over 128 KB.
MAX_FORKS = 32  # Their reports are read only when all of them have ended.
# The seconds that a program's first batches may take, when someone is waiting for a mark.
GROWING_SECONDS = (0, 0.5, 2, 5, 10)
SPARE_BYTES = 512 * 1024**2  # No further test starts with less memory than this free.

Seconds = Mapping[Case, float]  # What each is expected to take under the tool. 0 if not known.


@dataclass(frozen=True, slots=True, eq=False)
class Batch:
    """The cases that one start of the tool runs: a framework's, or one program's, each forked."""

    name: str  # That of their test, or of their program if they have no test in common.
    cases: tuple[Case, ...]
    built: Built
    test: Test | None

    @classmethod
    def of(cls, *cases: Case) -> "Batch":
        first, name = cases[0], cases[0].name
        built, test = first.built, first.test
        if test and not are_of_one_test(cases):
            # One case that is skipped must not hide another that fails.
            lenient = replace(test.expectation, skip_patterns=())
            name, test = built.program.name, replace(test, name="", expectation=lenient)
        if first.framework and not _are_a_whole_test(cases):
            names = dict.fromkeys(each.title for each in cases)
            chosen = FRAMEWORKS[first.framework].choosing(list(names))
            built = replace(built, args=(*unfiltered_args(first), *chosen))
        return cls(name, cases, built, test)

    @property
    def first(self) -> Case:
        return self.cases[0]

    @property
    def ids(self) -> list[str]:
        return [case.id for case in self.cases]

    @property
    def title(self) -> str:
        return self.first.title if len(self.cases) == 1 else self.name

    @property
    def framework(self) -> Framework | None:
        return FRAMEWORKS.get(self.first.framework or "")

    @property
    def is_forked(self) -> bool:
        return len(self.cases) > 1 and self.framework is None

    @property
    def is_as_listed(self) -> bool:
        """Whether the project's test runner starts this very command."""
        return self.framework is None or _are_a_whole_test(self.cases)

    def alone(self) -> "Batch":
        """With nothing else running."""
        return replace(self, test=self.test and replace(self.test, is_serial=True))


def are_of_one_test(cases: Sequence[Case]) -> bool:
    return all(each.name == cases[0].name for each in cases)


def _are_a_whole_test(cases: Sequence[Case]) -> bool:
    return len(cases) == cases[0].members_in_all and are_of_one_test(cases)


def unfiltered_args(case: Case) -> Args:
    """Those that do not choose among its program's cases."""
    parsed = case.framework and FRAMEWORKS[case.framework].parsed(case.built.args)
    return parsed.others if parsed else case.built.args


def families(cases: Iterable[Case], *, may_fork: Callable[[Case], bool]) -> list[list[Case]]:
    """Those that can share a batch. Each family keeps the order of its cases."""
    cases = list(cases)
    awaited = {name for case in cases if case.test for name in case.test.after}
    alike: dict[object, list[Case]] = defaultdict(list)
    for case in cases:
        test, is_one = case.test, case.members_in_all <= 1
        if not (test and is_one and case.name not in awaited and (case.member or may_fork(case))):
            alike[case.name, case.built.program].append(case)
            continue
        rules = replace(test, name="", ordinal=1, command=(), originals=(), inputs=())
        args = unfiltered_args(case) if case.member else None
        alike[case.built.program, args, repr(rules), repr(case.built.env)].append(case)
    return list(alike.values())


def for_a_profile(cases: Sequence[Case]) -> Iterator[Batch]:
    """A baseline keeps each batch's cost by its name, so these must not change."""
    names = Counter({case.name: 1 for case in cases})
    for family in families(cases, may_fork=lambda _: False):
        first = family[0]
        if first.members_in_all > 1:
            yield from (Batch.of(*part) for part in within_limits(family))
        elif first.framework != GoogleTest.name or len(family) <= MAX_SEPARATE_CASES:
            yield from map(Batch.of, family)
        else:
            for part in within_limits(family):
                names[name := first.built.program.name] += 1
                numbered = name if names[name] == 1 else f"{name} ({names[name]})"
                yield replace(Batch.of(*part), name=numbered)


def evenly(family: Sequence[Case], seconds: Seconds, jobs: int) -> list[Batch]:
    """To end soonest. Neighbours tend to take alike, so short runs of them are dealt out."""
    test, total = family[0].test, sum(seconds[case] for case in family)
    worth = max(len(family) // CASES_PER_PART, int(total / SECONDS_PER_PART))
    if not family[0].member:  # Each needs a process anyway.
        worth = len(family)
    count = 1 if test is None or test.is_serial or test.locks else min(jobs, len(family), worth)
    hands = [list[Case]() for _ in range(max(count, 1))]
    for run in _neighbours(family, most=min(-(-len(family) // len(hands)), MAX_NEIGHBOURS)):
        min(hands, key=len).extend(run)
    return [Batch.of(*part) for hand in filter(None, hands) for part in within_limits(hand)]


def _neighbours(family: Sequence[Case], most: int) -> Iterator[Sequence[Case]]:
    """The cases of a suite or a file may share state, so they stay together if they can."""

    def suite_of(case: Case) -> object:
        member = case.member
        return (member.file or re.split(r"[.:]\w+(/.*)?$", member.name)[0]) if member else case

    for _, group in groupby(family, suite_of):
        suite = list(group)
        yield from (suite[at : at + most] for at in range(0, len(suite), most))


def growing(family: Sequence[Case], seconds: Seconds, jobs: int) -> list[Batch]:
    """To tell of the first cases soonest. A batch's leaks are known only when it ends."""
    parts, spent = [[family[0]]], 0.0
    share = max(sum(seconds[case] for case in family) / jobs, SECONDS_PER_PART)
    for case in family[1:]:
        spent += seconds[case]
        if spent >= min(GROWING_SECONDS[min(len(parts), len(GROWING_SECONDS)) - 1], share):
            parts.append([])
            spent = seconds[case]
        parts[-1].append(case)
    return [Batch.of(*each) for part in parts for each in within_limits(part)]


def within_limits(cases: Sequence[Case]) -> Iterator[Sequence[Case]]:
    if not cases[0].member:
        count = -(-len(cases) // MAX_FORKS)
        yield from (cases[start::count] for start in range(count))
        return
    start = size = 0
    for index, case in enumerate(() if _are_a_whole_test(cases) else cases):
        length = 2 * len(case.title.encode(errors="replace"))  # Any character may need an escape.
        if (size := size + length) > MAX_FILTER_BYTES and index > start:
            yield cases[start:index]
            start, size = index, length
    yield cases[start:]


def cores() -> int:
    return len(os.sched_getaffinity(0))


async def run_side_by_side(
    waiting: list[Batch],
    jobs: int,
    run: Callable[[Batch], Awaitable[None]],
    is_stopping: Callable[[], bool],
) -> None:
    """Each starts as soon as it may, the earlier ones first. A run may add to those `waiting`."""
    running: dict[asyncio.Future[None], Batch] = {}
    try:
        while running or (waiting and not is_stopping()):
            while not is_stopping() and (batch := next_to_start(waiting, running.values(), jobs)):
                if running and _is_memory_short():
                    break
                waiting.remove(batch)
                running[asyncio.ensure_future(run(batch))] = batch
            finished, _ = await asyncio.wait(running, return_when=asyncio.FIRST_COMPLETED)
            for task in finished:
                del running[task]
                task.result()
    finally:
        for task in running:
            task.cancel()
        await asyncio.gather(*running, return_exceptions=True)


def next_to_start(waiting: Sequence[Batch], running: Collection[Batch], jobs: int) -> Batch | None:
    def is_ready(batch: Batch) -> bool:
        test = batch.test
        others = (each.test for each in (*waiting, *running) if each.name != batch.name)
        return not (test and test.is_bound and any(map(test.waits_for, filter(None, others))))

    ready = filter(is_ready, waiting)
    if not running:  # Tests that wait for one another must not wait for ever.
        return next(ready, waiting[0] if waiting else None)
    busy = [each.test for each in running if each.test]
    free = jobs - sum(max(test.processors, 1) for test in busy)
    if free <= 0 or any(test.is_serial for test in busy):
        return None
    held = {lock for test in busy for lock in test.locks}

    def fits(test: Test | None) -> bool:
        return bool(test and test.processors <= free and not (test.is_serial or held & test.locks))

    return next((batch for batch in ready if fits(batch.test)), None)


def _is_memory_short() -> bool:
    available = re.search(r"MemAvailable:\s*(\d+) kB", Path("/proc/meminfo").read_text())
    return available is not None and int(available[1]) * 1024 < SPARE_BYTES
