"""Ten times each large report should cost no more than twelve times as much."""

from collections.abc import Iterator
from pathlib import Path

import inputs
from measuring import PRODUCT, Row, in_turns, usage

TIMES, TARGET = 10, 12


def rows(folder: Path) -> Iterator[Row]:
    profile, heap = inputs.large_profile(), inputs.heap_profile()
    yield from _compared(profile, _repeated(profile, b"\npart: ", folder))
    yield from _compared(heap, _repeated(heap, b"\nsnapshot=", folder))
    yield from _compared(*(inputs.leak_report(n * inputs.STACKS) for n in (1, TIMES)))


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
    times = f"{after.seconds:.2f} s, against {before.seconds:.2f} s"
    sizes = f"{after.megabytes:.0f} MB, against {before.megabytes:.0f} MB"
    yield Row(work, times, after.seconds / before.seconds, "× the time", TARGET)
    yield Row(work, sizes, after.megabytes / before.megabytes, "× the memory", TARGET)
