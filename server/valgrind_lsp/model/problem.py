"""The one exception that users are meant to meet."""

import logging
import traceback
from collections.abc import Sequence
from pathlib import Path

from valgrind_lsp.model.stack import Location

WITH_VERBOSE = "--verbose shows the traceback."
IN_THE_LOG = "The traceback is in your editor's log for Valgrind."

_log = logging.getLogger(__name__)


class Problem(Exception):
    """Something stands between the user and a verdict. The message gives cause and remedy."""

    code = "not-run"  # As `note_codes` gives it.

    def __init__(self, message: str, location: Location | None = None) -> None:
        super().__init__(message, location)
        self.message = message
        self.location = location

    def __reduce__(self) -> tuple[object, ...]:
        """For a worker process. By default a subclass would be made from `args` alone."""
        return Exception.__new__, (type(self),), self.__dict__

    def __str__(self) -> str:
        if self.location is None:
            return self.message
        return f"{self.location.path}:{self.location.line}: {self.message}"


class NoProgram(Problem):
    """What was to be run does not exist, which is an error only if the user asked for the run."""

    code = "no-program"


class Bug(Problem):
    code = "internal-error"

    def __init__(self, error: str, where_to_look: str) -> None:
        super().__init__(
            f"valgrind-lsp has a bug; your code is not at fault: {error}. {where_to_look}"
        )


class Routine(Problem):
    """Nothing to interrupt the user for."""


class NoTest(Routine):
    """A program's tests are all disabled, or it has none."""


class BuildFailed(Routine):
    """The program does not compile, as is usual while the user types."""

    code = "build-failed"

    def __init__(self, message: str, first_error: str = "", refused: Sequence[Path] = ()) -> None:
        super().__init__(message)
        self.first_error = first_error  # In the words of the compiler or the build system.
        self.refused = refused  # The paths that our sandbox did not let it write.

    def without(self, mirror: str) -> "BuildFailed":
        """With the user's own paths in place of their copies."""
        message, first_error = (
            each.replace(mirror, "") for each in (self.message, self.first_error)
        )
        return BuildFailed(message, first_error, self.refused)


class Unanswered(Routine):
    """The user has been asked, and nothing runs until they answer."""


class Question(Problem):
    """Only the user can settle this. Where nobody can be asked, it is a problem like any other."""

    code = "needs-an-answer"

    def __init__(
        self, message: str, topic: str, question: str, choices: list[str], *, is_open: bool = False
    ) -> None:
        super().__init__(message)
        self.topic, self.question, self.choices = topic, question, choices
        self.is_open = is_open  # Any text will do, and the choices are suggestions.


class Cancelled(Exception):
    """The user, or a newer save, no longer wants this work."""


def as_problem(error: Exception, where_to_look: str = WITH_VERBOSE) -> Problem:
    """Any exception as one line for the user. The traceback goes to the log."""
    if isinstance(error, Problem):
        return error
    _log.error("Unexpected %s", type(error).__name__, exc_info=error)
    if isinstance(error, OSError):
        return Problem(f"{error.strerror or error}: {error.filename or 'a file of this run'}.")
    where = traceback.extract_tb(error.__traceback__)[-1]
    return Bug(f"{error!r:.200}, in {where.name} at line {where.lineno}", where_to_look)
