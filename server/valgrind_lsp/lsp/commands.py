"""The `valgrind-lsp.*` commands. Each takes one object, and returns without waiting for a run."""

import asyncio
from collections.abc import Awaitable, Callable, Iterator
from pathlib import Path
from typing import Annotated, TypeVar

import msgspec
from lsprotocol import types
from msgspec import Struct
from pygls.lsp.server import LanguageServer

from valgrind_lsp.engine.request import Request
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
from valgrind_lsp.tools.heap.nodes import SET_SNAPSHOT
from valgrind_lsp.views.file_view import TRY_PARALLEL
from valgrind_lsp.workspace.config import Words, words

RUN = "valgrind-lsp.run"
SUPPRESS = "valgrind-lsp.suppress"
NEXT_HOT_LINE = "valgrind-lsp.nextHotLine"
SET_EVENT = "valgrind-lsp.setEvent"
ALLOW_RUN_ON_SAVE = "valgrind-lsp.allowRunOnSave"
APPLY_FIX = "valgrind-lsp.applyFix"

# So that a script can tell when a command is done. A program that is blocked answers later.
ASKING_SECONDS = 3

A = TypeVar("A", bound=Struct)


class Nothing(Struct):
    pass


class Run(Struct, rename="camel"):
    uri: str | None = None
    target: str | None = None
    tool: str | None = None
    args: Words | None = None
    tests: bool = False
    test: str | None = None  # One that the file defines.
    function: str | None = None  # The only one to profile.
    separate_callers: bool = False
    gdb: bool = False
    terminal: bool = False
    keep: bool = False  # Afterwards, offer to keep the arguments and what was typed.


class Open(Struct):
    uri: str


class Suppress(Struct):
    uri: str
    line: int  # From 0.
    id: str


class ApplyFix(Struct):
    uri: str
    line: int  # From 0.
    title: str


class SetSnapshot(Struct):
    index: Annotated[int, msgspec.Meta(ge=0)] | None = None


class AtLine(Struct):
    uri: str
    line: int  # From 0.


class SetEvent(Struct):
    event: str | None = None


def run_commands(uri: str, prefix: str = "") -> Iterator[types.Command]:
    for job in (*ROLES, "profile"):
        argument = {"uri": uri, "tool": name_or_role(job)}
        yield types.Command(title=prefix + tool_for(job).action, command=RUN, arguments=[argument])


