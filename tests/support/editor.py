"""What a person does in an editor, sent to the real server through pytest-lsp."""

import asyncio
import json
import re
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass
from types import SimpleNamespace
from unittest.mock import patch

from lsprotocol import types
from pygls.protocol import default_converter
from pytest_lsp import LanguageClient, client_capabilities
from pytest_lsp.client import DEFAULT_CLIENT_FEATURES, register_lsp_features

from support.forking import ForkedServer
from support.project import COMMAND, PATIENCE_SECONDS, source

ALWAYS = {"runOnSave": "always"}


def noting_in(received):
    return lambda params: received.append(params)


def make_client():
    client = LanguageClient(converter_factory=default_converter)
    client.questions, client.answers, client.refreshes = [], [], []
    client.history = []  # Every publication of diagnostics, and every end of progress.
    client.private = {
        f"valgrind/{name}": [] for name in ("status", "output", "changed", "terminal")
    }

    def answer(params):
        client.questions.append(params)
        wanted = client.answers.pop(0) if client.answers else None
        fitting = (a for a in params.actions if wanted and wanted in a.title)
        return min(fitting, key=lambda action: len(action.title), default=None)

    def publish(params):
        client.diagnostics[params.uri] = params.diagnostics
        client.history.append(params)

    features = DEFAULT_CLIENT_FEATURES | {
        types.WINDOW_SHOW_MESSAGE_REQUEST: answer,
        types.TEXT_DOCUMENT_PUBLISH_DIAGNOSTICS: publish,
        types.WORKSPACE_INLAY_HINT_REFRESH: lambda _: client.refreshes.append("hints"),
        types.WORKSPACE_CODE_LENS_REFRESH: lambda _: client.refreshes.append("lenses"),
        **{name: noting_in(received) for name, received in client.private.items()},
    }
    register_lsp_features(client, features)
    return client


@dataclass(frozen=True, order=True)
class Squiggle:
    line: int  # From 1.
    code: str
    text: str


