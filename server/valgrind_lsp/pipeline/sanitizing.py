"""Run a program that was built with a sanitizer, and decide what the run proves.

Invariant: with no sign that the sanitizer started and ended well, there is no verdict.
"""

import os
import re
import signal
from dataclasses import replace
from functools import partial
from pathlib import Path

from valgrind_lsp.analysis.ownership import Ownership
from valgrind_lsp.analysis.suppressed import with_suppressions
from valgrind_lsp.formats.reading import Parsed
from valgrind_lsp.formats.sanitizer_log import read_sanitizer_log, summarised_behaviour
from valgrind_lsp.formats.suppressions import read_entries
from valgrind_lsp.model import notes
from valgrind_lsp.model.events import Step
from valgrind_lsp.model.notes import Obstacle
from valgrind_lsp.model.report import Error, FatalSignal, Report
from valgrind_lsp.model.result import Result, Run, Verdict
from valgrind_lsp.pipeline.anchoring import at_current_line
from valgrind_lsp.pipeline.interpretation import OwnRun, interpret
from valgrind_lsp.pipeline.launch import Ending, Launch
from valgrind_lsp.pipeline.suppressing import with_accounts
from valgrind_lsp.pipeline.under_valgrind import keep_reports
from valgrind_lsp.pipeline.verdict import doubts_about, interruption, with_what_ran
from valgrind_lsp.run.folders import run_folder
from valgrind_lsp.run.process import Runner
from valgrind_lsp.run.valgrind import ReportFolder
from valgrind_lsp.run.worker import offload
from valgrind_lsp.tools.common.sanitizer import Sanitizer

SANITIZER_STATUS = 86  # The runtime exits with this, which programs seldom do themselves.

_FAILURE = re.compile(
    r"(?m)(FATAL: \w+Sanitizer|\w+Sanitizer(:| has) (CHECK failed|encountered a fatal)"
    r"|\w+Sanitizer failed to|Shadow memory range interleaves|ReserveShadowMemoryRange).*"
)
_SIGNAL_NAMES = {each.value: each.name for each in signal.Signals}
_ENDINGS = ("FatalSignal", "NonZeroExit")


async def run_sanitized(launch: Launch, runner: Runner) -> Result:
    tool, target, binary = launch.tool, launch.target, launch.program.binary
    assert isinstance(tool, Sanitizer)
    if binary.sanitizer != tool.runtime and not binary.is_host:
        run = Run(tool.name, target.workspace.root, target.name, texts=launch.built.texts)
        return Result(
            run, Verdict.prevented_by(notes.NotSanitized(binary.path.name, tool.sanitizers or ""))
        )
    runner.tell(Step(f"{tool.activity} {target.name}", may_prompt=launch.may_prompt))
    with run_folder() as folder:
        reports, is_second = ReportFolder(folder), launch.options.is_second_opinion
        env = _environment(launch, tool, folder)
        ending = await launch.run(runner, [], env=env, quiet=is_second)
        if launch.options.keep_reports:
            keep_reports(reports, launch.options.keep_reports)
        return await offload(partial(_judge, launch, tool, ending, reports), reports.size(), runner)


def _environment(launch: Launch, tool: Sanitizer, folder: Path) -> dict[str, str]:
    """The user's own options win, except for those that tell us what happened."""
    theirs = {**os.environ, **launch.built.env, **launch.target.settings.env}
    settings = tool.settings(launch.program, is_second_opinion=launch.options.is_second_opinion)
    env = {}
    for name, options in settings.items():
        log = folder / name.removesuffix("_OPTIONS").lower()
        # A second runtime would empty a log of the same name.
        needed = [f'log_path="{log}"', "log_exe_name=1"]
        needed += ["symbolize=1", f"exitcode={SANITIZER_STATUS}", "abort_on_error=0"]
        if launch.program.binary.is_host:  # Each sanitized program that it starts then has a log.
            needed.append("verbosity=1")
        env[name] = ":".join(filter(None, [*options, theirs.get(name), *needed]))
    return env


