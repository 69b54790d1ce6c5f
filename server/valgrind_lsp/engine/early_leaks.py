"""Mark a save's new leaks before the run under memcheck ends.

Memcheck tells of leaks only at the exit. LeakSanitizer finds most of them in the same build, at
nearly native speed. Invariant: its marks are provisional, and no verdict rests on them.
"""

import asyncio
from collections import defaultdict
from collections.abc import AsyncIterator, Sequence
from contextlib import aclosing, asynccontextmanager, nullcontext, suppress
from dataclasses import replace
from itertools import dropwhile

from valgrind_lsp.engine.history import Entry, History, was_only_slow
from valgrind_lsp.engine.interpretation import OwnRun, interpret
from valgrind_lsp.engine.native import LOGGING, preloading_lsan
from valgrind_lsp.engine.running import ToolRun
from valgrind_lsp.engine.schedule import Schedule
from valgrind_lsp.findings.ownership import Ownership
from valgrind_lsp.findings.suppressions import entries_of
from valgrind_lsp.formats.reading import Parsed
from valgrind_lsp.formats.sanitizer_log import read_sanitizer_log
from valgrind_lsp.model.case import Case
from valgrind_lsp.model.events import Step
from valgrind_lsp.model.finding import Finding, not_among
from valgrind_lsp.model.problem import Cancelled, Problem
from valgrind_lsp.model.report import Report
from valgrind_lsp.model.result import Result
from valgrind_lsp.model.status import Status
from valgrind_lsp.registry import DEFAULT_TOOL
from valgrind_lsp.source.text import line_at
from valgrind_lsp.system.binary import inspect_binary
from valgrind_lsp.system.cache import run_folder
from valgrind_lsp.testing.batches import Batch
from valgrind_lsp.tools.sanitizers.asan import Asan, is_leak_through_a_library
from valgrind_lsp.tools.tool import Preparation

SLOW_SECONDS = 1.5  # A run under memcheck that is quicker is not made to wait.
SHARE_OF_TIME = 0.3  # Of memcheck's, which is the longest that it is made to wait.
LEAST_SECONDS = 1  # Beside memcheck, a search may take so long, or as long as memcheck did.
HEAD_START_SECONDS = 0.25  # Most searches end by then, if they need not share the cores.
MAX_STACKS = 50  # The largest leaks. Printing thousands takes as long as memcheck does.

_ASAN = Asan()  # It has the same search for leaks, and the same reports.


@asynccontextmanager
async def early_leaks(
    due: Sequence[Case], run: ToolRun, history: History, schedule: Schedule
) -> AsyncIterator[None]:
    """Meanwhile, search the batch that memcheck would end first."""
    first = _first_to_end(due, history) if _can_search(run) else None
    if first is None:
        yield
        return
    (batch, last), shown = first, list[Finding]()
    seconds = last.seconds_per_case * len(batch.cases)

    async def search(limit: float) -> None:
        with suppress(Cancelled, Problem):  # Memcheck's run will say what is wrong.
            result = await _leaks_of(batch, run, limit, last.result)
            if result is None:
                history.without_early_leaks.update(batch.ids)
            elif result.findings:
                shown.extend(result.findings)
                schedule.show_meanwhile(batch, result)

    beside = []
    if not _may_collide(batch):
        beside.append(asyncio.create_task(search(max(seconds, LEAST_SECONDS))))
    elif seconds > SLOW_SECONDS:
        run.runner.tell(Step(f"Looking for leaks in {batch.title}"))
        await search(seconds * SHARE_OF_TIME)
    try:
        if beside:
            await asyncio.wait(beside, timeout=HEAD_START_SECONDS)
        yield
    finally:
        for task in beside:
            task.cancel()
            await asyncio.wait([task])
    own = (pair for pair in schedule.done.items() if not set(batch.ids).isdisjoint(pair[0].ids))
    ended = {each: graded.result for each, (graded, _) in own if _has_ended(graded.result)}
    if shown and {case for each in ended for case in each.ids}.issuperset(batch.ids):
        leaks = [each for result in ended.values() for each in _leaks_in(result)]
        # With no old leak for it to be, one that memcheck marks on another line is no less true.
        if not leaks or (_leaks_in(last.result) and not_among(shown, leaks)):
            history.without_early_leaks.update(batch.ids)  # Or they would come with every save.


def _leaks_in(result: Result) -> list[Finding]:
    return [each for each in result.findings if each.bytes and each.severity.fails_the_run]


def _new_in(result: Result, last: Result) -> list[Finding]:
    """The leaks that the last run had not marked. Their lines may have moved since."""

    def place(finding: Finding, of: Result) -> object:
        at = finding.location
        return at and (at.path, line_at(of.texts.get(at.path, ""), at.line))

    if not (old := {place(each, last) for each in last.findings if each.bytes}):
        return _leaks_in(result)
    # What only an old leak points to has a mark from one tool, and none from the other.
    direct = (each for each in _leaks_in(result) if each.kind == "Leak_DefinitelyLost")
    return [each for each in direct if place(each, result) not in old]


