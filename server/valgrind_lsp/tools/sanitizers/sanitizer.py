"""What the compilers' sanitizers share: they need a build of their own, and no Valgrind."""

from abc import ABC, abstractmethod
from typing import ClassVar

from valgrind_lsp.tools.tool import Program, Tool


class Sanitizer(Tool, ABC):
    runs_natively = True
    runtime: ClassVar[str]  # As `-fsanitize=` names it.
    greeting: ClassVar[str]  # What the runtime writes to its log once it has started.
    needed_options: ClassVar[tuple[str, ...]] = ()  # These win over the user's own.

    @abstractmethod
    def settings(self, program: Program, *, is_second_opinion: bool) -> dict[str, list[str]]:
        """The runtime's options, by the variable that holds them."""
