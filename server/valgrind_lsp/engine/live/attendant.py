"""Attend a running program: run its client once it is ready, or notice that it only waits."""

import asyncio
import shlex
import signal
import time
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass, replace

from valgrind_lsp.engine.evidence import Ending
from valgrind_lsp.engine.request import LeftRunning
from valgrind_lsp.model import notes
from valgrind_lsp.model.events import Step
from valgrind_lsp.model.notes import Obstacle
from valgrind_lsp.model.problem import Cancelled
from valgrind_lsp.system.activity import Activity, activity_of
from valgrind_lsp.system.process import Command, Outcome, Processes, Runner, Stop

READY_SECONDS = 120  # If the run has no time limit.
# How long a program has to be idle before we believe it. The surer the signs, the shorter.
SURE_SECONDS, LIKELY_SECONDS, POSSIBLE_SECONDS = 1, 4, 15
SETTLING_SECONDS = 3  # For the server to finish its work after the client, or the reverse.

_POLL_SECONDS, _EAGER_SECONDS = 0.2, 0.05
_MOST_WORK = 3  # Of the last ten looks at an idle program, so many may find it at work.


@dataclass(frozen=True, slots=True)
class Rest:
    """How long a program has been doing next to nothing."""

    activity: Activity  # When it last waited.
    is_waiting: bool = False  # Now.
    seconds: float = 0
    is_still: bool = False  # For a while, nothing has woken it, and no clock will.

    @property
    def is_idle(self) -> bool:
        return self.activity.awaits_event and self.seconds >= SURE_SECONDS

    @property
    def only_waits(self) -> bool:
        """A program that will go on by itself may wait for a while too."""
        if not self.is_idle:
            return False
        if not self.activity.address:
            return self.is_still and self.seconds >= LIKELY_SECONDS
        sleeps = any(wait.is_sleep for wait in self.activity.waits or ())
        return self.is_still or self.seconds >= (POSSIBLE_SECONDS if sleeps else LIKELY_SECONDS)

    @property
    def is_ready(self) -> bool:
        is_listening = self.is_waiting and self.activity.address and self.activity.awaits_event
        return bool(is_listening) or self.is_still or self.seconds >= LIKELY_SECONDS


