"""What the compilers' sanitizers share: they need a build of their own, and no Valgrind."""

from abc import ABC, abstractmethod
from typing import ClassVar

from valgrind_lsp.tools.tool import Program, Tool


class Sanitizer(Tool, ABC):
    runs_natively = True
    runtime: ClassVar[str]  # As `-fsanitize=` names it.
    sign_of_life: ClassVar[str]  # What its `needed_options` make it log, even of a clean run.
    needed_options: ClassVar[tuple[str, ...]] = ()  # These win over the user's own.

    @abstractmethod
    def settings(self, program: Program, *, is_second_opinion: bool) -> dict[str, list[str]]:
        """The runtime's options, by the variable that holds them. The first is its main one."""