def register(server: Server, configuration: Configuration) -> None:
    session = server.session
    hot_lines = session.hot_lines

    def command(
        name: str, shape: type[A], patience: float = 0
    ) -> Callable[[Callable[[A], Awaitable[None]]], None]:
        def add(handler: Callable[[A], Awaitable[None]]) -> None:
            async def perform(argument: object) -> None:
                try:
                    parsed = msgspec.convert(argument or {}, shape)
                except msgspec.ValidationError as error:
                    raise Problem(f"Bad argument for {name}: {error}.") from None
                await handler(parsed)

            @server.lsp.command(name)
            async def start(_: LanguageServer, *arguments: object) -> None:
                task = session.scheduler.in_background(perform(arguments[0] if arguments else None))
                if patience:
                    await asyncio.wait([task], timeout=patience)

        return add

    def file_at(uri: str) -> Path:
        if (path := server.addresses.path(uri)) is None:
            raise Problem(f"{uri} is not a file on this machine. Save it first.")
        return path

    @command(RUN, Run)
    async def run(argument: Run) -> None:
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

    @command("valgrind-lsp.rerun", Nothing)
    async def rerun(_: Nothing) -> None:
        session.commands.rerun()

    @command("valgrind-lsp.checkNow", Nothing, ASKING_SECONDS)
    async def check_now(_: Nothing) -> None:
        await session.live.check()

    @command("valgrind-lsp.measureFromNow", Nothing, ASKING_SECONDS)
    async def measure_from_now(_: Nothing) -> None:
        await session.live.measure_from_now()

    @command("valgrind-lsp.toggleHints", Nothing)
    async def toggle_hints(_: Nothing) -> None:
        configuration.override("showHints", not session.settings.show_hints)

    @command("valgrind-lsp.toggleReach", Nothing)
    async def toggle_reach(_: Nothing) -> None:
        session.reached_lines.toggle_dimming()
        server.redraw()

    @command("valgrind-lsp.cancel", Nothing)
    async def cancel(_: Nothing) -> None:
        session.cancel()

    @command("valgrind-lsp.clear", Nothing)
    async def clear(_: Nothing) -> None:
        session.clear()

    @command("valgrind-lsp.open", Open)
    async def open_report(argument: Open) -> None:
        session.reports.open(file_at(argument.uri))

    @command(SUPPRESS, Suppress)
    async def suppress(argument: Suppress) -> None:
        session.suppressions.add(file_at(argument.uri), argument.id, argument.line + 1)

    @command("valgrind-lsp.acceptFindings", Nothing, ASKING_SECONDS)
    async def accept_findings(_: Nothing) -> None:
        await session.baselines.accept()

    @command(APPLY_FIX, ApplyFix)
    async def apply_fix(wanted: ApplyFix) -> None:
        lines = range(wanted.line + 1, wanted.line + 2)
        fixes = quick_fixes(server, file_at(wanted.uri), lines, wanted.uri)
        edit = next((fix.edit for _, fix in fixes if fix.title == wanted.title), None)
        if edit is None:
            raise Problem("The line has changed, and that fix no longer applies.")
        await server.apply(edit)

    @command(ALLOW_RUN_ON_SAVE, Open)
    async def allow_run_on_save(argument: Open) -> None:
        file = file_at(argument.uri)
        if (folder := session.workspaces.folder_of(file)) is None:
            raise Problem(f"{file} is outside the open folders, so it never runs on save.")
        session.consent.remember(folder, allowed=True)
        await session.saves.saved(file, automatic=False)

    @command("valgrind-lsp.forget", Nothing)
    async def forget(_: Nothing) -> None:
        session.forget_answers()

    @command(SET_EVENT, SetEvent)
    async def set_event(argument: SetEvent) -> None:
        hot_lines.newest()  # Raises if there is no profile.
        events = hot_lines.events()
        by_name = {name_of(each): each for each in events}
        chosen = argument.event or await server.ask("Show which cost?", list(by_name))
        event = by_name.get(chosen or "", chosen)
        if event and event not in events:
            raise Problem(f"The profile has no event {event}. It has {', '.join(events)}.")
        if event:
            configuration.override("event", event)

    @command("valgrind-lsp.pin", Nothing)
    async def pin(_: Nothing) -> None:
        session.results.pin()
        server.redraw(costs=True)
        server.tell("Later profiles will be compared with this one.", Severity.INFORMATION)

    @command("valgrind-lsp.unpin", Nothing)
    async def unpin(_: Nothing) -> None:
        session.results.unpin()
        server.redraw(costs=True)

    @command(TRY_PARALLEL, AtLine)
    async def try_parallel(loop: AtLine) -> None:
        session.commands.try_loop(Location(file_at(loop.uri), loop.line + 1))

    @command(SET_SNAPSHOT, SetSnapshot)
    async def set_snapshot(argument: SetSnapshot) -> None:
        session.results.select_snapshot(argument.index)
        server.redraw(costs=True)

    @command(NEXT_HOT_LINE, Nothing)
    async def next_hot_line(_: Nothing) -> None:
        place = hot_lines.next(session.settings.event)
        if not server.client.can_show_documents:
            raise Problem(f"This editor cannot jump. The next line is {place.path}:{place.line}.")
        location = server.addresses.location(place)
        await server.lsp.window_show_document_async(
            types.ShowDocumentParams(uri=location.uri, selection=location.range, take_focus=True)
        )
