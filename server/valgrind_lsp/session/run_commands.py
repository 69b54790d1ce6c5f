"""Runs that the user asks for, and the help that we offer when a save could not do enough."""

import shlex
import sys
from collections.abc import Awaitable, Callable
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

from valgrind_lsp.model.finding import Severity
from valgrind_lsp.model.problem import Problem
from valgrind_lsp.model.result import Result, Status
from valgrind_lsp.model.words import counted
from valgrind_lsp.pipeline.build_and_run import build_for
from valgrind_lsp.pipeline.options import RunOptions
from valgrind_lsp.present.summary import summary
from valgrind_lsp.session.queue import Job
from valgrind_lsp.session.reporter import warning_about
from valgrind_lsp.session.runs import find_targets, run_and_show
from valgrind_lsp.session.saved_arguments import keep, with_kept
from valgrind_lsp.session.session import Session
from valgrind_lsp.session.terminal import attached_terminal
from valgrind_lsp.source.languages import is_code
from valgrind_lsp.targets.choosing import Candidates, TargetQuery, no_program_contains
from valgrind_lsp.targets.target import Target, Unrelated
from valgrind_lsp.tools import TOOLS
from valgrind_lsp.tools.tool import Tool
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


class RunCommands:
    def __init__(self, session: Session) -> None:
        self._session, self._editor = session, session.editor
        self._again: Callable[[], Awaitable[None]] | None = None

    async def run(self, order: RunCommand) -> None:
        workspace = self._session.workspace_for(order.file, order.target)
        file = order.file if order.file and not order.target and is_code(order.file) else None
        query = TargetQuery(
            workspace, workspace.root, file, order.target, order.tests, order.test_case
        )
        needs_one = order.in_terminal or order.under_gdb or order.args is not None
        tool = order.tool if needs_one else None
        self._again = partial(self.run, replace(order, offers_to_keep=False))
        optimised = order.tool.counts_instructions
        find = partial(find_targets, self._session, query, just_one_for=tool, optimised=optimised)
        self._start(find, order)

    async def rerun(self) -> None:
        """The user's last run, or else the last save's."""
        saved = [(k, e) for k, e in self._session.results.finished() if e.options]
        if self._again:
            await self._again()
        elif saved:
            await self.run(RunCommand(TOOLS[saved[0][0].tool], saved[0][1].anchor))
        else:
            raise Problem("Nothing has run yet, so there is nothing to run again.")

    def offer_help(self, target: Target, tool: Tool, result: Result) -> None:
        """After a manual save."""
        warning = warning_about(result)
        if not warning or not self._session.reporter.is_news(target.name, warning):
            return
        timed_out = result.status is Status.TIMED_OUT
        may_want_input = timed_out or result.lacked_input or bool(result.exit_code)
        choices = [_IN_TERMINAL] * (may_want_input and self._editor.has_terminal)
        choices += [_NO_LIMIT] * timed_out

        async def same_target(job: Job) -> Candidates:
            return Candidates([target])

        async def offer() -> None:
            question = warning + f" Saves will now skip {tool.name}." * timed_out
            if choice := await self._editor.ask(question, choices):
                typed = choice == _IN_TERMINAL
                order = RunCommand(tool, in_terminal=typed, offers_to_keep=typed)
                self._start(same_target, order)

        if choices:
            self._session.jobs.in_background(offer())
        else:
            self._editor.tell(warning, Severity.WARNING)

    def _start(self, find: Finder, order: RunCommand) -> None:
        if (order.in_terminal or order.under_gdb) and not self._editor.has_terminal:
            raise Problem("This editor cannot open a terminal for us. Use `valgrind-lsp run`.")
        options = replace(self._session.options(), args=order.args, tool_flags=order.tool_flags)

        async def work(job: Job) -> str:
            candidates = await find(job)
            target = candidates.targets[0]
            if order.under_gdb:
                return self._hand_to_gdb(with_kept(target)[0], order)
            run = partial(self._run_each, candidates, order.tool, job)
            if order.in_terminal:
                async with attached_terminal(self._editor, target.name, job) as terminal:
                    args = await terminal.read_arguments() if order.args is None else order.args
                    outcome = await run(
                        replace(options, args=args, stdin=terminal.stdin, typed=True, terminal=True)
                    )
                    terminal.say(outcome)
                typed = terminal.typed
            else:
                args, typed, outcome = order.args, b"", await run(options)
            if order.offers_to_keep:
                self._session.jobs.in_background(self._offer_to_keep(target, args, typed))
            return outcome

        self._session.jobs.queue.add(Job(work))

    async def _run_each(self, found: Candidates, tool: Tool, job: Job, options: RunOptions) -> str:
        results = []
        for target in found.targets:
            with suppress(Unrelated):
                built = await build_for(target, tool, options, job.runner, found.needing)
                results.append(await run_and_show(self._session, target, built, tool, options, job))
        if not results and found.needing:
            raise no_program_contains(found.targets[0].workspace, found.needing)
        return "; ".join(map(summary, results))

    def _hand_to_gdb(self, target: Target, order: RunCommand) -> str:
        """gdb needs a terminal of its own, so the command line does the whole run there."""
        root, settings = target.workspace.root, target.settings
        options = {
            "--tool": order.tool.name,
            "--valgrind": self._session.settings.valgrind_path,
            "--stdin": settings.stdin and str(root / settings.stdin),
        }
        given = [f"{name}={value}" for name, value in options.items() if value]
        args = words(settings.args) if order.args is None else order.args
        ours = [sys.executable, "-P", "-m", "valgrind_lsp", "run", "--gdb", *given]
        self._editor.open_terminal(f"gdb {target.name}", [*ours, target.name, "--", *args], root)
        return f"gdb is on {target.name} in the terminal"

    async def _offer_to_keep(
        self, target: Target, args: tuple[str, ...] | None, typed: bytes
    ) -> None:
        things = [f"the arguments {shlex.join(args)}"] if args else []
        things += [f"the {counted(len(typed.splitlines()), 'line')} you typed"] if typed else []
        question = f"Use {' and '.join(things)} when {target.name} runs on save?"
        if things and await self._editor.ask(question, [_KEEP, "Not now"]) == _KEEP:
            keep(target, args, typed)
