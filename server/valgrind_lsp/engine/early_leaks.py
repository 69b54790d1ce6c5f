"""Mark a save's new leaks before the run under memcheck ends.

Memcheck tells of leaks only at the exit. LeakSanitizer finds most of them in the same build, at
nearly native speed. Invariant: its marks are provisional, and no verdict rests on them.
"""

import asyncio
from collections.abc import AsyncIterator, Mapping, Sequence
from contextlib import aclosing, asynccontextmanager, nullcontext, suppress
from dataclasses import replace

from valgrind_lsp.engine.history import Entry, History
from valgrind_lsp.engine.interpretation import OwnRun, interpret
from valgrind_lsp.engine.native import LOGGING, leak_sanitizer
from valgrind_lsp.engine.running import ToolRun
from valgrind_lsp.engine.schedule import Schedule
from valgrind_lsp.findings.ownership import Ownership
from valgrind_lsp.findings.suppressions import entries_of
from valgrind_lsp.formats.reading import Parsed
from valgrind_lsp.formats.sanitizer_log import read_sanitizer_log
from valgrind_lsp.model.case import Case
from valgrind_lsp.model.events import Step
from valgrind_lsp.model.problem import Cancelled, Problem
from valgrind_lsp.model.report import Report
from valgrind_lsp.model.result import Result
from valgrind_lsp.model.status import Status
from valgrind_lsp.registry import DEFAULT_TOOL
from valgrind_lsp.system.binary import inspect_binary
from valgrind_lsp.system.cache import run_folder
from valgrind_lsp.testing.batches import Batch
from valgrind_lsp.tools.sanitizers.asan import Asan
from valgrind_lsp.tools.tool import Preparation

SLOW_SECONDS = 1.5  # A run under memcheck that is quicker is not made to wait.
SHARE_OF_TIME, LEAST_SECONDS = 0.3, 0.5  # Of memcheck's time, the most that a native run may take.
MAX_STACKS = 50  # The largest leaks. Printing thousands takes as long as memcheck does.

_ASAN = Asan()  # It has the same search for leaks, and the same reports.


@asynccontextmanager
async def early_leaks(
    due: Sequence[Case], run: ToolRun, history: History, schedule: Schedule
) -> AsyncIterator[None]:
    """Meanwhile, search the case that memcheck would end first."""
    last = {case: entry for case in due if (entry := history.last.get((DEFAULT_TOOL, case.id)))}
    case = _first_to_end(last) if _can_search(run) else None
    if case is None or case.id in history.without_early_leaks:
        yield
        return
    seconds, was_shown = last[case].seconds_per_case, False

    async def search() -> None:
        nonlocal was_shown
        with suppress(Cancelled, Problem):  # Memcheck's run will say what is wrong.
            result = await _leaks_of(case, run, max(LEAST_SECONDS, seconds * SHARE_OF_TIME))
            if result is None:
                history.without_early_leaks.add(case.id)
            elif was_shown := bool(result.findings):
                schedule.show_meanwhile(result)

    beside = []
    if not _may_collide(case):
        beside.append(asyncio.create_task(search()))
    elif seconds > SLOW_SECONDS:
        run.runner.tell(Step(f"Looking for leaks in {case.title}"))
        await search()
    try:
        yield
    finally:
        for task in beside:
            task.cancel()
            await asyncio.wait([task])
    own = (graded.result for batch, (graded, _) in schedule.done.items() if case in batch.cases)
    if was_shown and any(map(_is_clean, own)):  # Its false marks would come with every save.
        history.without_early_leaks.add(case.id)


def _can_search(run: ToolRun) -> bool:
    settings = run.target.settings
    # What it does beyond the sandbox would be done twice.
    is_harmless = not (settings.writable or settings.launcher or settings.client)
    is_wanted = run.policy.sandbox and run.tool.name == DEFAULT_TOOL
    return bool(is_harmless and is_wanted and leak_sanitizer())


def _first_to_end(last: Mapping[Case, Entry]) -> Case | None:
    """None if it had faults, as they would get a second mark, or if it cannot run by itself."""
    near = [case for case, entry in last.items() if entry.ran_the_edit] or list(last)
    case = min(near, key=lambda each: last[each].seconds_per_case, default=None)
    if case is None or (case.test and not case.test.stands_alone):
        return None
    return case if _is_clean(last[case].result) else None


def _is_clean(result: Result) -> bool:
    return result.status is Status.COMPLETED and not result.has_faults


def _may_collide(case: Case) -> bool:
    """Two runs at once would want the same port or shared memory."""
    paths = {path for built in case.may_use or [case.built] for path in built.binaries}
    with suppress(Problem):
        return any(each.binds or each.names_ipc for each in map(inspect_binary, paths))
    return True


async def _leaks_of(case: Case, run: ToolRun, limit: float) -> Result | None:
    """None if it takes too long."""
    result = await _native_run(case, run, limit)
    if result and _ASAN.needs_detail(result):
        result = await _native_run(case, run, limit, *_ASAN.detail_flags)
    if result is None:
        return None
    return result.with_findings(f for f in result.findings if f.bytes and f.severity.fails_the_run)


async def _native_run(case: Case, run: ToolRun, limit: float, *flags: str) -> Result | None:
    assert run.runner.confinement
    # A script or a system library may take a port too.
    confinement = replace(run.runner.confinement, has_own_network=True)
    apart = replace(run, runner=replace(run.runner, confinement=confinement))
    apart.shared, workspace = apart.sandboxes([case]), run.target.workspace
    with run_folder() as logs, run_folder() as options:
        # A script's shells and tools are not searched. `%b` stands for a program's name.
        for built in case.may_use or [case.built]:
            (options / built.program.name).write_text("detect_leaks=1")
        ours = f'log_path="{logs}/leaks":{LOGGING}:symbolize=1:max_leaks={MAX_STACKS}'
        ours += f':detect_leaks=0:include_if_exists="{options}/%b"'
        extras = Preparation(
            defaults={"LSAN_OPTIONS": ":".join([ours, *flags])},
            searches={"LD_PRELOAD": leak_sanitizer() or ""},
        )
        async with aclosing(apart.shared) if apart.shared else nullcontext():
            has_failed, ending = await apart.run_natively(Batch.of(case), extras, limit)
        own = () if has_failed else logs.iterdir()  # It may have failed for want of the network.
        text = "".join(log.read_text(errors="replace") for log in own)
    if run.runner.is_stopping:
        raise Cancelled
    if ending.stopped:
        return None
    parsed = Parsed(list(read_sanitizer_log(text.split("\n"))) or [Report(complete=True)])
    known = OwnRun(case.built.texts, suppressions=entries_of(workspace), follows_memcheck=True)
    return await asyncio.to_thread(interpret, Ownership(workspace), _ASAN.name, parsed, known)
