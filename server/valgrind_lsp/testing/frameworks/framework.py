"""What a test framework can tell us. Only `declarations` is needed."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import ClassVar

from valgrind_lsp.model.case import Built, Declaration
from valgrind_lsp.source.languages import Language

Args = tuple[str, ...]


class Framework(ABC):
    language: ClassVar[Language]

    @abstractmethod
    def declarations(self, path: Path, text: str) -> Iterable[Declaration]: ...

    def failed_in(self, output: str) -> list[str]:
        """The names of the cases that the output reports as failed."""
        return []

    def without_filter(self, args: Args) -> Args:
        """Commands that differ only in what this takes out can be `joined` into one."""
        return args

    def joined(self, commands: Sequence[Args]) -> Args:
        return commands[0]  # With no filter to differ in, they are all the same.

    def count_in(self, symbols: bytes) -> int:
        """How many cases a program has, by its symbols. 0 unless it can run as `shard`s."""
        return 0

    def shard(self, built: Built, index: int, count: int) -> Built:
        """The program as it is, if it cannot be split."""
        return built
