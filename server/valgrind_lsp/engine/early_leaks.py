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
from valgrind_lsp.model.result import Result
from valgrind_lsp.model.status import Status
from valgrind_lsp.registry import DEFAULT_TOOL
from valgrind_lsp.system.cache import run_folder
from valgrind_lsp.testing.batches import Batch
from valgrind_lsp.tools.tool import Preparation

SLOW_SECONDS = 1.5  # A run under memcheck that is quicker is not worth a forerunner.
SHARE_OF_TIME = 0.3  # Of memcheck's, which is the most that a native run may take.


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
    # The quick unwinder tells whether there is a leak. Only the slow one gets past a library.
    for options in ("symbolize=0", "symbolize=1:fast_unwind_on_malloc=0"):
        log = await _log_of(Batch.of(case), run, library, options, limit)
        if log is None:
            history.slow_natively.add(case.id)
        if not log:
            return None
    ownership, workspace = Ownership(run.target.workspace), run.target.workspace
    own = OwnRun(case.built.texts, suppressions=entries_of(workspace), follows_memcheck=True)
    parsed = Parsed(list(read_sanitizer_log((log or "").split("\n"))))
    result = await asyncio.to_thread(interpret, ownership, "asan", parsed, own)
    leaks = [each for each in result.findings if each.bytes and each.severity.fails_the_run]
    return result.with_findings(leaks) if leaks else None


def _first_to_end(last: Mapping[Case, Entry]) -> Case | None:
    """None if that would be soon. Old faults would get a second mark, so they rule it out too."""
    near = [case for case, entry in last.items() if entry.ran_the_edit] or list(last)
    case = min(near, key=lambda each: last[each].seconds_per_case, default=None)
    if case is None or (case.test and not can_scout(case)) or case.built.is_wrapper:
        return None
    entry = last[case]
    was_clean = entry.result.status is Status.COMPLETED and not entry.result.has_faults
    return case if was_clean and entry.seconds_per_case > SLOW_SECONDS else None


async def _log_of(
    batch: Batch, run: ToolRun, library: str, options: str, limit: float
) -> str | None:
    """Empty if nothing leaked, and None if it was stopped."""
    apart = replace(run, shared=run.sandboxes(batch.cases))
    with run_folder() as logs:
        variables = {"LSAN_OPTIONS": f'log_path="{logs}/leaks":{LOGGING}:{options}'}
        extras = Preparation(defaults=variables, searches={"LD_PRELOAD": library})
        async with aclosing(apart.shared) if apart.shared else nullcontext():
            _, ending = await apart.run_natively(batch, extras, limit)
        # A program that it started has a log of another name.
        own = (log for log in logs.iterdir() if log.stem == f"leaks.{batch.built.program.name}")
        return None if ending.stopped else "".join(log.read_text(errors="replace") for log in own)
