"""Progress and the program's own output, both on standard error."""

import sys
from contextlib import suppress
from typing import Self

from rich.status import Status

from valgrind_lsp.cli.terminal import console, plain
from valgrind_lsp.model.events import Event, Output, Step


class Progress:
    """A spinner on a terminal, which makes way for output; a line a step anywhere else."""

    def __init__(self) -> None:
        self._console = console(sys.stderr)
        self._spinner = Status("", console=self._console)
        self._mid_line = False
        self._is_animated = self._console.is_terminal

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._spinner.stop()
        self._end_line()

    def __call__(self, event: Event) -> None:
        with suppress(OSError):  # Nobody reads standard error any more.
            if isinstance(event, Step):
                self._end_line()
                if self._is_animated and not event.may_prompt:
                    self._spinner.update(plain(event.message, "dim"))
                    self._spinner.start()
                else:
                    self._spinner.stop()
                    self._console.print(plain(f"{event.message}…", "dim"))
            elif isinstance(event, Output):
                self._spinner.stop()
                sys.stderr.buffer.write(event.data)
                sys.stderr.buffer.flush()
                self._mid_line = not event.data.endswith(b"\n")

    def _end_line(self) -> None:
        if self._mid_line:
            self._mid_line = False
            self._console.print()
