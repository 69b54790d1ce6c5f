"""Runs that the user asks for, and the help that we offer when a save could not do enough."""

import shlex
import sys
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

from valgrind_lsp.build.choosing import TargetQuery
from valgrind_lsp.build.target import Target
from valgrind_lsp.engine.request import COMMAND, Checked, Key, Request
from valgrind_lsp.engine.trial import NoVerdict, TrialOutcome, try_in_parallel
from valgrind_lsp.model.finding import Severity
from valgrind_lsp.model.notes import (
    FrontEnd,
    NotExercised,
    OnlyWaits,
    SandboxInTheWay,
    WriteRefused,
)
from valgrind_lsp.model.problem import Problem, Question
from valgrind_lsp.model.stack import Location
from valgrind_lsp.model.status import Status
from valgrind_lsp.model.words import counted
from valgrind_lsp.registry import ROLES
from valgrind_lsp.session.checks import Checks, Told
from valgrind_lsp.session.clients import set_a_client
from valgrind_lsp.session.documents import Documents
from valgrind_lsp.session.editor import Editor
from valgrind_lsp.session.marks import Marks
from valgrind_lsp.session.notifier import Notifier, warning_about
from valgrind_lsp.session.queue import Job
from valgrind_lsp.session.results import Results, StoredResult
from valgrind_lsp.session.scheduler import Scheduler
from valgrind_lsp.session.terminal import attached_terminal
from valgrind_lsp.session.workspaces import Workspaces
from valgrind_lsp.source.languages import is_code
from valgrind_lsp.tools.catalogue import TOOLS, tool_for
from valgrind_lsp.workspace import answers
from valgrind_lsp.workspace.config import words

TRIAL = "trial"  # In place of a tool. The next save takes such a result away.

_NO_LIMIT, _IN_TERMINAL, _KEEP = "Run without a time limit", "Run in a terminal", "Keep"
_UNCONFINED = "Run it, and let it write"
_RUN_IT, _SET_A_CLIENT = "Run it", "Set a client"
_ADD = "Add the directive"


@dataclass(frozen=True, slots=True)
class RunCommand:
    request: Request
    in_terminal: bool = False
    under_gdb: bool = False
    offers_to_keep: bool = False  # The arguments and the input, for later saves.


