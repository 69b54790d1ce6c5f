"""Run a test's script natively, and only the programs that it starts under Valgrind.

Under Valgrind, each start of CMake, Perl or Python costs seconds. Invariant: if any code from
outside the system may have run unchecked, the run does not count.
"""

import glob
import os
from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass, replace
from pathlib import Path

from valgrind_lsp.build.preloads import compiled
from valgrind_lsp.engine.executors.launch import Exit, Launch
from valgrind_lsp.model.problem import Problem
from valgrind_lsp.model.report import Report
from valgrind_lsp.system.binary import SYSTEM_FOLDERS
from valgrind_lsp.system.cache import cache_subfolder, run_folder
from valgrind_lsp.system.process import Runner
from valgrind_lsp.system.valgrind import ReportFolder
from valgrind_lsp.workspace.config import words
from valgrind_lsp.workspace.files import real_path
from valgrind_lsp.workspace.folders import digest

_AUDITOR = Path(__file__).with_suffix(".c")
_NATIVE = (*SYSTEM_FOLDERS, "/lib", "/lib64", "/usr/lib64")
# A Python from pyenv, conda or uv. Its packages may be the user's, so they are not among these.
_PYTHON = ("*/bin/python3.[0-9]*", "*/lib/libpython3.*", "*/lib/python3.*/lib-dynload/*")
_CMAKE = "*/bin/cmake"  # From pip, conda or an IDE, with libraries of its own.
_VALGRINDS_HELPER = "debuginfod-find"


@dataclass(frozen=True, slots=True)
class HandOver:
    auditor: Path
    log: Path
    homes: Sequence[Path]  # Of the user's code.

    def variables(self, valgrind: Sequence[str]) -> dict[str, str]:
        ours = self.auditor.parents[1]  # A tool's own preloads do nothing natively.
        # Debian's `valgrind` is a script, whose shell would drop a variable such as `a.b`.
        launcher = next(filter(os.path.exists, [f"{valgrind[0]}.bin"]), valgrind[0])
        native = [f"+{glob.escape(str(folder))}/*" for folder in (*_NATIVE, ours)]
        native += (f"-{glob.escape(str(folder))}/*" for folder in self.homes)
        native += (*(f"+{pattern}" for pattern in _PYTHON), f"*{_CMAKE}")
        return {
            "LD_AUDIT": str(self.auditor),
            "VALGRIND_LSP_AUDIT": str(self.log),
            "VALGRIND_LSP_NATIVE": "".join(f"{pattern}\x1f" for pattern in native),
            "VALGRIND_LSP_WORDS": "".join(f"{word}\x1f" for word in (launcher, *valgrind[1:])),
        }

    def has_missed_code(self, ended: Exit, reports: ReportFolder) -> bool:
        """As for a library that an interpreter loads, a static program or an empty environment."""
        if not (ended.outcome.use and ended.outcome.use.started):
            return True
        if ended.ending.stopped:  # It has no verdict anyway.
            return False
        entries = (each.partition(" ") for each in os.fsdecode(self.log.read_bytes()).split("\0"))
        audited = {(int(pid), name) for pid, _, name in entries if pid}
        checked = reports.processes()
        unheard = (
            program
            for pid, program in ended.outcome.use.started
            if pid not in checked and (pid, str(real_path(program))) not in audited
        )
        is_late = any(not name for _, name in audited)
        return is_late or any(each.name != _VALGRINDS_HELPER for each in unheard)


@asynccontextmanager
async def hand_over_for(launch: Launch, runner: Runner) -> AsyncIterator[HandOver | None]:
    """None unless it is a script that could run again, and the kernel tells us what it starts."""
    flags = (*launch.extras.flags, *words(launch.target.settings.valgrind_args))
    test = launch.batch.test
    is_directed = any(flag.startswith("--trace-children") for flag in flags)
    # Valgrind leaves our compiler wrappers alone, and the auditor would not.
    is_script = launch.built.is_wrapper and "VALGRIND_LSP_IN_TEST" not in launch.built.env
    may_repeat = test and not (test.is_bound or test.sets_up or launch.cannot_be_repeated)
    auditor = None
    if is_script and may_repeat and launch.watch and not (is_directed or _mark(launch).exists()):
        with suppress(Problem):  # As without a C compiler.
            auditor = await compiled(_AUDITOR, runner)
    if auditor is None:
        yield None
        return
    with run_folder() as folder:
        (log := folder / "audit").touch()
        homes = launch.target.workspace.root, launch.built.build_folder
        yield HandOver(auditor, log, [*filter(None, homes)])


def give_up_on(launch: Launch) -> None:
    """From now on, this test runs with its script under Valgrind."""
    with suppress(OSError):
        _mark(launch).touch()


def with_the_script(reports: Sequence[Report], launch: Launch, ended: Exit) -> list[Report]:
    """As if Valgrind had run it too, as the parent of the programs and with nothing to report."""
    script, pids = script_of(ended), {each.pid for each in reports}
    adopted = [
        each if each.parent_pid in pids or each.pid == script else replace(each, parent_pid=script)
        for each in reports
    ]
    if script in pids:  # It has become one of the programs.
        return adopted
    command = str(launch.built.program), *launch.args
    return [Report(launch.tool.name, pid=script, command=command, complete=True), *adopted]


def script_of(ended: Exit) -> int:
    """Its process."""
    assert ended.outcome.use
    return ended.outcome.use.started[0][0]


def _mark(launch: Launch) -> Path:
    return cache_subfolder("scripts") / digest(launch.target.workspace.root, launch.batch.name)
