"""Start-up, settings, folders and shutdown."""

import asyncio
from contextlib import suppress

from lsprotocol import types
from pygls.exceptions import JsonRpcException

from valgrind_lsp.lsp.server import ANSWER_SECONDS, Server
from valgrind_lsp.model.finding import Severity
from valgrind_lsp.session.settings import read_settings
from valgrind_lsp.system.cache import tidy_cache

SECTION = "valgrind"


class Configuration:
    """The settings, from four layers: initial, pushed, pulled, and overridden by a command."""

    def __init__(self, server: Server, initial: object) -> None:
        self._server = server
        self._initial = initial
        self.pushed: object = None
        self._pulled: object = None
        self._overrides: dict[str, object] = {}
        self._complaints: list[str] = []
        server.session.settings, _ = read_settings(initial)

    async def pull(self) -> None:
        if self._server.client.gives_configuration:
            request = types.ConfigurationParams([types.ConfigurationItem(section=SECTION)])
            with suppress(JsonRpcException, TimeoutError):
                async with asyncio.timeout(ANSWER_SECONDS):
                    answers = await self._server.lsp.workspace_configuration_async(request)
                pulled = answers[0] if answers else None
                if pulled != self._pulled:
                    self._pulled, self._overrides = pulled, {}
        self.apply()

    def override(self, key: str, value: object) -> None:
        self._overrides[key] = value
        self.apply()

    def apply(self) -> None:
        session = self._server.session
        settings, complaints = read_settings(
            self._initial, self.pushed, self._pulled, self._overrides
        )
        for complaint in complaints:
            if complaint not in self._complaints:
                self._server.tell(complaint, Severity.WARNING)
        self._complaints = complaints
        before, session.settings = session.settings, settings
        if settings != before:
            self._server.redraw(costs=True)


def register(server: Server, configuration: Configuration) -> None:
    session, addresses = server.session, server.addresses

    def add_folder(uri: str) -> None:
        if (folder := addresses.note_folder(uri)) and folder not in session.workspaces.folders:
            session.workspaces.folders.append(folder)

    workspace = server.lsp.workspace
    for uri in [each.uri for each in workspace.folders.values()] or [workspace.root_uri]:
        add_folder(uri or "")

    @server.lsp.feature(types.INITIALIZED)
    async def initialized(_: types.InitializedParams) -> None:
        session.scheduler.in_background(session.watcher.run())
        session.scheduler.in_background(asyncio.to_thread(tidy_cache, thoroughly=True))
        await configuration.pull()
        if server.client.is_plug_in:
            session.check_installation()
            server.redraw()

    @server.lsp.feature(types.WORKSPACE_DID_CHANGE_CONFIGURATION)
    async def settings_changed(params: types.DidChangeConfigurationParams) -> None:
        if isinstance(params.settings, dict) and SECTION in params.settings:
            configuration.pushed = params.settings[SECTION]
        await configuration.pull()

    @server.lsp.feature(types.WORKSPACE_DID_CHANGE_WORKSPACE_FOLDERS)
    async def folders_changed(params: types.DidChangeWorkspaceFoldersParams) -> None:
        removed = {path for each in params.event.removed if (path := addresses.path(each.uri))}
        session.workspaces.folders = [
            path for path in session.workspaces.folders if path not in removed
        ]
        for folder in params.event.added:
            add_folder(folder.uri)
        session.files_changed.set()
        if removed:
            await session.discard(removed)

    @server.lsp.feature(types.SHUTDOWN)
    async def shutdown(_: None) -> None:
        await session.scheduler.close()
