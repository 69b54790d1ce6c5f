"""The one owner of outside processes.

Invariant: a child gets none of our standard streams unless asked, and cannot outlive its call.
"""

import asyncio
import errno
import logging
import os
import shlex
import tempfile
import time
import tty
from collections.abc import AsyncIterator, Awaitable, Callable, Mapping, Sequence
from contextlib import asynccontextmanager, nullcontext
from dataclasses import dataclass, field, replace
from enum import Enum, auto
from pathlib import Path

from valgrind_lsp.model.events import CommandStarted, Event, Listener, Output
from valgrind_lsp.model.problem import Cancelled, Problem
from valgrind_lsp.system.activity import descendants
from valgrind_lsp.system.cache import disk_full, is_disk_full, run_folder
from valgrind_lsp.system.sandbox.confinement import (
    Confinement,
    Refusals,
    Rules,
    Use,
    Watch,
    confined_environment,
    ports_taken,
)
from valgrind_lsp.system.supervision import Supervisor

KEPT_OUTPUT_BYTES = 64 * 1024  # Of the start of the output, and as much of its end.

_BACKGROUND_NICENESS = 10
_LINGER_SECONDS = 3.0  # A forked child may finish just after its parent; a daemon never does.
_BUILD_LINGER_SECONDS = 0.2  # What a build leaves running is a server, such as a compiler cache's.
_DAEMON_SECONDS = 2e6  # The longest that `poll` can wait.
_LONGEST_TEMPORARY_FOLDER = 70
_WATCH_SECONDS = 0.25  # At first it is less, as the earliest findings matter most.
_OUT_OF_SPACE = (os.strerror(errno.ENOSPC), os.strerror(errno.EDQUOT))
_log = logging.getLogger(__name__)


class Stop(Enum):
    """Why we ended a command."""

    CANCELLED = auto()
    TIMED_OUT = auto()
    WROTE_TOO_MUCH = auto()
    SERVED = auto()  # Its client has had its turn.
    ONLY_WAITS = auto()


Watcher = Callable[[], Awaitable[Stop | None]]
LastLook = Callable[[Stop], Awaitable[None]]  # At a command that we are about to stop.


@dataclass(frozen=True, slots=True)
class Command:
    words: Sequence[str]
    cwd: Path
    env: Mapping[str, str | None] = field(default_factory=dict)  # None removes a variable.
    stdin: int | None = None  # Default: nothing to read.
    stdout: int | None = None  # Default: where its standard error goes.
    timeout: float | None = None
    # Older sanitizers cannot start under the wide address randomisation of newer kernels.
    has_fixed_addresses: bool = False
    terminal: bool = False  # Make it print as it would to a terminal, a line at a time.
    quiet: bool = False  # Tell the listener nothing of its output.
    is_background: bool = False  # It runs at low priority.
    must_finish: bool = False  # A newer save lets it run on; only the user can stop it.
    confinement: Confinement | None = None  # Default: the runner's.
    is_trusted: bool = False  # The user configured it, so it may write anywhere, even on save.
    stop_signal: int = 0  # To stop it, this is tried before SIGTERM.
    watch: Watch | None = None
    may_be_daemon: bool = False  # It goes on for as long as any of its processes does.


@dataclass(frozen=True, slots=True)
class Outcome:
    exit_code: int  # Negative for a signal.
    output: str  # Standard output and error, less the middle if there was much.
    stopped: Stop | None
    disk_was_full: bool  # As it ended, before anything of its own was removed.
    had_stragglers: bool  # Processes outlived it, and we stopped them.
    refusals: Refusals
    use: Use | None  # None if it was not asked for, or this kernel cannot tell.
    ports_taken: tuple[str, ...] = ()


@dataclass(frozen=True, slots=True)
class Processes:
    """Those of a command that is running."""

    _supervisor: Supervisor
    _notes: Path | None

    def pids(self) -> list[int]:
        return descendants(root) if (root := self._supervisor.pid) else []

    def ports_taken(self) -> tuple[str, ...]:
        return ports_taken(self._notes) if self._notes else ()