def _judge(launch: Launch, tool: Sanitizer, ending: Ending, folder: ReportFolder) -> Result:
    target, outcome, is_second = launch.target, ending.outcome, launch.options.is_second_opinion
    ownership, files = Ownership(target.workspace), folder.written()
    logs = [file.read_text(encoding="utf-8", errors="replace") for file in files]
    report = _report(tool, logs, ending)
    obstacle = interruption(launch, ending) or _failure(launch, tool, ending, logs, report)
    if is_second:
        report = replace(report, errors=tuple(filter(tool.adds_to_valgrind, report.errors)))
    written = (e for file in target.workspace.suppression_files() for e in read_entries(file))
    entries = (at_current_line(entry, target.workspace) for entry in written)
    report = with_suppressions(report, tool.name, {e.suppression: e.name for e in entries})
    expected = target.settings.expect_exit or 0
    exit_code = expected if outcome.exit_code == SANITIZER_STATUS else outcome.exit_code
    if report.signal and outcome.exit_code >= 0:  # The runtime catches it, and exits.
        exit_code = -signal.Signals[report.signal.name]
    run = OwnRun(
        launch.built.texts,
        interrupted=bool(obstacle),
        our_signals=(),
        exit_code=None if obstacle or exit_code < 0 else exit_code,
        expected_exit=expected,
    )
    result = interpret(ownership, tool.name, Parsed([report]), run)
    result = with_what_ran(result.prevented_by(obstacle) if obstacle else result, launch, ending)
    started = tuple(file.name.partition(".")[2].rpartition(".")[0] for file in files)
    result = result.with_run(started=started, exit_code=None if ending.stopped else exit_code)
    result = with_accounts(result, [report], target.workspace)
    if is_second:  # Memcheck has said how the program ends.
        return result.with_findings(f for f in result.findings if f.kind not in _ENDINGS)
    doubts = list(doubts_about(launch, ending, result, run))
    if re.search(
        r"detect_leaks=(0|no|false)(?!.*detect_leaks)", ending.command.env.get("ASAN_OPTIONS") or ""
    ):
        doubts.append(notes.LeaksSwitchedOff())
    return result.with_notes([*doubts, *tool.caveats(launch.program)], first=True)


def _report(tool: Sanitizer, logs: list[str], ending: Ending) -> Report:
    """With GCC, undefined behaviour is reported on standard error, whatever the options say."""
    outcome = ending.outcome
    texts = [log.split("\n") for log in logs]
    parts = [
        part for lines in texts for part in read_sanitizer_log(lines) if part.tool == tool.name
    ]
    errors = [error for part in parts for error in part.errors]
    # The program may print such text itself, so only what the log sums up is taken from its output.
    printed = [e for part in read_sanitizer_log(outcome.output.split("\n")) for e in part.errors]
    summaries = {_line_of(e): e for lines in texts for e in summarised_behaviour(lines)}
    for line in summaries.keys() - set(map(_line_of, errors)):
        fuller = (e for e in printed if e.kind == "UndefinedBehavior" and _line_of(e) == line)
        errors.append(next(fuller, summaries[line]))
    crash = next((part.signal for part in parts if part.signal), None)
    if crash is None and outcome.exit_code < 0 and not ending.stopped:
        crash = FatalSignal(_SIGNAL_NAMES.get(-outcome.exit_code, f"signal {-outcome.exit_code}"))
    return Report(tool.name, errors=tuple(errors), signal=crash, complete=True)


def _line_of(error: Error) -> tuple[str, int] | None:
    return next(((at.path.name, at.line) for frame in error.stack if (at := frame.location)), None)


def _failure(
    launch: Launch, tool: Sanitizer, ending: Ending, logs: list[str], report: Report
) -> Obstacle | None:
    outcome = ending.outcome
    if complaint := _FAILURE.search("\n".join([*logs, outcome.output])):
        return notes.SanitizerFailed(complaint[0][:300].rstrip("."))
    if outcome.disk_was_full:
        return notes.DiskFull()
    has_reported = bool(report.errors) or any("Sanitizer: " in log for log in logs)
    # The runtime reports a crash of the program's, so one with no report is its own.
    if outcome.exit_code in (SANITIZER_STATUS, -signal.SIGSEGV) and not has_reported:
        last_words = outcome.output.strip().rpartition("\n")[2][-300:].rstrip(".")
        ended = f"it, or the program, ended with status {outcome.exit_code} and no report"
        return notes.SanitizerFailed(f"{ended}. {last_words}" if last_words else ended)
    if launch.program.binary.is_host and not (logs or launch.built.is_wrapper):
        return notes.NotSanitized(launch.target.name, tool.sanitizers or "")
    return None
