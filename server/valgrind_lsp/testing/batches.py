"""Which cases share a process, and when each process may start."""

import asyncio
import os
import re
from collections import Counter
from collections.abc import Awaitable, Callable, Collection, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import groupby
from pathlib import Path

from valgrind_lsp.model.case import Built, Case, Test
from valgrind_lsp.model.problem import Problem
from valgrind_lsp.system.binary import symbol_names
from valgrind_lsp.testing.frameworks import FRAMEWORKS
from valgrind_lsp.testing.frameworks.framework import Framework

MAX_SEPARATE_CASES = 8  # Beyond this many, cases share one process, as Valgrind starts slowly.
CASES_PER_PART = 8  # With fewer, starting Valgrind again costs more than it saves,
SECONDS_PER_PART = 2  # unless the last run shows that they are slow.
SPARE_BYTES = 512 * 1024**2  # No further test starts with less memory than this free.


@dataclass(frozen=True, slots=True, eq=False)
class Batch:
    """The cases that one command runs. They differ only in the arguments that choose them."""

    name: str
    cases: tuple[Case, ...]
    built: Built
    test: Test | None

    @classmethod
    def of(cls, case: Case) -> "Batch":
        return cls(case.name, (case,), case.built, case.test)

    @property
    def first(self) -> Case:
        return self.cases[0]

    @property
    def ids(self) -> list[str]:
        return [case.id for case in self.cases]


def batched(cases: Sequence[Case]) -> Iterator[Batch]:
    awaited = {name for case in cases if case.test for name in case.test.after}
    names = Counter(case.name for case in cases)
    for shared, group in groupby(cases, _in_common):
        alike = tuple(group)
        if not shared or len(alike) <= MAX_SEPARATE_CASES or awaited & {c.name for c in alike}:
            yield from map(Batch.of, alike)
            continue
        (framework, test), built = shared, alike[0].built
        name = built.program.name
        names[name] += 1
        yield Batch(
            name if names[name] == 1 else f"{name} ({names[name]})",
            alike,
            replace(built, args=framework.joined([case.built.args for case in alike])),
            # One case that is skipped must not hide another that fails.
            replace(
                test,
                expectation=replace(test.expectation, skip_patterns=()),
                timeout=test.timeout and test.timeout * len(alike),
            ),
        )


def _in_common(case: Case) -> tuple[Framework, Test] | None:
    """What the cases that can run as one process share. None for any other."""
    if (test := case.test) is None or _is_judged_whole(test) or test.sets_up:
        return None
    for framework in FRAMEWORKS:
        if (rest := framework.without_filter(test.command)) != test.command:
            return framework, replace(test, name="", ordinal=1, command=rest)
    return None


def _is_judged_whole(test: Test) -> bool:
    return test.expectation.should_fail or bool(test.expectation.pass_patterns)


def parts_of(batch: Batch, most: int, last_seconds: float) -> list[Batch]:
    """A large program as shards that can run at once. Its framework shares the cases out."""
    test, built = batch.test, batch.built
    if most < 2 or test is None or test.is_serial or test.locks or _is_judged_whole(test):
        return [batch]
    if built.is_wrapper or not batch.first.is_chosen or (built.args and len(batch.cases) == 1):
        return [batch]
    with suppress(Problem):  # The run will say what is wrong.
        symbols = symbol_names(built.program)
        for framework in FRAMEWORKS:
            cases = framework.count_in(symbols)
            cases = len(batch.cases) if cases and built.args else cases
            worth = max(cases // CASES_PER_PART, int(last_seconds / SECONDS_PER_PART))
            if (count := min(most, cases, worth)) > 1:
                shards = [framework.shard(built, index, count) for index in range(count)]
                return [batch] if built in shards else [replace(batch, built=s) for s in shards]
    return [batch]


def cores() -> int:
    return len(os.sched_getaffinity(0))


async def run_side_by_side(
    batches: Sequence[Batch],
    jobs: int,
    run: Callable[[Batch], Awaitable[None]],
    is_stopping: Callable[[], bool],
) -> None:
    """Each starts as soon as it may, the earlier ones first."""
    waiting, running = list(batches), dict[asyncio.Future[None], Batch]()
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
