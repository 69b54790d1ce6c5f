"""Run a program that was built with a sanitizer, and read its logs.

Invariant: with no sign that the sanitizer started and ended well, there is no verdict.
"""

import asyncio
import os
import re
import signal
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path

from valgrind_lsp.engine.evidence import SHOWN, Ending, Evidence, Link, Proof, Refusal
from valgrind_lsp.engine.executors.launch import MAX_STREAMED_BYTES, Executor, Exit, Launch, Show
from valgrind_lsp.engine.interpretation import OwnRun, interpret
from valgrind_lsp.findings.deaths import has_death_tests, is_asked_for
from valgrind_lsp.findings.ownership import Ownership
from valgrind_lsp.findings.suppressions import (
    entries_of,
    suppressible,
)
from valgrind_lsp.formats.reading import Parsed
from valgrind_lsp.formats.sanitizer_log import read_sanitizer_log, summarised_behaviour
from valgrind_lsp.model import notes
from valgrind_lsp.model.notes import Note, Obstacle
from valgrind_lsp.model.report import FatalSignal, Report
from valgrind_lsp.model.result import Result
from valgrind_lsp.model.stack import Stack
from valgrind_lsp.system.cache import run_folder
from valgrind_lsp.system.process import Outcome, Runner, Stop
from valgrind_lsp.system.valgrind import ReportFolder
from valgrind_lsp.system.worker import offload
from valgrind_lsp.tools.sanitizers.asan import Asan
from valgrind_lsp.tools.sanitizers.sanitizer import Sanitizer

SANITIZER_STATUS = 86  # The runtime exits with this, which programs seldom do themselves.

_FAILURE = re.compile(
    r"(FATAL: \w+Sanitizer|\w+Sanitizer(:| has) (CHECK failed|encountered a fatal)"
    r"|ERROR: \w+Sanitizer failed to|Shadow memory range interleaves|ReserveShadowMemoryRange).*"
)
# In its log, a runtime that speaks under its bare name is giving up, unless it says one of these.
_LAST_WORDS = re.compile(
    r"(?m)^(?:==\S+==)?(\w+Sanitizer: (?!reported \d|Matched \d|DEADLYSIGNAL|failed to intercept"
    r"|libc interceptors|checking for leaks|parsed |growing |reading suppressions|forked new"
    r"|matched suppression|suppressing report|ignoring signal|loaded array|soft rss|flushing memory"
    r"|(?:periodic )?memory flush).*)"
)
_LEAKS_OFF = re.compile(r"(detect_leaks|leak_check_at_exit)=(0|no|false)(?!.*\1)")
_CHECKS_OFF = re.compile(
    r"\b(?:(?:poison|replace|detect|intercept)_\w+|\w+_mismatch)=(?:0|no|false)"
)
_SUMMARY = re.compile(r"SUMMARY: \w+Sanitizer: .*")
_UP_TO_LAST_ERROR = re.compile(r"(?s).*SUMMARY: \w+Sanitizer: (?!\d+ byte)[^\n]*\n")
_GOT_TO_EXIT = re.compile(r"AddressSanitizer exit stats|LeakSanitizer|ABORTING")
_FOR_LEAKS = ("ASAN_OPTIONS", "LSAN_OPTIONS")  # In the order in which they are read.
_SIGNAL_NAMES = {each.value: each.name for each in signal.Signals}


class SanitizerExecutor(Executor):
    async def run(self, launch: Launch, runner: Runner, show: Show | None) -> Evidence | Refusal:
        tool, binary = launch.tool, launch.program.binary
        assert isinstance(tool, Sanitizer)
        if binary.sanitizer != tool.runtime and not binary.is_host:
            return launch.refusal(notes.NotSanitized(binary.path.name, tool.sanitizers or ""))
        with run_folder() as folder:
            # On this signal the runtime says where the program is.
            has_place = not (binary.is_host or launch.is_second_opinion or launch.client)
            stop_signal = signal.SIGABRT if has_place else 0
            env = _environment(launch, tool, folder)
            reports = ReportFolder(folder)
            watcher = _Stream(launch, tool, reports, show).watch if show else None
            ended = await launch.run(runner, [], env=env, watcher=watcher, stop_signal=stop_signal)
            launch.keep(reports)
            reading = partial(_evidence, launch.ended, tool, ended, reports)
            return await offload(reading, reports.size(), runner)