class Attendant:
    def __init__(
        self,
        name: str,
        runner: Runner,
        client: Command | None,
        limit: float | None,
        *,
        is_unasked: bool,
    ) -> None:
        self._name, self._runner, self._client, self._limit = name, runner, client, limit
        self._is_unasked = is_unasked
        self._task: asyncio.Task[Stop | None] | None = None
        self._rest, self._was_ready, self._has_woken = Rest(Activity(None)), False, True
        self._served: Outcome | None = None

    def start(self, processes: Processes) -> None:
        client = self._client
        self._task = asyncio.create_task(
            self._serve(processes, client) if client else self._watch(processes)
        )

    @property
    def stop(self) -> Stop | None:
        return self._task.result() if self._task and self._task.done() else None

    @asynccontextmanager
    async def attending(self) -> AsyncIterator[None]:
        try:
            yield
            # A client may have asked the server to quit.
            if self._task and self._was_ready and not self._served:
                await asyncio.wait([self._task], timeout=SETTLING_SECONDS)
        finally:
            if self._task:
                self._task.cancel()
                await asyncio.gather(self._task, return_exceptions=True)

    def told(self, ending: Ending, expected_exit: int) -> Ending:
        """With what we have seen."""
        rest, stopped = self._rest, ending.stopped
        if self._client:
            doubts = () if self._has_woken else (notes.ClientNeverCame(self._name),)
            unserved = self._why_unserved(ending, self._client, expected_exit)
            return replace(ending, unserved=unserved, doubts=doubts)
        if self._is_unasked and rest.is_idle and stopped in (Stop.TIMED_OUT, Stop.ONLY_WAITS):
            address = rest.activity.address
            event = (
                f"a connection on {address}" if address else f"an event, in {rest.activity.call}"
            )
            return replace(
                ending, stopped=Stop.ONLY_WAITS, unserved=notes.OnlyWaits(self._name, event)
            )
        return ending

    def _why_unserved(self, ending: Ending, client: Command, expected_exit: int) -> Obstacle | None:
        name, served, command = self._name, self._served, shlex.join(client.words)
        if ending.stopped in (Stop.CANCELLED, Stop.WROTE_TOO_MUCH):
            return None
        if ending.ports_taken:
            return notes.PortTaken(name, ending.ports_taken)
        if not self._was_ready and ending.stopped:
            return notes.ServerNeverReady(name, self._limit or READY_SECONDS)
        if not self._was_ready:
            return notes.ServerDidNotStart(name, _in_words(ending))
        has_succeeded = served and served.exit_code == 0
        if not ending.stopped and (ending.exit_code != expected_exit or not has_succeeded):
            return notes.ServerDied(name, _in_words(ending))
        if served is None or (ending.stopped is Stop.TIMED_OUT and not has_succeeded):
            return notes.ClientFailed(command, f"had not ended after {self._limit:g} seconds")
        if has_succeeded:
            return None
        if refused := served.refusals.refused:
            return notes.SandboxInTheWay("The client", tuple(map(str, refused)))
        return notes.ClientFailed(command, _in_words(served))

    async def _watch(self, processes: Processes) -> Stop | None:
        async for self._rest in _rests(processes, _POLL_SECONDS):
            if self._is_unasked and self._rest.only_waits:
                return Stop.ONLY_WAITS
            if not self._is_unasked and self._rest.is_idle:
                self._runner.tell(LeftRunning())
                break
        return None

    async def _serve(self, processes: Processes, client: Command) -> Stop:
        with suppress(TimeoutError, Cancelled):
            async with asyncio.timeout(None if self._limit else READY_SECONDS):
                before = await _until_ready(processes)
            if not processes.ports_taken():  # Or the client would reach the other program.
                self._was_ready = True
                if not client.quiet:
                    self._runner.tell(Step(f"Running the client of {self._name}"))
                self._served = await self._runner.run(client)
                async with asyncio.timeout(SETTLING_SECONDS):
                    after = await _until_settled(processes)
                self._has_woken = not before.waits or after.switches != before.switches
        return Stop.CANCELLED if self._runner.is_stopping else Stop.SERVED


async def _until_ready(processes: Processes) -> Activity:
    listening_since = None
    async for rest in _rests(processes, _EAGER_SECONDS):
        if rest.activity.address:  # One that never rests is ready soon after it listens.
            listening_since = listening_since or time.monotonic()
        has_listened = listening_since and time.monotonic() - listening_since > LIKELY_SECONDS
        if rest.is_ready or has_listened or processes.ports_taken():
            break
    return rest.activity


async def _until_settled(processes: Processes) -> Activity:
    async for rest in _rests(processes, _EAGER_SECONDS):
        if rest.is_waiting and rest.seconds:
            break
    return rest.activity


async def _rests(processes: Processes, interval: float) -> AsyncIterator[Rest]:
    """A server's clock may wake it for a moment, many times a second."""
    looks: list[bool] = []
    last, since, moved = Activity(None), None, 0.0
    while True:
        await asyncio.sleep(interval)
        now, activity = (
            time.monotonic(),
            await asyncio.to_thread(lambda: activity_of(processes.pids())),
        )
        looks = [*looks[-9:], activity.waits is None]
        if activity.waits is None and sum(looks) > _MOST_WORK:
            since = None
        elif activity.waits:
            since = since or now
        if activity != last or any(w.has_limit for w in activity.waits or ()) or not activity.waits:
            moved = now
        last = activity if activity.waits or not since else last
        yield Rest(last, bool(activity.waits), now - (since or now), now - moved >= SURE_SECONDS)


def _in_words(ending: Ending | Outcome) -> str:
    code, said = ending.exit_code, ending.output.strip().rpartition("\n")[2].strip()[-200:]
    name = next((each.name for each in signal.Signals if each == -code), f"signal {-code}")
    how = f"died of {name}" if code < 0 else f"exited with status {code}"
    return f'{how} ("{said}")' if said else how
