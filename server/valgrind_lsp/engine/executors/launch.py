"""Start a built program: its command line, its environment, its input and its sandbox."""

import asyncio
import errno
import os
import re
import shutil
import signal
from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from contextlib import AsyncExitStack, contextmanager, nullcontext
from dataclasses import dataclass, field, replace
from pathlib import Path
from tempfile import TemporaryDirectory

from valgrind_lsp.build.target import Target
from valgrind_lsp.engine.environment import environment_of
from valgrind_lsp.engine.evidence import SHOWN, Denials, Ending, Evidence, Link, Proof, Refusal
from valgrind_lsp.engine.executors.following import Follower
from valgrind_lsp.engine.live.attendant import Attendant
from valgrind_lsp.engine.request import Request
from valgrind_lsp.findings.ending import (
    exit_fault,
    failed_fortran_check,
    find_entry,
    is_waiting,
    stopped_fault,
    with_condition,
)
from valgrind_lsp.findings.ownership import Ownership
from valgrind_lsp.findings.placing import Texts, place
from valgrind_lsp.findings.suppressions import beyond_valgrind, files_for_valgrind
from valgrind_lsp.model.case import Built
from valgrind_lsp.model.events import Output
from valgrind_lsp.model.finding import Fault, Finding, place_in_words
from valgrind_lsp.model.notes import NotRebuilt, Obstacle, StoppedAt
from valgrind_lsp.model.problem import Problem
from valgrind_lsp.model.result import Result, Run, Verdict
from valgrind_lsp.model.stack import Stack
from valgrind_lsp.model.status import Status
from valgrind_lsp.reach.recording import CodeMaps
from valgrind_lsp.registry import DEFAULT_TOOL
from valgrind_lsp.source.languages import is_fortran
from valgrind_lsp.system import valgrind
from valgrind_lsp.system.binary import Binary, inspect_binary, is_privileged
from valgrind_lsp.system.cache import run_folder
from valgrind_lsp.system.installation import find_valgrind
from valgrind_lsp.system.process import Command, LastLook, Outcome, Runner, Stop, Watcher
from valgrind_lsp.system.replacing import draft_of
from valgrind_lsp.system.sandbox.confinement import Watch, has_guard, is_enforced
from valgrind_lsp.system.sandbox.sandboxes import Sandbox, Sandboxes
from valgrind_lsp.system.stdin import Input
from valgrind_lsp.system.valgrind import ReportFolder
from valgrind_lsp.testing.attribution import Attribution
from valgrind_lsp.testing.batches import Batch
from valgrind_lsp.testing.failures import failures_of
from valgrind_lsp.tools.tool import Preparation, Program, Tool
from valgrind_lsp.workspace.config import words
from valgrind_lsp.workspace.files import modified, real_path
from valgrind_lsp.workspace.folders import cache_folder

Show = Callable[[Result], None]  # Takes the findings so far.
MAX_STREAMED_BYTES = 512 * 1024  # More of a report is read only at the end.

# gfortran opens a file for reading if it may not write it.
_FORTRAN_COULD_NOT_WRITE = re.compile(r"runtime error: .*(for READ|denied|Read-only|descriptor)")


@dataclass(frozen=True, slots=True)
class Exit:
    command: Command
    outcome: Outcome
    ending: Ending