class Cancellation:
    """How the owner of some work stops it."""

    def __init__(self) -> None:
        self.requested = asyncio.Event()
        self.forced = asyncio.Event()  # Even a command that `must_finish` is stopped.

    def cancel(self) -> None:
        self.forced.set()
        self.requested.set()

    def supersede(self) -> None:
        self.requested.set()


@dataclass(frozen=True, slots=True)
class Afterwards(Event):
    """Work that makes the next job quicker. An editor does it once this job has ended."""

    work: "Callable[[Runner], Awaitable[None]]"
    confinement: Confinement | None


@dataclass
class Runner:
    """Runs the commands of one job, until the job is cancelled."""

    tell: Listener = lambda _: None
    confinement: Confinement | None = None  # For every command that does not say otherwise.
    cancellation: Cancellation = field(default_factory=Cancellation)
    is_background: bool = False  # Its commands run at low priority.

    def aside(self) -> "Runner":
        """A silent runner for our own worker processes, which stops when this one does.

        If this one has stopped already, it still runs: a cancelled run's report has yet to be read.
        """
        return Runner() if self.is_stopping else Runner(cancellation=self.cancellation)

    @property
    def is_stopping(self) -> bool:
        return self.cancellation.requested.is_set()

    async def run(
        self,
        command: Command,
        watcher: Watcher | None = None,
        last_look: LastLook | None = None,
        take_output: Callable[[bytes], None] | None = None,
        on_start: Callable[[Processes], None] = lambda _: None,
    ) -> Outcome:
        if self.is_stopping:
            raise Cancelled
        if not command.cwd.is_dir():
            raise Problem(f"The folder {command.cwd} does not exist. Create it, or correct `cwd`.")
        self.tell(CommandStarted(tuple(command.words), command.cwd))
        _log.info("Starting in %s: %s", command.cwd, shlex.join(map(str, command.words)))
        start = time.monotonic()
        async with self._confined(command) as (command, rules, folder):
            if folder and command.watch:
                rules = command.watch.added_to(rules, folder)
            with _Output(command, self.tell, take_output) as output:
                try:
                    supervisor = self._start(command, output, rules)
                except OSError as error:
                    raise Problem(f"Cannot start {command.words[0]}: {error.strerror}.") from None
                finally:
                    os.close(output.writer)
                try:
                    on_start(processes := Processes(supervisor, folder))
                    stopped = await self._wait(supervisor, command, watcher)
                    if last_look and stopped:
                        await last_look(stopped)
                finally:
                    exit_code, had_stragglers = await supervisor.end()
                printed = output.finish()
            seconds = time.monotonic() - start
            _log.info("%s exited with %d after %.2f s", command.words[0], exit_code, seconds)
            refusals = Refusals.noted_in(folder) if folder else Refusals()
            use = Use.noted_in(folder) if folder and rules.watching else None
            is_full, taken = is_disk_full(), processes.ports_taken()
            return Outcome(
                exit_code, printed, stopped, is_full, had_stragglers, refusals, use, taken
            )

    async def run_to_end(self, command: Command) -> Outcome:
        """For a command whose partial work is of no use."""
        outcome = await self.run(command)
        if outcome.stopped is Stop.CANCELLED:
            raise Cancelled
        if outcome.exit_code and any(words in outcome.output for words in _OUT_OF_SPACE):
            raise disk_full()
        return outcome

    async def read(self, command: Command) -> tuple[str, Outcome]:
        """All of a command's standard output, which is data and not for the user."""
        with tempfile.TemporaryFile() as data:
            outcome = await self.run_to_end(replace(command, stdout=data.fileno()))
            data.seek(0)
            return os.fsdecode(data.read()), outcome

    @asynccontextmanager
    async def _confined(
        self, command: Command
    ) -> AsyncIterator[tuple[Command, Rules, Path | None]]:
        """The command, the rules for the kernel, and a folder of its own if it needs one."""
        confinement = None if command.is_trusted else command.confinement or self.confinement
        # A compiler that is stopped can leave its temporary files.
        if confinement is None and "-o" not in command.words:
            with run_folder() if command.watch else nullcontext() as folder:
                yield command, Rules(), folder
            return
        with run_folder() as folder:
            (folder / "tmp").mkdir()
            env = {**command.env, "TMPDIR": str(folder / "tmp")}
            if confinement is None:
                yield replace(command, env=env), Rules(), folder
                return
            async with confinement.rules(folder) as rules:
                # A socket's path is short. The guard lets a build create files in /tmp too.
                if (
                    command.must_finish
                    and rules.guard
                    and len(bytes(folder)) > _LONGEST_TEMPORARY_FOLDER
                ):
                    env["TMPDIR"] = "/tmp"
                yield replace(command, env=env | confined_environment(folder)), rules, folder

    def _start(self, command: Command, output: "_Output", rules: Rules) -> Supervisor:
        wanted = {**os.environ, "PWD": str(command.cwd), **command.env}
        env = {os.fsencode(k): os.fsencode(v) for k, v in wanted.items() if v is not None}
        niceness = _BACKGROUND_NICENESS if command.is_background or self.is_background else 0
        words, how = [*map(os.fsencode, command.words)], (niceness, command.has_fixed_addresses)
        start = words, bytes(command.cwd), env, *how, rules.landlock
        linger = _BUILD_LINGER_SECONDS if command.must_finish else _LINGER_SECONDS
        linger = _DAEMON_SECONDS if command.may_be_daemon else linger
        order = start, rules.guard, rules.watching, linger, int(command.stop_signal)
        with Path(os.devnull).open("rb") as nothing:
            stdin = nothing.fileno() if command.stdin is None else command.stdin
            stdout = output.writer if command.stdout is None else command.stdout
            streams = stdin, stdout, output.writer
            return Supervisor(order, [*streams, output.reader, *rules.namespaces])

    async def _wait(
        self, supervisor: Supervisor, command: Command, watcher: Watcher | None
    ) -> Stop | None:
        cancellation = self.cancellation
        interruption = cancellation.forced if command.must_finish else cancellation.requested
        exited = asyncio.shield(supervisor.ended)
        interrupted = asyncio.ensure_future(interruption.wait())
        watching = asyncio.ensure_future(_watch(watcher))
        waits = (exited, interrupted, watching)
        try:
            await asyncio.wait(waits, timeout=command.timeout, return_when=asyncio.FIRST_COMPLETED)
            if exited.done():
                return None
            if watching.done():
                return watching.result()
            return Stop.CANCELLED if interrupted.done() else Stop.TIMED_OUT
        finally:
            for wait in waits:
                wait.cancel()


