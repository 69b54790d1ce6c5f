"""The commands of a job and what they print, as bounded plain text."""

import codecs
import re
import shlex

from valgrind_lsp.model.events import CommandStarted, Output
from valgrind_lsp.session.editor import Editor

MAX_OUTPUT_BYTES = 256 * 1024  # Of one command.

_ESCAPES = re.compile(r"\x1b\[[\d;?]*[A-Za-z]|[\x00-\x08\x0b-\x1f\x7f-\x9f]")


def without_escapes(text: str) -> str:
    return _ESCAPES.sub("", text)


class Transcript:
    def __init__(self, editor: Editor) -> None:
        self._editor = editor
        self._decoder = codecs.getincrementaldecoder("utf-8")("replace")
        self._room = MAX_OUTPUT_BYTES
        self._mid_line = False

    def take(self, event: CommandStarted | Output) -> None:
        if isinstance(event, CommandStarted):
            self._room = MAX_OUTPUT_BYTES
            self._line(f"$ cd {shlex.quote(str(event.cwd))} && {shlex.join(event.words)}")
        elif self._room > 0:
            self._write(self._decoder.decode(event.data[: self._room]))
            self._room -= len(event.data)
            if self._room <= 0:
                self._line(f"[Output past {MAX_OUTPUT_BYTES >> 10} KB is not shown.]")

    def end_line(self) -> None:
        if self._mid_line:
            self._write("\n")

    def _line(self, text: str) -> None:
        self.end_line()
        self._write(f"{text}\n")

    def _write(self, text: str) -> None:
        if text := without_escapes(text):
            self._mid_line = not text.endswith("\n")
            self._editor.output(text)
