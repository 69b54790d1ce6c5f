"""The flags and environment that every Valgrind run needs, alone or under a launcher."""

import os
import re
import resource
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cache
from pathlib import Path, PurePath

from valgrind_lsp.system.binary import SYSTEM_FOLDERS, Binary, is_privileged

RANK_VARIABLE = "VALGRIND_LSP_RANK"

# Each launcher has its own name for the rank, and Valgrind stops at a variable that is unset.
_RANK = "${OMPI_COMM_WORLD_RANK:-${PMIX_RANK:-${PMI_RANK:-${SLURM_PROCID:-}}}}"
_SET_RANK = f'export {RANK_VARIABLE}="{_RANK}"; exec "$@"'

# On SIGTERM, srun kills its tasks before Valgrind can report. With this, it passes a SIGINT on.
SRUN_ENVIRONMENT = {"SLURM_DISABLE_STATUS": "1"}

MAX_CALLERS = 64
RAW_LOG = ".raw"  # `collector.py` makes the log from it.

_MAX_STACK_BYTES = 256 * 1024**2
_KEPT_LOG_BYTES = 128 * 1024
_LOADED = re.compile(rb"-- Reading syms from (.+)")
_OUR_WRAPPERS = "*/valgrind-lsp-wrappers/*"
_NOT_KEPT = (".supp", RAW_LOG)
# All but /bin/sh, through which `system` and `popen` start the user's own programs.
_SYSTEM_PROGRAMS = ("/bin/?", "/bin/???*", *(f"{f}/*" for f in SYSTEM_FOLDERS if f != "/bin"))
# These are common, start none of the user's programs, and would each cost a start of Valgrind.
_LEAVES = (
    "addr2line base64 basename bc cat cc chmod clang* clear cmp comm cp cut date dd df diff "
    "dirname du echo egrep expr false file g++* gcc* gdb getconf gfortran* grep gzip head hostname "
    "id java jq less ln ls *sum mkdir mktemp more mv nproc od orted paste printf prted ps pwd "
    "readlink realpath rm rmdir seq sleep sort ssh stat stty tail tee test touch tput tr true "
    "uname uniq wc which whoami xdg-*"
)
_SELDOM = ("*awk", "sed")

ENVIRONMENT: dict[str, str | None] = {
    # On Arch, the C library's symbols come only this way. A launcher may not pass it on unasked.
    "DEBUGINFOD_URLS": os.environ.get("DEBUGINFOD_URLS"),
    "VALGRIND_OPTS": None,
}
# The user's own values win over these.
DEFAULT_ENVIRONMENT = {
    "OMP_WAIT_POLICY": "passive",  # Spinning threads would swamp the run.
    "PYTHONMALLOC": "malloc",  # Python's own pools hide blocks from Valgrind.
    "CK_TIMEOUT_MULTIPLIER": "100",  # Check gives each test 4 seconds.
}


def is_valgrind(program: Path) -> bool:
    """Its launcher, or one of its tools."""
    return bool(re.fullmatch(r"valgrind(\.bin)?|(memcheck|helgrind|drd)-\w+-linux", program.name))


def is_srun(launcher: Sequence[str]) -> bool:
    return bool(launcher) and PurePath(launcher[0]).name == "srun"


def launcher_words(launcher: Sequence[str], env: Mapping[str, str | None]) -> list[str]:
    """What goes before `valgrind`. A launcher need not pass its own environment on."""
    if not launcher:
        return []
    variables = [f"{name}={value}" for name, value in env.items() if value is not None]
    return [*launcher, "sh", "-c", _SET_RANK, "sh", "env", *variables]


