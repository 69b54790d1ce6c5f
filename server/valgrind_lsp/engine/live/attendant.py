"""Attend a running program: run its client once it is ready, or notice that it only waits."""

import asyncio
import os
import shlex
import shutil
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
FINISHING_SECONDS = 15  # For the server to be idle again, after its client.
SETTLING_SECONDS = 3  # The same for one that never is; and for the client of one that has died.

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

    def is_ready(self, *, binds: bool) -> bool:
        """One that only sleeps may have yet to listen, and its client would reach someone else."""
        activity = self.activity
        if self.is_still or (self.is_waiting and activity.address and activity.awaits_event):
            return True
        if activity.awaits_event or activity.address:
            return self.seconds >= LIKELY_SECONDS
        return not binds and self.seconds >= POSSIBLE_SECONDS

    def is_back_in(self, earlier: Activity) -> bool:
        """It waits for a clock in no more threads than it did then."""

        def sleepers(activity: Activity) -> int:
            return sum(wait.is_sleep for wait in activity.waits or ())

        return (
            self.is_waiting and bool(self.seconds) and sleepers(self.activity) <= sleepers(earlier)
        )


class Attendant:
    def __init__(
        self,
        name: str,
        runner: Runner,
        client: Command | None,
        limit: float | None,
        *,
        is_unasked: bool,
        binds: bool,
    ) -> None:
        self._name, self._runner, self._client, self._limit = name, runner, client, limit
        self._is_unasked, self._binds = is_unasked, binds
        self._processes: Processes | None = None
        self._ready = Activity(None)  # As it was before its client ran.
        self._is_still_ending = False
        self._task: asyncio.Task[Stop | None] | None = None
        self._rest, self._was_ready, self._has_woken = Rest(Activity(None)), False, True
        self._served: Outcome | None = None

    def start(self, processes: Processes) -> None:
        client, self._processes = self._client, processes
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
        finally:
            if self._task:
                self._task.cancel()
                await asyncio.gather(self._task, return_exceptions=True)

    async def let_the_client_end(self, *, has_quit_well: bool) -> None:
        """It may have asked the server to quit. Otherwise it may wait for an answer for ever."""
        if self._task and self._was_ready and not self._served:
            await asyncio.wait(
                [self._task], timeout=self._limit if has_quit_well else SETTLING_SECONDS
            )

    async def shut_down(self) -> None:
        """A server's own end is to be checked too, for as long as it works at that."""
        if not (self._processes and self._served):
            return
        for pid in self._processes.pids():
            with suppress(OSError):
                os.kill(pid, signal.SIGTERM)
        try:
            async with asyncio.timeout(self._limit or READY_SECONDS):
                async for rest in _rests(self._processes, _EAGER_SECONDS):
                    is_deaf = rest.is_back_in(self._ready) and (rest.is_idle or rest.is_still)
                    if is_deaf or self._runner.is_stopping or not self._processes.pids():
                        break
        except TimeoutError:
            self._is_still_ending = True

    def told(self, ending: Ending, expected_exit: int) -> Ending:
        """With what we have seen."""
        rest, stopped = self._rest, ending.stopped
        if self._client:
            is_odd = stopped is Stop.SERVED and ending.exit_code not in (
                expected_exit,
                128 + signal.SIGTERM,
            )
            doubts = (
                (notes.ServerEndedBadly(self._name, _in_words(ending)),)
                if is_odd and ending.exit_code > 0
                else ()
            )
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
        if has_succeeded and self._is_still_ending:
            return notes.ServerDidNotEnd(name, self._limit or READY_SECONDS)
        if has_succeeded:
            return None if self._has_woken else notes.ClientNeverCame(name)
        if refused := served.refusals.refused:
            return notes.SandboxInTheWay("The client", tuple(map(str, refused)))
        is_unknown = "/" not in client.words[0] and not shutil.which(client.words[0])
        note = notes.ClientNotFound if is_unknown else notes.ClientFailed
        return note(command, _in_words(served))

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
                self._ready = before = await _until_ready(processes, binds=self._binds)
            if not processes.ports_taken():  # Or the client would reach the other program.
                self._was_ready = True
                if not client.quiet:
                    self._runner.tell(Step(f"Running the client of {self._name}"))
                self._served = await self._runner.run(client)
                async with asyncio.timeout(FINISHING_SECONDS if before.waits else SETTLING_SECONDS):
                    after = await _until_settled(processes, before)
                self._has_woken = not before.waits or after.switches != before.switches
        return Stop.CANCELLED if self._runner.is_stopping else Stop.SERVED


async def _until_ready(processes: Processes, *, binds: bool) -> Activity:
    listening_since = None
    async for rest in _rests(processes, _EAGER_SECONDS):
        if rest.activity.address:  # One that never rests is ready soon after it listens.
            listening_since = listening_since or time.monotonic()
        has_listened = listening_since and time.monotonic() - listening_since > LIKELY_SECONDS
        if rest.is_ready(binds=binds) or has_listened or processes.ports_taken():
            break
    return rest.activity


async def _until_settled(processes: Processes, ready: Activity) -> Activity:
    async for rest in _rests(processes, _EAGER_SECONDS):
        if rest.is_back_in(ready) or not processes.pids():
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