@dataclass(frozen=True)
class Launch:
    """All that is needed to run one batch under one tool."""

    target: Target
    batch: Batch
    program: Program
    tool: Tool
    extras: Preparation
    request: Request
    stdin: Input
    args: tuple[str, ...]
    timeout: float | None
    sandboxes: Sandboxes | None
    may_overlay: bool = True
    may_be_watched: bool = True
    substitutes: Mapping[Path, Path] = field(default_factory=dict)  # For the debug files.
    code_maps: CodeMaps | None = None
    count_cases: Callable[[int], None] | None = None  # It is told how many have ended.
    can_suppress: bool = False  # Valgrind is to say how each error can be suppressed.
    is_second_opinion: bool = False  # Memcheck has just run, so only what it cannot see is wanted.
    is_unasked: bool = False  # Nobody is there to use a program that only waits.
    is_quiet: bool = False  # The program's output is kept, but not shown as it comes.
    is_repeat: bool = False  # It only adds to a run that has just ended.

    @property
    def built(self) -> Built:
        return self.batch.built

    @property
    def client(self) -> list[str]:
        return [] if self.batch.test else words(self.target.settings.client)

    @property
    def ended(self) -> "Launch":
        """For reading its reports, which may happen in another process."""
        return replace(self, sandboxes=None, code_maps=None, count_cases=None)

    @property
    def cannot_be_repeated(self) -> bool:
        """What was typed or piped cannot be given again."""
        reads_once = not self.stdin.can_be_read_again and self.program.binary.may_read_input
        return reads_once or bool(self.request.debugger_flags)

    @property
    def may_prompt(self) -> bool:
        is_typed_to = self.cannot_be_repeated and self.stdin.is_terminal
        return is_typed_to or bool(self.request.debugger_flags)

    @property
    def follows_launchers(self) -> bool:
        """A profile would gain their costs, so it does not."""
        return self.program.binary.starts_processes and not self.tool.profiles

    @property
    def watch(self) -> Watch | None:
        """For the kernel to tell us what it starts and opens."""
        # That takes away the privileges of `sudo` and its like, which only a second run can mend.
        is_harmless = self.sandboxes or not self.cannot_be_repeated or os.geteuid() == 0
        is_wanted = (self.client or not self.tool.profiles) and not self.target.settings.launcher
        if not (self.may_be_watched and is_harmless and is_wanted and has_guard()):
            return None
        is_test = self.batch.test is not None
        return Watch(notes_opens=is_test, notes_ports=not is_test, substitutes=self.substitutes)

    @property
    def attribution(self) -> Callable[[Fault], Fault]:
        if self.batch.test is None or self.tool.profiles:
            return lambda fault: fault
        return Attribution(self.batch, counts_repeats=self.tool.name == DEFAULT_TOOL).of

    def own_programs_in(self, outcome: Outcome) -> Iterator[tuple[int, Path, Binary | None]]:
        """The user's executables that a process became. A deleted one has no `Binary`."""
        homes = self.target.workspace.root, cache_folder(), self.built.build_folder
        for pid, path in outcome.use.started if outcome.use else ():
            if any(home and path.is_relative_to(home) for home in homes):
                try:
                    binary = inspect_binary(path)
                except Problem:
                    yield pid, path, None
                    continue
                # What has no lines is a tool that is kept there, as in a virtual environment.
                if binary.has_debug_info and not binary.is_host:
                    yield pid, path, binary

    def valgrind_words(self, reports: ReportFolder, extra_flags: Sequence[str] = ()) -> list[str]:
        workspace, settings, request = self.target.workspace, self.target.settings, self.request
        ours = () if self.tool.profiles else beyond_valgrind(workspace, self.built.texts)
        suppressions = (
            () if self.tool.profiles else files_for_valgrind(workspace, reports.path, ours)
        )
        names_errors = not self.tool.profiles and (self.can_suppress or ours)
        chosen = request.valgrind_path
        return [
            # What a launcher starts may be in a container, with a Valgrind of its own.
            (chosen or "valgrind") if settings.launcher else find_valgrind(chosen),
            f"--tool={self.tool.name}",
            *valgrind.common_flags(self.program.binary),
            *valgrind.children_flags(
                self.program.binary,
                through_others=self.follows_launchers,
                is_watched=bool(self.watch),
            ),
            *(["-v"] if self.built.is_wrapper else []),  # It then names the libraries that load.
            *self.tool.flags(reports, workspace.config.options),
            *self.extras.flags,
            *extra_flags,
            *(f"--suppressions={file}" for file in suppressions),
            *(["--gen-suppressions=all"] if names_errors else []),
            *request.tool_flags,
            *request.debugger_flags,
            *words(settings.valgrind_args),
        ]

    async def run(
        self,
        runner: Runner,
        before_program: Sequence[str],
        *,
        env: Mapping[str, str | None] | None = None,
        watcher: Watcher | None = None,
        last_look: LastLook | None = None,
        stop_signal: int = 0,
    ) -> Exit:
        env = {**self._environment(), **(env or {})}
        launcher = valgrind.launcher_words(words(self.target.settings.launcher), env)
        is_srun = valgrind.is_srun(launcher)
        boxes, program = self.sandboxes, (str(self.built.program), *self.args)
        async with AsyncExitStack() as stack:
            opening = boxes.one(may_overlay=self.may_overlay) if boxes else nullcontext()
            sandbox = await stack.enter_async_context(opening)
            follower = stack.enter_context(self._following())
            is_bound = self.batch.test and self.batch.test.is_bound
            if not (self.batch.is_as_listed or sandbox or is_bound):
                # The parts of a test run side by side, and may give their files the same names.
                own = stack.enter_context(TemporaryDirectory(ignore_cleanup_errors=True))
                env = {"TMPDIR": own, **env}

            attendant = self._attendant(runner, sandbox)

            async def watch() -> Stop | None:
                if stop := attendant.stop or (follower and follower.watch()):
                    return stop
                if sandbox is not None and await asyncio.to_thread(sandbox.is_overfull):
                    return Stop.WROTE_TOO_MUCH
                return await watcher() if watcher else None

            async def before_stopping(stop: Stop) -> None:
                if last_look:
                    await last_look(stop)
                if stop is Stop.SERVED and not launcher:
                    await attendant.shut_down()

            command = Command(
                [*launcher, *before_program, *program, *(follower.args if follower else ())],
                sandbox.folder_for(self.batch.first.cwd) if sandbox else self.batch.first.cwd,
                {**env, **valgrind.SRUN_ENVIRONMENT} if is_srun else env,
                self.stdin.descriptor,
                timeout=None if follower else self.timeout,
                has_fixed_addresses=bool(self.tool.sanitizers),
                terminal=self.request.has_terminal,
                quiet=self._is_silent,
                is_background=self.batch.test is not None,
                confinement=sandbox.confinement if sandbox else None,
                stop_signal=signal.SIGINT if is_srun else stop_signal,
                watch=self.watch,
                may_be_daemon=bool(self.client),
            )
            take_output = follower.take_output if follower else None
            on_start = (lambda _: None) if self.batch.test else attendant.start
            async with attendant.attending():
                outcome = await runner.run(command, watch, before_stopping, take_output, on_start)
                is_well = outcome.exit_code == (self.target.settings.expect_exit or 0)
                await attendant.let_the_client_end(has_quit_well=is_well and not outcome.stopped)
            cases = follower.report() if follower else None
            if follower and follower.log.excuses(outcome.exit_code):
                outcome = replace(outcome, exit_code=0)
            if follower and (unseen := follower.unseen_output()):
                outcome = replace(outcome, output=outcome.output + unseen)
                if not command.quiet:
                    runner.tell(Output(unseen.encode()))
            stopped = outcome.stopped
            if sandbox and outcome.exit_code and not stopped:
                stopped = (
                    Stop.WROTE_TOO_MUCH if await asyncio.to_thread(sandbox.is_overfull) else None
                )
        started = outcome.use.programs if outcome.use else ()
        ending = Ending(
            outcome.exit_code,
            outcome.output,
            stopped,
            self.timeout,
            # A launcher reads its input to pass it on, whether or not the program wants any.
            lacked_input=self.stdin.was_wanted_in_vain and not launcher,
            sandbox=self._denials(sandbox, outcome) if sandbox else None,
            lost_privileges=not sandbox and any(map(is_privileged, started)),
            cases=cases,
            opened=_opened(outcome, sandbox),
            ports_taken=outcome.ports_taken or self._port_named_in(outcome),
        )
        return Exit(command, outcome, attendant.told(ending, self.target.settings.expect_exit or 0))

    @property
    def _is_silent(self) -> bool:
        return self.is_quiet or self.is_repeat or self.is_second_opinion

    def _attendant(self, runner: Runner, sandbox: Sandbox | None) -> Attendant:
        root, client = self.target.workspace.root, None
        if self.client:
            client = Command(
                self.client,
                sandbox.folder_for(root) if sandbox else root,
                self.target.settings.env,
                quiet=self._is_silent,
                confinement=sandbox.confinement if sandbox else None,
            )
        return Attendant(
            self.batch.name,
            runner,
            client,
            self.timeout,
            is_unasked=self.is_unasked,
            binds=self.program.binary.binds,
        )

    def _port_named_in(self, outcome: Outcome) -> tuple[str, ...]:
        """The kernel may not have told us, but the program may have."""
        has_said_so = os.strerror(errno.EADDRINUSE) in outcome.output[-1000:]
        has_failed = outcome.exit_code and not (outcome.stopped or self.batch.test)
        return ("its port or socket",) if has_said_so and has_failed else ()

    @contextmanager
    def _following(self) -> Iterator[Follower | None]:
        """A profile would gain the cost of the framework's log, so it has none."""
        if (framework := self.batch.framework) is None or self.tool.profiles:
            yield None
            return
        with run_folder() as folder:
            yield Follower(framework, folder, self.timeout, self.count_cases or (lambda _: None))

    def _denials(self, sandbox: Sandbox, outcome: Outcome) -> Denials:
        def named(paths: Sequence[Path]) -> tuple[str, ...]:
            return tuple(map(self.target.workspace.label, paths))

        scratch = sandbox.scratch
        is_blind = not has_guard() and (sandbox.is_overlay or is_enforced())
        refusals, has_fortran = outcome.refusals, any(map(is_fortran, self.built.texts))
        has_fallen_back = has_fortran and not _FORTRAN_COULD_NOT_WRITE.search(outcome.output)
        space = sandbox.confinement.namespace
        return Denials(
            sandbox.is_overlay,
            sandbox.most_bytes,
            refused=named(
                refusals.refused if has_fallen_back else refusals.refused + refusals.tried
            ),
            hindered=named(refusals.hindered),
            may_differ_unseen=space is not None and (space.has_own_users or is_blind),
            files_missed=named(scratch.missed if scratch else ()),
            files_left_out=named(scratch.left_out if scratch else ()),
            may_be_refused=is_blind and self.program.binary.may_write_files,
        )

    def evidence(
        self, read: Result, ended: Exit, proof: Proof, loaded: Collection[Path] = ()
    ) -> Evidence:
        """`loaded` has the shared libraries that a wrapper's processes used."""
        built, ending = self.built, ended.ending
        has_crashed = self.target.settings.launcher and read.status is Status.CRASHED
        if has_crashed and ending.exit_code - 128 in signal.valid_signals():
            # A launcher passes a signal on as a shell does, and a test runner tells the two apart.
            ending = replace(ending, exit_code=128 - ending.exit_code)
        executed = ended.outcome.use.programs if ended.outcome.use else ()
        used = self._used([*map(Path, read.run.started), *loaded, *executed])
        entry = find_entry(used[0].texts) if built.is_wrapper and used else read.run.entry
        ownership = Ownership(self.target.workspace)
        check = failed_fortran_check(ending.output, built.texts) if ending.exit_code else None
        texts = Texts(ownership, read.texts)
        (at_end,) = place([check or exit_fault(entry)], ownership, texts)
        failures: list[Finding] = []
        if (test := self.batch.test) and (ending.exit_code or test.expectation.reads_output):
            faults = failures_of(self.batch, ending.cases, ending.output, ownership)
            # A baseline knows the failure by the id of the mark on `main`.
            failures = [replace(each, id=at_end.id) for each in place(faults, ownership, texts)]
        read = read.with_findings(with_condition(each, ending.output) for each in read.findings)
        run = replace(
            read.run,
            target=self.batch.name,
            command=(str(built.program), *self.args),
            outdated=proof.built_from_the_text is not SHOWN,
            binaries={} if self.target.is_loose else {p: modified(p) for p in built.binaries},
        )
        # A script may have built a program that we know nothing of.
        ran_own_code = bool(used or read.run.reach or any(each.location for each in read.findings))
        blindness = self.extras.cannot_judge_races or self.tool.cannot_judge_races(self.program)
        marks = at_end, () if check else tuple(failures)
        return Evidence(replace(read, run=run), ending, proof, *marks, ran_own_code, blindness)

    def with_last_places(self, read: Result, ended: Exit, stacks: Sequence[Stack]) -> Result:
        """Where the threads were when we stopped the program."""
        ownership, stopped = Ownership(self.target.workspace), ended.ending.stopped
        stacks = (
            [ownership.resolved_stack(each) for each in stacks]
            if stopped not in (None, Stop.SERVED)
            else []
        )
        own = [each for each in stacks if any(map(ownership.owns, each))]
        # Where a test that is only slow happened to be tells nothing.
        is_telling = not self.batch.test or all(map(is_waiting, stacks))
        faults = [stopped_fault(each) for each in own if is_telling]
        marks = place(faults, ownership, texts := Texts(ownership, read.texts))
        if stopped is Stop.TIMED_OUT:
            errors = {each.location for each in read.findings if each.severity.fails_the_run}
            marks = [each for each in marks if each.location not in errors]
            return read.with_findings([*read.findings, *marks]).with_texts(texts.known())
        places = tuple(place_in_words(each.location) for each in marks if each.location)
        return read.with_notes([StoppedAt(places)]) if places else read

    def built_from_the_text(self) -> Link:
        built = self.built
        made = modified((built.libraries or built.binaries)[0])  # Not that of a library's host.
        is_older = not built.is_fresh and any(modified(path) > made for path in built.texts)
        return NotRebuilt(self.batch.name) if is_older or built.is_outdated else SHOWN

    def refusal(self, obstacle: Obstacle) -> Refusal:
        root, command = self.target.workspace.root, (str(self.built.program),)
        run = Run(self.tool.name, root, self.batch.name, command=command, texts=self.built.texts)
        return Refusal(Result(run, Verdict.prevented_by(obstacle)))

    def keep(self, reports: ReportFolder) -> None:
        if (folder := self.request.keep_reports) is None or self.is_repeat:
            return
        try:
            folder.mkdir(parents=True, exist_ok=True)
            for file in reports.written():
                with draft_of(folder / file.name) as draft:
                    shutil.copyfile(file, draft)
        except OSError as error:
            raise Problem(f"Cannot keep the reports in {folder}: {error.strerror}.") from None

    def _used(self, binaries: Sequence[Path]) -> list[Built]:
        """A relative path may start wherever a script went, so only its name counts."""
        if not self.built.is_wrapper:
            return [self.built]
        paths = {real_path(path) for path in binaries if path.is_absolute()}
        names = {path.name for path in binaries if not path.is_absolute()}

        def has_run(path: Path) -> bool:
            return real_path(path) in paths or path.name in names

        used = (each for each in self.batch.first.may_use if any(map(has_run, each.binaries)))
        # Many programs may share a library that ran. Those that ran themselves come first.
        return sorted(used, key=lambda each: not has_run(each.program))

    def _environment(self) -> dict[str, str | None]:
        ours = {**valgrind.DEFAULT_ENVIRONMENT, **self.tool.environment, **self.extras.defaults}
        defaults = {name: value for name, value in ours.items() if name not in os.environ}
        own = environment_of(self.built, self.target.settings, self.extras.searches)
        return {**defaults, **valgrind.ENVIRONMENT, **own}


def _opened(outcome: Outcome, sandbox: Sandbox | None) -> frozenset[Path] | None:
    """By their real paths, and not those in a scratch copy."""
    opened = outcome.use.opened if outcome.use else None
    if opened is None or not (sandbox and sandbox.scratch):
        return opened
    top = sandbox.scratch.top
    return frozenset(
        "/" / path.relative_to(top) if path.is_relative_to(top) else path for path in opened
    )


class Executor(ABC):
    """Runs a batch under a tool, and says what it saw. What that proves is for the judge."""

    @abstractmethod
    async def run(
        self, launch: Launch, runner: Runner, show: Show | None
    ) -> Evidence | Refusal: ...