@dataclass
class _Stream:
    """Shows each error once its report is whole. Crashes and leaks wait for the run's end."""

    launch: Launch
    tool: Sanitizer
    folder: ReportFolder
    show: Show
    sizes: dict[Path, int] = field(default_factory=dict)
    errors: dict[Path, str] = field(default_factory=dict)  # Each log, up to its last.

    async def watch(self) -> None:
        if result := await asyncio.to_thread(self._if_there_are_more):
            self.show(result)

    def _if_there_are_more(self) -> Result | None:
        launch, before = self.launch, dict(self.errors)
        for file in self.folder.written():
            if (size := min(file.stat().st_size, MAX_STREAMED_BYTES)) != self.sizes.get(file):
                self.sizes[file] = size
                with file.open(encoding="utf-8", errors="replace") as log:
                    if whole := _UP_TO_LAST_ERROR.match(log.read(size)):
                        self.errors[file] = whole[0]
        # Only the end tells which errors a death test has asked for.
        if self.errors == before or has_death_tests(launch.built.texts):
            return None
        report = replace(
            _report(self.tool, list(self.errors.values()), Ending(0, ""), ()), signal=None
        )
        run = replace(_own_run(launch), interrupted=True)
        ownership = Ownership(launch.target.workspace)
        return interpret(ownership, self.tool.name, Parsed([suppressible(report)]), run)


def _own_run(launch: Launch) -> OwnRun:
    return OwnRun(
        launch.built.texts,
        binary=launch.program.binary,
        suppressions=entries_of(launch.target.workspace),
        follows_memcheck=launch.is_second_opinion,
        with_cases=launch.attribution,
    )


def _their_variables(launch: Launch) -> dict[str, str | None]:
    return {**os.environ, **launch.built.env, **launch.target.settings.env}


def _environment(launch: Launch, tool: Sanitizer, folder: Path) -> dict[str, str]:
    """The user's own options win, except for those that tell us what happened."""
    theirs = _their_variables(launch)
    settings = tool.settings(launch.program, is_second_opinion=launch.is_second_opinion)
    env = {}
    for name, options in settings.items():
        log = folder / name.removesuffix("_OPTIONS").lower()
        # A second runtime would empty a log of the same name.
        needed = [f'log_path="{log}"', "log_exe_name=1"]
        needed += ["symbolize=1", f"exitcode={SANITIZER_STATUS}", "abort_on_error=0"]
        # A verbose runtime complains, among the program's output, of options that are another's.
        if name == next(iter(settings)):
            needed += (*tool.needed_options, *launch.extras.flags)
        env[name] = ":".join(filter(None, [*options, theirs.get(name), *needed]))
    return env


def _evidence(launch: Launch, tool: Sanitizer, ended: Exit, folder: ReportFolder) -> Evidence:
    workspace, ending, files = launch.target.workspace, ended.ending, folder.written()
    logs = [file.read_text(encoding="utf-8", errors="replace") for file in files]
    ownership, texts = Ownership(workspace), launch.built.texts
    has_deaths = len(logs) > 1 and has_death_tests(texts)
    deaths = [_death_in(log, ownership, texts) if has_deaths else None for log in logs]
    # A death is the last report in its log.
    logs = [
        log.rpartition("ERROR: ")[0].rpartition("\n")[0] if death else log
        for log, death in zip(logs, deaths, strict=True)
    ]
    report = _report(tool, logs, ending, {_line_of(each.stack) for each in deaths if each})
    failure = _failure(ended.outcome, logs, report)
    if report.signal and ending.exit_code >= 0:  # The runtime catches it, and exits.
        ending = replace(ending, exit_code=-signal.Signals[report.signal.name])
    elif ending.exit_code == SANITIZER_STATUS:
        ending = replace(ending, exit_code=launch.target.settings.expect_exit or 0)
    run = replace(
        _own_run(launch),
        interrupted=bool(failure or ending.stopped),
        our_signals=["SIGABRT"] if ending.stopped and not launch.client else [],
    )
    read = interpret(ownership, tool.name, Parsed([suppressible(report)]), run)
    read = launch.with_last_places(read, ended, [report.signal.stack] if report.signal else [])
    read = replace(read, run=replace(read.run, started=_programs_of(files)))
    # A death test's child has no search for leaks, and needs none.
    is_whole = not run.interrupted or ending.stopped is Stop.SERVED
    if tool.finds_leaks and is_whole and not (launch.is_second_opinion or has_deaths):
        read = read.with_notes(_about_leaks(ended, dict(zip(files, logs, strict=True))))
    theirs = " ".join(
        v or "" for n, v in _their_variables(launch).items() if n.endswith("SAN_OPTIONS")
    )
    if off := [each for each in _CHECKS_OFF.findall(theirs) if not _LEAKS_OFF.match(each)]:
        read = read.with_notes([notes.ChecksSwitchedOff(tuple(off))])
    proof = Proof(
        tool_could_go_on=SHOWN if ending.stopped and not launch.client else failure or SHOWN,
        # It has no closing words. But it reports each fault at once, and fails aloud.
        watched_to_the_end=failure or SHOWN,
        all_was_read=_all_was_read(logs, report),
        children_were_checked=_children(launch, tool, ended.outcome, files),
        own_code_was_checked=_has_started(launch, tool, logs, ended.outcome),
        built_from_the_text=launch.built_from_the_text(),
    )
    return launch.evidence(read, replace(ended, ending=ending), proof)


def _death_in(log: str, ownership: Ownership, texts: Mapping[Path, str]) -> FatalSignal | None:
    """One that a death test asks for."""
    signals = (part.signal for part in read_sanitizer_log(log.split("\n")) if part.signal)
    return next(
        (s for s in signals if is_asked_for(ownership.resolved_stack(s.stack), texts)), None
    )


