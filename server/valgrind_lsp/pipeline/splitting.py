"""Split one large GoogleTest or Catch2 program into parts that can run at once."""

import re
from dataclasses import replace
from pathlib import Path

from valgrind_lsp.model.problem import Problem
from valgrind_lsp.run.binary import symbol_names
from valgrind_lsp.targets.target import TestRun

CASES_PER_PART = 8  # With fewer, starting Valgrind again costs more than it saves,
SECONDS_PER_PART = 2  # unless the last run shows that they are slow.

_GOOGLE_CASE = re.compile(rb"_Test8TestBodyEv\0")
_CATCH_CASE = re.compile(rb"\0_ZL\d+CATCH2_INTERNAL_TEST_\d+v\0")  # Only version 3 can shard.


def parts_of(test: TestRun, most: int, last_seconds: float) -> list[TestRun]:
    """Each framework shares the cases out itself, given a count and an index."""
    rules, expectation, built = test.rules, test.expectation, test.built
    is_bound = rules.is_serial or rules.locks or not test.is_chosen or built.is_wrapper
    is_judged_whole = expectation.should_fail or expectation.pass_patterns
    is_narrowed = built.args and len(test.cases) == 1
    if most < 2 or is_bound or is_judged_whole or is_narrowed or "GTEST_TOTAL_SHARDS" in built.env:
        return [test]
    google, catch = _count_cases(built.program)
    cases = len(test.cases) if built.args else google or catch
    count = min(most, cases, max(cases // CASES_PER_PART, int(last_seconds / SECONDS_PER_PART)))
    if count < 2 or not (google or catch):
        return [test]

    def part(index: int) -> TestRun:
        if google:
            shard = {"GTEST_TOTAL_SHARDS": str(count), "GTEST_SHARD_INDEX": str(index)}
            return replace(test, built=replace(built, env={**built.env, **shard}))
        # Some versions shuffle the cases, each time with another seed.
        args = ("--order", "decl", "--shard-count", str(count), "--shard-index", str(index))
        return replace(test, built=replace(built, args=args))

    return [part(index) for index in range(count)]


def _count_cases(program: Path) -> tuple[int, int]:
    try:
        symbols = symbol_names(program)
    except Problem:  # The run will say what is wrong.
        return 0, 0
    return len(_GOOGLE_CASE.findall(symbols)), len(_CATCH_CASE.findall(symbols))
