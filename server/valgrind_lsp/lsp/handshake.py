"""What the server offers. It can say so before the code that does it is loaded."""

from collections.abc import Generator
from typing import Any

from lsprotocol import types
from pygls.protocol import LanguageServerProtocol, lsp_method

FIX_KIND = types.CodeActionKind.QuickFix.value
RUN_KIND = "source.valgrind"
REWRITE_KIND = types.CodeActionKind.RefactorRewrite.value
COMMANDS = [
    f"valgrind-lsp.{name}"
    for name in (
        *("run", "rerun", "cancel", "clear", "forget", "open", "suppress", "tryParallel"),
        *("toggleHints", "toggleReach", "setEvent", "setSnapshot", "nextHotLine", "pin", "unpin"),
        *("allowRunOnSave", "applyFix", "checkNow", "measureFromNow", "acceptFindings"),
    )
]


class Handshake(LanguageServerProtocol):
    """pygls would offer only the features that have their handlers already."""

    @lsp_method(types.INITIALIZE)
    def lsp_initialize(
        self, params: types.InitializeParams
    ) -> Generator[Any, Any, types.InitializeResult]:
        answer = yield from super().lsp_initialize(params)
        offer = answer.capabilities
        offer.text_document_sync = types.TextDocumentSyncOptions(
            open_close=True,
            change=types.TextDocumentSyncKind.Full,
            will_save=True,
            save=types.SaveOptions(include_text=False),
        )
        offer.hover_provider = True
        offer.inlay_hint_provider = types.InlayHintOptions(resolve_provider=False)
        offer.code_lens_provider = types.CodeLensOptions(resolve_provider=False)
        offer.code_action_provider = types.CodeActionOptions([FIX_KIND, RUN_KIND, REWRITE_KIND])
        offer.execute_command_provider = types.ExecuteCommandOptions(COMMANDS)
        return answer
