"""What a session needs from the editor, whatever protocol carries it."""

from collections.abc import Callable, Sequence
from contextlib import AbstractAsyncContextManager
from pathlib import Path
from typing import Protocol

from valgrind_lsp.model.finding import Severity
from valgrind_lsp.model.stack import Location


class Progress(Protocol):
    outcome: str  # Shown when the work ends.

    def report(self, message: str) -> None: ...


class Editor(Protocol):
    @property
    def has_terminal(self) -> bool: ...

    def open_terminal(self, name: str, command: Sequence[str], cwd: Path) -> None: ...

    async def ask(
        self, question: str, choices: Sequence[str], *, otherwise: str = ""
    ) -> str | None:
        """None if the question is dismissed. An editor that cannot ask shows `otherwise`."""

    async def ask_for_text(self, question: str, suggestion: str) -> str | None: ...

    async def insert_line(self, above: Location, text: str) -> None: ...

    def tell(self, message: str, severity: Severity) -> None:
        """Interrupt the user."""

    def log(self, message: str, severity: Severity = Severity.INFORMATION) -> None: ...

    def output(self, text: str) -> None:
        """Part of what a build or a program printed."""

    def show_progress(
        self, title: str, cancel: Callable[[], None]
    ) -> AbstractAsyncContextManager[Progress]: ...

    def redraw(self, *, costs: bool = False, checked: Sequence[Path] = ()) -> None:
        """The marks or the status may have changed; with `costs`, hints and lenses too.

        A file in `checked` has a new verdict, even if that is no different from its last.
        """
