"""Ask a program that runs under Valgrind what it has done so far, and once more as we stop it."""

import asyncio
import re
from collections.abc import AsyncIterator, Awaitable, Callable, Sequence
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass, field, replace

from valgrind_lsp.engine.executors.launch import Launch
from valgrind_lsp.engine.request import LeftRunning
from valgrind_lsp.findings.ending import is_waiting
from valgrind_lsp.formats.reading import Parsed
from valgrind_lsp.formats.text_parts import parse_frame
from valgrind_lsp.model import notes
from valgrind_lsp.model.events import Event
from valgrind_lsp.model.notes import Note
from valgrind_lsp.model.problem import Problem
from valgrind_lsp.model.report import Report
from valgrind_lsp.model.result import Result
from valgrind_lsp.model.stack import Stack
from valgrind_lsp.system.activity import activity_of
from valgrind_lsp.system.cache import run_folder
from valgrind_lsp.system.process import Runner, Stop
from valgrind_lsp.system.valgrind import ReportFolder
from valgrind_lsp.system.vgdb import Channel
from valgrind_lsp.tools.probe import Probe

STARTING_SECONDS = 10  # Valgrind opens its pipes once it has read the program.

_THREAD = re.compile(r"(?m)^Thread \d+: status.*\n((?:==.*\n)+)")
_FRAME = re.compile(r"(?:at|by) 0x[0-9A-F]+: (.*)")


@dataclass(frozen=True, slots=True)
class Asked:
    """What a run has told us, beyond its reports."""

    probe: Probe = field(default_factory=Probe)
    answered: frozenset[int] = frozenset()  # These need no closing words.
    unanswered: frozenset[int] = frozenset()
    call: str = ""  # In which those waited.
    remarks: tuple[Note, ...] = ()
    threads: tuple[Stack, ...] = ()  # Where each was at the time limit.

    def amend(self, parsed: Parsed) -> None:
        self.probe.amend(parsed)
        parsed.reports = [
            replace(each, complete=True) if each.pid in self.answered else each
            for each in parsed.reports
        ]
        if not all(map(is_waiting, self.threads)):
            parsed.reports = list(map(_without_held_locks, parsed.reports))

    def gap_in(self, parsed: Parsed, name: str) -> notes.NotAnswered | None:
        lost = self.unanswered - {each.pid for each in parsed.reports if each.complete}
        return notes.NotAnswered(name, self.call) if lost else None


def _without_held_locks(report: Report) -> Report:
    """A thread that is still at work may yet let the waiting ones go on.

    That is unlikely if they wait in different places, as in a cycle of two locks.
    """
    held = [e for e in report.errors if e.is_after_signal and e.kind == "Misc"]
    if len({each.stack for each in held if is_waiting(each.stack)}) > 1:
        return report
    return replace(report, errors=tuple(each for each in report.errors if each not in held))


Read = Callable[[Asked], Awaitable[Result]]


