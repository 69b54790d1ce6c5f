"""The package's log, shown in the editor's."""

import asyncio
import logging

from valgrind_lsp.model.finding import Severity
from valgrind_lsp.session.editor import Editor


class EditorLog(logging.Handler):
    def __init__(self, editor: Editor) -> None:
        super().__init__()
        self._editor, self._loop = editor, asyncio.get_running_loop()

    def emit(self, record: logging.LogRecord) -> None:
        """Any thread may log, but only the event loop's may write to the editor."""
        severity = Severity.WARNING if record.levelno >= logging.WARNING else Severity.INFORMATION
        if not self._loop.is_closed():
            self._loop.call_soon_threadsafe(self._editor.log, self.format(record), severity)
