"""Ten times the report, the tests or the cases should cost no more than twelve times as much."""

from collections.abc import Iterator
from pathlib import Path

import inputs
from measuring import PRODUCT, Row, Usage, in_turns, usage
from suite import CASES, RUNS, Project, of_many_runs

TIMES, TARGET = 10, 12


def rows(folder: Path) -> Iterator[Row]:
    yield from _suites(
        f"{TIMES * RUNS:,} tests",
        *(of_many_runs(folder / f"runs{n}", n * RUNS) for n in (1, TIMES)),
    )
    yield from _suites(
        f"{TIMES * CASES:,} cases",
        *(_of_many_cases(folder / f"cases{n}", n * CASES) for n in (1, TIMES)),
    )
    profile, heap = inputs.large_profile(), inputs.heap_profile()
    yield from _compared(profile, _repeated(profile, b"\npart: ", folder))
    yield from _compared(heap, _repeated(heap, b"\nsnapshot=", folder))
    yield from _compared(*(inputs.leak_report(n * inputs.STACKS) for n in (1, TIMES)))


def _of_many_cases(folder: Path, count: int) -> Project:
    source = (
        '#include <gtest/gtest.h>\nextern "C" void f1();\n'
        "struct S : testing::TestWithParam<int> {};\nTEST_P(S, C) { f1(); }\n"
        f"INSTANTIATE_TEST_SUITE_P(All, S, testing::Range(0, {count}));\n"
    )
    rules = ["add_executable(unit unit.cpp)", "target_link_libraries(unit lib gtest_main gtest)"]
    rules += ["include(GoogleTest)", "gtest_discover_tests(unit)"]
    return Project(folder, rules, {"unit.cpp": source})


def _suites(size: str, usual: Project, large: Project) -> Iterator[Row]:
    words = [*PRODUCT, "run", "--tests"]
    spent = in_turns(
        lambda: usage(words, usual.folder), lambda: usage(words, large.folder), turns=1
    )
    return _growth(f"`run --tests` of {size}, beside a tenth of them", *spent)


def _repeated(report: Path, first_part: bytes, folder: Path) -> Path:
    header, start, body = report.read_bytes().partition(first_part)
    with (longer := folder / report.name).open("wb") as file:
        file.writelines([header, *[start, body] * TIMES])
    return longer


def _compared(usual: Path, large: Path) -> Iterator[Row]:
    before, after = in_turns(
        lambda: usage([*PRODUCT, "show", usual], usual.parent),
        lambda: usage([*PRODUCT, "show", large], large.parent),
        turns=1,
    )
    work = f"{large.stat().st_size / 1e6:.0f} MB of {large.suffix[1:]}, beside a tenth of it"
    return _growth(work, before, after)


def _growth(work: str, before: Usage, after: Usage) -> Iterator[Row]:
    times = f"{after.seconds:.2f} s, against {before.seconds:.2f} s"
    sizes = f"{after.megabytes:.0f} MB, against {before.megabytes:.0f} MB"
    yield Row(work, times, after.seconds / before.seconds, "× the time", TARGET)
    yield Row(work, sizes, after.megabytes / before.megabytes, "× the memory", TARGET)
