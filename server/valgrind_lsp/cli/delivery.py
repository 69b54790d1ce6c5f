"""Hand a result over in the format that was asked for, and choose the exit status."""

import io
import sys
from dataclasses import dataclass
from pathlib import Path

from valgrind_lsp.cli.terminal import complain, console
from valgrind_lsp.cli.text_result import print_result
from valgrind_lsp.formats.result_json import write_result
from valgrind_lsp.model.result import Result, Status
from valgrind_lsp.model.words import listed

CLEAN, FAULTY, NO_VERDICT = 0, 1, 2


@dataclass(frozen=True, slots=True)
class Delivery:
    form: str
    output: Path | None
    event: str | None

    def deliver(self, result: Result) -> int:
        if result.profile and self.event and self.event not in result.profile.events:
            complain(f"No event {self.event}: there are {listed(result.profile.events, most=64)}.")
        try:
            self._write(result)
        except BrokenPipeError:
            raise
        except OSError as error:
            complain(f"Cannot write {self.output or 'the result'}: {error.strerror}.")
            if self.output:  # A long run is not lost to a typing mistake.
                Delivery(self.form, None, self.event)._write(result)
            return NO_VERDICT
        if result.problem:
            complain(result.problem)
        if result.has_faults:
            return FAULTY
        return CLEAN if result.status is Status.COMPLETED else NO_VERDICT

    def _write(self, result: Result) -> None:
        if self.form == "text" and self.output is None:
            print_result(console(sys.stdout), result, self.event)
        elif self.output:
            self.output.write_bytes(self._document(result))
        else:
            sys.stdout.buffer.write(self._document(result))
            sys.stdout.buffer.flush()

    def _document(self, result: Result) -> bytes:
        if self.form == "json":
            return write_result(result)
        text = io.StringIO()
        print_result(console(text), result, self.event)
        return text.getvalue().encode()
