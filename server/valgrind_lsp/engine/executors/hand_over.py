"""Run a test's script natively, and only the programs that it starts under Valgrind.

Under Valgrind, each start of CMake, Perl or Python costs seconds. Invariant: if any code from
outside the system ran unchecked, the run does not count.
"""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path

from valgrind_lsp.build.preloads import compiled
from valgrind_lsp.engine.executors.launch import Exit, Launch
from valgrind_lsp.model.problem import Problem
from valgrind_lsp.model.report import Report
from valgrind_lsp.system.binary import SYSTEM_FOLDERS, inspect_binary, is_system_program
from valgrind_lsp.system.process import Runner
from valgrind_lsp.system.valgrind import ReportFolder, is_valgrind
from valgrind_lsp.workspace.config import words
from valgrind_lsp.workspace.files import real_path

_AUDITOR = Path(__file__).with_suffix(".c")
_NATIVE = (*SYSTEM_FOLDERS, "/lib", "/lib64", "/usr/lib64")


@dataclass(frozen=True, slots=True)
class HandOver:
    auditor: Path

    @classmethod
    async def for_(cls, launch: Launch, runner: Runner) -> "HandOver | None":
        """None unless it is a script, and the kernel will tell us what that starts."""
        flags = (*launch.extras.flags, *words(launch.target.settings.valgrind_args))
        is_directed = any(flag.startswith("--trace-children") for flag in flags)
        # Valgrind leaves our compiler wrappers alone, and the auditor would not.
        compiles = "VALGRIND_LSP_IN_TEST" in launch.built.env
        is_script = launch.batch.test and launch.built.is_wrapper and not compiles
        if is_script and launch.watch and not (is_directed or launch.cannot_be_repeated):
            with suppress(Problem):  # As without a C compiler.
                return cls(await compiled(_AUDITOR, runner))
        return None

    def variables(self, valgrind: Sequence[str], reports: ReportFolder) -> dict[str, str]:
        ours = self.auditor.parents[1]  # A tool's own preloads do nothing natively.
        return {
            "LD_AUDIT": str(self.auditor),
            "VALGRIND_LSP_NATIVE": "".join(f"{folder}/\x1f" for folder in (*_NATIVE, ours)),
            "VALGRIND_LSP_WORDS": "".join(f"{word}\x1f" for word in (_miss(reports), *valgrind)),
        }


def has_missed_code(ended: Exit, reports: ReportFolder) -> bool:
    """As for a library that an interpreter loads, a static program or an emptied environment."""
    if not (ended.outcome.use and ended.outcome.use.started) or _miss(reports).exists():
        return True
    unchecked: dict[int, Path] = {}
    for pid, program in ended.outcome.use.started:
        if is_valgrind(program):
            unchecked.pop(pid, None)
        elif not (is_system_program(real_path(program)) or _is_script(program)):
            unchecked[pid] = program
    return bool(unchecked)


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


def _miss(reports: ReportFolder) -> Path:
    return reports.path / "missed"  # It stays empty, so it is taken for no report.


def _is_script(path: Path) -> bool:
    with suppress(Problem):
        return inspect_binary(path).is_script
    return False
