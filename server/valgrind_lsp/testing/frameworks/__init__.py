"""One module for each test framework. What we cannot recognise is a program of one case."""

from pathlib import Path

from valgrind_lsp.model.case import Declaration
from valgrind_lsp.source.languages import source_language
from valgrind_lsp.source.text import split_lines
from valgrind_lsp.testing.frameworks.catch2 import Catch2
from valgrind_lsp.testing.frameworks.googletest import GoogleTest
from valgrind_lsp.testing.frameworks.rust import Rust

FRAMEWORKS = (GoogleTest(), Catch2(), Rust())


def declarations(path: Path, text: str) -> list[Declaration]:
    fitting = (each for each in FRAMEWORKS if each.language is source_language(path))
    lines = "\n".join(split_lines(text))
    return [found for framework in fitting for found in framework.declarations(path, lines)]


def failed_in(output: str) -> list[str]:
    return list(dict.fromkeys(name for each in FRAMEWORKS for name in each.failed_in(output)))
