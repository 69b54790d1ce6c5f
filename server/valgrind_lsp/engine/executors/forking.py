"""Run many tests of one program with one start of Valgrind, which forks once for each.

Invariant: it gives evidence only of the runs in which forking can have made no difference.
"""

import asyncio
import os
from collections.abc import Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

from valgrind_lsp.build.preloads import compiled, preloading
from valgrind_lsp.engine.evidence import Evidence
from valgrind_lsp.engine.executors.launch import Exit, Launch
from valgrind_lsp.engine.executors.observing import Observed, recorded, recorder_for
from valgrind_lsp.engine.executors.valgrind import evidence_of
from valgrind_lsp.formats.reading import Parsed
from valgrind_lsp.model.case import Case
from valgrind_lsp.reach import recording
from valgrind_lsp.system.binary import Binary
from valgrind_lsp.system.cache import run_folder
from valgrind_lsp.system.process import KEPT_OUTPUT_BYTES, Runner
from valgrind_lsp.system.sandbox.confinement import Refusals
from valgrind_lsp.system.valgrind import RAW_LOG, ReportFolder
from valgrind_lsp.system.worker import LARGE_BYTES
from valgrind_lsp.testing.batches import Batch

_SOURCE = Path(__file__).with_suffix(".c")
_PATIENCE_SECONDS = 3  # As in that file.


@dataclass(frozen=True, slots=True)
class Forked:
    launch: Launch  # As it would have been for this case alone.
    evidence: Evidence | None  # None if it has to run in the plain way.
    seconds: float


def can_fork(binary: Binary) -> bool:
    """The children of one run could not be told from those of another."""
    return not (binary.is_host or binary.is_static or binary.sanitizer or binary.starts_processes)


async def run_forked(launch: Launch, runner: Runner) -> dict[Case, Forked]:
    """Those that it leaves out have not been started. Raises `Problem` without a C compiler."""
    if any("/cmdline" in text for text in launch.built.texts.values()):
        return {}  # It would read the server's arguments there.
    library = await compiled(_SOURCE, runner, ["-g0", "-foptimize-sibling-calls", "-ldl"])
    with run_folder() as folder, run_folder() as reports_folder:
        reports, cases = ReportFolder(reports_folder), launch.batch.cases
        words = (w for case in cases for w in (str(len(case.built.args)), *case.built.args))
        (folder / "commands").write_bytes(b"".join(os.fsencode(word) + b"\0" for word in words))
        server = replace(
            launch,
            args=(),
            extras=replace(launch.extras, searches=preloading(library)),
            timeout=launch.timeout and launch.timeout + _PATIENCE_SECONDS,
        )
        log = reports.path / f"valgrind{RAW_LOG}"
        env = {"VALGRIND_LSP_FORKS": str(folder), "VALGRIND_LSP_LOG": str(log)}
        ended = await server.run(runner, server.valgrind_words(reports, recording.FLAGS), env=env)
        forked = await asyncio.to_thread(dict, _read(launch, ended, folder, reports, log))
    if ended.ending.stopped and len(forked) < len(cases):  # The next was under way.
        case = cases[len(forked)]
        forked[case] = Forked(_alone(launch, case), None, 0)
    return forked


def _alone(launch: Launch, case: Case) -> Launch:
    return replace(launch, batch=Batch.of(case), args=case.built.args)


def _read(
    launch: Launch, ended: Exit, folder: Path, reports: ReportFolder, log_file: Path
) -> Iterator[tuple[Case, Forked]]:
    ends = (folder / "ends").read_text().splitlines() if (folder / "ends").exists() else []
    if not ends:
        return
    (server, _, _, shared), *rows = (map(int, line.split()) for line in ends)
    files_of = partial(_files_of, reports.reports())
    outcome, log, start = ended.outcome, log_file.read_bytes(), shared
    before = (error for report in Parsed.of(files_of(server)).reports for error in report.errors)
    first_words, first_blocks = recording.without_blocks(log[:shared])
    started = [pid for pid, _ in outcome.use.started] if outcome.use else []
    is_plain = all(error.leak for error in before) and not (
        outcome.refusals != Refusals() or outcome.had_stragglers or ended.ending.lacked_input
    )
    for number, (pid, status, microseconds, end) in enumerate(rows):
        case, printed = launch.batch.cases[number], folder / str(number)
        alone, own, evidence = _alone(launch, case), files_of(pid), None
        own_log, start = log[start:end], end
        is_small = all(each.stat().st_size < LARGE_BYTES for each in own)
        if is_plain and len(own) == 1 and is_small and pid not in started and end <= len(log):
            with printed.open("rb") as stream:
                output = stream.read(2 * KEPT_OUTPUT_BYTES + 1)
            if len(output) <= 2 * KEPT_OUTPUT_BYTES and os.WIFEXITED(status):
                text, code = output.decode(errors="replace"), os.WEXITSTATUS(status)
                exited = Exit(
                    ended.command,
                    replace(outcome, exit_code=code, output=text, stopped=None),
                    replace(ended.ending, exit_code=code, output=text, stopped=None),
                )
                words, blocks = recording.without_blocks(own_log)
                evidence = _evidence(
                    alone, exited, own[0], first_words + words, first_blocks | blocks
                )
        yield case, Forked(alone, evidence, microseconds / 1e6)


def _files_of(reports: Sequence[Path], pid: int) -> list[Path]:
    return [each for each in reports if each.name.split(".")[1] == str(pid)]


def _evidence(
    launch: Launch, ended: Exit, report: Path, log: bytes, blocks: set[tuple[bytes, bytes]]
) -> Evidence | None:
    (folder := report.with_suffix("")).mkdir()
    report.rename(folder / report.name)
    (folder / "valgrind.txt").write_bytes(log.lstrip(b"\n"))
    with closing(recorder_for(launch)) as recorder:
        recorder.take(blocks)
        observed = Observed(lines=recorded(recorder))
    evidence = evidence_of(launch, ended, ReportFolder(folder), observed)
    return evidence if isinstance(evidence, Evidence) and evidence.was_watched else None