@dataclass
class Commands:
    editor: Editor
    workspaces: Workspaces
    documents: Documents
    results: Results
    marks: Marks
    scheduler: Scheduler
    checks: Checks
    notifier: Notifier
    _last_command: RunCommand | None = None
    _last_save: RunCommand | None = None

    def query(
        self, file: Path | None, target: str | None = None, *, tests: bool = False
    ) -> TargetQuery:
        workspace = self.workspaces.for_command(file, target)
        file = file if file and not target and is_code(file) else None
        return TargetQuery(workspace, workspace.root, file, target, tests)

    def run(self, command: RunCommand) -> None:
        self._start(command)
        self._last_command = replace(command, offers_to_keep=False)

    async def run_to_its_end(self, request: Request) -> Told:
        """It takes its turn as any command does, and may be cancelled before that."""
        told = Told()

        async def perform(job: Job) -> str:
            nonlocal told
            told = await self.checks.perform(request, COMMAND, job)
            return "; ".join(told.lines)

        self.scheduler.queue.add(job := Job(perform, request.query.workspace.root))
        self._last_command = RunCommand(request)
        await job.is_over.wait()
        while job.sequel:
            await (job := job.sequel).is_over.wait()
        return told

    def rerun(self) -> None:
        if (command := self._last_command or self._last_save) is None:
            raise Problem("No check or profile has run yet, so there is nothing to run again.")
        self.run(command)

    def after_save(self, path: Path, checked: Sequence[Checked], job: Job) -> None:
        """If a manual save could not check a program properly, offer a run that can."""
        if own := [each for each in checked if each.request.query.file == path]:
            ran = {TOOLS[each.key.tool].role for each in own}
            request = own[0].request
            tools = tuple(name for name in request.tools if name in ran or name not in ROLES)
            self._last_save = RunCommand(replace(request, tools=tools, just_one=False))
        for each in () if job.automatic else checked:
            warning, name = warning_about(each.result), each.result.run.target
            if warning and isinstance(each.result.verdict.problem, OnlyWaits):
                self.scheduler.in_background(self._offer_to_exercise(each, warning))
            elif (
                warning
                and not each.is_second_opinion
                and self.notifier.is_new_warning(name, warning)
            ):
                self._warn(each, warning)

    def try_loop(self, loop: Location) -> None:
        self.documents.refresh([loop.path])
        if self.documents.unsaved([loop.path]):
            raise Problem(f"Save {loop.path.name} first: the trial builds what is on disk.")
        self.scheduler.queue.add(Job(partial(self._try, loop), self.workspaces.of(loop.path).root))

    def _start(self, command: RunCommand) -> None:
        if (command.in_terminal or command.under_gdb) and not self.editor.has_terminal:
            raise Problem("This editor cannot open a terminal for us. Use `valgrind-lsp run`.")
        root = command.request.query.workspace.root
        self.scheduler.queue.add(Job(partial(self._perform, command), root))

    async def _perform(self, command: RunCommand, job: Job) -> str:
        request = command.request
        query = replace(request.query, workspace=self.workspaces.at(request.query.workspace.root))
        is_interactive = command.in_terminal or command.under_gdb
        needs_one = request.just_one or is_interactive or request.args is not None
        request, typed = replace(request, query=query, just_one=needs_one), b""
        if not is_interactive:
            told = await self.checks.perform(request, COMMAND, job)
        elif (told := await self.checks.perform(replace(request, tools=()), COMMAND, job)).targets:
            if command.under_gdb:
                return self._hand_to_gdb(told.targets[0], request)
            async with attached_terminal(self.editor, told.targets[0].name, job) as terminal:
                if request.args is None:
                    async with self.scheduler.waiting_for_user(job):
                        request = replace(request, args=await terminal.read_arguments())
                request = replace(request, stdin=terminal.stdin, is_typed=True, has_terminal=True)
                told = await self.checks.perform(request, COMMAND, job)
                terminal.say("; ".join(told.lines))
            typed = terminal.typed
        self.notifier.good_news([each.result for each in told.checked])
        if command.offers_to_keep and told.checked:
            self.scheduler.in_background(self._offer_to_keep(told.targets[0], request.args, typed))
        return "; ".join(told.lines)

    def _hand_to_gdb(self, target: Target, request: Request) -> str:
        """gdb needs a terminal of its own, so the command line does the whole run there."""
        root, settings = target.workspace.root, target.settings
        options = {
            "--tool": tool_for(request.tools[0]).name,
            "--valgrind": self.checks.settings().valgrind_path,
            "--stdin": root / settings.stdin if settings.stdin else None,
        }
        given = [f"{name}={value}" for name, value in options.items() if value]
        args = words(settings.args) if request.args is None else request.args
        ours = [sys.executable, "-P", "-m", "valgrind_lsp", "run", "--gdb", *given]
        self.editor.open_terminal(f"gdb {target.name}", [*ours, target.name, "--", *args], root)
        return f"gdb is on {target.name} in the terminal"

    def _warn(self, checked: Checked, warning: str) -> None:
        result, choices = checked.result, []
        timed_out = result.status is Status.TIMED_OUT
        needs_the_user = timed_out or result.verdict.has(NotExercised) or result.run.exit_code
        if self.editor.has_terminal and needs_the_user:
            choices.append(_IN_TERMINAL)
        if timed_out:
            choices.append(_NO_LIMIT)
            warning += f" Saves skip {result.tool} until the program changes."
        elif isinstance(result.verdict.problem, SandboxInTheWay) or result.verdict.has(
            WriteRefused
        ):
            choices.append(_UNCONFINED)
        if choices:
            request = replace(checked.request, tools=(result.tool,))
            self.scheduler.in_background(self._offer_a_run(request, warning, choices))
        else:
            self.editor.tell(warning, Severity.WARNING)

    async def _offer_a_run(self, request: Request, warning: str, choices: Sequence[str]) -> None:
        if choice := await self.editor.ask(warning, choices):
            types = choice == _IN_TERMINAL
            self._start(RunCommand(request, in_terminal=types, offers_to_keep=types))

    async def _offer_to_exercise(self, checked: Checked, warning: str) -> None:
        """Once for each program. From then on, only the status says that a result is partial."""
        request, name = checked.request, checked.result.run.target or ""
        root, topic = request.query.workspace.root, f"{name} only waits"
        if topic in answers.recall(root).choices:
            return
        answers.remember_choice(root, topic, [])
        choice = await self.editor.ask(warning, [_RUN_IT, _SET_A_CLIENT], otherwise=warning)
        if choice == _RUN_IT:
            self.run(RunCommand(replace(request, tools=(checked.result.tool,))))
        elif choice == _SET_A_CLIENT:
            await set_a_client(self.editor, self.workspaces.at(root), name)

    async def _offer_to_keep(
        self, target: Target, args: tuple[str, ...] | None, typed: bytes
    ) -> None:
        things = [f"the arguments {shlex.join(args)}"] if args else []
        things += [f"the {counted(len(typed.splitlines()), 'line')} you typed"] if typed else []
        question = f"Use {' and '.join(things)} when {target.name} runs on save?"
        if things and await self.editor.ask(question, [_KEEP, "Not now"]) == _KEEP:
            answers.keep(target.workspace.root, target.name, args, typed)

    async def _try(self, loop: Location, job: Job) -> str:
        request = Request(
            self.query(loop.path), (), valgrind_path=self.checks.settings().valgrind_path
        )
        try:
            async for event in try_in_parallel(loop, request, COMMAND, job.cancellation):
                job.tell(event)
        except NoVerdict as nothing:
            raise nothing.problem(FrontEnd.EDITOR) from None
        except Question as question:
            return self.checks.failed(question, request.query.workspace.root, job)
        assert isinstance(event, TrialOutcome)
        result = event.result
        shown = [StoredResult(result, loop.path, ())] if result.findings else []
        self.results.put(Key(result.root, result.run.target or "", TRIAL), shown)
        self.editor.log(event.message)
        self.scheduler.in_background(self._offer_directive(event, loop))
        return event.message

    async def _offer_directive(self, outcome: TrialOutcome, loop: Location) -> None:
        if outcome.directive is None:
            self.editor.tell(outcome.message, Severity.INFORMATION)
        elif await self.editor.ask(outcome.message, [_ADD, "Not now"]) == _ADD:
            place = self.marks.locate(outcome.result, loop)
            if place.changed:
                raise Problem("The loop has changed since it was tried. Try it again.")
            await self.editor.insert_line(Location(loop.path, place.line), outcome.directive)