def _can_search(run: ToolRun) -> bool:
    settings = run.target.settings
    # What it does beyond the sandbox would be done twice.
    is_harmless = not (settings.writable or settings.launcher or settings.client)
    is_wanted = run.policy.sandbox and run.tool.name == DEFAULT_TOOL
    return bool(is_harmless and is_wanted)


def _first_to_end(due: Sequence[Case], history: History) -> tuple[Batch, Entry] | None:
    """With its last run."""
    batches: dict[Entry, list[Case]] = defaultdict(list)
    for case in due:
        if entry := history.last.get((DEFAULT_TOOL, case.id)):
            batches[entry].append(case)
    near = [entry for entry in batches if entry.ran_the_edit] or list(batches)
    for entry in sorted(near, key=lambda each: each.seconds_per_case * len(batches[each])):
        result, cases = entry.result, batches[entry]
        native = history.last.get((_ASAN.name, cases[0].id))
        would_end = _has_ended(result) or (
            was_only_slow(result) and not (native and was_only_slow(native.result))
        )
        is_free = all(case.test is None or case.test.stands_alone for case in cases)
        if would_end and is_free and history.without_early_leaks.isdisjoint(entry.ids):
            return Batch.of(*cases), entry
    return None


def _has_ended(result: Result) -> bool:
    return result.status is Status.COMPLETED


def _may_collide(batch: Batch) -> bool:
    """Two runs at once would want the same port or shared memory."""
    paths = {path for built in batch.first.may_use or [batch.built] for path in built.binaries}
    with suppress(Problem):
        return any(each.binds or each.names_ipc for each in map(inspect_binary, paths))
    return True


async def _leaks_of(batch: Batch, run: ToolRun, limit: float, last: Result) -> Result | None:
    """Those new since the `last` run. None if it takes too long, or there is no sanitizer."""
    if not (run.runner.confinement and (searches := await preloading_lsan(run.runner))):
        return None
    # A script or a system library may take a port too.
    confinement = replace(run.runner.confinement, has_own_network=True)
    apart = replace(run, runner=replace(run.runner, confinement=confinement))
    # Rust's code has no frame pointers, so the quick unwinder never finds a line of it.
    is_rust = inspect_binary(batch.built.program).is_rust
    if not is_rust:
        if (quick := await _native_run(batch, apart, searches, limit)) is None:
            return None
        new = _new_in(quick, last)
        # The slow unwinder can take longer than memcheck does.
        if (sure := list(filter(_has_its_caller, new))) or not (new or _ASAN.needs_detail(quick)):
            return quick.with_findings(sure)
    result = await _native_run(batch, apart, searches, limit, *_ASAN.detail_flags)
    return result and result.with_findings(_new_in(result, last))


def _has_its_caller(leak: Finding) -> bool:
    """Without frame pointers, the quick unwinder may stop at an allocator, or skip frames."""
    rest = list(dropwhile(lambda frame: frame.location != leak.location, leak.stack))
    is_whole = len(rest) > 1 and (rest[0].function == "main" or rest[1].location is not None)
    return is_whole and not is_leak_through_a_library(leak)


async def _native_run(
    batch: Batch, run: ToolRun, searches: dict[str, str], limit: float, *flags: str
) -> Result | None:
    """None if it was stopped."""
    apart, workspace = replace(run, shared=run.sandboxes(batch.cases)), run.target.workspace
    with run_folder() as logs, run_folder() as options:
        # A script's shells and tools are not searched. `%b` stands for a program's name.
        for built in batch.first.may_use or [batch.built]:
            (options / built.program.name).write_text("detect_leaks=1")
        ours = f'log_path="{logs}/leaks":{LOGGING}:symbolize=1:max_leaks={MAX_STACKS}'
        ours += f':detect_leaks=0:include_if_exists="{options}/%b"'
        extras = Preparation(
            defaults={"LSAN_OPTIONS": ":".join([ours, *flags])},
            searches=searches,
        )
        async with aclosing(apart.shared) if apart.shared else nullcontext():
            has_failed, ending = await apart.run_natively(batch, extras, limit)
        own = () if has_failed else logs.iterdir()  # It may have failed for want of the network.
        text = "".join(log.read_text(errors="replace") for log in own)
    if run.runner.is_stopping:
        raise Cancelled
    if ending.stopped:
        return None
    parsed = Parsed(list(read_sanitizer_log(text.split("\n"))) or [Report(complete=True)])
    known = OwnRun(batch.built.texts, suppressions=entries_of(workspace), follows_memcheck=True)
    return await asyncio.to_thread(interpret, Ownership(workspace), _ASAN.name, parsed, known)
