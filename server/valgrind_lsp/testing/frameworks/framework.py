"""What we ask of a test framework: its cases, how to choose some, and how each one ended."""

import re
from abc import ABC, abstractmethod
from collections.abc import Awaitable, Callable, Iterable, Sequence
from pathlib import Path
from typing import ClassVar, NamedTuple

from valgrind_lsp.model.case import Declaration, Member
from valgrind_lsp.model.stack import Frame
from valgrind_lsp.source.languages import Language
from valgrind_lsp.testing.frameworks.logs import CaseLog

Args = tuple[str, ...]
Ask = Callable[[Args], Awaitable[str]]  # Runs the program, and gives all that it prints.

_TEST_CASE = re.compile(
    r"^[ \t]*(?:CATCH_|DOCTEST_)?"
    r"(?P<macro>TEST_CASE|SCENARIO|TEMPLATE_TEST_CASE|TEST_CASE_TEMPLATE)"
    r'(?:_(?:METHOD|FIXTURE)\s*\([^,"]+,|\s*\()\s*"(?P<name>(?:\\.|[^"\\\n])*)"',
    re.MULTILINE,
)
_CASE_NAMES = {
    "SCENARIO": "*Scenario: {}",
    "TEMPLATE_TEST_CASE": "{} - *",
    "TEST_CASE_TEMPLATE": "{}<*",
}


class Arguments(NamedTuple):
    """Those of a test's command."""

    others: Args
    filters: Args  # The values of those that choose cases by name.


class Framework(ABC):
    name: ClassVar[str]
    language: ClassVar[Language] = Language.CPP
    symbol: ClassVar[bytes]  # A program that uses it has this in the name of a symbol.
    body: ClassVar[re.Pattern[str]]  # It finds the name that the compiler gives a case's function.
    variables: ClassVar[re.Pattern[str] | None] = None  # Those that do more than run cases.
    logs_to_file: ClassVar[bool] = False  # Or else among the program's output.

    def is_in(self, symbols: bytes) -> bool:
        return self.symbol in symbols

    @abstractmethod
    def declarations(self, path: Path, text: str) -> Iterable[Declaration]: ...

    @abstractmethod
    def parsed(self, args: Args) -> Arguments | None:
        """None if they do more than run cases, so that we must not add our own."""

    @abstractmethod
    async def members(self, args: Args, ask: Ask) -> list[Member]:
        """The cases that these arguments run, in the order in which they were declared."""

    @abstractmethod
    def choosing(self, names: Sequence[str]) -> Args: ...

    @abstractmethod
    def choosing_declared(self, test: Declaration) -> Args:
        """Even if it is hidden or disabled."""

    @abstractmethod
    def logging(self, file: Path) -> Args:
        """Have it say when each case starts and ends."""

    @abstractmethod
    def new_log(self) -> CaseLog: ...

    def members_in(self, frame: Frame, members: Sequence[Member]) -> list[Member]:
        """Those whose body it is. Cases with parameters share theirs."""
        if not (frame.path and frame.line and self.body.search(frame.function or "")):
            return []
        places = ((m, *place) for m in members for place in ((m.file, m.line), *m.namesakes))
        here = ((m, line) for m, file, line in places if file.rpartition("/")[2] == frame.path.name)
        above = [(member, line) for member, line in here if line <= frame.line]
        nearest = max((line for _, line in above), default=0)
        return [member for member, line in above if line == nearest]


def line_at_offset(text: str, offset: int) -> int:
    return text.count("\n", 0, offset) + 1


def cases_named_by_strings(text: str) -> Iterable[Declaration]:
    """Catch2 and doctest spell these alike, so only the program tells whose they are."""
    for match in _TEST_CASE.finditer(text):
        given, macro = re.sub(r"\\(.)", r"\1", match["name"]), match["macro"]
        name = f"Scenario: {given}" if macro == "SCENARIO" else given
        glob = _CASE_NAMES.get(macro, "{}").format(given)
        yield Declaration(name, line_at_offset(text, match.start()), (glob,))