@dataclass(frozen=True, slots=True)
class ReportFolder:
    """Where one run's files go. Each process writes its own."""

    path: Path
    by_rank: bool = False

    def pattern(self, tool: str, extension: str) -> str:
        # Without %n, a child's `exec` would overwrite what the child wrote before it.
        return f"{self._escaped}/{tool}.%p.%n{self._rank}.{extension}"

    @property
    def shared_log(self) -> str:
        """For a tool that writes XML: with %p in the log's name, a forked child gets no XML."""
        return f"{self._escaped}/valgrind{self._rank}{RAW_LOG}"

    def written(self) -> list[Path]:
        """The files that Valgrind wrote to. It leaves those that it does not need empty."""
        return sorted(p for p in self.path.iterdir() if p.suffix not in _NOT_KEPT and _size(p))

    def reports(self) -> list[Path]:
        return [path for path in self.written() if path.suffix != ".txt"]

    def size(self) -> int:
        return sum(map(_size, self.reports()))

    def processes(self) -> set[int]:
        """Those that have begun a file."""
        named = (re.match(r"[\w-]+\.(\d+)\.", path.name) for path in self.path.iterdir())
        return {int(each[1]) for each in named if each}

    def forget_profiles(self) -> None:
        """A profiler that finds its file gone begins it again."""
        for path in self.path.glob("*.out"):
            path.unlink()

    def log(self) -> str:
        """The start and the end of each text file."""
        parts = []
        for path in (*self.path.glob("*.txt"), *self.path.glob("*.log")):
            with path.open("rb") as stream:
                parts.append(stream.read(_KEPT_LOG_BYTES))
                stream.seek(max(stream.tell(), path.stat().st_size - _KEPT_LOG_BYTES))
                parts.append(stream.read(_KEPT_LOG_BYTES))
        return b"".join(parts).decode(errors="replace")

    def loaded(self) -> set[Path]:
        """The programs and libraries that a log under `-v` names."""
        logs = (path.read_bytes() for path in self.written() if path.suffix in (".txt", ".log"))
        return {Path(os.fsdecode(name)) for log in logs for name in _LOADED.findall(log)}

    @property
    def _rank(self) -> str:
        return f".rank%q{{{RANK_VARIABLE}}}" if self.by_rank else ""

    @property
    def _escaped(self) -> str:
        return str(self.path).replace("%", "%%")


def _size(path: Path) -> int:
    try:
        return path.stat().st_size
    except FileNotFoundError:  # The collector has just moved it.
        return 0


def common_flags(binary: Binary) -> list[str]:
    flags = [
        "--command-line-only=yes",  # A stray `.valgrindrc` can hide errors.
        "--vgdb=no",  # Or a killed run leaves pipes in the temporary folder.
        "--trace-children=yes",
        f"--num-callers={MAX_CALLERS}",
        "--fullpath-after=",
        "--error-limit=no",
        "--keep-debuginfo=yes",  # For leaks from a library that was unloaded.
        "--fair-sched=try",
    ]
    # Without this flag a large local array looks like a new stack; with it, the reverse.
    if not binary.switches_stacks:
        flags.append(f"--max-stackframe={_MAX_STACK_BYTES}")
    stack = resource.getrlimit(resource.RLIMIT_STACK)[0]
    if not 0 <= stack <= 16 * 1024**2:  # Valgrind follows `ulimit -s` only up to 16 MB.
        flags.append(f"--main-stacksize={min(stack % 2**63, _MAX_STACK_BYTES)}")
    return flags


def children_flags(binary: Binary, *, through_others: bool, is_watched: bool) -> list[str]:
    """What Valgrind leaves alone. All that such a program starts is then unchecked too.

    With `through_others` it follows `env`, `timeout`, shells and whatever else may be a launcher.
    If the run `is_watched`, we learn when one of the others does start a program of the user's.
    """
    skipped: Sequence[str] = _SYSTEM_PROGRAMS
    if binary.is_host:  # A test's script may compile its programs, through our wrappers.
        skipped = [_OUR_WRAPPERS]
    elif through_others:
        names = [*_LEAVES.split(), *_privileged_programs(), *(_SELDOM if is_watched else ())]
        skipped = [f"{folder}/{name}" for folder in ("/usr/bin", "/bin") for name in names]
        if is_watched:  # pyenv and its like start dozens of scripts to find one program.
            skipped.append("*/shims/*")
        skipped += (f"{folder}/*" for folder in SYSTEM_FOLDERS if not folder.endswith("/bin"))
    return [_skipping(skipped)]


def following_everything() -> str:
    return _skipping([_OUR_WRAPPERS, *(f"*/bin/{name}" for name in _privileged_programs())])


def _skipping(patterns: Sequence[str]) -> str:
    return "--trace-children-skip=" + ",".join(patterns)


@cache
def _privileged_programs() -> list[str]:
    """Valgrind refuses to start them."""
    with os.scandir("/usr/bin") as entries:
        return sorted(each.name for each in entries if is_privileged(Path(each)))
