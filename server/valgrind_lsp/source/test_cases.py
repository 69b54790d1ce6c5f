"""GoogleTest, Catch2 and Rust tests in source, and the arguments that run just one."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from valgrind_lsp.source.languages import Language, source_language
from valgrind_lsp.source.syntax import syntax_of
from valgrind_lsp.source.text import line_at, split_lines

_GOOGLE = re.compile(r"^[ \t]*(TEST|TEST_F|TEST_P|TYPED_TEST)\s*\(\s*(\w+)\s*,\s*(\w+)\s*\)", re.M)
_CATCH = re.compile(
    r'^[ \t]*(TEST_CASE|SCENARIO)(?:_METHOD\s*\([^,"]+,|\s*\()\s*"((?:\\.|[^"\\\n])*)"', re.M
)
_GOOGLE_FILTERS = {"TEST_P": "*/{}.{}/*", "TYPED_TEST": "{}/*.{}"}
_RUST_TEST = re.compile(r"#\[(\w+::)*test\b")


@dataclass(frozen=True, slots=True)
class TestCase:
    name: str
    line: int
    args: tuple[str, ...]


def test_cases(path: Path, text: str) -> list[TestCase]:
    language = source_language(path)
    text = "\n".join(split_lines(text))
    if language is Language.RUST:
        return list(_rust(path, text))
    return list(_cpp(text)) if language is Language.CPP else []


def _cpp(text: str) -> Iterator[TestCase]:
    for match in _GOOGLE.finditer(text):
        pattern = _GOOGLE_FILTERS.get(match[1], "{}.{}").format(match[2], match[3])
        args = (f"--gtest_filter={pattern}", "--gtest_also_run_disabled_tests")
        yield TestCase(f"{match[2]}.{match[3]}", text.count("\n", 0, match.start()) + 1, args)
    for match in _CATCH.finditer(text):
        prefix = "Scenario: " if match[1] == "SCENARIO" else ""
        name = prefix + re.sub(r"\\(.)", r"\1", match[2])
        literal = re.sub(r'([\\,\[\]"]|^[~-])', r"\\\1", name)
        yield TestCase(name, text.count("\n", 0, match.start()) + 1, (literal,))


def _rust(path: Path, text: str) -> Iterator[TestCase]:
    syntax = syntax_of(path, text) if _RUST_TEST.search(text) else None
    for function in syntax.definitions if syntax else ():
        line = function.first_line
        while line_at(text, line - 1).lstrip().startswith("#["):
            line -= 1
        if _RUST_TEST.search("".join(split_lines(text)[line - 1 : function.first_line])):
            name = "::".join([*_module_of(path), *function.modules, function.name])
            yield TestCase(name, line, (name, "--exact", "--include-ignored"))


def _module_of(path: Path) -> list[str]:
    parts = list(path.with_suffix("").parts)
    start = max((i for i, part in enumerate(parts[:-1]) if part in ("src", "tests")), default=-2)
    parts = parts[start:]
    below = parts[3:] if parts[:2] == ["src", "bin"] else parts[1 if parts[0] == "src" else 2 :]
    return below[:-1] if below[-1:] in (["lib"], ["main"], ["mod"]) else below
