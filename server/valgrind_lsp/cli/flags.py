"""The flags of `run` and `show`, as types. Click's untyped keywords end here."""

from dataclasses import dataclass
from pathlib import Path


@dataclass(frozen=True, kw_only=True)
class OutputFlags:
    form: str
    baseline: Path | None
    unused: bool
    max_increase: float | None  # Percent.
    output: Path | None
    event: str | None
    top: int | None


@dataclass(frozen=True, kw_only=True)
class ShowFlags(OutputFlags):
    reports: tuple[Path, ...]


@dataclass(frozen=True, kw_only=True)
class RunFlags(OutputFlags):
    target: str | None
    tool: str
    tests: bool
    cases: tuple[str, ...]
    since: str | None
    jobs: int | None
    split: bool
    shard: tuple[int, int] | None
    stdin: Path | None
    timeout: float | None
    opt_level: str | None
    keep_reports: Path | None
    function: str | None
    separate_callers: bool
    gdb: bool
    valgrind: str | None
    args: tuple[str, ...] | None