class Editor:
    def __init__(self, client, project, command=None):
        self._command = command
        self.client, self.project = client, project
        self.folder = project.root  # As the editor spells it.
        self.buffers = {}
        self._encoding = "utf-16"

    async def start(self, options=ALWAYS, encoding="utf-16", capabilities=None, plug_in=False):
        if capabilities is None:
            capabilities = client_capabilities("neovim")
            capabilities.general.position_encodings = [encoding]
            capabilities.workspace.code_lens = types.CodeLensWorkspaceClientCapabilities(True)
            capabilities.experimental = {"valgrind": True} if plug_in else None
        self._encoding = encoding
        if self._command:
            await self.client.start_io(*self._command)
        else:
            with patch("asyncio.create_subprocess_exec", ForkedServer.start):
                await self.client.start_io(*COMMAND)
        return await self.client.initialize_session(
            types.InitializeParams(
                capabilities=capabilities,
                workspace_folders=[types.WorkspaceFolder(self.folder.as_uri(), "project")],
                initialization_options=options,
            )
        )

    async def stop(self):
        if (server := self.client._server) is None:
            return
        try:
            if server.returncode is None and not self.client.stopped:
                await asyncio.wait_for(self.client.shutdown_session(), PATIENCE_SECONDS)
        finally:
            with suppress(ProcessLookupError):
                server.kill()
            await self.client.stop()

    def uri(self, name):
        return (self.folder / name).as_uri()

    def document(self, name):
        return types.TextDocumentIdentifier(self.uri(name))

    def open(self, name, text=None):
        if text is not None:
            self.project.write(name, text)
        self.buffers[name] = self.project.read(name)
        item = types.TextDocumentItem(self.uri(name), "c", 1, self.buffers[name])
        self.client.text_document_did_open(types.DidOpenTextDocumentParams(item))

    def type(self, name, text):
        self.buffers[name] = text
        self.client.text_document_did_change(
            types.DidChangeTextDocumentParams(
                types.VersionedTextDocumentIdentifier(2, self.uri(name)),
                [types.TextDocumentContentChangeWholeDocument(text)],
            )
        )

    def replace(self, name, old, new):
        assert old in self.buffers[name]
        self.type(name, self.buffers[name].replace(old, new, 1))

    def save(self, name, text=None, automatic=False):
        if name not in self.buffers:
            self.open(name, text)
        elif text is not None:
            self.type(name, source(text))
        if automatic:
            reason = types.TextDocumentSaveReason.AfterDelay
            params = types.WillSaveTextDocumentParams(self.document(name), reason)
            self.client.text_document_will_save(params)
        self.project.write(name, self.buffers[name].encode())
        self.saved(name)

    def saved(self, name):
        self.client.text_document_did_save(types.DidSaveTextDocumentParams(self.document(name)))

    def close(self, name):
        del self.buffers[name]
        self.client.text_document_did_close(types.DidCloseTextDocumentParams(self.document(name)))

    async def check(self, name, text=None, automatic=False):
        """Save, and wait for the run's outcome."""
        before = len(self.outcomes)
        self.save(name, text, automatic)
        return await self.outcome(before)

    async def command(self, name, **argument):
        params = types.ExecuteCommandParams(f"valgrind-lsp.{name}", [argument])
        return await self.client.workspace_execute_command_async(params)

    async def run(self, name=None, command="run", **argument):
        before = len(self.outcomes)
        await self.command(command, **({"uri": self.uri(name)} if name else {}), **argument)
        return await self.outcome(before)

    @property
    def outcomes(self):
        reports = (r for each in self.client.progress_reports.values() for r in each)
        return [r.message for r in reports if isinstance(r, types.WorkDoneProgressEnd)]

    async def outcome(self, index):
        await self.until(lambda: len(self.outcomes) > index)
        return self.outcomes[index]

    async def until(self, condition):
        try:
            async with asyncio.timeout(PATIENCE_SECONDS):
                while not (value := condition()):
                    await asyncio.sleep(0.02)
        except TimeoutError:
            raise AssertionError(f"It never happened.\n{self.log}\n{self.pop_ups}") from None
        return value

    async def hung_process(self):
        return int((await self.until(lambda: re.findall(r"hanging as (\d+)", self.log)))[-1])

    @property
    def pid(self):
        return self.client._server.pid

    async def settle(self):
        """A request is answered after the notifications before it have been handled."""
        await self.hover("none.c", 1)

    @property
    def log(self):
        output = "".join(each.text for each in self.client.private["valgrind/output"])
        return output + "\n".join(each.message for each in self.client.log_messages)

    @property
    def pop_ups(self):
        return [each.message for each in (*self.client.messages, *self.client.questions)]

    def diagnostics(self, name):
        return list(self.client.diagnostics.get(self.uri(name), ()))

    def messages(self, name):
        """Without `New:` and the cause of a leak, which have tests of their own."""
        messages = (each.message.removeprefix("New: ") for each in self.diagnostics(name))
        return [re.sub(r"( blocks?): .*?(?= \(|$)", r"\1", message) for message in messages]

    def squiggles(self, name):
        text = self.buffers.get(name) or self.project.read(name)
        return sorted(
            Squiggle(d.range.start.line + 1, d.code, self.text_in(text, d.range))
            for d in self.diagnostics(name)
        )

    def text_in(self, text, span):
        codec, width = ("utf-8", 1) if self._encoding == "utf-8" else ("utf-16-le", 2)
        line = text.split("\n")[span.start.line].encode(codec)
        return line[span.start.character * width : span.end.character * width].decode(codec)

    async def ask(self, name, **params):
        """One of the plug-ins' private requests."""
        answer = await self.client.protocol.send_request_async(f"valgrind/{name}", params)
        return json.loads(json.dumps(answer), object_hook=lambda row: SimpleNamespace(**row))

    async def hints(self, name):
        whole = types.Range(types.Position(0, 0), types.Position(10**6, 0))
        params = types.InlayHintParams(text_document=self.document(name), range=whole)
        hints = await self.client.text_document_inlay_hint_async(params)
        return {hint.position.line + 1: hint.label for hint in hints}

    async def lenses(self, name):
        params = types.CodeLensParams(text_document=self.document(name))
        lenses = await self.client.text_document_code_lens_async(params)
        return [(lens.range.start.line + 1, lens.command) for lens in lenses]

    async def hover(self, name, line):
        position = types.Position(line - 1, 0)
        params = types.HoverParams(text_document=self.document(name), position=position)
        hover = await self.client.text_document_hover_async(params)
        return hover and hover.contents.value

    async def actions(self, name, line, only=None):
        position = types.Position(line - 1, 0)
        params = types.CodeActionParams(
            text_document=self.document(name),
            range=types.Range(position, position),
            context=types.CodeActionContext(diagnostics=[], only=only),
        )
        return await self.client.text_document_code_action_async(params)

    async def fix(self, name, line):
        """The one for that line, once it has been proved."""
        async with asyncio.timeout(PATIENCE_SECONDS):
            while True:
                for action in await self.actions(name, line, only=["quickfix"]):
                    if getattr(action, "edit", None):
                        return action
                await asyncio.sleep(0.1)

    def apply(self, name, action):
        lines = self.buffers[name].split("\n")
        for edit in sorted(action.edit.changes[self.uri(name)], key=lambda e: e.range.start)[::-1]:
            start, end = edit.range.start, edit.range.end
            joined = lines[start.line][: start.character] + edit.new_text
            lines[start.line : end.line + 1] = [joined + lines[end.line][end.character :]]
        self.type(name, "\n".join(lines))


@asynccontextmanager
async def another_editor(project, launcher=(), options=ALWAYS, command=COMMAND):
    """Started, with a server of its own."""
    editor = Editor(make_client(), project, [*launcher, *command])
    try:
        await editor.start(options)
        yield editor
    finally:
        await editor.stop()
