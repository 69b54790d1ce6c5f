"""The connection to one editor: the session's `Editor`, spoken as LSP."""

import asyncio
import re
import uuid
from collections.abc import AsyncIterator, Awaitable, Callable, Sequence
from contextlib import asynccontextmanager, suppress
from dataclasses import asdict, dataclass
from pathlib import Path

from lsprotocol import types
from pygls.exceptions import JsonRpcException
from pygls.lsp.server import LanguageServer

from valgrind_lsp.lsp.addresses import Addresses, line_start
from valgrind_lsp.lsp.capabilities import Client
from valgrind_lsp.lsp.diagnostics import Diagnostics
from valgrind_lsp.model.finding import Severity
from valgrind_lsp.model.stack import Location
from valgrind_lsp.model.words import encodable
from valgrind_lsp.session.marks import Mark
from valgrind_lsp.session.reached_lines import Dimmed
from valgrind_lsp.session.session import Session
from valgrind_lsp.session.status import Status
from valgrind_lsp.views.markdown import with_quotes

ANSWER_SECONDS = 5  # For a request that the client answers by itself.

_CANNOT_ASK = "This editor cannot answer questions, so set up a target in valgrind-lsp.toml."
_MESSAGE_TYPES = {
    Severity.ERROR: types.MessageType.Error,
    Severity.WARNING: types.MessageType.Warning,
    Severity.INFORMATION: types.MessageType.Info,
    Severity.HINT: types.MessageType.Info,
}


@dataclass
class _Progress:
    report: Callable[[str], None]
    outcome: str = ""


class Server:
    def __init__(self, lsp: LanguageServer) -> None:
        self.lsp = lsp
        self.client = Client.of(lsp.client_capabilities)
        self.addresses = Addresses(lsp.workspace.position_codec)
        self.session = Session(self)
        self.diagnostics = Diagnostics(
            self.addresses,
            lsp.text_document_publish_diagnostics,
            shows_related=self.client.shows_related,
        )
        self._status: Status | None = None
        self._can_ask = True
        self._refreshes: set[asyncio.Future[None]] = set()

    @property
    def has_terminal(self) -> bool:
        return self.client.is_plug_in

    def open_terminal(self, name: str, command: Sequence[str], cwd: Path) -> None:
        terminal = {"name": encodable(name), "command": list(command), "cwd": str(cwd)}
        self.lsp.protocol.notify("valgrind/terminal", terminal)

    async def ask(
        self, question: str, choices: Sequence[str], *, otherwise: str = ""
    ) -> str | None:
        request = types.ShowMessageRequestParams(
            type=types.MessageType.Info,
            message=_as_text(question),
            actions=[types.MessageActionItem(title=encodable(choice)) for choice in choices],
        )
        try:
            answer = await self.lsp.window_show_message_request_async(request)
        except JsonRpcException:
            if otherwise:
                self.tell(otherwise, Severity.WARNING)
            elif self._can_ask:
                self.tell(f"{question} {_CANNOT_ASK}", Severity.WARNING)
                self._can_ask = False
            return None
        return answer.title if answer and answer.title in choices else None

    async def ask_for_text(self, question: str, suggestion: str) -> str | None:
        prompt = {"prompt": _as_text(question), "value": suggestion}
        try:
            answer = await self.lsp.protocol.send_request_async("valgrind/input", prompt)
        except JsonRpcException:
            return await self.ask(question, [suggestion])
        return answer if isinstance(answer, str) else None

    async def insert_line(self, above: Location, text: str) -> None:
        if not self.client.applies_edits:
            where = f"above line {above.line} of {above.path.name}"
            self.tell(f"Add this {where}: {text.strip()}", Severity.INFORMATION)
            return
        ending = "\r\n" if "\r\n" in (self.session.documents.current(above.path) or "") else "\n"
        edits = {
            self.addresses.uri(above.path): [types.TextEdit(line_start(above.line), text + ending)]
        }
        await self.apply(types.WorkspaceEdit(changes=edits))

    async def apply(self, edit: types.WorkspaceEdit) -> None:
        await self.lsp.workspace_apply_edit_async(types.ApplyWorkspaceEditParams(edit))

    def tell(self, message: str, severity: Severity) -> None:
        # Our plug-ins show good news in their status bar instead.
        if severity is not Severity.HINT or not self.client.is_plug_in:
            shown = types.ShowMessageParams(_MESSAGE_TYPES[severity], _as_text(message))
            self.lsp.window_show_message(shown)

    def log(self, message: str, severity: Severity = Severity.INFORMATION) -> None:
        message = with_quotes(message)
        if self.client.is_plug_in:
            self.output(f"{message}\n")
        else:
            logged = types.LogMessageParams(_MESSAGE_TYPES[severity], encodable(message))
            self.lsp.window_log_message(logged)

    def output(self, text: str) -> None:
        if self.client.is_plug_in:
            self.lsp.protocol.notify("valgrind/output", {"text": encodable(text)})
        elif text := encodable(text).rstrip("\n"):
            self.lsp.window_log_message(types.LogMessageParams(types.MessageType.Log, text))

    @asynccontextmanager
    async def show_progress(
        self, title: str, cancel: Callable[[], None]
    ) -> AsyncIterator[_Progress]:
        token, tracker = str(uuid.uuid4()), self.lsp.work_done_progress
        if self.client.shows_progress:
            with suppress(JsonRpcException, TimeoutError):
                await asyncio.wait_for(tracker.create_async(token), ANSWER_SECONDS)
        if token not in tracker.tokens:
            yield _Progress(lambda _: None)
            return

        def report(message: str) -> None:
            tracker.report(token, types.WorkDoneProgressReport(message=_as_text(message)))

        tracker.begin(token, types.WorkDoneProgressBegin(title=title, cancellable=True))
        tracker.tokens[token].add_done_callback(lambda _: cancel())
        progress = _Progress(report)
        try:
            yield progress
        finally:
            tracker.end(token, types.WorkDoneProgressEnd(message=_as_text(progress.outcome)))

    def redraw(self, *, costs: bool = False, checked: Sequence[Path] = ()) -> None:
        session = self.session
        marks, missed = session.marks.all(), list(session.reached_lines.marks())
        shown: list[Mark | Dimmed] = [*marks, *missed, *session.reached_lines.dimmed()]
        changed = self.diagnostics.publish(shown, session.workspaces.problems.values(), checked)
        if self.client.is_plug_in and (changed or costs):
            self.lsp.protocol.notify("valgrind/changed", {"costs": costs})
        if self.client.is_plug_in and (status := session.status(marks, missed)) != self._status:
            self._status = status
            detail = [with_quotes(line) for line in status.detail]
            self.lsp.protocol.notify("valgrind/status", asdict(status) | {"detail": detail})
        if costs and self.client.can_refresh_hints:
            self._without_waiting(self.lsp.workspace_inlay_hint_refresh_async(None))
        if costs and self.client.can_refresh_lenses:
            self._without_waiting(self.lsp.workspace_code_lens_refresh_async(None))

    def _without_waiting(self, request: Awaitable[None]) -> None:
        async def send() -> None:
            with suppress(JsonRpcException, TimeoutError):
                await asyncio.wait_for(request, ANSWER_SECONDS)

        task = asyncio.ensure_future(send())
        self._refreshes.add(task)
        task.add_done_callback(self._refreshes.discard)


def _as_text(message: str) -> str:
    """A message is not Markdown, but VS Code makes `[text](command:...)` in one a link."""
    return re.sub(r"\]\(", "] (", with_quotes(encodable(message)))