def _children(launch: Launch, tool: Sanitizer, outcome: Outcome, logs: Sequence[Path]) -> Link:
    """Each that the sanitizer checked has a log, whose name ends in the id of its process."""
    if launch.is_second_opinion or outcome.exit_code < 0 or outcome.stopped or not outcome.use:
        return SHOWN
    logged, first = {log.suffix for log in logs}, outcome.use.started[:1]
    for pid, path, binary in launch.own_programs_in(outcome):
        is_checked = f".{pid}" in logged and (binary is None or binary.sanitizer == tool.runtime)
        # A script that has been deleted starts a shell, and never has a log.
        may_be_script = binary is None and launch.program.binary.is_host
        if not (is_checked or may_be_script or (pid, path) in first):
            return notes.ChildNotSanitized(path.name)
    return SHOWN


def _has_started(launch: Launch, tool: Sanitizer, logs: list[str], outcome: Outcome) -> Link:
    has_spoken = any(tool.sign_of_life in log or _SUMMARY.search(log) for log in logs)
    if has_spoken or outcome.stopped or launch.built.is_wrapper:
        return SHOWN
    if launch.program.binary.is_host:
        return notes.NotSanitized(launch.batch.name, tool.sanitizers or "")
    if outcome.exit_code < 0:  # The program's crash is a finding.
        return SHOWN
    return notes.SanitizerGaveUp(_last_words(logs, outcome) or "it gave no sign of life")


def _last_words(logs: list[str], outcome: Outcome) -> str:
    lines = (text.strip().rpartition("\n")[2] for text in (*logs, outcome.output))
    said = next((line for line in lines if line and Asan.sign_of_life not in line), "")
    return re.sub(r"^==\S+==", "", said)[:300].rstrip(".")


def _all_was_read(logs: list[str], report: Report) -> Link:
    """Every report ends in a summary. Those of undefined behaviour are read from that alone."""
    summaries = (each for log in logs for each in _SUMMARY.findall(log))
    if (unknown := next(summaries, None)) and not (report.errors or report.signal):
        return notes.ReportUnreadable(f"Cannot read the report that ends in `{unknown[:200]}`.")
    return SHOWN


def _about_leaks(ended: Exit, logs: Mapping[Path, str]) -> Iterator[Note]:
    options = ":".join(ended.command.env.get(name) or "" for name in _FOR_LEAKS)
    # A log's name ends in the id of its process, which may write to several.
    finished = {file.suffix for file, log in logs.items() if _GOT_TO_EXIT.search(log)}
    started = (file for file, log in logs.items() if Asan.sign_of_life in log)
    if off := _LEAKS_OFF.search(options):
        yield notes.LeaksSwitchedOff(off[0])
    elif cut := _programs_of(file for file in started if file.suffix not in finished):
        yield notes.LeaksNotSearched(cut)


def _programs_of(logs: Iterable[Path]) -> tuple[str, ...]:
    return tuple(dict.fromkeys(file.stem.partition(".")[2] for file in logs))


def _report(tool: Sanitizer, logs: list[str], ending: Ending, deaths: Collection[object]) -> Report:
    """With GCC, undefined behaviour is reported on standard error, whatever the options say."""
    texts = [log.split("\n") for log in logs]
    parts = [
        part for lines in texts for part in read_sanitizer_log(lines) if part.tool == tool.name
    ]
    errors = [error for part in parts for error in part.errors]
    # The program may print such text itself, so only what the log sums up is taken from its output.
    printed = [e for part in read_sanitizer_log(ending.output.split("\n")) for e in part.errors]
    summaries = {_line_of(e.stack): e for lines in texts for e in summarised_behaviour(lines)}
    for line in summaries.keys() - {_line_of(each.stack) for each in errors}:
        fuller = (e for e in printed if e.kind == "UndefinedBehavior" and _line_of(e.stack) == line)
        errors.append(next(fuller, summaries[line]))
    # A store through a null pointer is undefined behaviour too, even if it is meant to kill.
    errors = [e for e in errors if e.kind != "UndefinedBehavior" or _line_of(e.stack) not in deaths]
    crash = next((part.signal for part in parts if part.signal), None)
    if crash is None and ending.exit_code < 0 and not ending.stopped:
        crash = FatalSignal(_SIGNAL_NAMES.get(-ending.exit_code, f"signal {-ending.exit_code}"))
    return Report(tool.name, errors=tuple(errors), signal=crash, complete=True)


def _line_of(stack: Stack) -> tuple[str, int] | None:
    return next(((at.path.name, at.line) for frame in stack if (at := frame.location)), None)


def _failure(outcome: Outcome, logs: list[str], report: Report) -> Obstacle | None:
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
        last_words = _last_words(logs, outcome)
        ended = f"it, or the program, ended with status {outcome.exit_code} and no report"
        return notes.SanitizerFailed(f"{ended}. {last_words}" if last_words else ended)
    return None
