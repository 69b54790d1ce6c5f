"""Rust's own test harness."""

import re
from collections.abc import Iterator
from pathlib import Path

from valgrind_lsp.model.case import Declaration
from valgrind_lsp.source.languages import Language
from valgrind_lsp.source.syntax import syntax_of
from valgrind_lsp.source.text import line_at, split_lines
from valgrind_lsp.testing.frameworks.framework import Framework

_ATTRIBUTE = re.compile(r"#\[(\w+::)*test\b")


class Rust(Framework):
    language = Language.RUST

    def declarations(self, path: Path, text: str) -> Iterator[Declaration]:
        syntax = syntax_of(path, text) if _ATTRIBUTE.search(text) else None
        for function in syntax.definitions if syntax else ():
            line = function.first_line
            while line_at(text, line - 1).lstrip().startswith("#["):
                line -= 1
            if _ATTRIBUTE.search("".join(split_lines(text)[line - 1 : function.first_line])):
                name = "::".join([*_module_of(path), *function.modules, function.name])
                yield Declaration(name, line, (name, "--exact", "--include-ignored"))

    def failed_in(self, output: str) -> list[str]:
        return re.findall(r"(?m)^test (\S+) \.\.\. FAILED", output)


def _module_of(path: Path) -> list[str]:
    parts = list(path.with_suffix("").parts)
    start = max((i for i, part in enumerate(parts[:-1]) if part in ("src", "tests")), default=-2)
    parts = parts[start:]
    below = parts[3:] if parts[:2] == ["src", "bin"] else parts[1 if parts[0] == "src" else 2 :]
    return below[:-1] if below[-1:] in (["lib"], ["main"], ["mod"]) else below
