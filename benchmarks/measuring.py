"""What every benchmark shares: a row of the table, and the cost of a command."""

import statistics
import subprocess
import sys
import time
from collections.abc import Callable, Sequence
from dataclasses import astuple, dataclass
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
    processor_seconds: float
    megabytes: float  # The peak of its largest process.


def usage(words: Sequence[str | Path], cwd: Path, *, incomplete: bool = False) -> Usage:
    """GNU time starts the command, since a child's peak would begin at our own size."""
    start = time.perf_counter()
    done = subprocess.run(
        ["time", "--quiet", "--format=%U %S %M", *words],
        cwd=cwd,
        stdin=subprocess.DEVNULL,
        stdout=subprocess.DEVNULL,
        stderr=subprocess.PIPE,
        check=False,
    )
    seconds = time.perf_counter() - start
    if done.returncode not in ((0, 1, 2) if incomplete else (0, 1)):
        raise SystemExit(f"{words[0]} failed: {done.stderr.decode()[-500:]}")
    user, system, kilobytes = map(float, done.stderr.split()[-3:])
    return Usage(seconds, user + system, kilobytes / 1024)


def in_turns(ours: Callable[[], Usage], theirs: Callable[[], Usage], turns: int) -> list[Usage]:
    """The median of each. Ours runs before and after the peer, as a machine's speed drifts."""
    ours()  # For the file and the bytecode to be in the cache.
    rounds = [(ours(), theirs(), ours()) for _ in range(turns)]
    samples = [run for first, _, last in rounds for run in (first, last)], [r[1] for r in rounds]
    return [Usage(*map(statistics.median, zip(*map(astuple, s), strict=True))) for s in samples]


def seconds_of(work: Callable[[], object]) -> float:
    start = time.perf_counter()
    work()
    return time.perf_counter() - start