class Inquiry:
    def __init__(
        self, launch: Launch, runner: Runner, reports: ReportFolder, channel: Channel, read: Read
    ) -> None:
        self._launch, self._runner, self._reports = launch, runner, reports
        self._channel, self._read = channel, read
        self._probe = launch.tool.probe() if launch.batch.test is None else None
        self._turn = asyncio.Lock()
        self._was_asked = self._has_ended = False
        self.name = launch.batch.name
        self.asked = Asked(self._probe or Probe())

    @property
    def can_answer(self) -> bool:
        return self._probe is not None and not self._has_ended

    def flags(self) -> list[str]:
        return self._channel.flags()

    async def check(self, on_blocked: Callable[[str], None]) -> Result:
        """`on_blocked` takes a sentence on why the answer has to wait."""
        async with self._asking(on_blocked) as probe:
            if not (asked := await probe.ask(self._channel)) or self._has_ended:
                raise Problem(f"{self.name} gave no answer. It may just have ended.")
            answered = frozenset(self._reports.processes())
            is_partial = self._launch.tool.finds_leaks and self._channel.all_processes() - asked
            doubts = [notes.SomeNotAsked(self.name)] if is_partial else []
            remarks = (notes.StillRunning(), *doubts, *self.asked.remarks)
            return await self._read(Asked(probe, answered, remarks=remarks))

    async def measure_from_now(self, on_blocked: Callable[[str], None]) -> None:
        async with self._asking(on_blocked) as probe:
            if type(probe) is Probe:
                tool = self._launch.tool.name
                raise Problem(f"{tool} reports each fault once, and has no count to start again.")
            await probe.start_again(self._channel, self._reports)
            self.asked = replace(self.asked, remarks=(notes.MeasuredFromLater(),))

    async def last_look(self, stop: Stop) -> None:
        """A program may ignore the signal on which Valgrind would write its last words."""
        launch, channel = self._launch, self._channel
        channel.is_patient = False
        async with self._turn:
            with suppress(Problem):  # As without vgdb. The signal will mostly do.
                if stop is Stop.TIMED_OUT and _has_threads(launch):
                    self.asked = replace(self.asked, threads=tuple(await self._threads()))
                if self._probe and not (launch.is_unasked and stop is Stop.CANCELLED):
                    await self._last_check(self._probe, stop)

    async def aclose(self) -> None:
        self._has_ended = True
        await self._channel.aclose()
        async with self._turn:  # A check may still be reading the run's files.
            pass

    async def _last_check(self, probe: Probe, stop: Stop) -> None:
        running = frozenset(self._channel.all_processes())
        activity = activity_of(running)
        answered = frozenset(await probe.ask(self._channel, is_last=True))
        # One that listens is a server, though it be at work on a request just now.
        waits_for_more = self._was_asked or activity.awaits_event or activity.address
        is_endless = stop is Stop.CANCELLED and answered and waits_for_more
        self.asked = replace(
            self.asked,
            answered=answered,
            unanswered=running - answered if self._launch.tool.finds_leaks else frozenset(),
            call=activity.call,
            remarks=(*([notes.CheckedBeforeStop()] if is_endless else []), *self.asked.remarks),
        )

    async def _threads(self) -> Sequence[Stack]:
        """Valgrind's own last words have the stack of only one."""
        files = await self._channel.ask(lambda _: ["v.info", "scheduler"])
        told = "".join(file.read_text(errors="replace") for file in files.values())
        return [tuple(map(parse_frame, _FRAME.findall(each))) for each in _THREAD.findall(told)]

    @asynccontextmanager
    async def _asking(self, on_blocked: Callable[[str], None]) -> AsyncIterator[Probe]:
        def explain(call: str) -> None:
            on_blocked(
                f"Waiting for {self.name} to return from {call}, as `ptrace` is not allowed to "
                "wake it here. It will answer when you send it a request or an event."
            )

        if self._probe is None:
            raise Problem(
                f"{self._launch.tool.name} tells nothing until the program ends. To ask it as it "
                "runs, use memcheck, helgrind, callgrind or massif."
            )
        async with self._turn:
            await self._until_it_listens()
            self._was_asked, self._channel.on_blocked = True, explain
            if not self._launch.client:
                self._runner.tell(LeftRunning())
            yield self._probe

    async def _until_it_listens(self) -> None:
        for _ in range(10 * STARTING_SECONDS):
            if self._has_ended:
                raise Problem(f"{self.name} has ended.")
            if self._channel.processes():
                return
            if self._channel.has_pipes:
                break
            await asyncio.sleep(0.1)
        raise Problem(
            f"{self.name} cannot be asked as it runs. It may have changed its user or its root "
            "folder, or `valgrind_args` may have a `--vgdb` flag. Stop it to see its result."
        )


@dataclass(frozen=True, slots=True)
class Running(Event):
    """A program has started, and can be asked until it ends."""

    inquiry: Inquiry


@asynccontextmanager
async def inquiry_into(
    launch: Launch, runner: Runner, reports: ReportFolder, read: Read
) -> AsyncIterator[Inquiry | None]:
    """None if there would be nothing to ask, or the processes are not ours to ask."""
    is_ours = not (launch.target.settings.launcher or launch.request.debugger_flags)
    if not is_ours or (launch.batch.test and not (launch.timeout and _has_threads(launch))):
        yield None
        return
    with run_folder() as folder:
        inquiry = Inquiry(
            launch, runner, reports, Channel(folder, launch.request.valgrind_path), read
        )
        if not (launch.batch.test or launch.is_repeat or launch.is_unasked):
            runner.tell(Running(inquiry))
        try:
            yield inquiry
        finally:
            await inquiry.aclose()


def _has_threads(launch: Launch) -> bool:
    binary = launch.program.binary
    return (
        binary.starts_threads or binary.uses_openmp or binary.is_host
    ) and not launch.tool.profiles
