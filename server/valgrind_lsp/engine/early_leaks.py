"""Mark a save's new leaks long before a slow run under memcheck ends.

Memcheck tells of leaks only at the exit. LeakSanitizer finds most of them in the same build, at
nearly native speed. Invariant: its marks are provisional, and no verdict rests on them.
"""

import asyncio
from collections.abc import Mapping, Sequence
from contextlib import aclosing, nullcontext
from dataclasses import replace

from valgrind_lsp.engine.history import Entry, History
from valgrind_lsp.engine.interpretation import OwnRun, interpret
from valgrind_lsp.engine.native import LOGGING, leak_sanitizer
from valgrind_lsp.engine.running import ToolRun
from valgrind_lsp.engine.scouting import can_scout
from valgrind_lsp.findings.ownership import Ownership
from valgrind_lsp.findings.suppressions import entries_of
from valgrind_lsp.formats.reading import Parsed
from valgrind_lsp.formats.sanitizer_log import read_sanitizer_log
from valgrind_lsp.model.case import Case
from valgrind_lsp.model.events import Step
from valgrind_lsp.model.report import Report
from valgrind_lsp.model.result import Result
from valgrind_lsp.model.status import Status
from valgrind_lsp.registry import DEFAULT_TOOL
from valgrind_lsp.system.cache import run_folder
from valgrind_lsp.testing.batches import Batch
from valgrind_lsp.tools.sanitizers.asan import Asan
from valgrind_lsp.tools.tool import Preparation

SLOW_SECONDS = 1.5  # A run under memcheck that is quicker is not worth a forerunner.
SHARE_OF_TIME = 0.3  # Of memcheck's, which is the most that a native run may take.
MAX_STACKS = 50  # The largest leaks. Printing thousands takes as long as memcheck does.

_ASAN = Asan()  # It has the same search for leaks, and the same reports.


async def early_leaks(due: Sequence[Case], run: ToolRun, history: History) -> Result | None:
    """Those of the case that memcheck would end first, if even that one is slow."""
    settings, library = run.target.settings, leak_sanitizer()
    # What it does beyond the sandbox would be done twice.
    is_harmless = run.policy.sandbox and not (
        settings.writable or settings.launcher or settings.client
    )
    if not (library and is_harmless and run.tool.name == DEFAULT_TOOL):
        return None
    last = {case: entry for case in due if (entry := history.last.get((DEFAULT_TOOL, case.id)))}
    case = _first_to_end(last)
    if case is None or case.id in history.slow_natively:
        return None
    run.runner.tell(Step(f"Looking for leaks in {case.title}"))
    limit = last[case].seconds_per_case * SHARE_OF_TIME
    result = await _native_run(case, run, library, limit)
    if result is None:
        history.slow_natively.add(case.id)
    elif _ASAN.needs_detail(result):
        result = await _native_run(case, run, library, limit, *_ASAN.detail_flags)
    leaks = [f for f in result.findings if f.bytes and f.severity.fails_the_run] if result else []
    return result.with_findings(leaks) if result and leaks else None


def _first_to_end(last: Mapping[Case, Entry]) -> Case | None:
    """None if that would be soon. Old faults would get a second mark, so they rule it out too."""
    near = [case for case, entry in last.items() if entry.ran_the_edit] or list(last)
    case = min(near, key=lambda each: last[each].seconds_per_case, default=None)
    if case is None or (case.test and not can_scout(case)) or case.built.is_wrapper:
        return None
    entry = last[case]
    was_clean = entry.result.status is Status.COMPLETED and not entry.result.has_faults
    return case if was_clean and entry.seconds_per_case > SLOW_SECONDS else None


async def _native_run(
    case: Case, run: ToolRun, library: str, limit: float, *flags: str
) -> Result | None:
    """None if it was stopped."""
    apart, workspace = replace(run, shared=run.sandboxes([case])), run.target.workspace
    with run_folder() as logs:
        ours = f'log_path="{logs}/leaks":{LOGGING}:symbolize=1:max_leaks={MAX_STACKS}'
        options = ":".join([ours, *flags])
        extras = Preparation(defaults={"LSAN_OPTIONS": options}, searches={"LD_PRELOAD": library})
        async with aclosing(apart.shared) if apart.shared else nullcontext():
            _, ending = await apart.run_natively(Batch.of(case), extras, limit)
        # A program that it started has a log of another name.
        own = (log for log in logs.iterdir() if log.stem == f"leaks.{case.built.program.name}")
        text = "".join(log.read_text(errors="replace") for log in own)
    if ending.stopped:
        return None
    parsed = Parsed(list(read_sanitizer_log(text.split("\n"))) or [Report(complete=True)])
    known = OwnRun(case.built.texts, suppressions=entries_of(workspace), follows_memcheck=True)
    return await asyncio.to_thread(interpret, Ownership(workspace), _ASAN.name, parsed, known)
