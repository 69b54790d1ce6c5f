"""The one exception that users are meant to meet."""

import traceback

from valgrind_lsp.model.stack import Location


class Problem(Exception):
    """Something stands between the user and a verdict. The message gives cause and remedy."""

    def __init__(self, message: str, location: Location | None = None) -> None:
        super().__init__(message, location)
        self.message = message
        self.location = location

    def __str__(self) -> str:
        if self.location is None:
            return self.message
        return f"{self.location.path}:{self.location.line}: {self.message}"


class Routine(Problem):
    """Nothing to interrupt the user for."""


class BuildFailed(Routine):
    """Usual while the user types."""


class Question(Problem):
    """Only the user can settle this. Where nobody can be asked, it is a problem like any other."""

    def __init__(
        self, message: str, topic: str, question: str, choices: list[str], *, is_open: bool = False
    ) -> None:
        super().__init__(message)
        self.topic, self.question, self.choices = topic, question, choices
        self.is_open = is_open  # Any text will do, and the choices are suggestions.


class Cancelled(Exception):
    """The user, or a newer save, no longer wants this work."""


def as_problem(error: Exception) -> Problem:
    """So that nobody meets a traceback."""
    if isinstance(error, Problem):
        return error
    if isinstance(error, OSError):
        return Problem(f"{error.strerror or error}: {error.filename or 'a file of this run'}.")
    where = traceback.extract_tb(error.__traceback__)[-1]
    return Problem(f"valgrind-lsp has a bug: {error!r}, in {where.name} at line {where.lineno}.")
