"""The `valgrind-lsp.*` commands. Each takes one object, and returns without waiting for a run."""

import asyncio
from collections.abc import Awaitable, Callable, Iterator
from pathlib import Path
from typing import TypeVar

import msgspec
from lsprotocol import types
from pygls.lsp.server import LanguageServer

from valgrind_lsp.engine.request import Request
from valgrind_lsp.lsp import command_arguments as shapes
from valgrind_lsp.lsp.lifecycle import Configuration
from valgrind_lsp.lsp.quick_fixes import quick_fixes
from valgrind_lsp.lsp.server import Server
from valgrind_lsp.model.counters import name_of
from valgrind_lsp.model.finding import Severity
from valgrind_lsp.model.problem import Problem
from valgrind_lsp.model.stack import Location
from valgrind_lsp.registry import ROLES
from valgrind_lsp.session.commands import RunCommand
from valgrind_lsp.tools.catalogue import name_or_role, tool_for
from valgrind_lsp.workspace.config import words

RUN = shapes.Run.name()
SUPPRESS = shapes.Suppress.name()
NEXT_HOT_LINE = shapes.NextHotLine.name()
ALLOW_RUN_ON_SAVE = shapes.AllowRunOnSave.name()
APPLY_FIX = shapes.ApplyFix.name()

# So that a script can tell when a command is done. A program that is blocked answers later.
ASKING_SECONDS = 3

A = TypeVar("A", bound=shapes.Command)


def run_commands(uri: str, prefix: str = "") -> Iterator[types.Command]:
    for job in (*ROLES, "profile"):
        argument = {"uri": uri, "tool": name_or_role(job)}
        yield types.Command(title=prefix + tool_for(job).action, command=RUN, arguments=[argument])


def register(server: Server, configuration: Configuration) -> None:
    session = server.session
    hot_lines = session.hot_lines

    def command(
        shape: type[A], patience: float = 0
    ) -> Callable[[Callable[[A], Awaitable[None]]], None]:
        def add(handler: Callable[[A], Awaitable[None]]) -> None:
            async def perform(argument: object) -> None:
                try:
                    parsed = msgspec.convert(argument or {}, shape)
                except msgspec.ValidationError as error:
                    raise Problem(f"Bad argument for {shape.name()}: {error}.") from None
                await handler(parsed)

            @server.lsp.command(shape.name())
            async def start(_: LanguageServer, *arguments: object) -> None:
                task = session.scheduler.in_background(perform(arguments[0] if arguments else None))
                if patience:
                    await asyncio.wait([task], timeout=patience)

        return add

    def file_at(uri: str) -> Path:
        if (path := server.addresses.path(uri)) is None:
            raise Problem(f"{uri} is not a file on this machine. Save it first.")
        return path

    @command(shapes.Run)
    async def run(argument: shapes.Run) -> None:
        tool = tool_for(job := argument.tool or "memory")
        try:
            args = None if argument.args is None else tuple(words(argument.args))
        except ValueError as error:
            raise Problem(f"The arguments cannot be split into words: {error}.") from None
        await configuration.pull()
        file = file_at(argument.uri) if argument.uri else None
        request = Request(
            session.commands.query(file, argument.target, tests=argument.tests),
            (name_or_role(job),),
            test=argument.test,
            args=args,
            tool_flags=tool.narrowing(argument.function, by_callers=argument.separate_callers),
        )
        session.commands.run(RunCommand(request, argument.terminal, argument.gdb, argument.keep))

    @command(shapes.Rerun)
    async def rerun(_: shapes.Rerun) -> None:
        session.commands.rerun()

    @command(shapes.CheckNow, ASKING_SECONDS)
    async def check_now(_: shapes.CheckNow) -> None:
        await session.live.check()

    @command(shapes.MeasureFromNow, ASKING_SECONDS)
    async def measure_from_now(_: shapes.MeasureFromNow) -> None:
        await session.live.measure_from_now()

    @command(shapes.ToggleHints)
    async def toggle_hints(_: shapes.ToggleHints) -> None:
        configuration.override("showHints", not session.settings.show_hints)

    @command(shapes.ToggleReach)
    async def toggle_reach(_: shapes.ToggleReach) -> None:
        session.reached_lines.toggle_dimming()
        server.redraw()

    @command(shapes.Cancel)
    async def cancel(_: shapes.Cancel) -> None:
        session.cancel()

    @command(shapes.Clear)
    async def clear(_: shapes.Clear) -> None:
        session.clear()

    @command(shapes.Open)
    async def open_report(argument: shapes.Open) -> None:
        session.reports.open(file_at(argument.uri))

    @command(shapes.Suppress)
    async def suppress(argument: shapes.Suppress) -> None:
        session.suppressions.add(file_at(argument.uri), argument.id, argument.line + 1)

    @command(shapes.AcceptFindings, ASKING_SECONDS)
    async def accept_findings(_: shapes.AcceptFindings) -> None:
        await session.baselines.accept()

    @command(shapes.ApplyFix)
    async def apply_fix(wanted: shapes.ApplyFix) -> None:
        lines = range(wanted.line + 1, wanted.line + 2)
        fixes = quick_fixes(server, file_at(wanted.uri), lines, wanted.uri)
        edit = next((fix.edit for _, fix in fixes if fix.title == wanted.title), None)
        if edit is None:
            raise Problem("The line has changed, and that fix no longer applies.")
        await server.apply(edit)

    @command(shapes.AllowRunOnSave)
    async def allow_run_on_save(argument: shapes.AllowRunOnSave) -> None:
        file = file_at(argument.uri)
        if (folder := session.workspaces.folder_of(file)) is None:
            raise Problem(f"{file} is outside the open folders, so it never runs on save.")
        session.consent.remember(folder, allowed=True)
        await session.saves.saved(file, automatic=False)

    @command(shapes.Forget)
    async def forget(_: shapes.Forget) -> None:
        session.forget_answers()

    @command(shapes.SetEvent)
    async def set_event(argument: shapes.SetEvent) -> None:
        hot_lines.newest()  # Raises if there is no profile.
        events = hot_lines.events()
        by_name = {name_of(each): each for each in events}
        chosen = argument.event or await server.ask("Show which cost?", list(by_name))
        event = by_name.get(chosen or "", chosen)
        if event and event not in events:
            raise Problem(f"The profile has no event {event}. It has {', '.join(events)}.")
        if event:
            configuration.override("event", event)

    @command(shapes.Pin)
    async def pin(_: shapes.Pin) -> None:
        session.results.pin()
        server.redraw(costs=True)
        server.tell("Later profiles will be compared with this one.", Severity.INFORMATION)

    @command(shapes.Unpin)
    async def unpin(_: shapes.Unpin) -> None:
        session.results.unpin()
        server.redraw(costs=True)

    @command(shapes.TryParallel)
    async def try_parallel(loop: shapes.TryParallel) -> None:
        session.commands.try_loop(Location(file_at(loop.uri), loop.line + 1))

    @command(shapes.SetSnapshot)
    async def set_snapshot(argument: shapes.SetSnapshot) -> None:
        session.results.select_snapshot(argument.index)
        server.redraw(costs=True)

    @command(shapes.NextHotLine)
    async def next_hot_line(_: shapes.NextHotLine) -> None:
        place = hot_lines.next(session.settings.event)
        if not server.client.can_show_documents:
            raise Problem(f"This editor cannot jump. The next line is {place.path}:{place.line}.")
        location = server.addresses.location(place)
        await server.lsp.window_show_document_async(
            types.ShowDocumentParams(uri=location.uri, selection=location.range, take_focus=True)
        )
