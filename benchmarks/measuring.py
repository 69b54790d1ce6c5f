"""What every benchmark shares: a row of the table, and the cost of a command."""

import os
import statistics
import subprocess
import sys
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

PRODUCT = (str(Path(sys.executable).with_name("valgrind-lsp")),)


@dataclass(frozen=True)
class Row:
    work: str
    figures: str  # Ours, and the peer's.
    value: float
    unit: str  # What follows the value, such as "× the time".
    target: float
    more_is_better: bool = False

    @property
    def is_met(self) -> bool:
        return self.value >= self.target if self.more_is_better else self.value <= self.target


@dataclass(frozen=True)
class Usage:
    seconds: float  # By the clock.
    megabytes: float  # The peak of its largest process.


def usage(words: Sequence[str | Path], cwd: Path, statuses: Sequence[int] = (0, 1)) -> Usage:
    """GNU time starts the command, since a child's peak would begin at our own size."""
    report = cwd / "peak.txt"
    start = time.perf_counter()
    done = subprocess.run(
        ["time", "--quiet", "--format=%M", f"--output={report}", *words],
        cwd=cwd,
        env=os.environ | {"PYTHONDONTWRITEBYTECODE": ""},
        stdin=subprocess.DEVNULL,
        stdout=subprocess.DEVNULL,
        stderr=subprocess.PIPE,
        check=False,
    )
    seconds = time.perf_counter() - start
    if done.returncode not in statuses:
        raise SystemExit(f"{words[0]} failed: {done.stderr.decode()[-500:]}")
    return Usage(seconds, int(report.read_text()) / 1024)


def median_usage(measure: Callable[[], Usage], times: int) -> Usage:
    runs = [measure() for _ in range(times)]
    return Usage(
        statistics.median(run.seconds for run in runs),
        statistics.median(run.megabytes for run in runs),
    )
