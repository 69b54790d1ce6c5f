"""One module for each test framework. What we cannot recognise is a program of one case."""

from contextlib import suppress
from pathlib import Path

from valgrind_lsp.model.case import Declaration
from valgrind_lsp.model.problem import Problem
from valgrind_lsp.source.languages import source_language
from valgrind_lsp.source.text import split_lines
from valgrind_lsp.system.binary import symbol_names
from valgrind_lsp.testing.frameworks.boost import BoostTest
from valgrind_lsp.testing.frameworks.catch2 import Catch2
from valgrind_lsp.testing.frameworks.doctest import Doctest
from valgrind_lsp.testing.frameworks.framework import Framework
from valgrind_lsp.testing.frameworks.googletest import GoogleTest
from valgrind_lsp.testing.frameworks.logs import CaseReport
from valgrind_lsp.testing.frameworks.rust import Rust
from valgrind_lsp.workspace.memo import until_changed

# GoogleTest is late, as the others' users may link it for its mocks.
FRAMEWORKS = {each.name: each for each in (Catch2(), Doctest(), BoostTest(), GoogleTest(), Rust())}


def declarations(path: Path, text: str) -> list[Declaration]:
    fitting = (each for each in FRAMEWORKS.values() if each.language is source_language(path))
    lines = "\n".join(split_lines(text))
    return list(
        dict.fromkeys(found for each in fitting for found in each.declarations(path, lines))
    )


@until_changed(most=10_000)
def framework_of(program: Path) -> Framework | None:
    with suppress(Problem):  # The run will say what is wrong.
        symbols = symbol_names(program)
        return next((each for each in FRAMEWORKS.values() if each.is_in(symbols)), None)
    return None


def report_in(output: str) -> CaseReport:
    """For a test whose cases we did not follow, as when a script starts its program."""
    for framework in (each for each in FRAMEWORKS.values() if not each.logs_to_file):
        (log := framework.new_log()).feed(output.encode())
        if (report := log.report()).statuses:
            return report
    return CaseReport()
