"""Runs that the user asks for, and the help that we offer when a save could not do enough."""

import shlex
import sys
from collections.abc import Awaitable, Callable
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

from valgrind_lsp.model.finding import Severity
from valgrind_lsp.model.notes import LackedInput
from valgrind_lsp.model.problem import Problem
from valgrind_lsp.model.result import Result, Status
from valgrind_lsp.model.words import counted
from valgrind_lsp.pipeline.build_and_run import build_for
from valgrind_lsp.pipeline.options import RunOptions
from valgrind_lsp.present.summary import progress_summary
from valgrind_lsp.session.editor import Editor
from valgrind_lsp.session.job import CommandJob, Job, SaveJob
from valgrind_lsp.session.notifier import Notifier, warning_about
from valgrind_lsp.session.runs import Runs
from valgrind_lsp.session.saved_arguments import save_arguments, with_saved_arguments
from valgrind_lsp.session.scheduler import Scheduler
from valgrind_lsp.session.terminal import attached_terminal
from valgrind_lsp.session.workspaces import Workspaces
from valgrind_lsp.source.languages import is_code
from valgrind_lsp.targets.choosing import Candidates, TargetQuery, no_program_contains
from valgrind_lsp.targets.target import Target, Unrelated
from valgrind_lsp.tools.common.tool import Tool
from valgrind_lsp.workspace.config import words

Finder = Callable[[Job], Awaitable[Candidates]]

_NO_LIMIT, _IN_TERMINAL, _KEEP = "Run without a time limit", "Run in a terminal", "Keep"


@dataclass(frozen=True, slots=True)
class RunCommand:
    tool: Tool
    file: Path | None = None
    target: str | None = None
    args: tuple[str, ...] | None = None
    in_terminal: bool = False
    offers_to_keep: bool = False
    tests: bool = False
    test_case: str | None = None
    under_gdb: bool = False
    tool_flags: tuple[str, ...] = ()


@dataclass
class RunCommands:
    editor: Editor
    workspaces: Workspaces
    scheduler: Scheduler
    runs: Runs
    notifier: Notifier
    _last_command: RunCommand | None = None
    _last_save: RunCommand | None = None

    def run(self, command: RunCommand) -> None:
        workspace = self.workspaces.for_command(command.file, command.target)
        file = (
            command.file if command.file and not command.target and is_code(command.file) else None
        )
        query = TargetQuery(
            workspace, workspace.root, file, command.target, command.tests, command.test_case
        )
        needs_one = command.in_terminal or command.under_gdb or command.args is not None
        tool = command.tool if needs_one else None
        self._last_command = replace(command, offers_to_keep=False)
        optimised = command.tool.counts_instructions
        find = partial(self.runs.find_targets, query, just_one_for=tool, optimised=optimised)
        self._start(find, command, workspace.root)

    def rerun(self) -> None:
        if (command := self._last_command or self._last_save) is None:
            raise Problem("No check or profile has run yet, so there is nothing to run again.")
        self.run(command)

    def after_save(self, target: Target, tool: Tool, result: Result, job: SaveJob) -> None:
        """If a manual save could not check the program properly, offer a run that can."""
        self._last_save = RunCommand(tool, job.files[0])
        warning = warning_about(result)
        if job.automatic or not warning or not self.notifier.is_new_warning(target.name, warning):
            return
        timed_out = result.status is Status.TIMED_OUT
        choices, question = [], warning
        if self.editor.has_terminal and (
            timed_out or result.verdict.has(LackedInput) or result.run.exit_code
        ):
            choices.append(_IN_TERMINAL)
        if timed_out:
            choices.append(_NO_LIMIT)
            question += f" Saves skip {tool.name} until the program changes."

        async def same_target(job: Job) -> Candidates:
            return Candidates([target])

        async def offer() -> None:
            if choice := await self.editor.ask(question, choices):
                typed = choice == _IN_TERMINAL
                command = RunCommand(tool, in_terminal=typed, offers_to_keep=typed)
                self._start(same_target, command, target.workspace.root)

        if choices:
            self.scheduler.in_background(offer())
        else:
            self.editor.tell(warning, Severity.WARNING)

    def _start(self, find: Finder, command: RunCommand, root: Path) -> None:
        if (command.in_terminal or command.under_gdb) and not self.editor.has_terminal:
            raise Problem("This editor cannot open a terminal for us. Use `valgrind-lsp run`.")
        options = replace(self.runs.options(), args=command.args, tool_flags=command.tool_flags)

        async def work(job: Job) -> str:
            candidates = await find(job)
            target = candidates.targets[0]
            if command.under_gdb:
                return self._hand_to_gdb(with_saved_arguments(target)[0], command)
            run = partial(self._run_each, candidates, command.tool, job)
            if command.in_terminal:
                async with attached_terminal(self.editor, target.name, job) as terminal:
                    if (args := command.args) is None:
                        async with self.scheduler.waiting_for_user(job):
                            args = await terminal.read_arguments()
                    outcome = await run(
                        replace(options, args=args, stdin=terminal.stdin, typed=True, terminal=True)
                    )
                    terminal.say(outcome)
                typed = terminal.typed
            else:
                args, typed, outcome = command.args, b"", await run(options)
            if command.offers_to_keep:
                self.scheduler.in_background(self._offer_to_keep(target, args, typed))
            return outcome

        self.scheduler.queue.add(CommandJob(work, root))

    async def _run_each(self, found: Candidates, tool: Tool, job: Job, options: RunOptions) -> str:
        results = []
        for target in found.targets:
            with suppress(Unrelated):
                built = await build_for(target, tool, options, job.runner, found.needing)
                results.append(await self.runs.run_and_show(target, built, tool, options, job))
        if not results and found.needing:
            raise no_program_contains(found.targets[0].workspace, found.needing)
        return "; ".join(map(progress_summary, results))

    def _hand_to_gdb(self, target: Target, command: RunCommand) -> str:
        """gdb needs a terminal of its own, so the command line does the whole run there."""
        root, settings = target.workspace.root, target.settings
        options = {
            "--tool": command.tool.name,
            "--valgrind": self.runs.options().valgrind_path,
            "--stdin": root / settings.stdin if settings.stdin else None,
        }
        given = [f"{name}={value}" for name, value in options.items() if value]
        args = words(settings.args) if command.args is None else command.args
        ours = [sys.executable, "-P", "-m", "valgrind_lsp", "run", "--gdb", *given]
        self.editor.open_terminal(f"gdb {target.name}", [*ours, target.name, "--", *args], root)
        return f"gdb is on {target.name} in the terminal"

    async def _offer_to_keep(
        self, target: Target, args: tuple[str, ...] | None, typed: bytes
    ) -> None:
        things = [f"the arguments {shlex.join(args)}"] if args else []
        things += [f"the {counted(len(typed.splitlines()), 'line')} you typed"] if typed else []
        question = f"Use {' and '.join(things)} when {target.name} runs on save?"
        if things and await self.editor.ask(question, [_KEEP, "Not now"]) == _KEEP:
            save_arguments(target, args, typed)
