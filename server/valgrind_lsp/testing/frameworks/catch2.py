"""Catch2. Only version 3 can run as shards."""

import re
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

from valgrind_lsp.model.case import Built, Declaration
from valgrind_lsp.source.languages import Language
from valgrind_lsp.testing.frameworks.framework import Framework

_DECLARATION = re.compile(
    r'^[ \t]*(TEST_CASE|SCENARIO)(?:_METHOD\s*\([^,"]+,|\s*\()\s*"((?:\\.|[^"\\\n])*)"', re.M
)


class Catch2(Framework):
    language = Language.CPP

    def declarations(self, path: Path, text: str) -> Iterator[Declaration]:
        for match in _DECLARATION.finditer(text):
            prefix = "Scenario: " if match[1] == "SCENARIO" else ""
            name = prefix + re.sub(r"\\(.)", r"\1", match[2])
            literal = re.sub(r'([\\,\[\]"]|^[~-])', r"\\\1", name)
            yield Declaration(name, text.count("\n", 0, match.start()) + 1, (literal,))

    def count_in(self, symbols: bytes) -> int:
        return len(re.findall(rb"\0_ZL\d+CATCH2_INTERNAL_TEST_\d+v\0", symbols))

    def shard(self, built: Built, index: int, count: int) -> Built:
        # Some versions shuffle the cases, each time with another seed.
        args = ("--order", "decl", "--shard-count", str(count), "--shard-index", str(index))
        return replace(built, args=args)
