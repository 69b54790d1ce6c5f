"""Run a program that was built with a sanitizer, and read its logs.

Invariant: with no sign that the sanitizer started and ended well, there is no verdict.
"""

import os
import re
import signal
from dataclasses import replace
from functools import partial
from pathlib import Path

from valgrind_lsp.engine.executors.launch import Executor, Exit, Launch, Show
from valgrind_lsp.engine.interpretation import OwnRun, interpret
from valgrind_lsp.engine.judge import Ending, Evidence
from valgrind_lsp.findings.ownership import Ownership
from valgrind_lsp.findings.suppressions import at_current_line, with_accounts, with_suppressions
from valgrind_lsp.formats.reading import Parsed
from valgrind_lsp.formats.sanitizer_log import read_sanitizer_log, summarised_behaviour
from valgrind_lsp.formats.suppressions import read_entries
from valgrind_lsp.model import notes
from valgrind_lsp.model.notes import Obstacle
from valgrind_lsp.model.report import Error, FatalSignal, Report
from valgrind_lsp.system.cache import run_folder
from valgrind_lsp.system.process import Outcome, Runner
from valgrind_lsp.system.valgrind import ReportFolder
from valgrind_lsp.system.worker import offload
from valgrind_lsp.tools.sanitizers.sanitizer import Sanitizer

SANITIZER_STATUS = 86  # The runtime exits with this, which programs seldom do themselves.

_FAILURE = re.compile(
    r"(FATAL: \w+Sanitizer|\w+Sanitizer(:| has) (CHECK failed|encountered a fatal)"
    r"|ERROR: \w+Sanitizer failed to|Shadow memory range interleaves|ReserveShadowMemoryRange).*"
)
# In its log, a runtime that speaks under its bare name is giving up, unless it says one of these.
_LAST_WORDS = re.compile(
    r"(?m)^(?:==\S+==)?(\w+Sanitizer: (?!reported \d|Matched \d|DEADLYSIGNAL|failed to intercept"
    r"|libc interceptors|checking for leaks|parsed |growing ).*)"
)
_LEAKS_OFF = re.compile(r"(detect_leaks|leak_check_at_exit)=(0|no|false)(?!.*\1)")
_FOR_LEAKS = ("ASAN_OPTIONS", "LSAN_OPTIONS")  # In the order in which they are read.
_SIGNAL_NAMES = {each.value: each.name for each in signal.Signals}


class SanitizerExecutor(Executor):
    async def run(self, launch: Launch, runner: Runner, show: Show | None) -> Evidence:
        tool, binary = launch.tool, launch.program.binary
        assert isinstance(tool, Sanitizer)
        if binary.sanitizer != tool.runtime and not binary.is_host:
            return launch.refusal(notes.NotSanitized(binary.path.name, tool.sanitizers or ""))
        with run_folder() as folder:
            ended = await launch.run(runner, [], env=_environment(launch, tool, folder))
            launch.keep(reports := ReportFolder(folder))
            reading = partial(_evidence, launch.ended, tool, ended, reports)
            return await offload(reading, reports.size(), runner)


def _environment(launch: Launch, tool: Sanitizer, folder: Path) -> dict[str, str]:
    """The user's own options win, except for those that tell us what happened."""
    theirs = {**os.environ, **launch.built.env, **launch.target.settings.env}
    settings = tool.settings(launch.program, is_second_opinion=launch.is_second_opinion)
    env = {}
    for name, options in settings.items():
        log = folder / name.removesuffix("_OPTIONS").lower()
        # A second runtime would empty a log of the same name.
        needed = [f'log_path="{log}"', "log_exe_name=1"]
        needed += ["symbolize=1", f"exitcode={SANITIZER_STATUS}", "abort_on_error=0"]
        if launch.program.binary.is_host:  # Each sanitized program that it starts then has a log.
            needed.append("verbosity=1")
        needed += (*tool.needed_options, *launch.extras.flags)
        env[name] = ":".join(filter(None, [*options, theirs.get(name), *needed]))
    return env


