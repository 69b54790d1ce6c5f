"""The one exception that users are meant to meet."""

from valgrind_lsp.model.stack import Location
from valgrind_lsp.model.words import listed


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


class BuildFailed(Problem):
    """Routine while the user types, so front ends report it quietly."""


class Ambiguous(Problem):
    """Several targets fit, and none is run on a guess."""

    def __init__(self, names: list[str]) -> None:
        super().__init__(f"There are several programs to run. Name one: {listed(names, 'or', 30)}.")
        self.names = names


class Cancelled(Exception):
    """The user, or a newer save, no longer wants this work."""