async def _watch(watcher: Watcher | None) -> Stop:
    start = time.monotonic()
    while True:
        await asyncio.sleep(min(0.05 + (time.monotonic() - start) / 20, _WATCH_SECONDS))
        if watcher and (stop := await watcher()):
            return stop


class _Output:
    """Relays what a command prints, and keeps a bounded part of it."""

    def __init__(
        self, command: Command, listener: Listener, take: Callable[[bytes], None] | None
    ) -> None:
        self.reader, self.writer = os.openpty() if command.terminal else os.pipe()
        if command.terminal:
            tty.setraw(self.writer)
        self._listener = None if command.quiet else listener
        self._take, self._kept = take, bytearray()

    def __enter__(self) -> "_Output":
        os.set_blocking(self.reader, False)
        asyncio.get_running_loop().add_reader(self.reader, self._relay)
        return self

    def __exit__(self, *_: object) -> None:
        asyncio.get_running_loop().remove_reader(self.reader)
        os.close(self.reader)

    def finish(self) -> str:
        while self._relay():
            pass
        return self._kept.decode(errors="replace")

    def _relay(self) -> bool:
        try:
            data = os.read(self.reader, KEPT_OUTPUT_BYTES)
        except BlockingIOError:
            return False
        except OSError:  # How a terminal says that its other end is closed.
            data = b""
        if not data:
            asyncio.get_running_loop().remove_reader(self.reader)
            return False
        self._kept += data
        del self._kept[KEPT_OUTPUT_BYTES:-KEPT_OUTPUT_BYTES]
        if self._take:
            self._take(data)
        if self._listener:
            self._listener(Output(data))
        return True
