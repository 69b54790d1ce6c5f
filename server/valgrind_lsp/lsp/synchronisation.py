"""Opening, editing and saving files."""

from pathlib import Path

from lsprotocol import types

from valgrind_lsp.lsp.lifecycle import Configuration
from valgrind_lsp.lsp.server import Server
from valgrind_lsp.workspace.config import CONFIG_NAME


def register(server: Server, configuration: Configuration) -> None:
    session, addresses = server.session, server.addresses
    saving_automatically: set[str] = set()

    @server.lsp.feature(types.TEXT_DOCUMENT_DID_OPEN)
    def opened(params: types.DidOpenTextDocumentParams) -> None:
        if path := addresses.note_file(params.text_document.uri):
            session.documents.opened(path, params.text_document.text)
            session.fixes.start()
            server.redraw()

    @server.lsp.feature(types.TEXT_DOCUMENT_DID_CHANGE)
    def changed(params: types.DidChangeTextDocumentParams) -> None:
        uri = params.text_document.uri
        if path := addresses.path(uri):
            session.documents.edited(path, server.lsp.workspace.get_text_document(uri).source)
            server.redraw()

    @server.lsp.feature(types.TEXT_DOCUMENT_DID_CLOSE)
    def closed(params: types.DidCloseTextDocumentParams) -> None:
        if path := addresses.path(params.text_document.uri):
            session.documents.closed(path)
            session.files_changed.set()
            server.redraw()

    @server.lsp.feature(types.TEXT_DOCUMENT_WILL_SAVE)
    def will_save(params: types.WillSaveTextDocumentParams) -> None:
        saving_automatically.discard(params.text_document.uri)
        if params.reason != types.TextDocumentSaveReason.Manual:
            saving_automatically.add(params.text_document.uri)

    @server.lsp.feature(types.TEXT_DOCUMENT_DID_SAVE)
    def saved(params: types.DidSaveTextDocumentParams) -> None:
        uri = params.text_document.uri
        automatic = uri in saving_automatically
        saving_automatically.discard(uri)
        if path := addresses.note_file(uri):
            session.documents.being_saved.add(path)
            if path.name == CONFIG_NAME:
                session.files_changed.set()
            session.scheduler.in_background(check(path, automatic=automatic))

    async def check(path: Path, *, automatic: bool) -> None:
        await configuration.pull()  # `runOnSave` may have changed, and not every client says so.
        await session.saves.saved(path, automatic=automatic)
