"""One job at a time. The newest save wins over earlier saves, and never over the user's runs."""

import asyncio
from collections import deque
from collections.abc import Awaitable, Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path

from valgrind_lsp.model.events import Event, Listener
from valgrind_lsp.run.confinement import Confinement
from valgrind_lsp.run.process import Runner
from valgrind_lsp.targets.target import Identity


@dataclass(eq=False)
class Job:
    work: Callable[["Job"], Awaitable[str]]  # Gives its outcome, in a line.
    saves: dict[Path, None] = field(default_factory=dict)  # Empty for a job that the user started.
    automatic: bool = False  # Only automatic saves asked for it, so it must not interrupt.
    # Saves whose run this job cut short, each with the target that was running.
    displaced: dict[Path, Identity] = field(default_factory=dict)
    is_second_try: bool = False
    folders: tuple[Path, ...] = ()  # The editor's, which a save must leave as they are.
    checked: set[Identity] = field(default_factory=set)
    _listeners: list[Listener] = field(default_factory=list)
    program: Identity | None = None  # The target that it has started to run.
    cancelled: bool = False
    runner: Runner = field(init=False)

    def __post_init__(self) -> None:
        listeners = self._listeners  # Not `self`, or only the garbage collector would free a job.

        def tell(event: Event) -> None:
            for listener in listeners:
                listener(event)

        self.runner = Runner(tell, Confinement(self.folders) if self.saves else None)

    def cancel(self) -> None:
        self.cancelled = True
        self.runner.cancel()

    @contextmanager
    def listening(self, listener: Listener) -> Iterator[None]:
        self._listeners.append(listener)
        try:
            yield
        finally:
            self._listeners.remove(listener)


class Queue:
    def __init__(self, perform: Callable[[Job], Awaitable[None]], quiet_seconds: float) -> None:
        self._perform, self._quiet_seconds = perform, quiet_seconds
        self._waiting: deque[Job] = deque()
        self._resting: tuple[Job, asyncio.TimerHandle] | None = None  # Until typing pauses.
        self._worker: asyncio.Task[None] | None = None
        self.running: Job | None = None

    def add(self, job: Job) -> None:
        self._waiting.append(job)
        if self._worker is None or self._worker.done():
            self._worker = asyncio.create_task(self._work())

    def add_save(self, job: Job) -> None:
        """Earlier saves that are not yet checked become part of this job."""
        earlier = [each for each in self._waiting if each.saves]
        self._waiting = deque(each for each in self._waiting if not each.saves)
        earlier += self._wake()
        running = self.running
        if running and running.saves and not running.cancelled:
            if running.program is None:
                earlier.append(running)
            elif not running.is_second_try:  # It may be hung, so it must not hold up this save.
                job.displaced |= dict.fromkeys(running.saves, running.program)
            running.cancelled = True
            running.runner.supersede()
        for each in earlier:
            job.saves |= each.saves
            job.displaced |= each.displaced
        if job.automatic:
            job.automatic = all(each.automatic for each in earlier)
            timer = asyncio.get_running_loop().call_later(self._quiet_seconds, self._end_rest)
            self._resting = job, timer
        else:
            self.add(job)

    def awaits_run(self, path: Path) -> bool:
        jobs = [*self._waiting, self.running, self._resting[0] if self._resting else None]
        return any(
            job and not job.cancelled and (path in job.saves or path in job.displaced)
            for job in jobs
        )

    def cancel_all(self) -> None:
        self._waiting.clear()
        self._wake()
        if self.running:
            self.running.cancel()

    async def until_idle(self) -> None:
        if self._worker:
            await asyncio.shield(self._worker)

    def _wake(self) -> list[Job]:
        resting, self._resting = self._resting, None
        if resting is None:
            return []
        resting[1].cancel()
        return [resting[0]]

    def _end_rest(self) -> None:
        for job in self._wake():
            self.add(job)

    async def _work(self) -> None:
        while self._waiting:
            self.running = self._waiting.popleft()
            try:
                await self._perform(self.running)
            finally:
                self.running = None
