"""Cachegrind and callgrind: instructions, cache misses and branches, without calls or with them."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, ClassVar

from valgrind_lsp.findings.placing import Scope
from valgrind_lsp.model.measurement import MeasuredFile
from valgrind_lsp.model.notes import ForkedChildrenLeftOut
from valgrind_lsp.model.problem import Problem
from valgrind_lsp.system.binary import ReadableBinaries
from valgrind_lsp.system.valgrind import ReportFolder
from valgrind_lsp.tools.probe import Probe
from valgrind_lsp.tools.tool import Measured, Tool
from valgrind_lsp.workspace.config import CacheName, Options
from valgrind_lsp.workspace.files import real_path

if TYPE_CHECKING:
    from valgrind_lsp.system.vgdb import Channel
    from valgrind_lsp.tools.profile.model import Profile

_THIS_MACHINE = Path("/sys/devices/system/cpu/cpu0/cache")
_TYPICAL: dict[CacheName, str] = {"I1": "32768,8,64", "D1": "32768,8,64", "LL": "8388608,16,64"}

SEPARATED_CALLERS = 3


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


class CostProfiler(Tool):
    activity = "Profiling"
    profiles = counts_instructions = True

    def flags(self, folder: ReportFolder, options: Options) -> list[str]:
        return [*super().flags(folder, options), *cache_flags(options.caches)]

    def measure(self, files: "Sequence[MeasuredFile[Profile]]", scope: Scope) -> Measured:
        from valgrind_lsp.tools.profile import combining  # Imports NumPy.

        def may_read(binary: Path) -> bool:
            return scope.is_own_run or scope.ownership.workspace.can_read(real_path(binary))

        owns = scope.ownership.owns_reported
        programs = [file for file in files if any(map(owns, file.measurement.files))] or files
        kept = combining.without_repeats(programs)
        children = len(programs) - len(kept)
        profile = combining.profile_of(kept, scope, ReadableBinaries(may_read))
        notes = (ForkedChildrenLeftOut(children),) if children else ()
        return Measured(profile, kept[0].command, notes)


class Cachegrind(CostProfiler):
    """Counts what callgrind does, more quickly.

    It has no calls, and leaves out forked processes.
    """

    name = "cachegrind"
    action = "Profile lines only, more quickly"


class _DumpProbe(Probe):
    """Each dump adds a part to the process's file, and the parts add up."""

    async def ask(self, channel: "Channel", *, is_last: bool = False) -> set[int]:
        return set(await channel.ask(lambda _: ["dump"]))

    async def start_again(self, channel: "Channel", reports: ReportFolder) -> None:
        await channel.ask(lambda _: ["zero"])
        reports.forget_profiles()


class Callgrind(CostProfiler):
    """Counts instructions, cache misses and mispredictions, by line, function, loop and call.

    It also counts allocations. A forked process adds what it does after the fork.
    """

    name = "callgrind"
    action = "Profile"
    # Lazy binding puts the dynamic linker under the first call of each library function.
    environment: ClassVar[dict[str, str]] = {"LD_BIND_NOW": "1"}

    def flags(self, folder: ReportFolder, options: Options) -> list[str]:
        return [
            *super().flags(folder, options),
            "--dump-instr=yes",
            "--collect-jumps=yes",
            # Or a forked child's profile would repeat all that its parent had done.
            "--dump-before=fork",
            "--combine-dumps=yes",
            # Inclusive costs are exact only if the first level is kept apart from the rest.
            f"--separate-recs={max(options.recursion_levels, 2)}",
        ]

    def probe(self) -> Probe:
        return _DumpProbe()

    def narrowing(self, function: str | None, *, by_callers: bool) -> tuple[str, ...]:
        flags = [f"--toggle-collect={function}"] if function else []
        if by_callers:
            flags.append(f"--separate-callers={SEPARATED_CALLERS}")
        return tuple(flags)
