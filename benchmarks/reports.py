"""Reading large reports: `valgrind-lsp show`, whole, beside the tool that people use now."""

import statistics
import sys
from collections.abc import Iterator, Sequence
from pathlib import Path

import inputs
from measuring import PRODUCT, Row, Usage, in_turns, usage

START_BYTES = 20_000


def rows(folder: Path) -> Iterator[Row]:
    yield from _beside(["callgrind_annotate"], inputs.large_profile(), 1, 20, 0.3)
    yield from _beside(["callgrind_annotate"], inputs.small_profile(), 5, 5)
    valgrind_ci = [str(Path(sys.executable).with_name("valgrind-ci")), "--summary"]
    yield from _beside(valgrind_ci, inputs.leak_report(inputs.STACKS), 3, 8, 0.2)
    yield from _beside(["ms_print"], inputs.heap_profile(), 3, 15)


def _beside(
    peer: Sequence[str], report: Path, turns: int, speed: float, memory: float | None = None
) -> Iterator[Row]:
    ours, theirs = in_turns(
        lambda: usage([*PRODUCT, "show", report], report.parent),
        lambda: usage([*peer, report], report.parent),
        turns,
    )
    work = (
        f"{report.stat().st_size / 1e6:.0f} MB of {report.suffix[1:]}, beside {Path(peer[0]).name}"
    )
    times = f"{_times(ours)}, against {_times(theirs)}; start-up {_start_up(report):.2f} s"
    yield Row(work, times, theirs.seconds / ours.seconds, "× as fast", speed, more_is_better=True)
    if memory:
        sizes = f"{ours.megabytes:.0f} MB, against {theirs.megabytes:.0f} MB"
        yield Row(work, sizes, ours.megabytes / theirs.megabytes, "× the memory", memory)


def _times(each: Usage) -> str:
    return f"{each.seconds:.2f} s ({each.processor_seconds:.2f} s of processor)"


def _start_up(report: Path) -> float:
    """The floor: the same command on just the start of the report."""
    with report.open("rb") as file:
        (start := report.with_suffix(".start")).write_bytes(file.read(START_BYTES))
    runs = (usage([*PRODUCT, "show", start], start.parent, incomplete=True) for _ in range(5))
    return statistics.median(run.seconds for run in runs)