def _evidence(launch: Launch, tool: Sanitizer, ended: Exit, folder: ReportFolder) -> Evidence:
    workspace, ending, files = launch.target.workspace, ended.ending, folder.written()
    logs = [file.read_text(encoding="utf-8", errors="replace") for file in files]
    report = _report(tool, logs, ending)
    failure = _failure(launch, tool, ended.outcome, logs, report)
    if launch.is_second_opinion:
        report = replace(report, errors=tuple(filter(tool.adds_to_valgrind, report.errors)))
    written = (entry for file in workspace.suppression_files() for entry in read_entries(file))
    entries = (at_current_line(entry, workspace) for entry in written)
    report = with_suppressions(report, tool.name, {e.suppression: e.name for e in entries})
    if report.signal and ending.exit_code >= 0:  # The runtime catches it, and exits.
        ending = replace(ending, exit_code=-signal.Signals[report.signal.name])
    elif ending.exit_code == SANITIZER_STATUS:
        ending = replace(ending, exit_code=launch.target.settings.expect_exit or 0)
    run = OwnRun(launch.built.texts, interrupted=bool(failure or ending.stopped), our_signals=())
    read = interpret(Ownership(workspace), tool.name, Parsed([report]), run)
    started = tuple(file.name.partition(".")[2].rpartition(".")[0] for file in files)
    read = with_accounts(replace(read, run=replace(read.run, started=started)), [report], workspace)
    options = ":".join(ended.command.env.get(name) or "" for name in _FOR_LEAKS)
    if tool.finds_leaks and not launch.is_second_opinion and (off := _LEAKS_OFF.search(options)):
        read = read.with_notes([notes.LeaksSwitchedOff(off[0])])
    evidence = launch.evidence(read, replace(ended, ending=ending))
    return replace(evidence, silence=failure, has_exited=evidence.has_exited and not failure)


def _report(tool: Sanitizer, logs: list[str], ending: Ending) -> Report:
    """With GCC, undefined behaviour is reported on standard error, whatever the options say."""
    texts = [log.split("\n") for log in logs]
    parts = [
        part for lines in texts for part in read_sanitizer_log(lines) if part.tool == tool.name
    ]
    errors = [error for part in parts for error in part.errors]
    # The program may print such text itself, so only what the log sums up is taken from its output.
    printed = [e for part in read_sanitizer_log(ending.output.split("\n")) for e in part.errors]
    summaries = {_line_of(e): e for lines in texts for e in summarised_behaviour(lines)}
    for line in summaries.keys() - set(map(_line_of, errors)):
        fuller = (e for e in printed if e.kind == "UndefinedBehavior" and _line_of(e) == line)
        errors.append(next(fuller, summaries[line]))
    crash = next((part.signal for part in parts if part.signal), None)
    if crash is None and ending.exit_code < 0 and not ending.stopped:
        crash = FatalSignal(_SIGNAL_NAMES.get(-ending.exit_code, f"signal {-ending.exit_code}"))
    return Report(tool.name, errors=tuple(errors), signal=crash, complete=True)


def _line_of(error: Error) -> tuple[str, int] | None:
    return next(((at.path.name, at.line) for frame in error.stack if (at := frame.location)), None)


def _failure(
    launch: Launch, tool: Sanitizer, outcome: Outcome, logs: list[str], report: Report
) -> Obstacle | None:
    if complaint := _FAILURE.search("\n".join([*logs, outcome.output])):
        return notes.SanitizerFailed(complaint[0][:300].rstrip("."))
    if gave_up := _LAST_WORDS.search("\n".join(logs)):
        return notes.SanitizerGaveUp(gave_up[1][:300].rstrip("."))
    if outcome.disk_was_full:
        return notes.DiskFull()
    has_reported = bool(report.errors) or bool(report.signal and report.signal.stack)
    has_reported |= any("SUMMARY: " in log for log in logs)
    # The runtime reports a crash of the program's, so one with no report is its own.
    if outcome.exit_code in (SANITIZER_STATUS, -signal.SIGSEGV) and not has_reported:
        last_words = outcome.output.strip().rpartition("\n")[2][-300:].rstrip(".")
        ended = f"it, or the program, ended with status {outcome.exit_code} and no report"
        return notes.SanitizerFailed(f"{ended}. {last_words}" if last_words else ended)
    if launch.program.binary.is_host and not (logs or launch.built.is_wrapper):
        return notes.NotSanitized(launch.batch.name, tool.sanitizers or "")
    return None
