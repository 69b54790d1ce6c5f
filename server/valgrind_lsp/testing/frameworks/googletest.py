"""GoogleTest."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

from valgrind_lsp.model.case import Built, Declaration
from valgrind_lsp.source.languages import Language
from valgrind_lsp.testing.frameworks.framework import Args, Framework

_DECLARATION = re.compile(
    r"(?m)^[ \t]*(TEST|TEST_F|TEST_P|TYPED_TEST)\s*\(\s*(\w+)\s*,\s*(\w+)\s*\)"
)
_PATTERNS = {"TEST_P": "*/{}.{}/*", "TYPED_TEST": "{}/*.{}"}
_FILTER = "--gtest_filter="


class GoogleTest(Framework):
    language = Language.CPP

    def declarations(self, path: Path, text: str) -> Iterator[Declaration]:
        for match in _DECLARATION.finditer(text):
            pattern = _PATTERNS.get(match[1], "{}.{}").format(match[2], match[3])
            args = (_FILTER + pattern, "--gtest_also_run_disabled_tests")
            yield Declaration(
                f"{match[2]}.{match[3]}", text.count("\n", 0, match.start()) + 1, args
            )

    def failed_in(self, output: str) -> list[str]:
        return re.findall(r"\[  FAILED  \] (?:\x1b\[m)?([\w/]+\.[\w/]+)", output)

    def without_filter(self, args: Args) -> Args:
        return tuple(word for word in args if not word.startswith(_FILTER))

    def joined(self, commands: Sequence[Args]) -> Args:
        filters = (word for args in commands for word in args if word.startswith(_FILTER))
        patterns = ":".join(word.removeprefix(_FILTER) for word in filters)
        return *self.without_filter(commands[0]), _FILTER + patterns

    def count_in(self, symbols: bytes) -> int:
        return symbols.count(b"_Test8TestBodyEv\0")

    def shard(self, built: Built, index: int, count: int) -> Built:
        if "GTEST_TOTAL_SHARDS" in built.env:  # The project has split it already.
            return built
        shard = {"GTEST_TOTAL_SHARDS": str(count), "GTEST_SHARD_INDEX": str(index)}
        return replace(built, env={**built.env, **shard})
