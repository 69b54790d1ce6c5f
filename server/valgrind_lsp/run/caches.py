"""The caches to simulate. Valgrind's own guess can be wrong by a factor of eight."""

from collections.abc import Mapping
from pathlib import Path

from valgrind_lsp.model.problem import Problem
from valgrind_lsp.workspace.config import CacheName

_THIS_MACHINE = Path("/sys/devices/system/cpu/cpu0/cache")
_TYPICAL: dict[CacheName, str] = {"I1": "32768,8,64", "D1": "32768,8,64", "LL": "8388608,16,64"}


def cache_flags(configured: Mapping[CacheName, str]) -> list[str]:
    shapes = (f"--{name}={shape}" for name, shape in caches_to_simulate(configured).items())
    return ["--cache-sim=yes", "--branch-sim=yes", *shapes]


def caches_to_simulate(
    configured: Mapping[CacheName, str], sysfs: Path = _THIS_MACHINE
) -> dict[CacheName, str]:
    """Each as "size,ways,line"."""
    for name, shape in configured.items():
        size, ways, line = map(int, shape.split(","))
        if line & (line - 1) or _simulable(size, ways, line) != shape:
            raise Problem(
                f'Valgrind cannot simulate the cache {name} = "{shape}": the line size and '
                "size / (ways × line) must be powers of two. Correct `caches` in valgrind-lsp.toml."
            )
    return {**_TYPICAL, **_reported(sysfs), **configured}


def _reported(sysfs: Path) -> dict[CacheName, str]:
    caches: dict[CacheName, str] = {}
    for folder in sorted(sysfs.glob("index*")):  # By level, so the last level is read last.
        try:
            level, kind, size, ways, line = (
                (folder / name).read_text().strip()
                for name in (
                    "level",
                    "type",
                    "size",
                    "ways_of_associativity",
                    "coherency_line_size",
                )
            )
            shape = _simulable(int(size.removesuffix("K")) * 1024, int(ways), int(line))
        except (OSError, ValueError, ZeroDivisionError):
            continue  # Some virtual machines leave the description out.
        caches["LL" if level != "1" else "I1" if kind == "Instruction" else "D1"] = shape
    return caches


def _simulable(size: int, ways: int, line: int) -> str:
    """Valgrind needs the sets to be a power of two: keep the size, with fewer sets of more ways."""
    sets = 1 << max(size // (ways * line), 1).bit_length() - 1
    ways = max(round(size / (sets * line)), 1)
    return f"{sets * ways * line},{ways},{line}"
